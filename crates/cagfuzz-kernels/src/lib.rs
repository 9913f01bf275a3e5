//! Kernels for the forward passes of convolutional networks. Nothing here is public API.
//!
//! They gain on a general runtime by leaving out products with padding, by Winograd's transform, and by
//! activating each sum while it is in a register.
//! Images are interleaved: by row, then column, then channel.
//! An image's result does not depend on the batch that it is in. Slices of the wrong length panic.

mod activation;
mod convolution;
mod depthwise;
mod direct;
mod packed;
mod pointwise;
mod pool;
mod product;
mod regions;
mod summary;
#[cfg(test)]
mod tests;
mod winograd;

use fearless_simd::Level;

#[doc(hidden)]
pub use activation::Activation;
#[doc(hidden)]
pub use packed::{Convolution, Geometry};

/// The processor's SIMD level, where the kernels are worth using.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Kernels {
    level: Level,
    /// The most vectors of filters whose sums its registers hold.
    widest: usize,
}

impl Kernels {
    /// They are slow unless they were optimised, and are laid out for the registers of AVX2 and AVX-512.
    pub fn detect() -> Option<Self> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let widest = level.as_avx512().map(|_| 4).or(level.as_avx2().map(|_| 1));
        #[cfg(not(target_arch = "x86_64"))]
        let widest = None;
        widest.filter(|_| cfg!(optimised)).map(|widest| Self { level, widest })
    }

    /// Whether the processor has AVX-512.
    pub fn are_wide(self) -> bool {
        self.widest > 1
    }
}
