use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_core::{MemoryDataset, Model, predicted_class};
use cagfuzz_robustness::{Attack, AttackOutcome, Evaluation, Method, Norm};
use proptest::prelude::*;

use crate::models::{Gradients, Linear, assert_refused, distance, key, seeded};

/// Far enough from black and white that the pixel range is never in the way.
const GREYS: [u8; 2] = [100, 155];

/// With the median distance as the budget, nothing farther breaks, and all within `share` of it does.
#[track_caller]
fn assert_matches_closed_form(model: &Linear, method: Method, norm: Norm, share: f32) {
    let (images, labels) = model.images(40, GREYS);
    let distances = model.distances(&images, norm);
    let mut sorted = distances.clone();
    sorted.sort_by(f32::total_cmp);
    let eps = (sorted[19] + sorted[20]) / 2.0;
    let attacked =
        Attack::new(method, norm, eps).unwrap().run(model, &images, &labels, key()).unwrap();
    for (&outcome, distance) in attacked.outcomes().iter().zip(distances) {
        let case = format!("{method} in {norm}, {} classes, {distance} of {eps}", model.classes());
        assert!(distance <= eps || outcome == AttackOutcome::Robust, "{case}");
        assert!(distance >= share * eps || outcome == AttackOutcome::Broken, "{case}");
    }
}

#[test]
fn on_two_classes_every_attack_breaks_what_the_closed_form_says() {
    let model = Linear::random([1, 5, 5], 2, 0);
    for norm in [Norm::Linf, Norm::L2] {
        for method in
            [Method::Fgsm, Method::ApgdCe, Method::ApgdTargeted, Method::DeepFool, Method::Auto]
        {
            assert_matches_closed_form(&model, method, norm, 0.999);
        }
    }
    assert_matches_closed_form(&model, Method::Pgd, Norm::Linf, 0.999);
    assert_matches_closed_form(&model, Method::Pgd, Norm::L2, 0.99);
    assert_matches_closed_form(&model, Method::CarliniWagner, Norm::L2, 0.98);
    assert_matches_closed_form(&model, Method::Square, Norm::Linf, 0.999);
    // Its 3x3 dipoles are coarse for so small an image. A random direction would reach a fifth.
    assert_matches_closed_form(&model, Method::Square, Norm::L2, 0.5);
}

#[test]
fn on_more_classes_the_attacks_that_try_each_rival_do() {
    for classes in [3, 6] {
        let model = Linear::random([3, 3, 3], classes, 1);
        for norm in [Norm::Linf, Norm::L2] {
            for method in [Method::ApgdTargeted, Method::DeepFool, Method::Auto] {
                assert_matches_closed_form(&model, method, norm, 0.98);
            }
        }
    }
}

#[test]
fn a_model_that_is_very_sure_is_no_harder_to_attack() {
    let mut model = Linear::random([1, 5, 5], 2, 0);
    model.weights.iter_mut().flatten().for_each(|weight| *weight *= 1e4);
    for method in [Method::Fgsm, Method::Pgd, Method::ApgdCe] {
        assert_matches_closed_form(&model, method, Norm::Linf, 0.999);
    }
}

#[test]
fn with_no_budget_the_change_is_the_distance_to_the_boundary() {
    let model = Linear::random([1, 5, 5], 2, 2);
    let (images, labels) = model.images(20, GREYS);
    let cases = [
        (Method::DeepFool, Norm::L2),
        (Method::DeepFool, Norm::Linf),
        (Method::CarliniWagner, Norm::L2),
    ];
    for (method, norm) in cases {
        let attacked =
            Attack::unbounded(method, norm).unwrap().run(&model, &images, &labels, key()).unwrap();
        assert_eq!(attacked.outcomes(), [AttackOutcome::Broken; 20]);
        for (row, exact) in model.distances(&images, norm).into_iter().enumerate() {
            let found = distance(norm, images.to_pixels().row(row), attacked.pixels().row(row));
            assert_relative_eq!(found, exact, max_relative = 0.025, epsilon = 1e-3);
        }
    }
}

