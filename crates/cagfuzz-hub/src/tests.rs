use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::*;

const WEIGHTS: &str = "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nweights";

/// Answers one request on loopback with `response`, and hands back the request's head.
fn serve_once(response: impl Into<String>) -> (String, JoinHandle<String>) {
    let response = response.into();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(response.as_bytes()).unwrap();
        head.join("\n").to_lowercase()
    });
    (endpoint, server)
}

fn hub(home: &Path, variables: &[(&str, &str)]) -> Hub {
    let given =
        |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
    Hub::from_variables(
        |name| if name == "HOME" { Some(home.display().to_string()) } else { given(name) },
    )
    .unwrap()
}

fn fetch(hub: &Hub) -> Result<PathBuf> {
    hub.fetch("owner/name", "model.safetensors", &mut |_, _| {})
}

#[test]
fn a_file_is_downloaded_once_with_the_token_into_hf_home() {
    let home = tempfile::tempdir().unwrap();
    let (endpoint, server) = serve_once(WEIGHTS);
    let hub = hub(
        home.path(),
        &[("HF_ENDPOINT", &endpoint), ("HF_TOKEN", "secret"), ("HF_HOME", "~/hf")],
    );

    let path = fetch(&hub).unwrap();

    let request = server.join().unwrap();
    assert!(request.starts_with("get /owner/name/resolve/main/model.safetensors "), "{request}");
    assert!(request.contains("authorization: bearer secret"), "{request}");
    assert!(path.starts_with(home.path().join("hf")));
    assert_eq!(fs::read(&path).unwrap(), b"weights");
    assert_eq!(fetch(&hub).unwrap(), path, "the server is gone, so this is the cache");
    assert!(!format!("{hub:?}").contains("secret"));
}

#[test]
fn a_redirect_is_followed_but_the_token_stays_with_the_hub() {
    let home = tempfile::tempdir().unwrap();
    let (storage, storage_server) = serve_once(WEIGHTS);
    let storage = storage.replace("127.0.0.1", "localhost");
    let (endpoint, _) = serve_once(format!(
        "HTTP/1.1 302 Found\r\nLocation: {storage}blob\r\nContent-Length: 0\r\n\r\n"
    ));

    let path =
        fetch(&hub(home.path(), &[("HF_ENDPOINT", &endpoint), ("HF_TOKEN", "secret")])).unwrap();

    assert_eq!(fs::read(path).unwrap(), b"weights");
    assert!(!storage_server.join().unwrap().contains("secret"));
}

#[test]
fn a_bad_answer_is_explained_and_never_cached() {
    for (response, cause) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 70\r\n\r\nweights", "cannot be downloaded"),
        ("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n", "HF_TOKEN"),
        ("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\n\r\nhi", "a web page"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", "limit of 8 GiB"),
    ] {
        let home = tempfile::tempdir().unwrap();
        let hub = hub(home.path(), &[("HF_ENDPOINT", &serve_once(response).0)]);
        let message = fetch(&hub).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        assert_eq!(hub.cached("owner/name", "model.safetensors").unwrap(), None);
    }
}

#[test]
fn offline_it_asks_nothing_and_uses_what_python_cached() {
    let home = tempfile::tempdir().unwrap();
    let hub =
        hub(home.path(), &[("HF_HUB_OFFLINE", "true"), ("HF_ENDPOINT", &serve_once(WEIGHTS).0)]);
    assert!(fetch(&hub).unwrap_err().to_string().contains("HF_HUB_OFFLINE"));

    let cache = home.path().join(".cache/huggingface/hub/models--owner--name");
    for (file, text) in [("refs/main", "abc"), ("snapshots/abc/model.safetensors", "theirs")] {
        fs::create_dir_all(cache.join(file).parent().unwrap()).unwrap();
        fs::write(cache.join(file), text).unwrap();
    }
    assert_eq!(fs::read(fetch(&hub).unwrap()).unwrap(), b"theirs");
}

#[test]
fn names_cannot_leave_the_cache() {
    let hub = hub(Path::new("nowhere"), &[]);
    for (repository, file) in
        [("../x", "a"), ("a/b/c", "a"), ("name", "a"), ("a/b", "../a"), ("a/b", "/a")]
    {
        assert!(hub.cached(repository, file).is_err(), "{repository} {file}");
    }
}
