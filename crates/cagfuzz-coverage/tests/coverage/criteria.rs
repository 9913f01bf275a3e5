//! Each definition, on cases worked by hand.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_coverage::{Activations, Layout, Profile, Result, Tracker};

use crate::support::{assert_refused, counts, covered, noise, tracker, untrained};

fn by_layer(tracker: &Tracker) -> Vec<String> {
    tracker.by_layer().iter().map(|(layer, part)| format!("{} {part}", layer.name())).collect()
}

#[test]
fn the_three_scalings_differ_as_defined() -> Result<()> {
    let layout = Layout::new([("conv", 4), ("constant", 2)])?;
    let pooled = Activations::new(&layout, vec![0.0, 7.0, 8.0, 10.0, 3.0, 3.0])?;
    let row = pooled.clone().with_extremes(vec![[0.0, 12.0], [3.0, 3.0]])?;
    for (scale, expected) in [("raw", &[1, 2, 3, 4, 5][..]), ("pooled", &[2, 3]), ("layer", &[3])] {
        let mut tracker = untrained(&format!("nc:scale={scale},threshold=0.7"), &layout)?;
        tracker.add(&row)?;
        assert_eq!(covered(&tracker), expected, "{scale}");
    }
    assert_refused(untrained("nc", &layout)?.add(&pooled), "scale=pooled");
    let broken = pooled.with_extremes(vec![[0.0, 12.0], [3.0, f32::INFINITY]])?;
    assert_refused(untrained("nc", &layout)?.add(&broken), "`constant` holds a NaN or infinity");
    Ok(())
}

#[test]
fn range_edges_belong_to_sections_and_not_to_the_boundary() -> Result<()> {
    let layout = Layout::new([("live", 1), ("dead", 1)])?;
    let train = Activations::new(&layout, vec![0.0, 0.0, 4.0, 0.0])?;
    let on_edges = Activations::new(&layout, vec![0.0, 0.0, 2.0, 0.0, 4.0, 0.0])?;
    let outside = Activations::new(&layout, vec![-0.1, 0.1])?;
    for (spec, after_edges, after_outside, layers) in [
        ("kmnc:k=4", &[0, 2, 3][..], &[0, 2, 3][..], ["live 3 of 4", "dead 0 of 4"]),
        ("nbc", &[], &[1, 2], ["live 1 of 2", "dead 1 of 2"]),
        ("snac", &[], &[1], ["live 0 of 1", "dead 1 of 1"]),
    ] {
        let mut tracker = tracker(spec, &train)?;
        tracker.add(&on_edges)?;
        assert_eq!(covered(&tracker), after_edges, "{spec}");
        tracker.add(&outside)?;
        assert_eq!(covered(&tracker), after_outside, "{spec}");
        assert_eq!(by_layer(&tracker), layers, "{spec}");
    }
    assert!(tracker("kmnc", &train)?.definition().contains("constant in training (1)"));
    Ok(())
}

#[test]
fn a_margin_is_in_population_standard_deviations() -> Result<()> {
    let layout = Layout::new([("far from 0", 1)])?;
    let tracker = tracker("nbc:margin=1.5", &Activations::new(&layout, vec![1e6, 1e6 + 4.0])?)?;
    let test = [-3.25, -3.0, 7.0, 7.25].map(|offset| 1e6 + offset);
    assert_eq!(counts(tracker.gains(&Activations::new(&layout, &test[..])?)?), [1, 0, 0, 1]);
    Ok(())
}

#[test]
fn top_neurons_and_patterns_break_ties_towards_the_lower_index() -> Result<()> {
    let layout = Layout::new([("a", 4), ("narrow", 1), ("b", 3)])?;
    let rows = [
        [0.0, 0.0, 0.0, 0.0, -1.0, 1.0, 2.0, 0.0],
        [1.0, 2.0, 0.0, 1.0, 5.0, 2.0, 1.0, 0.0],
        [0.0, 0.0, 3.0, 0.0, 0.0, 2.0, 1.0, 1.0],
    ];
    let rows = Activations::new(&layout, rows.as_flattened())?;
    let (mut top, mut patterns) = (untrained("tknc", &layout)?, untrained("tknp", &layout)?);
    top.add(&rows)?;
    assert_eq!(covered(&top), [0, 1, 2, 4, 5, 6]);
    // The second row has the first one's sets, in another order.
    assert_eq!(counts(patterns.commit(&rows)?), [1, 0, 1]);
    assert_eq!(patterns.coverage().to_string(), "2");
    assert_eq!(by_layer(&patterns), ["a 2", "narrow 1", "b 1"]);
    Ok(())
}

