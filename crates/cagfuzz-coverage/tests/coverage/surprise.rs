use std::f64::consts::TAU;

use approx::assert_relative_eq;
use cagfuzz_coverage::SurpriseKind::{Distance, Likelihood, Mahalanobis};
use cagfuzz_coverage::{
    Activations, Layout, Profile, Result, Surprise, SurpriseCoverage, SurpriseKind,
};

use crate::support::{assert_refused, covered, noise, tracker};

fn batch<const WIDTH: usize>(rows: &[(usize, [f32; WIDTH])]) -> Activations<'static> {
    let (classes, values): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let batch = Activations::new(&Layout::new([("last", WIDTH)]).unwrap(), values.concat());
    batch.unwrap().with_predicted(classes).unwrap()
}

fn profile(train: &Activations<'_>) -> Result<Profile> {
    let mut profile = Profile::new(train.layout()).keeping("last")?;
    profile.add(train).map(|()| profile)
}

fn scores(kind: SurpriseKind, train: &Activations<'_>, test: &Activations<'_>) -> Result<Vec<f64>> {
    Surprise::new(&profile(train)?, kind, "last")?.scores(test)
}

#[test]
fn gaussian_scores_have_their_closed_forms() -> Result<()> {
    // The scatter is 16 along (1, 1) and 4 along (1, -1).
    let corners = [[2.0, 2.0], [-2.0, -2.0], [1.0, -1.0], [-1.0, 1.0]];
    let train = batch(&corners.map(|corner| (4, corner)));
    let test = [[3.0, 1.0], [3000.0, 0.0]];
    let squared =
        |[x, y]: [f64; 2], divisor: f64| ((x + y).powi(2) / 32.0 + (x - y).powi(2) / 8.0) * divisor;
    let [mahalanobis, likelihood] = [Mahalanobis, Likelihood]
        .map(|kind| scores(kind, &train, &batch(&test.map(|row| (4, row)))).unwrap());
    assert_relative_eq!(mahalanobis[0], squared([3.0, 1.0], 4.0).sqrt(), max_relative = 1e-5);

    let squared_bandwidth = 4f64.powf(-1.0 / 3.0);
    let exponent = |from: [f32; 2], to: [f32; 2]| {
        squared([0, 1].map(|axis| f64::from(from[axis] - to[axis])), 3.0) / squared_bandwidth / 2.0
    };
    let normaliser = 4.0 * TAU * squared_bandwidth * (16.0f64 / 3.0 * 4.0 / 3.0).sqrt();
    let density: f64 = corners.iter().map(|&corner| (-exponent(test[0], corner)).exp()).sum();
    assert_relative_eq!(likelihood[0], -(density / normaliser).ln(), max_relative = 1e-12);
    // Here the density itself underflows, and the nearest corner is all that counts.
    assert_relative_eq!(
        likelihood[1],
        normaliser.ln() + exponent(test[1], corners[2]),
        max_relative = 1e-12
    );
    Ok(())
}

#[test]
fn dead_and_duplicate_neurons_leave_scores_as_they_were() -> Result<()> {
    let layout = Layout::new([("last", 2)])?;
    let (train, test) = (noise(&layout, 200, 1), noise(&layout, 9, 2));
    let padded = |narrow: &Activations<'_>| {
        let rows = narrow.iter().zip(narrow.predicted().unwrap());
        batch(&Vec::from_iter(
            rows.map(|(row, &class)| (class, [0.0, row[0], row[0], 0.1, row[1]])),
        ))
    };
    for kind in [Likelihood, Mahalanobis] {
        let (narrow, wide) =
            (scores(kind, &train, &test)?, scores(kind, &padded(&train), &padded(&test))?);
        assert_relative_eq!(&narrow[..], &wide[..], max_relative = 1e-4);
    }
    // A dead neuron that wakes is measured by the ridge alone.
    let woken = scores(Mahalanobis, &batch(&[(0, [0.0]); 3]), &batch(&[(0, [2.0])]))?;
    assert_relative_eq!(woken[0], 2000.0, max_relative = 1e-12);
    Ok(())
}

