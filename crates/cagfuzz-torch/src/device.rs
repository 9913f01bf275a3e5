use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result};

/// Where networks run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Device(pub(crate) tch::Device);

impl Device {
    /// Its number, if it is a GPU.
    pub fn gpu(self) -> Option<usize> {
        if let tch::Device::Cuda(index) = self.0 { Some(index) } else { None }
    }

    /// The processor.
    pub const CPU: Self = Self(tch::Device::Cpu);

    /// The first CUDA device if there is one, else the processor.
    pub fn auto() -> Self {
        Self(tch::Device::cuda_if_available())
    }

    /// The processor, and then each CUDA device.
    pub fn present() -> Vec<Self> {
        let gpus =
            (0..tch::Cuda::device_count() as usize).map(|index| Self(tch::Device::Cuda(index)));
        std::iter::once(Self::CPU).chain(gpus).collect()
    }

    /// A CUDA device, or an error if there is no such device.
    pub fn cuda(index: usize) -> Result<Self> {
        let present = tch::Cuda::device_count();
        if i64::try_from(index).is_ok_and(|index| index < present) {
            return Ok(Self(tch::Device::Cuda(index)));
        }
        Err(Error::Unsupported(format!(
            "there is no CUDA device {index}: this build sees {present}. It needs NVIDIA's driver, and a build \
             made after `cargo xtask setup --cuda`. Otherwise, use `cpu`"
        )))
    }
}

/// Writes `cpu` or `cuda:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            tch::Device::Cuda(index) => write!(f, "cuda:{index}"),
            _ => f.write_str("cpu"),
        }
    }
}

/// Reads `auto`, `cpu`, `cuda` or `cuda:N`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbered = text.strip_prefix("cuda:").and_then(|n| n.parse().ok());
        match (text, numbered) {
            ("auto", _) => Ok(Self::auto()),
            ("cpu", _) => Ok(Self::CPU),
            ("cuda", _) => Self::cuda(0),
            (_, Some(index)) => Self::cuda(index),
            _ => Err(Error::invalid(format!(
                "`{text}` is not a device: use auto, cpu, cuda or cuda:N"
            ))),
        }
    }
}
