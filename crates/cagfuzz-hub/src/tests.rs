use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::*;

const WEIGHTS: &str = "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nweights";

/// Answers a request on loopback with each of `responses` in turn, and hands back the requests' heads.
fn serve(responses: &[&str]) -> (String, JoinHandle<String>) {
    let responses = Vec::from_iter(
        responses.iter().map(|own| own.replacen("\r\n", "\r\nConnection: close\r\n", 1)),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let answer = move |response: String| {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        stream.write_all(response.as_bytes()).unwrap();
        head.join("\n").to_lowercase() + "\n"
    };
    (endpoint, thread::spawn(move || responses.into_iter().map(answer).collect()))
}

fn serve_once(response: impl Into<String>) -> (String, JoinHandle<String>) {
    serve(&[&response.into()])
}

/// As the hub answers: the commit is 40 times `digit`, and the contents are their own name.
fn at_commit(digit: &str, contents: &str) -> String {
    let (commit, length) = (digit.repeat(40), contents.len());
    format!(
        "HTTP/1.1 200 OK\r\nX-Repo-Commit: {commit}\r\nETag: W/\"{contents}\"\r\nContent-Length: {length}\r\n\r\n{contents}"
    )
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
    for (repository, file) in [
        ("../x", "a"),
        ("a/b/c", "a"),
        ("name", "a"),
        ("a/b", "../a"),
        ("a/b", "/a"),
        ("a/b@../c", "a"),
    ] {
        assert!(hub.cached(repository, file).is_err(), "{repository} {file}");
    }
}

#[test]
fn a_branch_follows_the_hub_in_its_own_layout_and_a_commit_needs_no_network() {
    let home = tempfile::tempdir().unwrap();
    let (endpoint, server) =
        serve(&[&at_commit("a", "old"), &at_commit("b", "new"), &at_commit("b", "config")]);
    let hub = hub(home.path(), &[("HF_ENDPOINT", &endpoint), ("HUGGINGFACE_HUB_CACHE", "~/cache")]);
    assert_eq!(fs::read(fetch(&hub).unwrap()).unwrap(), b"old");
    let mut repository = hub.repository("owner/name").unwrap();
    let [weights, config] = ["model.safetensors", "onnx/config.json"]
        .map(|file| repository.fetch(file, &mut |_, _| {}).unwrap());

    let (new, cache) = ("b".repeat(40), home.path().join("cache/models--owner--name"));
    assert!(server.join().unwrap().contains(&format!("/resolve/{new}/onnx/config.json ")));
    assert_eq!(weights, cache.join(format!("snapshots/{new}/model.safetensors")));
    assert_eq!(fs::read_link(&config).unwrap(), Path::new("../../../blobs/config"));
    assert_eq!(fs::read_to_string(cache.join("refs/main")).unwrap(), new);
    assert_eq!(fetch(&hub).unwrap(), weights, "the server is gone");
    let pinned =
        hub.fetch(&format!("owner/name@{}", "a".repeat(40)), "model.safetensors", &mut |_, _| {});
    assert_eq!(fs::read(pinned.unwrap()).unwrap(), b"old");
    let mut files = repository.files().unwrap();
    files.sort();
    assert_eq!(files, ["model.safetensors", "onnx/config.json"]);
}

#[test]
fn a_busy_hub_is_asked_five_more_times() {
    let busy = |code: u16| {
        format!("HTTP/1.1 {code} Busy\r\nRetry-After: 0\r\nContent-Length: 4\r\n\r\nbusy")
    };
    let limited =
        "HTTP/1.1 429 Busy\r\nRateLimit: \"resolvers\";r=0;t=0\r\nContent-Length: 0\r\n\r\n";
    for last in [WEIGHTS, &busy(503)] {
        let home = tempfile::tempdir().unwrap();
        let (endpoint, _) = serve(&[&busy(429), limited, &busy(500), &busy(502), &busy(504), last]);
        match fetch(&hub(home.path(), &[("HF_ENDPOINT", &endpoint)])) {
            Ok(path) => {
                assert_eq!((last, &fs::read(path).unwrap()[..]), (WEIGHTS, &b"weights"[..]))
            }
            Err(cause) => assert!(cause.to_string().ends_with("answered 503"), "{cause}"),
        }
    }
}

#[test]
fn the_proxy_for_the_scheme_wins_over_the_general_one_unless_the_host_is_exempt() {
    let refusal = "HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n";
    for (variable, exempt, direct) in [
        ("http_proxy", "other.test", false),
        ("ALL_PROXY", "", false),
        ("http_proxy", "x, .localhost", true),
    ] {
        let (home, (endpoint, _)) = (tempfile::tempdir().unwrap(), serve_once(WEIGHTS));
        let ((proxy, asked), endpoint) =
            (serve_once(refusal), endpoint.replace("127.0.0.1", "localhost"));
        let general = endpoint.replace("http", "socks5");
        let variables = [
            (variable, &*proxy),
            ("ALL_PROXY", &general),
            ("HF_ENDPOINT", &endpoint),
            ("NO_PROXY", exempt),
        ];
        assert_eq!(fetch(&hub(home.path(), &variables)).is_ok(), direct);
        assert!(direct || asked.join().unwrap().contains("localhost"));
    }
}
