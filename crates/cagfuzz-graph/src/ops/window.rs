use cagfuzz_core::{Error, Result};
use serde::Serialize;

use crate::limits;

/// How a kernel slides over rows and columns. Padding is the same on both sides.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Window {
    pub kernel: [i64; 2],
    pub stride: [i64; 2],
    pub padding: [i64; 2],
    pub dilation: [i64; 2],
    /// Whether a last window that overhangs the edge counts.
    pub ceil: bool,
}

impl Window {
    pub fn square(kernel: i64, stride: i64, padding: i64) -> Self {
        Self {
            kernel: [kernel; 2],
            stride: [stride; 2],
            padding: [padding; 2],
            dilation: [1; 2],
            ceil: false,
        }
    }

    pub fn check(&self) -> Result<()> {
        let mut steps = self.kernel.iter().chain(&self.stride).chain(&self.dilation);
        if steps.all(|step| (1..=limits::WINDOW).contains(step))
            && self.padding.iter().all(|pad| (0..=limits::WINDOW).contains(pad))
        {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "kernel {:?}, stride {:?} and dilation {:?} must be from 1, and padding {:?} from 0, \
             to the limit of {}",
            self.kernel,
            self.stride,
            self.dilation,
            self.padding,
            limits::WINDOW
        )))
    }

    /// The rows or columns that the kernel spans.
    pub fn span(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilation[axis] + 1
    }

    /// The height and width of the output.
    pub(super) fn output(&self, input: [i64; 2]) -> Result<[i64; 2]> {
        self.check()?;
        let output = [0, 1].map(|axis| {
            let (stride, padding) = (self.stride[axis], self.padding[axis]);
            let overhang = if self.ceil { stride - 1 } else { 0 };
            let last = (input[axis] + 2 * padding - self.span(axis) + overhang).div_euclid(stride);
            let starts_outside = self.ceil && last * stride >= input[axis] + padding;
            last + i64::from(!starts_outside)
        });
        if output.iter().any(|&side| side < 1) {
            return Err(Error::invalid(format!(
                "an input of {}x{} is too small for a kernel of {}x{}",
                input[0], input[1], self.kernel[0], self.kernel[1]
            )));
        }
        Ok(output)
    }
}
