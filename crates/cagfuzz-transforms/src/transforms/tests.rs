use approx::assert_abs_diff_eq;
use cagfuzz_core::RngKey;

use super::*;

fn render(spec: &str, genome: &[f32], shape: [usize; 3], seed: &[u8]) -> Vec<u8> {
    let seed = ImageBatch::new(shape.try_into().unwrap(), seed.to_vec()).unwrap();
    let genomes = Matrix::new(genome.len(), genome.to_vec()).unwrap();
    spec.parse::<Transforms>().unwrap().render(&seed, &genomes).unwrap().bytes().to_vec()
}

#[test]
fn the_zero_genome_is_the_seed_at_any_shape() {
    let mut rng = RngKey::new(0).rng();
    for _ in 0..50 {
        let shape =
            ImageShape::new([1, 3][rng.below(2)], 1 + rng.below(20), 1 + rng.below(20)).unwrap();
        let seeds =
            ImageBatch::new(shape, (0..shape.values()).map(|_| rng.below(256) as u8).collect())
                .unwrap();
        let colour = if shape.channels() == 3 { ",colour" } else { "" };
        let all: Transforms =
            format!("standard,noise,jpeg,gamma,perspective,occlusion{colour}").parse().unwrap();
        let zero = Matrix::new(all.genes(shape), vec![0.0; all.genes(shape)]).unwrap();
        assert_eq!(all.render(&seeds, &zero).unwrap(), seeds);
    }
}

#[test]
fn whole_pixel_moves_match_the_pictures_worked_by_hand() {
    let square = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    assert_eq!(render("rotate=90", &[1.0], [1, 3, 3], &square), [7, 4, 1, 8, 5, 2, 9, 6, 3]);
    assert_eq!(render("shear=1", &[1.0], [1, 3, 3], &square), [2, 3, 0, 4, 5, 6, 0, 7, 8]);
    assert_eq!(render("scale=0.5", &[-1.0], [1, 1, 5], &[1, 2, 3, 4, 5]), [0, 1, 3, 5, 0]);
    assert_eq!(
        render("shift=0.5", &[1.0, 0.0], [3, 1, 2], &[1, 2, 3, 4, 5, 6]),
        [0, 0, 0, 1, 2, 3]
    );
    assert_eq!(
        render("shift=0.5", &[0.0, -1.0], [1, 2, 3], &[1, 2, 3, 4, 5, 6]),
        [4, 5, 6, 0, 0, 0]
    );
}

#[test]
fn blur_is_the_binomial_kernel_and_lighting_saturates() {
    let dot = [0, 0, 0, 0, 160, 0, 0, 0, 0];
    assert_eq!(render("blur", &[1.0], [1, 3, 3], &dot), [10, 20, 10, 20, 40, 20, 10, 20, 10]);
    assert_eq!(render("blur", &[1.0], [3, 1, 2], &[80, 0, 9, 0, 0, 9]), [60, 0, 9, 20, 0, 9]);
    assert_eq!(
        render("exposure=0.5,brightness=0.2", &[1.0, -1.0], [1, 1, 3], &[10, 100, 250]),
        [0, 99, 255]
    );
}

#[test]
fn a_dot_lands_where_the_forward_map_sends_it() {
    let mut rng = RngKey::new(1).rng();
    let mut dot = vec![0; 31 * 41];
    for (y, x) in (9..12).flat_map(|y| (27..30).map(move |x| (y, x))) {
        dot[y * 41 + x] = 200;
    }
    for _ in 0..30 {
        let genome = [(); 5].map(|()| rng.uniform(-1.0, 1.0));
        let mutant = render("rotate=30,shift=0.05,scale=0.1,shear=0.2", &genome, [1, 31, 41], &dot);

        let (x, y) = (8.0 * (1.0 + 0.1 * genome[3]), -5.0 * (1.0 + 0.1 * genome[3]));
        let x = x + 0.2 * genome[4] * y;
        let (sin, cos) = (30.0 * genome[0]).to_radians().sin_cos();
        let expected = [
            20.0 + cos * x - sin * y + 2.05 * genome[1],
            15.0 + sin * x + cos * y + 1.55 * genome[2],
        ];
        let moment = |of: fn(usize) -> usize| {
            mutant.iter().enumerate().map(|(i, &v)| (of(i) * usize::from(v)) as f32).sum::<f32>()
        };
        let centroid = [moment(|i| i % 41) / moment(|_| 1), moment(|i| i / 41) / moment(|_| 1)];
        assert_abs_diff_eq!(&centroid[..], &expected[..], epsilon = 0.1);
    }
}

