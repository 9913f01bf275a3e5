//! A sweep's statistics, on made-up models whose true accuracy is known.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use approx::assert_abs_diff_eq;
use cagfuzz::sweep::Summary;
use cagfuzz::{
    Condition, Conditions, Dataset, Fingerprint, ImageBatch, ImageShape, Loaded, Matrix,
    MemoryDataset, Model, Result, RngKey, Sample, Sweep,
};

/// Says class 1 if one of an image's two pixels is above a level.
struct Above(usize, u8);

impl Model for Above {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, 2).unwrap()
    }
    fn classes(&self) -> usize {
        2
    }
    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of([self.0 as u8, self.1])
    }
    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        Matrix::new(
            2,
            images
                .iter()
                .flat_map(|image| [f32::from(self.1) + 0.5, image[self.0].into()])
                .collect(),
        )
    }
}

/// Takes 20 levels a severity.
struct Dim;

impl Condition for Dim {
    fn name(&self) -> &str {
        "dim"
    }
    fn apply(&self, _: ImageShape, image: &mut [u8], severity: f32, _: RngKey) -> Result<()> {
        image.iter_mut().for_each(|value| *value = value.saturating_sub((20.0 * severity) as u8));
        Ok(())
    }
}

/// Images of class 1, with columns.
struct Table(MemoryDataset, Vec<Vec<(&'static str, usize)>>);

impl Dataset for Table {
    fn len(&self) -> usize {
        self.0.len()
    }
    fn shape(&self) -> ImageShape {
        self.0.shape()
    }
    fn label(&self, _: usize) -> Option<usize> {
        Some(1)
    }
    fn sample(&self, index: usize) -> Sample {
        let mut sample = Sample::at(index);
        sample.columns.extend(
            self.1[index].iter().map(|(name, value)| (name.to_string(), value.to_string())),
        );
        sample
    }
    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        self.0.load(indices)
    }
}

fn table(rows: impl Iterator<Item = ([u8; 2], Vec<(&'static str, usize)>)>) -> Table {
    let (pixels, columns): (Vec<_>, _) = rows.unzip();
    Table(
        MemoryDataset::unlabelled(
            ImageBatch::new(Above(0, 0).input_shape(), pixels.concat()).unwrap(),
        ),
        columns,
    )
}

fn sweep(data: &Table) -> Sweep<'_> {
    Sweep::new(&Above(0, 50), data, Conditions::default().with(Dim).unwrap())
}

fn summary(sweep: Sweep<'_>) -> Summary {
    sweep.run(&mut |_| {}).unwrap().summary()
}

#[test]
fn counts_the_first_clear_cost_and_requirements_follow_from_the_pixels() {
    // Ten are wrong when clean, three more at severity 2, and thirty more at 3.
    let level = |index| {
        [(10, 0), (13, 80), (43, 100), (100, 200)]
            .into_iter()
            .find(|(end, _)| index < *end)
            .unwrap()
            .1
    };
    let data = table((0..100).map(|index| ([level(index); 2], vec![])));
    let rules = ["clean>=90%", "clean>=0.901", "dim@2>=87%", "dim>=58%"];
    let found = summary(
        rules.iter().fold(sweep(&data), |sweep, rule| sweep.require(rule.parse().unwrap())),
    );
    assert_eq!(
        Vec::from_iter(found.scores.conditions.iter().map(|cell| cell.accuracy.correct)),
        [90, 87, 57, 57, 57]
    );
    assert_eq!(
        (found.scores.clean.correct, found.scores.ranking[0].costs_from, found.scores.mce),
        (90, Some(3.0), None)
    );
    assert_eq!(
        Vec::from_iter(found.requirements.iter().map(|own| own.passed)),
        [true, false, true, false]
    );
    assert!("fog".parse::<Conditions>().unwrap().with(Dim).unwrap().with(Dim).is_err());
}

#[test]
fn a_model_that_is_always_wrong_has_the_mce_of_alexnets_errors_alone() {
    let data = table([([9, 9], vec![])].into_iter());
    let all = || Sweep::new(&Above(0, 255), &data, "all".parse().unwrap());
    // The mean of 100 over each of the 15 published errors.
    assert_abs_diff_eq!(
        summary(all().severities(&[0.5, 1.0, 2.0, 3.0, 4.0, 5.0])).scores.mce.unwrap(),
        129.3451,
        epsilon = 1e-3
    );
    assert_eq!(summary(all().severities(&[1.0, 2.0, 3.0, 4.0])).scores.mce, None);
}

fn random_table(trial: u64, images: usize, dimming: u8) -> Table {
    let mut rng = RngKey::new(trial).rng();
    table((0..images).map(|_| {
        let [camera, site, side] = [4, 12, 2].map(|values| rng.below(values));
        let pixels =
            [(); 2].map(|()| 40 + rng.below(200) as u8 / if camera == 2 { dimming } else { 1 });
        (pixels, vec![("camera", camera), ("site", site), ("side", side)])
    }))
}

#[test]
fn a_planted_bad_camera_is_named_first() {
    for trial in 0..10 {
        let slices = summary(sweep(&random_table(trial, 150, 3))).scores.slices;
        assert_eq!(
            (&*slices[0].column, &*slices[0].value, slices[0].clearly_worse),
            ("camera", "2", true)
        );
        assert!(slices[1..].iter().all(|own| own.column != "camera" || !own.clearly_worse));
        assert_eq!(
            slices
                .iter()
                .filter(|own| own.column == "site")
                .map(|own| own.changed_images)
                .sum::<usize>(),
            750
        );
    }
}

#[test]
fn random_columns_and_equally_good_models_raise_false_alarms_in_at_most_5_percent_of_trials() {
    let (trials, mut alarms) = (300, [0, 0]);
    for trial in 0..trials {
        let found = summary(sweep(&random_table(trial, 80, 1)).against("twin", &Above(1, 50)));
        alarms[0] += u64::from(found.scores.slices.iter().any(|own| own.clearly_worse));
        alarms[1] += u64::from(!found.against[0].worse_under.is_empty());
    }
    assert!(alarms.iter().all(|alarms| alarms * 20 <= trials), "{alarms:?}");
}

#[test]
fn a_model_that_is_worse_only_in_the_dark_fails_no_worse_and_its_images_are_listed() {
    let data = table((0..30).map(|index| ([if index < 12 { 120 } else { 250 }; 2], vec![])));
    let found =
        summary(sweep(&data).against("old", &Above(0, 10)).require("no-worse".parse().unwrap()));
    let rival = &found.against[0];
    assert!(
        !found.passed()
            && rival.worse_under.contains(&"dim".into())
            && !rival.worse_under.contains(&"clean".into())
    );
    assert_eq!(
        Vec::from_iter(rival.worse_images.iter().map(|own| own.source.clone())),
        Vec::from_iter((0..12).map(|at| format!("image {at}")))
    );
    assert_abs_diff_eq!(rival.pairs[5].p, 2.0 / 4096.0, epsilon = 1e-12);
    assert!(
        summary(sweep(&data).against("old", &Above(0, 150)).require("no-worse".parse().unwrap()))
            .passed()
    );
}