#[test]
fn scores_are_finite_with_fewer_inputs_than_neurons() -> Result<()> {
    let layout = Layout::new([("last", 60)])?;
    for size in [1e-30, 1.0, 1e30] {
        let sized = |batch: Activations<'_>| {
            let values = Vec::from_iter(batch.values().iter().map(|value| value * size));
            Activations::new(&layout, values)?.with_predicted(batch.predicted().unwrap().to_vec())
        };
        for kind in [Likelihood, Mahalanobis, Distance] {
            let scores =
                scores(kind, &sized(noise(&layout, 30, 1))?, &sized(noise(&layout, 9, 2))?)?;
            assert!(scores.iter().all(|score| score.is_finite()), "{kind:?} {size}: {scores:?}");
        }
    }
    Ok(())
}

#[test]
fn distance_surprise_matches_a_full_scan() -> Result<()> {
    let layout = Layout::new([("last", 19)])?;
    let (train, test) = (noise(&layout, 400, 1), noise(&layout, 100, 2));
    let nearest = |from: &[f32], among: &dyn Fn(usize) -> bool| {
        let squared = |to: &[f32]| {
            to.iter().zip(from).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum::<f64>()
        };
        let rows = train.iter().enumerate().filter(|(row, _)| among(row % 3));
        rows.map(|(_, to)| (to, squared(to).sqrt())).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    };
    let expected = test.iter().enumerate().map(|(row, values)| {
        let (anchor, distance) = nearest(values, &|class| class == row % 3);
        distance / nearest(anchor, &|class| class != row % 3).1
    });
    let (expected, surprise) =
        (Vec::from_iter(expected), Surprise::new(&profile(&train)?, Distance, "last")?);
    // The second call finds some distances already known.
    for rows in [0..40, 0..100] {
        assert_relative_eq!(
            &surprise.scores(&test.slice(rows.clone()))?[..],
            &expected[rows],
            max_relative = 1e-12
        );
    }
    Ok(())
}

#[test]
fn buckets_are_closed_below_and_an_unknown_class_hits_none() -> Result<()> {
    let mut tracker =
        tracker("dsc:buckets=4,low=0.5,high=2.5", &batch(&[(0, [0.0]), (1, [-1.0])]))?;
    tracker.add(&batch(&[(0, [0.25]), (0, [2.75]), (7, [1.0])]))?;
    assert_eq!(covered(&tracker), [0; 0]);
    tracker.add(&batch(&[(0, [0.5]), (0, [1.5]), (0, [2.5])]))?;
    assert_eq!(covered(&tracker), [0, 2, 3]);
    Ok(())
}

#[test]
fn default_bounds_span_the_inputs_held_out_of_the_reference() -> Result<()> {
    let train = noise(&Layout::new([("last", 3)])?, 120, 1);
    let (held_out, rest): (Vec<_>, Vec<_>) = (0..120).partition(|row| row / 3 % 10 == 9);
    for kind in [Likelihood, Distance, Mahalanobis] {
        let mut scores = scores(kind, &train.select(&rest), &train.select(&held_out))?;
        scores.retain(|score| score.is_finite());
        scores.sort_by(f64::total_cmp);
        let bounds = SurpriseCoverage::new(&profile(&train)?, kind, "last", 10)?.bounds();
        // The two references may add up the same rows in another order.
        assert_relative_eq!(
            &bounds[..],
            &[scores[0], scores[scores.len() - 1]][..],
            max_relative = 1e-9
        );
    }
    Ok(())
}

#[test]
fn what_surprise_lacks_is_named() -> Result<()> {
    let train = batch(&[(0, [0.0]), (0, [1.0])]);
    let unclassified = Activations::new(train.layout(), vec![0.0])?;
    assert_refused(tracker("dsc", &train), "at least two predicted classes");
    assert_refused(tracker("lsc", &train), "set `low` and `high`");
    assert_refused(profile(&unclassified), "supply `predicted`");
    assert_refused(scores(Likelihood, &train, &unclassified), "supply `predicted`");
    let mut ranges_only = Profile::new(train.layout());
    ranges_only.add(&train)?;
    assert_refused(Surprise::new(&ranges_only, Distance, "last"), "has not kept layer `last`");
    assert_refused(
        tracker("mdsc", &noise(&Layout::new([("last", 5000)])?, 3, 1)),
        "narrower layer",
    );
    Ok(())
}