#[test]
fn jsma_changes_the_fewest_pairs_of_values_that_can_do_it() {
    let model = Linear::random([1, 8, 8], 2, 3);
    let (images, labels) = model.images(60, [0, 255]);
    let attack = Attack::unbounded(Method::Jsma, Norm::Linf).unwrap();
    let attacked = attack.run(&model, &images, &labels, key()).unwrap();
    for (row, (image, &label)) in images.to_pixels().iter().zip(&labels).enumerate() {
        let gain = |at: usize| {
            let slope = model.weights[1 - label][at] - model.weights[label][at];
            (slope * (1.0 - image[at])).max(-slope * image[at])
        };
        let mut gains: Vec<f32> = (0..64).map(gain).collect();
        gains.sort_by(|a, b| b.total_cmp(a));
        let margin = cagfuzz_core::margin(&model.scores(image), label);
        let needed =
            [2, 4, 6].into_iter().find(|&count| gains[..count].iter().sum::<f32>() > margin);
        let changed = image.iter().zip(attacked.pixels().row(row)).filter(|(a, b)| a != b).count();
        assert_eq!(changed, needed.unwrap_or(6));
        assert_eq!(attacked.outcomes()[row] == AttackOutcome::Broken, needed.is_some());
    }
}

fn evaluate(model: &Linear, attack: &Attack, count: usize) -> Evaluation {
    let (images, labels) = model.images(count, GREYS);
    attack
        .evaluate(model, &MemoryDataset::new(images, labels).unwrap(), key(), &mut |_, _| Ok(()))
        .unwrap()
}

#[test]
fn masked_gradients_bring_a_warning_and_square_still_breaks_the_model() {
    let mut model = Linear::random([1, 5, 5], 2, 0);
    let auto = Attack::new(Method::Auto, Norm::Linf, 0.01).unwrap();
    let honest = evaluate(&model, &auto, 30);
    assert!(honest.warnings.is_empty() && honest.broken.len() > 5);
    model.gradients = Gradients::Masked;
    let masked = evaluate(&model, &auto, 30);
    assert_eq!(masked.broken, honest.broken);
    assert!(masked.warnings[0].contains("mask its gradients"));
}

#[test]
fn square_attacks_a_model_with_no_gradients_in_eight_bits() {
    let mut model = Linear::random([1, 5, 5], 2, 0);
    let exact = evaluate(&model, &Attack::new(Method::Fgsm, Norm::Linf, 3.0 / 255.0).unwrap(), 30);
    model.gradients = Gradients::Absent;
    let found =
        evaluate(&model, &Attack::new(Method::Square, Norm::Linf, 3.9 / 255.0).unwrap(), 30);
    assert_eq!([found.broken, found.broken_rounded], [exact.broken.clone(), exact.broken]);
}

#[test]
fn a_budget_below_one_level_breaks_nothing_in_eight_bits() {
    let model = Linear::random([1, 5, 5], 2, 0);
    let found =
        evaluate(&model, &Attack::new(Method::Fgsm, Norm::Linf, 0.9 / 255.0).unwrap(), 1100);
    let distances = model.distances(&model.images(1100, GREYS).0, Norm::Linf);
    assert_eq!(found.broken, Vec::from_iter((0..1100).filter(|&row| distances[row] < 0.9 / 255.0)));
    assert!(found.robust < 1100 && found.robust_rounded == 1100);
    assert_eq!((found.metrics.mr.count, found.metrics.ass.count), (1100, found.broken.len()));
}

#[test]
fn leaving_early_costs_no_success_in_eight_bits() {
    let model = Linear::random([1, 5, 5], 2, 0);
    let [exact, found] = [Method::Fgsm, Method::Pgd].map(|method| {
        evaluate(&model, &Attack::new(method, Norm::Linf, 4.0 / 255.0).unwrap(), 300)
    });
    assert_eq!(found.broken_rounded, exact.broken);
}

#[test]
fn broken_images_leave_the_batch_unless_told_to_stay() {
    let model = Linear::random([1, 5, 5], 2, 0);
    let pgd = Attack::new(Method::Pgd, Norm::Linf, 0.2).unwrap();
    let [early, full] =
        [true, false].map(|stop| evaluate(&model, &pgd.clone().stop_early(stop), 10));
    assert_eq!((early.robust, full.robust), (0, 0));
    // The clean pass, 40 steps forward and back, the last point, and the two re-checks.
    assert_eq!(full.queries, 10 * (1 + 80 + 1 + 2));
    assert!(early.queries < full.queries / 4);
    assert!(early.metrics.acac.value < full.metrics.acac.value);
}

