use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_core::{Matrix, Parametric};

use super::*;
use crate::Transforms;

fn image(
    [channels, height, width]: [usize; 3],
    value: impl Fn(f32, f32, usize) -> f32,
) -> ImageBatch {
    let at = |at: usize| {
        value((at / channels % width) as f32, (at / channels / width) as f32, at % channels) as u8
    };
    ImageBatch::new(
        ImageShape::new(channels, height, width).unwrap(),
        (0..channels * height * width).map(at).collect(),
    )
    .unwrap()
}

/// The same waves at any size.
fn waves(shape: [usize; 3]) -> ImageBatch {
    image(shape, |x, y, channel| {
        let (x, y) = (x / shape[2] as f32, y / shape[1] as f32);
        120.0 + 60.0 * (40.0 * x + 23.0 * y * y + channel as f32).sin() + 30.0 * (55.0 * y).cos()
    })
}

fn render(names: &str, image: &ImageBatch, severity: f32) -> ImageBatch {
    names.parse::<Conditions>().unwrap().render(image, &[severity], RngKey::new(0)).unwrap()
}

fn rms(a: &[u8], b: &[u8]) -> f64 {
    (a.iter().zip(b).map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2)).sum::<f64>() / a.len() as f64)
        .sqrt()
}

#[test]
fn every_condition_takes_any_shape_and_depends_on_image_severity_and_key_alone() {
    let (all, key, mut rng) =
        ("all".parse::<Conditions>().unwrap(), RngKey::new(7), RngKey::new(0).rng());
    let mut shapes = vec![[1, 1, 1], [3, 1, 1], [3, 1, 900], [1, 900, 2]];
    shapes.extend((0..6).map(|_| [1 + 2 * rng.below(2), 1 + rng.below(70), 1 + rng.below(70)]));
    for shape in shapes {
        let (alone, mut both) = (waves(shape), image(shape, |_, _, _| 0.0));
        both.push(alone.bytes()).unwrap();
        let severities = [0.0, 1e-30, rng.uniform(0.0, 5.0), 5.0];
        let [alone, both] =
            [alone, both].map(|images| all.render(&images, &severities, key).unwrap());
        assert!(both.bytes().ends_with(alone.bytes()), "{shape:?}");
        assert!(alone.iter().step_by(4).all(|own| own == waves(shape).bytes()));
    }
    let (fog, image) = ("fog".parse::<Conditions>().unwrap(), waves([3, 32, 32]));
    assert_ne!(fog.render(&image, &[1.0], key).unwrap(), render("fog", &image, 1.0));
    assert!(
        fog.render(&image, &[5.1], key).is_err() && fog.render(&image, &[f32::NAN], key).is_err()
    );
}

#[test]
fn severity_is_continuous_from_the_image_itself_and_a_small_grey_image_changes_too() {
    let (image, small) = (waves([3, 224, 224]), waves([1, 28, 28]));
    for name in "all".parse::<Conditions>().unwrap().names() {
        let [faint, below, above, most] = [0.002, 2.998, 3.002, 5.0]
            .map(|own| rms(render(name, &image, own).bytes(), image.bytes()));
        assert!(faint < 1.5 && most > 4.0, "{name}: {faint}, {most}");
        assert!((below - above).abs() < 0.05 * above + 0.2, "{name}: {below}, {above}");
        assert!(name == "saturate" || render(name, &small, 5.0) != small, "{name}");
    }
}

#[test]
fn a_severity_changes_an_image_as_much_at_twice_the_size() {
    // JPEG's blocks are 8 pixels at any size.
    for own in "all"
        .parse::<Conditions>()
        .unwrap()
        .all()
        .iter()
        .filter(|own| own.name() != "jpeg_compression")
    {
        let [small, large] = [224, 448].map(|side| {
            let image = waves([3, side, side]);
            let mut changed = image.bytes().to_vec();
            own.apply(image.shape(), &mut changed, 3.0, RngKey::new(1)).unwrap();
            rms(&changed, image.bytes())
        });
        assert!((large / small - 1.0).abs() < 0.25, "{}: {small}, {large}", own.name());
    }
}

