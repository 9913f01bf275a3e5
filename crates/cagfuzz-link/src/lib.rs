//! Build-script support for programs that link libtorch through CAGFuzz.
//!
//! Cargo does not pass link arguments on to dependent packages. So a package with binaries, tests or
//! examples that depends on `cagfuzz`, or else on `torch-sys`, build-depends on this crate, and has
//! this in the `main` of its `build.rs`:
//!
//! ```
//! cagfuzz_link::link_libtorch();
//! ```
//!
//! With the `check` feature, building this crate fails with a plain message if `LIBTORCH` names a
//! folder with no libtorch or the wrong one.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

mod version;

#[doc(hidden)]
pub use version::{check_libtorch, wanted_libtorch};

const CUDA_LIBRARY: &str = "libtorch_cuda.so";

/// Lets the calling package's executables find libtorch with no `LD_LIBRARY_PATH`, and use CUDA if that libtorch can.
///
/// Does nothing in a build that does not link libtorch.
#[allow(clippy::print_stdout, reason = "cargo reads a build script's output")]
pub fn link_libtorch() {
    let variables = ["DEP_TCH_LIBTORCH_LIB", "DEP_CAGFUZZ_LIBTORCH_LIB"];
    variables.iter().for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
    let Some(folder) = variables.into_iter().find_map(env::var_os) else {
        return;
    };
    // Links are resolved so that an installed binary outlives the checkout that holds the link.
    let folder = fs::canonicalize(&folder).unwrap_or_else(|_| folder.into());
    if env::var_os("CARGO_MANIFEST_LINKS").is_some_and(|name| name == "cagfuzz") {
        println!("cargo::metadata=libtorch_lib={}", folder.display());
    }
    let mut arguments = vec![format!("-rpath={}", folder.display())];
    if check_cuda(&folder).is_ok() {
        // Nothing names a symbol in it, so the linker would drop it.
        let library = folder.join(CUDA_LIBRARY).display().to_string();
        arguments
            .extend(["--push-state", "--no-as-needed", &library, "--pop-state"].map(String::from));
    }
    for argument in arguments {
        // Not -Wl, which would split a path at its commas.
        println!("cargo::rustc-link-arg=-Xlinker\ncargo::rustc-link-arg={argument}");
    }
}

/// Checks that libtorch's `lib` folder holds a CUDA library that can be loaded. Linking one that
/// lacks NVIDIA's libraries would stop a program from starting at all.
#[doc(hidden)]
pub fn check_cuda(folder: &Path) -> Result<(), String> {
    let library = folder.join(CUDA_LIBRARY);
    if !library.exists() {
        return Err(format!("{} holds no {CUDA_LIBRARY}", folder.display()));
    }
    let listing = Command::new("ldd")
        .arg(&library)
        .env_remove("LD_LIBRARY_PATH")
        .output()
        .ok()
        .filter(|ldd| ldd.status.success());
    let listing =
        listing.ok_or_else(|| format!("ldd cannot list what {} needs", library.display()))?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    let missing = Vec::from_iter(
        listing.lines().filter_map(|line| line.trim().strip_suffix(" => not found")),
    );
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("{} lacks {}", library.display(), missing.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn libtorch(header: &str, [major, minor, patch]: [u32; 3]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(header);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = format!(
            "#define TORCH_VERSION_MAJOR {major}\n#define TORCH_VERSION_MINOR {minor}\n\
             #define TORCH_VERSION_PATCH {patch}\n"
        );
        fs::write(path, text).unwrap();
        folder
    }

    #[test]
    fn the_lockfile_decides_the_release() {
        let lockfile =
            "name = \"tch\"\nversion = \"0.24.0\"\n\nname = \"torch-sys\"\nversion = \"0.24.1\"\n";
        assert_eq!(wanted_libtorch(lockfile), Some("2.11"));
        assert_eq!(wanted_libtorch("name = \"other\"\n"), None);
    }

    #[test]
    fn any_patch_of_the_wanted_release_will_do() {
        let folder = libtorch(version::HEADERS[0], [2, 13, 1]);
        assert_eq!(check_libtorch(folder.path(), Some("2.13")).unwrap(), "2.13.1");
        assert!(check_libtorch(folder.path(), Some("2.1")).is_err());
        assert!(check_libtorch(folder.path(), None).is_ok());
    }

    #[test]
    fn a_wrong_or_missing_libtorch_is_named_beside_the_right_one() {
        let old = libtorch(version::HEADERS[1], [2, 4, 0]);
        let message = check_libtorch(old.path(), Some("2.13")).unwrap_err();
        assert!(message.ends_with("holds libtorch 2.4.0, but this build needs libtorch 2.13"));
        let message = check_libtorch(&old.path().join("absent"), Some("2.13")).unwrap_err();
        assert!(message.contains("holds no libtorch"), "{message}");
    }
}
