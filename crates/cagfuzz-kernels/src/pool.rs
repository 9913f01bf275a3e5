//! Max pooling. libtorch's also records where each value came from.

use fearless_simd::dispatch;

use crate::{Geometry, Kernels};

impl Kernels {
    /// Fills `output` with the largest value in each window of a whole number of `images`, or with a NaN that it holds.
    pub fn max_pool(self, geometry: &Geometry, images: &[f32], output: &mut [f32]) {
        let Geometry { image, channels, stride, padding, .. } = *geometry;
        let [height, width] = geometry.output();
        let count = images.len() / geometry.image_values();
        assert_eq!(output.len(), count * height * width * channels);
        let on_image = |axis: usize, position: usize| {
            let (inside, start) = (geometry.inside(axis, position), position * stride[axis]);
            start + inside.start - padding[axis]..start + inside.end - padding[axis]
        };
        let line = image[1] * channels;
        let mut tall = vec![0.0; line];
        dispatch!(self.level, _simd => {
            for (row, output) in output.chunks_exact_mut(width * channels).enumerate() {
                let (rows, first) = (on_image(0, row % height), row / height * image[0]);
                largest(&images[(first + rows.start) * line..(first + rows.end) * line], &mut tall);
                for (x, output) in output.chunks_exact_mut(channels).enumerate() {
                    let columns = on_image(1, x);
                    largest(&tall[columns.start * channels..columns.end * channels], output);
                }
            }
        });
    }
}

/// Takes `values` as rows of the length of `output`.
#[inline(always)]
fn largest(values: &[f32], output: &mut [f32]) {
    let (first, mut rest) = values.split_at(output.len());
    output.copy_from_slice(first);
    while let Some((row, later)) = rest.split_at_checked(output.len()) {
        for (most, &value) in output.iter_mut().zip(row) {
            *most = if value > *most || value.is_nan() { value } else { *most };
        }
        rest = later;
    }
}
