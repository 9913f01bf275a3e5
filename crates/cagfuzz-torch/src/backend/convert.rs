use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Result, Rng};
use tch::{Device, Kind, TchError, Tensor};

use super::OrBackend;

/// Copying a tensor out aborts the process if memory runs short, so absurd sizes are refused first.
const MAX_COPIED_VALUES: usize = 1 << 31;

/// Images as floats in `[0, 1]`: indexed NCHW, and channels-last in memory.
pub fn images_to_tensor(images: &ImageBatch, device: Device) -> Result<Tensor, TchError> {
    let shape = images.shape();
    let size = [images.len(), shape.height(), shape.width(), shape.channels()];
    Tensor::f_from_slice(images.bytes())?
        .f_to_device(device)?
        .f_view(size.map(|side| side as i64))?
        .f_to_kind(Kind::Float)?
        .f_div_scalar(255.0)?
        .f_permute([0, 3, 1, 2])
}

/// Clamps and rounds an NCHW tensor of `[0, 1]` pixels to 8 bits.
pub fn tensor_to_images(pixels: &Tensor, shape: ImageShape) -> Result<ImageBatch> {
    let interleaved = pixels.f_permute([0, 2, 3, 1]).or_backend()?;
    ImageBatch::from_pixels(shape, &tensor_to_vec(&interleaved)?)
}

/// A two-dimensional tensor of the same values.
pub fn matrix_to_tensor(matrix: &Matrix, device: Device) -> Result<Tensor, TchError> {
    Tensor::f_from_slice(matrix.values())?
        .f_view([matrix.rows() as i64, matrix.columns() as i64])?
        .f_to_device(device)
}

/// One row for each index of the first dimension.
pub fn tensor_to_matrix(tensor: &Tensor) -> Result<Matrix> {
    let columns: i64 = tensor.size().iter().skip(1).product();
    Matrix::new(columns as usize, tensor_to_vec(tensor)?)
}

/// A tensor's values as floats, in the order of its indices.
pub fn tensor_to_vec(tensor: &Tensor) -> Result<Vec<f32>> {
    let count = tensor.numel();
    if count > MAX_COPIED_VALUES {
        return Err(Error::invalid(format!(
            "a tensor of shape {:?} is over the limit of {MAX_COPIED_VALUES} values",
            tensor.size()
        )));
    }
    let mut values = vec![0f32; count];
    let floats = tensor.f_to_kind(Kind::Float).or_backend()?;
    floats.f_copy_data(&mut values, count).or_backend()?;
    Ok(values)
}

/// Whether a tensor holds no NaN and no infinity.
pub fn all_finite(tensor: &Tensor) -> Result<bool, TchError> {
    if tensor.numel() == 0 {
        return Ok(true);
    }
    // Both extremes take on any NaN, and are far quicker to find than a test of each value.
    let extremes = [tensor.f_min()?.f_double_value(&[])?, tensor.f_max()?.f_double_value(&[])?];
    Ok(extremes.iter().all(|extreme| extreme.is_finite()))
}

/// Values uniform between `-bound` and `bound`, drawn from `rng` and not from libtorch's global one.
pub fn uniform(size: &[i64], bound: f32, rng: &mut Rng) -> Result<Tensor, TchError> {
    let count: i64 = size.iter().product();
    let values: Vec<f32> = (0..count).map(|_| rng.uniform(-bound, bound)).collect();
    Tensor::f_from_slice(&values)?.f_view(size)
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;

    #[test]
    fn interleaved_bytes_become_planes_and_come_back() {
        let shape = ImageShape::new(3, 2, 4).unwrap();
        let images = ImageBatch::new(shape, (0..48).collect()).unwrap();
        let tensor = images_to_tensor(&images, Device::Cpu).unwrap();
        // Image 1, blue, row 1, column 2.
        let expected = f64::from(24 + (4 + 2) * 3 + 2) / 255.0;
        assert_abs_diff_eq!(tensor.double_value(&[1, 2, 1, 2]), expected, epsilon = 1e-6);
        assert_eq!(tensor_to_images(&tensor.contiguous(), shape).unwrap(), images);
    }
}
