//! A temporary folder to run the binary in, and files to run it on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use cagfuzz::data::write_png;
use cagfuzz::{Dataset, ImageShape, Rng, RngKey, RunFolder, demo};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SAMPLE: &str = "--model lenet5 --data sample-images-idx3-ubyte";
/// The model as its own extractor, which is quick, for tests that are not about the gate.
pub(crate) const QUICK_GATE: &str = "--features lenet5 --similarity 0.5";

pub(crate) struct Sandbox {
    folder: TempDir,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Sandbox {
    /// Holds the demo's assets as `lenet5`, `aeg` and `sample-images-idx3-ubyte`, and has a cache of its own.
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let assets = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cagfuzz/assets");
        for name in ["lenet5.safetensors", "sample-images-idx3-ubyte", "sample-labels-idx1-ubyte"] {
            fs::copy(assets.join(name), folder.path().join(name.trim_end_matches(".safetensors")))
                .unwrap();
        }
        fs::copy(
            assets.join("../../cagfuzz-aeg/assets/general.safetensors"),
            folder.path().join("aeg"),
        )
        .unwrap();
        let hub = std::env::var_os("HF_HOME")
            .map_or_else(|| dirs::cache_dir().unwrap().join("huggingface"), PathBuf::from);
        Self {
            variables: vec![("HF_HOME", hub), ("XDG_CACHE_HOME", folder.path().join("cache"))],
            folder,
        }
    }

    /// With no weights cached, and no leave to fetch any.
    pub(crate) fn offline() -> Self {
        let mut sandbox = Self::new();
        let empty = sandbox.path("no-hub");
        sandbox.variables.extend([
            ("HF_HOME", empty.clone()),
            ("HF_HUB_CACHE", empty),
            ("HF_HUB_OFFLINE", "1".into()),
        ]);
        sandbox
    }

    /// With the sample's first 200 images as `test`, the last 5 as `unlabelled`, and the rest as `train`.
    pub(crate) fn split() -> Self {
        let (sandbox, sample) = (Self::new(), demo::data().unwrap());
        for index in 0..sample.len() {
            let set = if index < 200 { "test" } else { "train" };
            let path = format!("{set}/{}/{index}.png", sample.label(index).unwrap());
            let path = if index < 995 { path } else { format!("unlabelled/{index}.png") };
            let image = sample.load(&[index]).unwrap();
            write_png(sandbox.path(&path), sample.shape(), image.images().bytes()).unwrap();
        }
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs the binary with the words of `line`, split as a shell would.
    pub(crate) fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_cagfuzz"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Any program, to be run in this folder.
    pub(crate) fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        // Cargo sets this for tests; a user's shell does not.
        command.env_remove("LD_LIBRARY_PATH").envs(self.variables.clone());
        command.current_dir(self.folder.path());
        command
    }

    pub(crate) fn set(&mut self, variable: &'static str, value: impl Into<PathBuf>) {
        self.variables.push((variable, value.into()));
    }

    /// The queries at a run's last checkpoint; 0 if it has none.
    pub(crate) fn queries_saved(&self, run: &str) -> usize {
        RunFolder::read(self.path(run)).map_or(0, |(_, results)| results.summary().queries)
    }

    /// The JSON that a command prints, having checked its exit code.
    pub(crate) fn json_exiting(&self, code: i32, line: &str) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert_eq!(output.status.code(), Some(code), "{line}: {}", stderr(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        self.json_exiting(0, line)
    }

    /// Checks that a command exits 2, with `cause` in its message and no trace.
    pub(crate) fn refuses(&self, line: &str, cause: &str) {
        let output = self.run(line);
        let message = stderr(&output);
        assert_eq!(output.status.code(), Some(2), "{line}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
        assert!(
            output.stdout.is_empty()
                && !message.contains("frame #")
                && !message.contains("panicked"),
            "{message}"
        );
    }

    /// Gives the folders `0`, `1` and so on of a data set other names.
    pub(crate) fn rename_classes(&self, data: &str, names: &[&str]) {
        let (new, old) = (self.path(data), self.path("renaming"));
        fs::rename(&new, &old).unwrap();
        fs::create_dir(&new).unwrap();
        for (class, name) in names.iter().enumerate() {
            fs::rename(old.join(class.to_string()), new.join(name)).unwrap();
        }
        fs::remove_dir(old).unwrap();
    }

    /// Writes 12 images to each of `classes` numbered folders. `pixel` is given class, row, column and channel.
    pub(crate) fn class_folders(
        &self,
        name: &str,
        shape: [usize; 3],
        classes: usize,
        pixel: impl Fn([usize; 4]) -> u8,
    ) {
        let (shape, [channels, _, width]) = (ImageShape::try_from(shape).unwrap(), shape);
        let noise = |rng: &mut Rng| rng.below(20) as u8;
        for (class, image) in
            (0..classes).flat_map(|class| (0..12).map(move |image| (class, image)))
        {
            let mut rng = RngKey::new(image).index(class).rng();
            let place =
                |i: usize| [class, i / channels / width, i / channels % width, i % channels];
            let bytes: Vec<_> = (0..shape.values())
                .map(|i| pixel(place(i)).saturating_add(noise(&mut rng)))
                .collect();
            write_png(self.path(&format!("{name}/{class}/{image}.png")), shape, &bytes).unwrap();
        }
    }
}

/// Waits, for two minutes at most, until `condition` holds.
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub(crate) fn count(json: &Value, key: &str) -> u64 {
    json[key].as_u64().unwrap_or_else(|| panic!("no count `{key}` in {json}"))
}