#[test]
fn no_gene_can_pass_its_limit() {
    assert_eq!(render("brightness=0.2", &[50.0], [1, 1, 1], &[0]), [51]);
}

#[test]
fn bad_lists_name_their_fault() {
    for (list, fault) in [
        ("rotat", "not a transform"),
        ("", "not a transform"),
        ("blur,blur", "twice"),
        ("scale=1", "at most 0.9"),
        ("shear=nan", "above 0"),
        ("shear=x", "not a number"),
        ("jpeg=0.5", "points of quality"),
    ] {
        let message = list.parse::<Transforms>().unwrap_err().to_string();
        assert!(message.contains(fault), "{list}: {message}");
    }
}

#[test]
fn gamma_colour_and_occlusion_match_values_worked_by_hand() {
    assert_eq!(render("gamma=1", &[1.0], [1, 1, 3], &[0, 51, 255]), [0, 10, 255]);
    assert_eq!(render("gamma=1", &[-1.0], [1, 1, 3], &[0, 51, 255]), [0, 114, 255]);
    assert_eq!(
        render("color=0.2", &[1.0, 0.0, -1.0], [3, 1, 2], &[100; 6]),
        [151, 100, 49, 151, 100, 49]
    );
    // A white square of side 1.5, centred on the top right corner, hides 0.75 x 0.75 of that pixel.
    assert_eq!(
        render("occlusion=0.75", &[1.0, 1.0, -1.0, 1.0], [1, 2, 2], &[0; 4]),
        [0, 143, 0, 0]
    );
}

#[test]
fn perspective_sends_a_dot_where_the_homography_does() {
    let mut dot = vec![0; 41 * 41];
    dot[5 * 41 + 40] = 255;
    // 20 right of the centre and 15 up, on an edge that is drawn 1.25 times smaller.
    let mutant = render("perspective=0.25", &[1.0, 0.0], [1, 41, 41], &dot);
    assert_eq!(mutant[8 * 41 + 36], 255);
}

#[test]
fn noise_is_uniform_within_its_limit_and_the_same_each_time() {
    let noisy = || render("noise=0.2", &[1.0], [1, 100, 100], &[128; 10_000]);
    let changes: Vec<f64> = noisy().iter().map(|&value| f64::from(value) - 128.0).collect();
    assert!(changes.iter().all(|change| change.abs() <= 51.0));
    let variance = changes.iter().map(|change| change * change).sum::<f64>() / 1e4;
    assert_abs_diff_eq!(variance, 51.0 * 51.0 / 3.0, epsilon = 25.0);
    assert_eq!(noisy(), noisy());
}

#[test]
fn jpeg_rounds_a_flat_block_to_the_step_of_the_standard_table() {
    // At quality 10 the first step is 80, which is 10 grey levels, counted from 128.
    assert_eq!(render("jpeg=90", &[1.0], [1, 8, 8], &[141; 64]), [138; 64]);
    assert_eq!(render("jpeg=90", &[1.0], [3, 3, 5], &[141; 45]), [138; 45]);
}

#[test]
fn finite_differences_give_the_slope_of_lighting_even_at_a_limit() {
    let transforms: Transforms = "exposure=0.5,brightness=0.2".parse().unwrap();
    let seed = ImageBatch::new(ImageShape::new(1, 1, 2).unwrap(), vec![102, 51]).unwrap();
    let [genome, gradient] =
        [[0.0, 1.0], [1.0, 2.0]].map(|row| Matrix::new(2, row.to_vec()).unwrap());
    let slopes = transforms.pull_back(&seed, &genome, &gradient).unwrap();
    assert_abs_diff_eq!(slopes.values(), &[0.5 * (0.4 + 2.0 * 0.2), 0.2 * 3.0][..], epsilon = 0.03);
}

#[test]
fn a_description_leaves_out_what_is_absent() {
    let shape = ImageShape::new(1, 28, 28).unwrap();
    let transforms: Transforms = "standard,rotate=8,occlusion".parse().unwrap();
    let mut genome = vec![0.0; 12];
    (genome[0], genome[9]) = (0.5, 1.0);
    assert_eq!(transforms.describe(shape, &genome), "rotate +4.0 degrees");
}
