//! What holds for every criterion: gains, commits, merges, saved state and refusals.

use approx::assert_abs_diff_eq;
use cagfuzz_coverage::{
    Activations, CellSet, Criterion, CriterionSpec, Error, Fingerprint, Layout, Profile, Result,
    Tracker,
};

use crate::support::{EVERY_CRITERION, assert_refused, covered, noise, tracker};

fn layout() -> Layout {
    Layout::new([("a", 70), ("b", 5)]).unwrap()
}

fn after(spec: &str, test: &Activations<'_>) -> Result<Tracker> {
    let mut tracker = tracker(spec, &noise(&layout(), 90, 1))?;
    tracker.add(test).map(|()| tracker)
}

#[test]
fn a_gain_is_the_change_that_recording_the_row_makes() -> Result<()> {
    let (first, test) = (noise(&layout(), 3, 2), noise(&layout(), 30, 3));
    for spec in EVERY_CRITERION {
        let (mut together, mut singly) = (after(spec, &first)?, after(spec, &first)?);
        let start = together.to_bytes();
        let alone = together.gains(&test)?;
        assert_eq!(together.to_bytes(), start, "{spec}");
        let in_turn = together.commit(&test)?;
        assert!(in_turn.iter().any(|&gain| gain > 0.0), "{spec}");
        let mut change = |row: usize, from: &[u8]| -> Result<_> {
            singly.restore_bytes(from)?;
            let before = singly.coverage().value();
            singly.add(&test.slice(row..row + 1))?;
            Ok((singly.coverage().value() - before, singly.to_bytes()))
        };
        let mut so_far = start.clone();
        for row in 0..test.rows() {
            assert_abs_diff_eq!(alone[row], change(row, &start)?.0, epsilon = 1e-12);
            let gain;
            (gain, so_far) = change(row, &so_far)?;
            assert_abs_diff_eq!(in_turn[row], gain, epsilon = 1e-12);
        }
        assert_eq!(together.to_bytes(), so_far, "{spec}");
    }
    Ok(())
}

#[test]
fn threads_change_nothing() -> Result<()> {
    let layout = Layout::new([("a", 130), ("b", 20)])?;
    let (train, test) = (noise(&layout, 300, 1), noise(&layout, 5300, 2));
    for spec in EVERY_CRITERION {
        let test = test.slice(0..if spec == "nlc" { 200 } else { 5300 });
        let on = |threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let mut tracker = tracker(spec, &train)?;
                tracker.add(&train.slice(0..100))?;
                let gains = tracker.gains(&test)?;
                tracker.add(&test)?;
                Ok::<_, Error>((
                    Vec::from_iter(gains.into_iter().map(f64::to_bits)),
                    tracker.to_bytes(),
                ))
            })
        };
        assert!(on(1)? == on(3)?, "{spec}");
    }
    Ok(())
}

#[test]
fn merging_is_commutative_and_equals_seeing_all_in_any_order() -> Result<()> {
    let test = noise(&layout(), 60, 2);
    let reversed = test.select(&Vec::from_iter((0..60).rev()));
    for spec in EVERY_CRITERION {
        let halves = || {
            Ok::<_, Error>((after(spec, &test.slice(0..25))?, after(spec, &test.slice(25..60))?))
        };
        let ((left, right), (mut one_way, mut other_way)) = (halves()?, halves()?);
        one_way.merge(&right)?;
        other_way.merge(&left)?;
        let merged = one_way.to_bytes();
        assert_eq!(merged, other_way.to_bytes(), "{spec}");
        if spec.starts_with("cluster") {
            assert!(
                one_way.coverage().value() > left.coverage().value().max(right.coverage().value())
            );
        } else {
            assert_eq!(merged, after(spec, &reversed)?.to_bytes(), "{spec}");
        }
        one_way.merge(&left)?;
        one_way.merge(&other_way)?;
        assert_eq!(one_way.to_bytes() == merged, spec != "nlc", "{spec}");
    }
    Ok(())
}