#[test]
fn two_rows_can_claim_one_cell_but_only_the_first_gets_it() -> Result<()> {
    let layout = Layout::new([("dense", 3)])?;
    let mut tracker = untrained("nc:scale=raw,threshold=0", &layout)?;
    let rows = Activations::new(&layout, vec![1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0])?;
    assert_eq!(counts(tracker.gains(&rows)?), [1, 2, 1]);
    assert_eq!(covered(&tracker), [0; 0]);
    assert_eq!(counts(tracker.commit(&rows)?), [1, 1, 0]);
    assert_eq!(counts(tracker.gains(&rows)?), [0, 0, 0]);
    Ok(())
}

#[test]
fn a_cluster_starts_strictly_beyond_the_radius() -> Result<()> {
    let layout = Layout::new([("plane", 2), ("other", 1)])?;
    let rows = [[0.0, 0.0, 0.0], [3.0, 4.0, 99.0], [6.0, 8.0, 0.0], [3.0, -4.01, 0.0]];
    let mut tracker = untrained("cluster:radius=5,layer=plane", &layout)?;
    assert_eq!(
        counts(tracker.commit(&Activations::new(&layout, rows.as_flattened())?)?),
        [1, 0, 1, 1]
    );
    assert_eq!(by_layer(&tracker), ["plane 3"]);
    Ok(())
}

#[test]
fn nlc_matches_two_passes_even_far_from_the_origin() -> Result<()> {
    let layout = Layout::new([("a", 70), ("b", 3)])?;
    for offset in [0.0, -1e6] {
        let values: Vec<_> =
            noise(&layout, 150, 1).values().iter().map(|value| value + offset).collect();
        let rows = Activations::new(&layout, values)?;
        let centred = |neuron: usize| {
            let mean = rows.iter().map(|row| f64::from(row[neuron])).sum::<f64>() / 150.0;
            rows.iter().map(move |row| f64::from(row[neuron]) - mean)
        };
        let covariance = |a, b| centred(a).zip(centred(b)).map(|(a, b)| a * b).sum::<f64>() / 150.0;
        let mut tracker = untrained("nlc", &layout)?;
        tracker.add(&rows)?;
        let mut total = 0.0;
        for (layer, score) in tracker.by_layer() {
            let pairs = layer.neurons().flat_map(|a| layer.neurons().map(move |b| (a, b)));
            let sum: f64 = pairs.map(|(a, b)| covariance(a, b).abs()).sum();
            let expected = sum / layer.neurons().len().pow(2) as f64;
            assert_relative_eq!(score.value(), expected, max_relative = 1e-8);
            total += expected;
        }
        assert_relative_eq!(tracker.coverage().value(), total, max_relative = 1e-8);
    }
    Ok(())
}

#[test]
fn nlc_can_fall_and_has_limits() -> Result<()> {
    let layout = Layout::new([("a", 1)])?;
    let mut tracker = untrained("nlc", &layout)?;
    let gains = tracker.commit(&Activations::new(&layout, vec![-3.0, 3.0, 0.0])?)?;
    assert_abs_diff_eq!(&gains[..], &[0.0, 9.0, -3.0][..], epsilon = 1e-12);
    assert_refused(
        tracker.add(&Activations::new(&layout, vec![0.0, -2e6])?),
        "`a` holds -2e6 in row 1",
    );
    assert_abs_diff_eq!(tracker.coverage().value(), 6.0, epsilon = 1e-12);
    assert_refused(untrained("nlc", &Layout::new([("wide", 100_000)])?), "the limit is");
    Ok(())
}

#[test]
fn a_profile_does_not_depend_on_its_batches() -> Result<()> {
    let layout = Layout::new([("a", 37), ("b", 4)])?;
    let train = noise(&layout, 50, 1);
    let [mut whole, mut in_parts] = [(); 2].map(|()| Profile::new(&layout).keeping("b").unwrap());
    whole.add(&train)?;
    [0..1, 1..1, 1..50].into_iter().try_for_each(|rows| in_parts.add(&train.slice(rows)))?;
    assert_eq!(whole.to_bytes(), in_parts.to_bytes());
    let greatest = (0..41).map(|neuron| train.iter().map(|row| row[neuron]).fold(0.0, f32::max));
    assert_abs_diff_eq!(whole.ranges()?.1, &Vec::from_iter(greatest)[..]);
    assert_refused(whole.check_room(1 << 26), "at most 67108864 training inputs of layer `b`");
    assert_refused(whole.keeping("a"), "before inputs are added");
    Ok(())
}
