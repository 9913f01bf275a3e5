//! Where networks run, in builds with libtorch and without.

#[cfg(feature = "torch")]
pub use cagfuzz_torch::Device;

/// Where networks run. Without libtorch that is the processor, and a lent model stays where it is.
#[cfg(not(feature = "torch"))]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Device(());

#[cfg(not(feature = "torch"))]
impl Device {
    /// Its number, if it is a GPU.
    pub fn gpu(self) -> Option<usize> {
        None
    }

    /// The processor.
    pub const CPU: Self = Self(());
}

#[cfg(not(feature = "torch"))]
impl std::str::FromStr for Device {
    type Err = cagfuzz_core::Error;

    fn from_str(text: &str) -> cagfuzz_core::Result<Self> {
        if matches!(text, "auto" | "cpu") {
            Ok(Self::CPU)
        } else {
            Err(needs_libtorch("choosing a device"))
        }
    }
}

/// The refusal of what this build cannot do.
#[cfg(not(feature = "torch"))]
pub(crate) fn needs_libtorch(what: &str) -> cagfuzz_core::Error {
    cagfuzz_core::Error::Unsupported(format!(
        "{what} needs libtorch, which the `cagfuzz` command has and this build lacks"
    ))
}
