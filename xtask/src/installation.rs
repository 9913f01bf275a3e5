//! Installs the command, and checks that the crates work from outside the checkout.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::checkout::{Checkout, Result, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(crate) fn install(checkout: &Checkout, arguments: &[OsString]) -> Result<()> {
    let mut cargo = checkout.cargo("install");
    run(cargo
        .args(["--locked", "--path"])
        .arg(checkout.root.join("crates/cagfuzz-cli"))
        .args(arguments))
}

/// Where a project outside the checkout gets the crates from.
enum Source {
    /// The unpacked output of `cargo package`, standing in for the registry.
    Packages(Vec<(String, PathBuf)>),
    Git(String),
}

struct Trial<'a> {
    checkout: &'a Checkout,
    /// Outside the checkout, so that its cargo settings do not apply.
    folder: &'a Path,
    /// A clone of the last commit, with a link to libtorch as set-up makes it.
    clone: PathBuf,
}

/// Tries the last commit as packages and from a git URL.
pub(crate) fn check(checkout: &Checkout) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let trial = Trial { checkout, folder: scratch.path(), clone: scratch.path().join("clone") };
    run(Command::new("git").args(["clone", "--quiet"]).args([&checkout.root, &trial.clone]))?;
    std::os::unix::fs::symlink(
        checkout.libtorch_link().canonicalize()?,
        trial.clone.join(".libtorch"),
    )?;

    // Cargo caches unpacked packages by the build folder's path, so that is new each time, and its contents are not.
    let target = checkout.root.join("target/outside");
    fs::create_dir_all(&target)?;
    std::os::unix::fs::symlink(target, trial.target())?;

    let sources = [
        ("packages", trial.package()?),
        ("git", Source::Git(format!("file://{}", trial.clone.display()))),
    ];
    for (name, source) in &sources {
        eprintln!("From {name}: a project that adds cagfuzz-coverage, with no libtorch");
        let project = trial.project(&format!("{name}-coverage"), "xtask/outside/coverage.rs")?;
        trial.add(&project, source, &["cagfuzz-coverage"])?;
        run(trial.cargo("run", &project).env("LIBTORCH", "/nonexistent"))?;

        eprintln!("From {name}: a project that adds cagfuzz, and runs a campaign");
        let project = trial.project(&format!("{name}-campaign"), "examples/campaign.rs")?;
        fs::write(project.join("build.rs"), "fn main() { cagfuzz_link::link_libtorch(); }")?;
        trial.add(&project, source, &["cagfuzz"])?;
        trial.add(&project, source, &["cagfuzz-link", "--build"])?;
        run(&mut trial.cargo("run", &project))?;

        eprintln!("From {name}: the command");
        trial.install(source, &trial.folder.join(name))?;
    }
    fs::remove_dir_all(&trial.clone)?;
    fs::remove_dir_all(trial.folder.join("unpacked"))?;
    for (name, _) in &sources {
        eprintln!("From {name}: the demo, with only HOME set and the sources gone");
        let mut demo = Command::new(trial.folder.join(name).join("bin/cagfuzz"));
        demo.arg("demo").current_dir(trial.folder.join(name));
        run(demo.env_clear().env("HOME", dirs::home_dir().ok_or("HOME is not set")?))?;
    }
    Ok(())
}

impl Trial<'_> {
    fn target(&self) -> PathBuf {
        self.folder.join("target")
    }

    /// One build folder and one profile for all, so that dependencies are compiled once.
    fn cargo(&self, subcommand: &str, folder: &Path) -> Command {
        let mut cargo = self.checkout.cargo(subcommand);
        cargo
            .arg("--quiet")
            .current_dir(folder)
            .env_remove("CAGFUZZ_LOCKFILE")
            .env_remove("LD_LIBRARY_PATH");
        cargo.env("LIBTORCH", self.clone.join(".libtorch")).env("CARGO_TARGET_DIR", self.target());
        cargo
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_INCREMENTAL", "0");
        cargo
    }

    fn package(&self) -> Result<Source> {
        eprintln!("Packaging the workspace");
        run(self.cargo("package", &self.clone).args([
            "--workspace",
            "--exclude",
            "cagfuzz-python",
            "--locked",
        ]))?;
        let (unpacked, mut packages) = (self.folder.join("unpacked"), Vec::new());
        fs::create_dir(&unpacked)?;
        for entry in fs::read_dir(self.target().join("package"))? {
            let path = entry?.path();
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) =
                file.strip_suffix(&format!("-{VERSION}.crate")).filter(|&name| name != "xtask")
            {
                // With new times, so that nothing built from an earlier package is taken for current.
                run(Command::new("tar").arg("-xmf").arg(&path).arg("-C").arg(&unpacked))?;
                packages.push((name.into(), unpacked.join(format!("{name}-{VERSION}"))));
            }
        }
        Ok(Source::Packages(packages))
    }

    fn project(&self, name: &str, program: &str) -> Result<PathBuf> {
        run(self.cargo("new", self.folder).args([name, "--vcs", "none"]))?;
        fs::copy(self.clone.join(program), self.folder.join(name).join("src/main.rs"))?;
        Ok(self.folder.join(name))
    }

    fn add(&self, project: &Path, source: &Source, words: &[&str]) -> Result<()> {
        let mut add = self.cargo("add", project);
        match source {
            Source::Git(url) => add.args(["--git", url]),
            Source::Packages(packages) => {
                patch(project, packages)?;
                add.arg("--path").arg(unpacked(packages, words[0])?)
            }
        };
        run(add.args(words))
    }

    fn install(&self, source: &Source, root: &Path) -> Result<()> {
        let mut install = self.cargo("install", self.folder);
        match source {
            Source::Git(url) => install.args(["--locked", "--git", url, "cagfuzz-cli"]),
            Source::Packages(packages) => {
                let folder = unpacked(packages, "cagfuzz-cli")?;
                patch(folder, packages)?;
                install.arg("--path").arg(folder)
            }
        };
        run(install.args(["--debug", "--root"]).arg(root))
    }
}

fn unpacked<'a>(packages: &'a [(String, PathBuf)], name: &str) -> Result<&'a Path> {
    let found = packages.iter().find(|package| package.0 == name);
    Ok(&found.ok_or_else(|| format!("{name} was not packaged"))?.1)
}

/// Has cargo take the packages wherever `project` or they themselves ask the registry for one.
fn patch(project: &Path, packages: &[(String, PathBuf)]) -> Result<()> {
    let lines = packages.iter().map(|(name, path)| format!("{name}.path = '{}'\n", path.display()));
    fs::create_dir_all(project.join(".cargo"))?;
    Ok(fs::write(
        project.join(".cargo/config.toml"),
        "[patch.crates-io]\n".to_owned() + &String::from_iter(lines),
    )?)
}
