//! `cargo xtask setup` on a made-up machine, whose tools are all `fake-tool`.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

struct Machine(tempfile::TempDir);

impl Machine {
    /// Has a checkout that needs libtorch 2.13, a `right` and a `wrong` libtorch, an ONNX Runtime, and the weights cached.
    fn with(tools: &[&str]) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let header = |minor| {
            format!(
                "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR {minor}\n#define TORCH_VERSION_PATCH 0\n"
            )
        };
        let commit = cagfuzz_hub::GATE_WEIGHTS.0.rsplit('@').next().unwrap();
        let weights = format!(
            ".cache/huggingface/hub/models--timm--resnet18.a1_in1k/snapshots/{commit}/model.safetensors"
        );
        for (file, text) in [
            ("checkout/Cargo.lock", "name = \"torch-sys\"\nversion = \"0.26.0\"\n".to_owned()),
            ("right/include/torch/headeronly/version.h", header(13)),
            ("wrong/include/torch/headeronly/version.h", header(9)),
            (&*weights, String::new()),
            ("checkout/.onnxruntime", String::new()),
            ("log", String::new()),
        ] {
            fs::create_dir_all(machine.path(file).parent().unwrap()).unwrap();
            fs::write(machine.path(file), text).unwrap();
        }
        let fake = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fake-tool");
        for tool in tools.iter().chain(&["c++", "cargo"]) {
            std::os::unix::fs::symlink(&fake, machine.path(tool)).unwrap();
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Whether set-up succeeded, and what it said. Each variable is set to a path in the machine.
    fn set_up(&self, variables: &[(&str, &str)]) -> (bool, String) {
        self.run(&["setup"], variables)
    }

    fn run(&self, words: &[&str], variables: &[(&str, &str)]) -> (bool, String) {
        let always = [("HOME", ""), ("PATH", ""), ("CARGO_MANIFEST_DIR", "checkout/xtask")];
        let variables = always.iter().chain(variables).map(|(name, path)| (name, self.path(path)));
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        let output = xtask
            .args(words)
            .env_clear()
            .env("HF_HUB_OFFLINE", "1")
            .envs(variables)
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned())
    }

    fn assert_linked(&self, target: &str, log: &str) {
        assert_eq!(fs::read_link(self.path("checkout/.libtorch")).unwrap(), self.path(target));
        assert_eq!(fs::read_to_string(self.path("log")).unwrap(), log);
    }
}

#[test]
fn a_libtorch_or_pytorch_of_the_right_version_is_used_as_it_is() {
    for variable in ["LIBTORCH", "FAKE_PYTORCH"] {
        let machine = Machine::with(&["python3", "conda"]);
        assert!(machine.set_up(&[(variable, "right")]).0);
        machine.assert_linked("right", "");
    }
}

#[test]
fn a_wrong_one_is_named_with_both_versions_and_conda_installs_the_right_one_once() {
    let machine = Machine::with(&["python3", "conda"]);
    let (succeeded, said) = machine.set_up(&[("LIBTORCH", "wrong"), ("FAKE_PYTORCH", "wrong")]);
    assert!(succeeded, "{said}");
    assert_eq!(
        said.matches("holds libtorch 2.9.0, but this build needs libtorch 2.13").count(),
        2,
        "{said}"
    );
    fs::remove_file(machine.path("checkout/.libtorch")).unwrap();
    assert!(machine.set_up(&[]).0);
    machine.assert_linked(".cache/cagfuzz/libtorch-2.13", "conda\n");
}

#[test]
fn pip_serves_where_there_is_no_conda_and_a_failed_install_is_made_again() {
    let machine = Machine::with(&["pip"]);
    let (succeeded, said) = machine.set_up(&[("FAKE_FAILURE", "yes")]);
    assert!(!succeeded && said.contains("pip failed"), "{said}");
    assert!(machine.set_up(&[]).0);
    machine.assert_linked(".cache/cagfuzz/libtorch-2.13/torch", "pip\npip\n");
}

