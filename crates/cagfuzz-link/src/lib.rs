//! Build-script support for programs that link libtorch through CAGFuzz.
//!
//! Cargo does not pass link arguments on to dependent packages. So a package with binaries, tests
//! or examples depends on `torch-sys` directly, build-depends on this crate, and has this in the
//! `main` of its `build.rs`:
//!
//! ```
//! cagfuzz_link::add_rpath();
//! ```
//!
//! With the `check` feature, building this crate fails with a plain message if `LIBTORCH` names a
//! folder with no libtorch or the wrong one.

use std::{env, fs};

mod version;

pub use version::{check_libtorch, wanted_libtorch};

/// Lets the calling package's executables find libtorch with no `LD_LIBRARY_PATH`.
///
/// Does nothing in a build that does not link libtorch.
#[allow(clippy::print_stdout, reason = "cargo reads a build script's output")]
pub fn add_rpath() {
    println!("cargo::rerun-if-env-changed=DEP_TCH_LIBTORCH_LIB");
    let Some(folder) = env::var_os("DEP_TCH_LIBTORCH_LIB") else {
        return;
    };
    // Links are resolved so that an installed binary outlives the checkout that holds the link.
    let folder = fs::canonicalize(&folder).unwrap_or_else(|_| folder.into());
    // Not -Wl, which would split a path at its commas.
    for argument in ["-Xlinker".into(), format!("-rpath={}", folder.display())] {
        println!("cargo::rustc-link-arg={argument}");
    }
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