#[test]
fn a_saved_profile_and_state_go_on_as_if_never_stopped() -> Result<()> {
    let (layout, folder) = (layout(), tempfile::tempdir().unwrap());
    let (before, later) = (noise(&layout, 20, 2), noise(&layout, 20, 3));
    let (profile_path, state_path) = (folder.path().join("profile"), folder.path().join("state"));
    for text in EVERY_CRITERION {
        let spec: CriterionSpec = text.parse()?;
        let mut profile = CriterionSpec::profile([&spec], &layout)?;
        profile.add(&noise(&layout, 90, 1))?;
        profile.save(&profile_path)?;
        let mut unbroken = after(text, &before)?;
        unbroken.save_to(&state_path)?;
        let mut resumed = spec.build(&Profile::open(&layout, &profile_path)?)?;
        resumed.add(&later)?;
        resumed.restore_from(&state_path)?;
        assert_abs_diff_eq!(
            &resumed.commit(&later)?[..],
            &unbroken.commit(&later)?[..],
            epsilon = 0.0
        );
        assert_eq!(resumed.to_bytes(), unbroken.to_bytes(), "{text}");
    }
    assert_refused(
        Profile::open(&layout, &state_path),
        "state: this is not a saved cagfuzz profile",
    );
    assert_refused(Profile::open(&Layout::new([("a", 75)])?, &profile_path), "another layout");
    Ok(())
}

#[test]
fn state_of_anything_else_is_refused() -> Result<()> {
    let of_model = |name| layout().with_model(Fingerprint::of(name));
    let renamed = Layout::new([("z", 70), ("b", 5)])?.with_model(Fingerprint::of("own"));
    for spec in EVERY_CRITERION {
        let mut own = tracker(spec, &noise(&of_model("own"), 90, 1))?;
        own.add(&noise(&layout(), 9, 2))?;
        let saved = own.to_bytes();
        for (spec, layout, cause) in [
            (spec, of_model("other"), "another model"),
            (spec, renamed.clone(), "another layout"),
            ("tknc:k=9", of_model("own"), "another criterion: `tknc:k=9`"),
        ] {
            assert_refused(own.merge(&tracker(spec, &noise(&layout, 90, 1))?), cause);
        }
        if spec.parse::<CriterionSpec>()?.needs_training_data() {
            assert_refused(
                own.merge(&tracker(spec, &noise(&of_model("own"), 90, 7))?),
                "another profile",
            );
        }
        assert_refused(own.add(&noise(&of_model("other"), 1, 1)), "another model");
        assert_refused(own.add(&noise(&renamed, 1, 1)), "`z` with 70 neurons, where `a` with 70");
        for place in (0..saved.len()).step_by(saved.len() / 40) {
            let mut flipped = saved.clone();
            flipped[place] ^= 1;
            assert!(
                own.restore_bytes(&flipped).is_err() && own.restore_bytes(&saved[..place]).is_err(),
                "{spec}"
            );
        }
        assert_eq!(own.to_bytes(), saved, "{spec}");
    }
    Ok(())
}

#[test]
fn a_nan_is_located_and_changes_nothing() -> Result<()> {
    let sound = noise(&layout(), 8000, 3);
    let mut values = sound.values().to_vec();
    values[75 * 7990 + 71] = f32::NAN;
    let bad = Activations::new(&layout(), values)?.with_predicted(sound.predicted().unwrap())?;
    let cause = "layer `b` holds a NaN or infinity in row 7990";
    for spec in EVERY_CRITERION {
        let mut tracker = after(spec, &sound.slice(0..2))?;
        let before = tracker.to_bytes();
        assert_refused(tracker.add(&bad), cause);
        assert_refused(tracker.gains(&bad), cause);
        assert_refused(tracker.commit(&bad), cause);
        assert_eq!(tracker.to_bytes(), before, "{spec}");
    }
    let mut profile = Profile::new(&layout());
    assert_refused(profile.add(&bad), cause);
    assert_refused(profile.ranges(), "the profile is empty");
    Ok(())
}

/// The cell is the value itself, and a negative value is an error.
struct Picky(Layout);

impl Criterion for Picky {
    fn name(&self) -> String {
        "picky".into()
    }

    fn layout(&self) -> &Layout {
        &self.0
    }

    fn cells(&self) -> usize {
        100
    }

    fn hit(&self, activations: &Activations<'_>, hits: &mut CellSet) -> Result<()> {
        activations.values().iter().try_for_each(|&value| {
            hits.insert(value as usize);
            if value < 0.0 { Err(Error::invalid("negative")) } else { Ok(()) }
        })
    }
}

#[test]
fn a_criterion_of_your_own_gets_the_same_guards() -> Result<()> {
    let layout = Layout::new([("a", 1)])?;
    let mut tracker = Tracker::new(Picky(layout.clone()));
    tracker.add(&Activations::new(&layout, vec![70.0])?)?;
    assert_refused(tracker.commit(&Activations::new(&layout, vec![70.0, 71.0, -1.0])?), "negative");
    assert_refused(tracker.add(&Activations::new(&layout, vec![5.0, f32::NAN])?), "in row 1");
    assert_eq!(covered(&tracker), [70]);
    Ok(())
}