#[test]
fn an_installer_that_fails_is_named_and_cleared_away_and_the_next_is_tried() {
    let prefix = ".cache/cagfuzz/libtorch-2.13";
    let set_up = |broken: &[&str]| {
        let machine = Machine::with(&["micromamba", "conda", "pip"]);
        for tool in broken {
            fs::write(machine.path(&format!("broken-{tool}")), "").unwrap();
        }
        let (succeeded, said) = machine.set_up(&[]);
        assert_eq!(succeeded, broken.len() < 3, "{said}");
        assert!(said.contains("no route to the channel"), "{said}");
        assert!(said.contains("micromamba failed (exit status: 3), so conda is tried"), "{said}");
        assert!(!machine.path(prefix).join("half-made").exists());
        (machine, said)
    };
    set_up(&["micromamba"]).0.assert_linked(prefix, "micromamba\nconda\n");
    let (machine, _) = set_up(&["micromamba", "conda"]);
    machine.assert_linked(&format!("{prefix}/torch"), "micromamba\nconda\npip\n");
    let (machine, said) = set_up(&["micromamba", "conda", "pip"]);
    assert!(said.contains("; conda failed (exit status: 3); pip failed"), "{said}");
    assert!(!machine.path(prefix).exists());
}

#[test]
fn changing_libtorch_throws_away_what_was_built_against_the_old_one() {
    let machine = Machine::with(&["micromamba", "conda"]);
    assert!(machine.set_up(&[]).0);
    assert!(machine.set_up(&[("LIBTORCH", "right")]).0);
    machine.assert_linked("right", "micromamba\nclean\nclean\n");
}

#[test]
fn with_no_installer_it_says_which_would_do() {
    let (succeeded, said) = Machine::with(&[]).set_up(&[]);
    assert!(!succeeded && said.contains("micromamba, mamba, conda or pip"), "{said}");
}

#[test]
fn cuda_passes_over_a_build_without_it_and_is_then_kept() {
    let machine = Machine::with(&["pip", "conda", "ldd"]);
    assert!(machine.set_up(&[]).0);
    fs::create_dir(machine.path("right/lib")).unwrap();
    fs::write(machine.path("right/lib/libtorch_cuda.so"), "").unwrap();
    let (succeeded, said) = machine.run(&["setup", "--cuda"], &[("FAKE_MISSING", "libcudnn.so.9")]);
    assert!(!succeeded && said.contains("libcudnn.so.9"), "{said}");
    assert!(
        machine.run(&["setup", "--cuda"], &[]).0 && machine.set_up(&[]).1.contains("with CUDA")
    );
    machine.assert_linked(".cache/cagfuzz/libtorch-2.13-cuda/torch", "conda\npip\nclean\nclean\n");
}

#[test]
fn onnx_runtime_is_installed_once_or_chosen_and_its_lack_stops_nothing() {
    let installed = ".cache/cagfuzz/onnxruntime-1.32/lib/libonnxruntime.so.1";
    for (tools, chosen, expected) in [
        (&["conda"][..], None, Some(installed)),
        (&["conda"], Some("log"), Some("log")),
        (&[], None, None),
    ] {
        let machine = Machine::with(tools);
        fs::remove_file(machine.path("checkout/.onnxruntime")).unwrap();
        fs::create_dir(machine.path("right/lib")).unwrap();
        fs::write(machine.path("right/lib/libonnxruntime.so.1"), "").unwrap();
        let variables = Vec::from_iter(
            [("LIBTORCH", "right")].into_iter().chain(chosen.map(|own| ("ORT_DYLIB_PATH", own))),
        );
        let (succeeded, said) = machine.set_up(&variables);
        assert!(
            succeeded
                && machine.set_up(&[]).0
                && said.contains("Without ONNX Runtime") == expected.is_none(),
            "{said}"
        );
        for link in ["checkout/.onnxruntime", ".cache/cagfuzz/libonnxruntime.so"] {
            assert_eq!(
                fs::read_link(machine.path(link)).ok(),
                expected.map(|own| machine.path(own))
            );
        }
        machine.assert_linked("right", if expected == Some(installed) { "conda\n" } else { "" });
    }
}
