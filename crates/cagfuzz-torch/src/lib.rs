//! Image classifiers on libtorch.

#[doc(hidden)]
pub mod backend;
mod device;

pub use device::Device;
