//! Models as users have them: quantised, with a config beside them, or on the hub.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, count, stderr};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../cagfuzz-torch/tests/fixtures").join(name)
}

/// With `images`, of three classes, and the fixture `model` as `own/model.onnx`.
fn sandbox(model: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.class_folders("images", [3, 10, 10], 3, |[class, row, column, channel]| {
        (class * 70 + row * column + channel * 9) as u8
    });
    fs::create_dir(sandbox.path("own")).unwrap();
    fs::copy(fixture(model), sandbox.path("own/model.onnx")).unwrap();
    sandbox
}

fn configs() -> [(&'static str, Value); 2] {
    let preprocessor = json!({"size": 10, "image_mean": [0.25], "image_std": [0.5], "resample": 3});
    let names = json!({"id2label": {"0": "ant", "1": "bee", "2": "cat"}});
    [("config.json", names), ("preprocessor_config.json", preprocessor)]
}

fn assert_configured(sandbox: &Sandbox, model: &str) {
    let output = sandbox.run(&format!("check --model {model} --data images"));
    let text = stderr(&output) + &String::from_utf8_lossy(&output.stdout);
    for words in ["bee", "stretch,bicubic", "mean 0.25", "std 0.5"] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn a_quantised_model_is_fuzzed_as_a_black_box_and_refused_where_its_graph_is_needed() {
    let sandbox = sandbox("quantized/black-box.onnx");
    let set_up = "--model own/model.onnx --data images";
    let fuzz = format!("fuzz {set_up} --oracle prediction --force --similarity 0.1 --queries 80");
    let output = sandbox.run(&format!("{fuzz} --out run"));
    let lines = Vec::from_iter(
        stderr(&output).lines().filter(|line| line.contains("black box")).map(String::from),
    );
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(lines.len() == 1 && lines[0].contains("QuantizeLinear"), "{lines:?}");

    let [one, two] = [1, 2].map(|n| sandbox.json(&format!("{fuzz} --threads {n} --out run{n}")));
    assert!(count(&one, "queries") > 0 && one["digest"].is_string());
    assert_eq!(one["digest"], two["digest"]);

    for job in [
        format!("{fuzz} --search gradient --out other"),
        format!("{fuzz} --guide nc --out other"),
        format!("coverage {set_up} --force --criterion nc"),
        format!("attack {set_up} --force --attack pgd --eps 0.1"),
        format!("harden {set_up} --force --train images --out better.onnx"),
    ] {
        sandbox.refuses(&job, "black box");
    }
}

#[test]
fn a_config_beside_an_export_gives_its_preprocessing_and_class_names() {
    let sandbox = sandbox("quantized/black-box.onnx");
    for (name, config) in configs() {
        fs::write(sandbox.path("own").join(name), config.to_string()).unwrap();
    }
    assert_configured(&sandbox, "own/model.onnx");
}

#[test]
fn a_hub_repository_with_an_onnx_file_is_loaded_and_then_works_offline() {
    let mut sandbox = sandbox("quantized/black-box.onnx");
    let mut files = Vec::from(configs().map(|(name, json)| (name, json.to_string().into_bytes())));
    files.push(("onnx/model.onnx", fs::read(sandbox.path("own/model.onnx")).unwrap()));
    let commit = "a".repeat(40);
    let siblings = Vec::from_iter(files.iter().map(|(name, _)| json!({"rfilename": name})));
    let listing = json!({"sha": commit, "siblings": siblings}).to_string().into_bytes();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.set("HF_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let file = files.iter().find(|(name, _)| head[0].contains(&format!("/{name} ")));
            let body = file.map_or(&listing, |file| &file.1);
            let length = body.len();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nX-Repo-Commit: {commit}\r\nETag: \"{length}\"\r\nContent-Length: {length}\r\n\r\n").unwrap();
            stream.write_all(if head[0].starts_with("GET") { body } else { &[] }).unwrap();
        }
    });
    sandbox.set("HF_HUB_CACHE", sandbox.path("hub"));
    for offline in ["0", "1"] {
        sandbox.set("HF_HUB_OFFLINE", offline);
        assert_configured(&sandbox, "hf:someone/insects");
    }
}

#[test]
fn an_onnx_runtime_that_was_asked_for_and_is_missing_is_named() {
    let mut sandbox = sandbox("quantized/black-box.onnx");
    sandbox.set("ORT_DYLIB_PATH", "absent.so");
    sandbox.refuses("check --model own/model.onnx --data images", "ORT_DYLIB_PATH");
}
