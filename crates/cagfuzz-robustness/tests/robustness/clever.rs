use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_core::{Cotangent, Fingerprint, ImageBatch, ImageShape, Matrix, Model, Result};
use cagfuzz_robustness::{Clever, Norm};

use crate::models::{Linear, assert_refused, key};

#[test]
fn on_a_linear_model_it_is_the_distance_to_the_boundary_up_to_the_radius() {
    for classes in [2, 5] {
        let model = Linear::random([3, 3, 3], classes, 4);
        let (images, _) = model.images(8, [0, 255]);
        for norm in [Norm::L1, Norm::L2, Norm::Linf] {
            let exact = model.distances(&images, norm);
            let radius = exact.iter().sum::<f32>() / 8.0;
            let clever = Clever::new(norm, radius).unwrap().sampling(5, 3).unwrap();
            for (found, exact) in clever.scores(&model, &images, key()).unwrap().iter().zip(exact) {
                assert_relative_eq!(found.score as f32, exact.min(radius), max_relative = 1e-4);
                assert!(found.good_fit);
            }
        }
    }
}

/// Logits of 1 and half the squared length of two pixels, so the slope is that length.
struct Bowl;

impl Bowl {
    fn scores(pixels: &Matrix) -> Result<Matrix> {
        Matrix::new(
            2,
            pixels.iter().flat_map(|x| [1.0, (x[0] * x[0] + x[1] * x[1]) / 2.0]).collect(),
        )
    }
}

impl Model for Bowl {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, 2).unwrap()
    }

    fn classes(&self) -> usize {
        2
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("bowl")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        Self::scores(&images.to_pixels())
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        let slopes = cotangent(&Self::scores(pixels)?)?;
        let rows = pixels.iter().zip(slopes.iter());
        Matrix::new(2, rows.flat_map(|(x, slopes)| [x[0] * slopes[1], x[1] * slopes[1]]).collect())
    }
}

#[test]
fn on_a_curved_model_it_finds_the_steepest_slope_in_the_ball_and_the_pixel_range() {
    // The pixels are 0.6 and 0.4.
    let image = ImageBatch::new(Bowl.input_shape(), vec![153, 102]).unwrap();
    let cases = [
        (Norm::L1, 0.3, 0.9),
        (Norm::L2, 0.3, 0.52f64.sqrt() + 0.3),
        (Norm::Linf, 0.3, 1.6),
        (Norm::Linf, 1.0, 2.0),
    ];
    for (norm, radius, steepest) in cases {
        let clever = Clever::new(norm, radius).unwrap().sampling(100, 200).unwrap();
        let found = clever.scores(&Bowl, &image, key()).unwrap()[0];
        assert_abs_diff_eq!(found.slope, steepest, epsilon = 0.01);
        assert_abs_diff_eq!(found.score, (0.74 / steepest).min(radius.into()), epsilon = 0.005);
    }
}

#[test]
fn impossible_settings_are_refused() {
    assert_refused(Clever::new(Norm::L2, 0.0), "above 0");
    assert_refused(Clever::new(Norm::L2, 1.0).unwrap().sampling(2, 10), "5 to 10000 batches");
}