#[test]
fn noise_has_the_deviation_of_its_definition() {
    let flat = image([3, 200, 200], |_, _, _| 100.0);
    for (name, severity, expected) in [
        ("gaussian_noise", 1.5, 0.1 * 255.0),
        ("speckle_noise", 2.0, 0.2 * 100.0),
        ("shot_noise", 2.0, (100.0 * 255.0 / 25f64).sqrt()),
        ("shot_noise", 0.5, (100.0 * 255.0 / 240f64).sqrt()),
        ("impulse_noise", 3.0, (0.09 * (100.0 * 100.0 + 155.0 * 155.0) / 2f64).sqrt()),
    ] {
        assert_relative_eq!(
            rms(render(name, &flat, severity).bytes(), flat.bytes()),
            expected,
            max_relative = 0.02
        );
    }
}

#[test]
fn defocus_is_the_mean_over_a_disc() {
    let image = waves([1, 224, 224]);
    let blurred = render("defocus_blur", &image, 1.0);
    let disc = Vec::from_iter(
        (0..49usize).filter(|at| (at % 7).abs_diff(3).pow(2) + (at / 7).abs_diff(3).pow(2) <= 9),
    );
    for corner in (0..217).map(|at| at * 224 + at * 5 % 217) {
        let sum: f32 =
            disc.iter().map(|at| f32::from(image.bytes()[corner + at / 7 * 224 + at % 7])).sum();
        assert_abs_diff_eq!(
            f32::from(blurred.bytes()[corner + 3 * 224 + 3]),
            sum / disc.len() as f32,
            epsilon = 0.6
        );
    }
}

#[test]
fn jpeg_gives_what_a_real_file_does() {
    let image = waves([1, 50, 70]);
    let mut real = image.bytes().to_vec();
    crate::jpeg::round_trip(image.shape(), 15, &mut real).unwrap();
    // That encoder truncates each wave first, so one in about 40 rounds the other way.
    let [apart, lost] =
        [&render("jpeg_compression", &image, 3.0), &image].map(|own| rms(own.bytes(), &real));
    assert!(apart < 0.4 * lost, "{apart}, {lost}");
}

#[test]
fn a_flat_image_has_no_black_borders_no_blur_and_no_contrast() {
    let flat = image([3, 40, 60], |_, _, channel| 90.0 + 40.0 * channel as f32);
    let names = "rotation,shift,zoom,shear,perspective,elastic_transform,motion_blur,glass_blur,zoom_blur,contrast";
    assert!(render(names, &flat, 5.0).iter().all(|own| own == flat.bytes()));
}

#[test]
fn a_name_that_a_transform_has_too_means_the_same() {
    let image = waves([1, 30, 30]);
    for (name, limit, gene) in [("contrast", 0.6, -1.0), ("brightness", 0.1, 1.0)] {
        let transforms: Transforms = format!("{name}={limit}").parse().unwrap();
        let mutant = transforms.render(&image, &Matrix::new(1, vec![gene]).unwrap()).unwrap();
        assert!(
            mutant
                .bytes()
                .iter()
                .zip(render(name, &image, 1.0).bytes())
                .all(|(a, b)| a.abs_diff(*b) <= 1)
        );
    }
    assert_eq!(
        "rotate,scale,jpeg,zoom".parse::<Conditions>().unwrap().to_string(),
        "rotation,zoom,jpeg_compression"
    );
    assert_eq!("rotation".parse::<Transforms>().unwrap(), "rotate".parse().unwrap());
}

#[test]
fn sets_hold_their_conditions_once_and_a_mistake_is_named() {
    let count = |names: &str| names.parse::<Conditions>().map(|all| all.all().len());
    let sets =
        ["imagenet-c", "imagenet-c-extra", "camera", "weather", "geometry", "all", "weather, fog"];
    assert_eq!(sets.map(|set| count(set).unwrap()), [15, 4, 9, 6, 6, 34, 6]);
    let ordered = "all".parse::<Conditions>().unwrap().in_physical_order();
    assert_eq!(Vec::from_iter(ordered.names()).join(" "), PATH_OF_LIGHT);
    assert!(
        count("fog,mist").unwrap_err().to_string().contains("`mist` is not") && count("").is_err()
    );
    assert_eq!([alexnet_error("jpeg_compression"), alexnet_error("spatter")], [Some(0.6065), None]);
}
