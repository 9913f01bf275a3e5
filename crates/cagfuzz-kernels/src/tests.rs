//! Each kernel against a naive twin in 64 bits, in each layout and on every SIMD level that this processor has.

use fearless_simd::Level;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Activation, Geometry, Kernels};

fn levels() -> Vec<Kernels> {
    let best = Level::new();
    let mut levels = vec![best, Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(best.as_avx2().map(Level::Avx2));
    levels.into_iter().flat_map(|level| [1, 4].map(|widest| Kernels { level, widest })).collect()
}

/// Values between -1 and 1.
fn noise(count: usize, mut state: u32) -> Vec<f32> {
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(|_| next()).collect()
}

/// For each output position of each image, the index in the window and in `images` of each pixel that it covers.
fn windows(geometry: &Geometry, count: usize) -> Vec<Vec<(usize, usize)>> {
    let Geometry { image, window, stride, padding, .. } = *geometry;
    let starts =
        |axis: usize| (0..=image[axis] + 2 * padding[axis] - window[axis]).step_by(stride[axis]);
    let mut all = Vec::new();
    for n in 0..count {
        for (top, left) in starts(0).flat_map(|top| starts(1).map(move |left| (top, left))) {
            let pixel = |point: usize| {
                let y = (top + point / window[1]).checked_sub(padding[0])?;
                let x = (left + point % window[1]).checked_sub(padding[1])?;
                (y < image[0] && x < image[1]).then(|| (point, (n * image[0] + y) * image[1] + x))
            };
            all.push((0..window[0] * window[1]).filter_map(pixel).collect());
        }
    }
    all
}

const ACTIVATIONS: [Activation; 8] = [
    Activation::None,
    Activation::Relu,
    Activation::LeakyRelu(0.1),
    Activation::Clamp(-0.5, 2.0),
    Activation::Sigmoid,
    Activation::Silu,
    Activation::HardSigmoid(0.2, 0.5),
    Activation::HardSwish(0.2, 0.5),
];

fn activated(activation: Activation, x: f64) -> f64 {
    let hard = |slope: f32, offset: f32| (x * f64::from(slope) + f64::from(offset)).clamp(0.0, 1.0);
    match activation {
        Activation::None => x,
        Activation::Relu => x.max(0.0),
        Activation::LeakyRelu(slope) => x.max(x * f64::from(slope)),
        Activation::Clamp(low, high) => x.clamp(low.into(), high.into()),
        Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::HardSigmoid(slope, offset) => hard(slope, offset),
        Activation::HardSwish(slope, offset) => x * hard(slope, offset),
    }
}

/// With no `filters`, it is depthwise.
fn check_convolution(geometry: Geometry, filters: Option<usize>, count: usize, seed: u32) {
    let then = ACTIVATIONS[seed as usize % ACTIVATIONS.len()];
    let (channels, apart) = if filters.is_some() { (geometry.channels, 0) } else { (1, 1) };
    let filters = filters.unwrap_or(geometry.channels);
    let depth = geometry.window[0] * geometry.window[1] * channels;
    let images = noise(count * geometry.image_values(), seed);
    let (weights, bias) = (noise(filters * depth, seed ^ 0x5555_5555), noise(filters, !seed));
    let mut expected = Vec::new();
    for window in windows(&geometry, count) {
        for (filter, (weights, &bias)) in weights.chunks(depth).zip(&bias).enumerate() {
            let terms = window.iter().flat_map(|&(point, pixel)| {
                weights[point * channels..][..channels]
                    .iter()
                    .zip(&images[pixel * geometry.channels + filter * apart..])
            });
            let sum = terms.map(|(&w, &x)| f64::from(w * x)).sum::<f64>() + f64::from(bias);
            expected.push(activated(then, sum));
        }
    }
    for kernels in levels() {
        let convolution = kernels.convolution(geometry, &weights, &bias, then);
        let mut found = vec![f32::NAN; expected.len()];
        convolution.run(&images, &mut found);
        for (&found, expected) in found.iter().zip(&expected) {
            let error = (f64::from(found) - expected).abs();
            assert!(error < 6e-6 * (depth as f64).sqrt(), "{found} is not {expected}");
        }
        let mut alone = vec![f32::NAN; expected.len() / count];
        convolution.run(&images[(count - 1) * geometry.image_values()..], &mut alone);
        assert!(found.ends_with(&alone), "the batch has changed an image's result");
    }
}

#[test]
fn with_no_bias_a_window_of_zeros_gives_exactly_zero() {
    let geometry =
        Geometry { image: [8, 8], channels: 16, window: [3, 3], stride: [1, 1], padding: [1, 1] };
    let mut image = noise(16, 0);
    image.resize(geometry.image_values(), 0.0);
    for kernels in levels() {
        let mut output = vec![f32::NAN; image.len()];
        kernels
            .convolution(geometry, &noise(16 * 9 * 16, 1), &[0.0; 16], Activation::None)
            .run(&image, &mut output);
        assert_eq!(output.iter().filter(|&&value| value != 0.0).count(), 4 * 16);
    }
}

fn geometries() -> impl Strategy<Value = Geometry> {
    let axis = || {
        (1..9usize, 1..6usize, 1..4usize, 0..5usize).prop_map(|(side, window, stride, padding)| {
            let padding = padding % window;
            (side.max(window.saturating_sub(2 * padding)), window, stride, padding)
        })
    };
    (axis(), axis(), 1..20usize).prop_map(|(y, x, channels)| Geometry {
        image: [y.0, x.0],
        channels,
        window: [y.1, x.1],
        stride: [y.2, x.2],
        padding: [y.3, x.3],
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_window_gives_the_sum_of_its_products(geometry in geometries(), filters in 1..140usize, count in 1..4usize, seed: u32) {
        check_convolution(geometry, Some(filters), count, seed);
    }

    #[test]
    fn a_depthwise_window_gives_each_channel_s_own(geometry in geometries(), channels in 16..70usize, count in 1..4usize, seed: u32) {
        check_convolution(Geometry { channels, ..geometry }, None, count, seed);
    }

    #[test]
    fn arithmetic_is_activated_to_a_few_roundings_and_keeps_a_nan(channels in 1..40usize, positions in 1..30usize, size in -2..4i32, seed: u32) {
        let (scale, shift) = (vec![10f32.powi(size); channels], noise(channels, !seed));
        let mut x = noise(channels * positions, seed);
        x[0] = f32::NAN;
        let scaled = Vec::from_iter(x.iter().map(|x| x * scale[0]));
        let shifts = shift.repeat(positions);
        for (kernels, then) in levels().into_iter().flat_map(|kernels| ACTIVATIONS.map(|then| (kernels, then))) {
            let mut found = [(); 2].map(|()| vec![0.0; x.len()]);
            kernels.affine(&x, [&scale, &shift], then, &mut found[0]);
            kernels.add([&scaled, &shifts], then, &mut found[1]);
            for found in found {
                prop_assert!(found[0].is_nan());
                for at in 1..x.len() {
                    let expected = activated(then, f64::from(scaled[at]) + f64::from(shifts[at]));
                    prop_assert!((f64::from(found[at]) - expected).abs() < 6e-7 * (1.0 + expected.abs()), "{then:?}");
                }
            }
        }
    }

    #[test]
    fn winograd_s_transform_gives_the_same(
        image in [6..15usize, 6..15usize], padding in [0..3usize, 0..3usize],
        channels in 1..4usize, filters in 1..9usize, count in 1..4usize, seed: u32,
    ) {
        let geometry = Geometry { image, channels: 16 * channels, window: [3, 3], stride: [1, 1], padding };
        prop_assert!(crate::winograd::suits(&geometry, 16 * filters));
        check_convolution(geometry, Some(16 * filters), count, seed);
    }

    #[test]
    fn a_pool_takes_each_window_s_largest_value_or_its_nan(geometry in geometries(), count in 1..4usize, seed: u32) {
        let (channels, mut images) = (geometry.channels, noise(count * geometry.image_values(), seed));
        let spoilt = seed as usize % images.len();
        images[spoilt] = f32::NAN;
        let mut expected = Vec::new();
        for window in windows(&geometry, count) {
            // A positive NaN is the greatest in this order.
            let values = |channel| Vec::from_iter(window.iter().map(|(_, pixel)| images[pixel * channels + channel]));
            expected.extend((0..channels).filter_map(|channel| values(channel).into_iter().max_by(f32::total_cmp)));
        }
        for kernels in levels() {
            let mut found = vec![0.0; expected.len()];
            kernels.max_pool(&geometry, &images, &mut found);
            prop_assert!(found.iter().zip(&expected).all(|(a, b)| a.to_bits() == b.to_bits()));
        }
    }

    #[test]
    fn a_summary_has_the_means_and_extremes(channels in 1..70usize, positions in 1..1200usize, seed: u32) {
        let mut image = noise(channels * positions, seed);
        let extremes = [f32::min, f32::max].map(|pick| image.iter().copied().reduce(pick).unwrap());
        let mut means = vec![f32::NAN; channels];
        for kernels in levels() {
            prop_assert_eq!(kernels.summarise(&image, &mut means), extremes);
            for (channel, &mean) in means.iter().enumerate() {
                let sum: f64 = image[channel..].iter().step_by(channels).copied().map(f64::from).sum();
                prop_assert!((f64::from(mean) - sum / positions as f64).abs() < 1e-6);
            }
        }
        let spoilt = seed as usize % image.len();
        image[spoilt] = f32::NAN;
        for kernels in levels() {
            kernels.summarise(&image, &mut means);
            prop_assert!(means[spoilt % channels].is_nan());
        }
    }
}
