//! Installs libtorch.

use std::path::PathBuf;

use crate::checkout::Result;
use crate::installers::{cache, condas, install, pip};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    /// Any will do, so the smallest is installed.
    Any,
    Cuda,
}

/// A folder that holds libtorch of the given release, such as `2.13`.
pub(crate) fn into_cache(release: &str, build: Build) -> Result<PathBuf> {
    let (ending, tools) = if build == Build::Cuda {
        ("-cuda", "pip")
    } else {
        ("", "micromamba, mamba, conda or pip")
    };
    let prefix = cache()?.join(format!("libtorch-{release}{ending}"));
    let kind = if cfg!(target_arch = "x86_64") { "cpu_mkl*" } else { "cpu_generic*" };
    // conda picks a CUDA build only where it sees a driver, which a cluster's login node lacks.
    let condas =
        condas(&prefix, format!("libtorch={release}.0={kind}")).filter(|_| build == Build::Any);
    let mut wheels = vec![format!("torch=={release}.0")];
    if build == Build::Any {
        // Of its gigabytes of CUDA dependencies, it cannot load without these two.
        wheels.extend(
            ["--no-deps", "nvidia-cuda-runtime==13.0.*", "nvidia-cuda-cupti==13.0.*"]
                .map(String::from),
        );
    }
    install(&format!("libtorch {release}"), &prefix, condas.chain(pip(&prefix, wheels)), tools)
        .map_err(|cause| {
            format!("{cause}. Install libtorch {release} some other way, and set LIBTORCH to it")
        })?;
    let wheel = prefix.join("torch");
    Ok(if wheel.is_dir() { wheel } else { prefix })
}