#[test]
fn an_image_gets_the_same_example_on_any_threads_and_in_any_company() {
    let model = Linear::random([3, 4, 4], 4, 5);
    let (images, labels) = model.images(12, [0, 255]);
    let attack = Attack::new(Method::Auto, Norm::L2, 0.2).unwrap().steps(10);
    let [few, all] = [(1, 5), (3, 12)].map(|(threads, count)| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| attack.run(&model, &images.slice(0..count), &labels[..count], key()))
            .unwrap()
    });
    assert_abs_diff_eq!(few.pixels().values(), &all.pixels().values()[..5 * 48], epsilon = 0.0);
}

#[test]
fn bad_requests_name_their_cause() {
    assert_refused(Attack::new(Method::Pgd, Norm::Linf, 8.0), "8/255");
    assert_refused(Attack::new(Method::Pgd, Norm::L2, f32::NAN), "from 0 up");
    assert_refused(Attack::new(Method::Pgd, Norm::L1, 1.0), "linf or l2");
    assert_refused(Attack::new(Method::CarliniWagner, Norm::Linf, 0.1), "only the norm l2");
    assert_refused(Attack::unbounded(Method::Auto, Norm::L2), "needs a budget");
    assert_refused("pdg".parse::<Method>(), "fgsm, pgd, cw");

    let mut model = Linear::random([1, 2, 2], 2, 0);
    let ((images, labels), pgd) =
        (model.images(2, GREYS), Attack::new(Method::Pgd, Norm::L2, 0.1).unwrap());
    assert_refused(pgd.run(&model, &images, &[0], key()), "2 images came with 1 labels");
    assert_refused(pgd.run(&model, &images, &[0, 2], key()), "only 2 classes");
    assert_refused(
        pgd.run(&Linear::random([1, 4, 1], 2, 0), &images, &labels, key()),
        "takes 1x4x1",
    );
    let unlabelled = MemoryDataset::unlabelled(images.clone());
    assert_refused(pgd.evaluate(&model, &unlabelled, key(), &mut |_, _| Ok(())), "no label");
    for (gradients, cause) in [(Gradients::NotANumber, "NaN"), (Gradients::Absent, "no gradients")]
    {
        model.gradients = gradients;
        assert_refused(pgd.run(&model, &images, &labels, key()), cause);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_result_is_within_the_budget_and_graded_truly(
        method in prop::sample::select(Method::ALL),
        l2: bool,
        eps in prop_oneof![Just(0.0), 0f32..0.02, 0f32..1.0],
        shape in (prop::sample::select(&[1usize, 3][..]), 1usize..9, 1usize..9),
        classes in 2usize..6,
        count in 0usize..5,
        seed: u64,
    ) {
        let norm = if l2 || method == Method::CarliniWagner { Norm::L2 } else { Norm::Linf };
        let model = Linear::random(shape.into(), classes, seed);
        let (images, mut labels) = model.images(count, [0, 255]);
        labels.iter_mut().take(1).for_each(|label| *label = (*label + 1) % classes);
        let attack = Attack::new(method, norm, eps).unwrap().steps(6);
        let attacked = attack.run(&model, &images, &labels, key()).unwrap();
        let rounded = attacked.images().to_pixels();
        for (pixels, outcomes) in [(attacked.pixels(), attacked.outcomes()), (&rounded, attacked.rounded_outcomes())] {
            prop_assert!(pixels.values().iter().all(|value| (0.0..=1.0).contains(value)));
            for (row, original) in images.to_pixels().iter().enumerate() {
                let allowed = if row == 0 { 0.0 } else { eps + 1e-6 };
                prop_assert!(distance(norm, original, pixels.row(row)) <= allowed);
                let stands = predicted_class(&model.scores(pixels.row(row))) == labels[row];
                let expected = if stands { AttackOutcome::Robust } else { AttackOutcome::Broken };
                prop_assert_eq!(outcomes[row], if row == 0 { AttackOutcome::AlreadyWrong } else { expected });
            }
        }
    }
}
