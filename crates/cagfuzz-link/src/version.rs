//! Which libtorch a build needs, and which one a folder holds. The build script shares this file.

use std::fs;
use std::path::Path;

/// Each supported tch release, and the libtorch that its bindings were generated from.
const PAIRS: [(&str, &str); 5] =
    [("0.24", "2.11"), ("0.25", "2.12"), ("0.26", "2.13"), ("0.27", "2.15"), ("0.28", "2.16")];

/// Where libtorch states its version: today's place, then that of older releases.
pub(crate) const HEADERS: [&str; 2] =
    ["include/torch/headeronly/version.h", "include/torch/csrc/api/include/torch/version.h"];

/// The libtorch release, such as `2.13`, for the tch in the text of a `Cargo.lock`.
pub fn wanted_libtorch(lockfile: &str) -> Option<&'static str> {
    let mut lines = lockfile.lines();
    lines.find(|line| *line == r#"name = "torch-sys""#)?;
    let tch = lines.next()?.strip_prefix("version = \"")?;
    let pair = PAIRS.iter().find(|(release, _)| is_of(tch, release))?;
    Some(pair.1)
}

/// Checks that `folder` holds libtorch of the `wanted` release, or of any supported one if that
/// is unknown. Returns its full version, or a message with both versions.
pub fn check_libtorch(folder: &Path, wanted: Option<&str>) -> Result<String, String> {
    let releases = wanted.map_or_else(|| PAIRS.map(|pair| pair.1).to_vec(), |one| vec![one]);
    let found = match installed_version(folder) {
        Some(version) if releases.iter().any(|release| is_of(&version, release)) => {
            return Ok(version);
        }
        Some(version) => format!("libtorch {version}"),
        None => "no libtorch".to_owned(),
    };
    Err(format!(
        "{} holds {found}, but this build needs libtorch {}",
        folder.display(),
        releases.join(" or ")
    ))
}

fn is_of(version: &str, release: &str) -> bool {
    version.strip_prefix(release).is_some_and(|rest| rest.starts_with('.'))
}

fn installed_version(folder: &Path) -> Option<String> {
    HEADERS.iter().find_map(|header| {
        let text = fs::read_to_string(folder.join(header)).ok()?;
        let part = |name: &str| {
            let define = format!("#define TORCH_VERSION_{name} ");
            text.lines().find_map(|line| Some(line.strip_prefix(&define)?.trim()))
        };
        Some([part("MAJOR")?, part("MINOR")?, part("PATCH")?].join("."))
    })
}
