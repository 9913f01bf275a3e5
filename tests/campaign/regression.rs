//! A task that is not classification, made of nothing but a `Model` and an `Oracle`.

use std::sync::atomic::{AtomicBool, Ordering};

use cagfuzz::{
    Aim, Campaign, Cotangent, Event, EvolutionSearch, Fingerprint, GradientSearch, ImageBatch,
    ImageShape, Judgement, Matrix, MemoryDataset, Model, Oracle, Result, RunFolder, Setup, Trial,
    Trials, replay_with,
};

use crate::parts::{Nudge, campaign, images};

/// Predicts one number: the sum of its two pixels, in levels.
struct Sum;

fn sum(pixels: &[u8]) -> f32 {
    pixels.iter().copied().map(f32::from).sum()
}

impl Model for Sum {
    fn input_shape(&self) -> ImageShape {
        ImageShape::new(1, 1, 2).expect("a sound shape")
    }

    fn classes(&self) -> usize {
        1
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of("sum")
    }

    fn logits(&self, images: &ImageBatch) -> Result<Matrix> {
        Matrix::new(1, images.iter().map(sum).collect())
    }

    fn gradient(&self, pixels: &Matrix, cotangent: &mut Cotangent<'_>) -> Result<Matrix> {
        let sums = pixels.iter().map(|row| 255.0 * (row[0] + row[1]));
        let slopes = cotangent(&Matrix::new(1, sums.collect())?)?;
        Matrix::new(2, slopes.values().iter().flat_map(|slope| [255.0 * slope; 2]).collect())
    }
}

/// Each image's true value, and the error that is allowed of it.
///
/// `Nudge` moves the sum by 102 at most, so the third cannot break. The fourth is wrong as it is.
const TARGETS: [(f32, f32); 5] =
    [(200.0, 30.0), (250.0, 60.0), (240.0, 110.0), (100.0, 30.0), (310.0, 45.0)];
const PIXELS: [[u8; 2]; 5] = [[100, 100], [90, 155], [120, 120], [100, 100], [150, 150]];

struct Tolerance;

fn slack(seed: usize, predicted: f32) -> f32 {
    let (target, allowed) = TARGETS[seed];
    allowed - (predicted - target).abs()
}

impl Oracle for Tolerance {
    fn name(&self) -> &str {
        "tolerance"
    }

    fn judge(&self, trials: &Trials) -> Result<Vec<Judgement>> {
        let rows = trials.rows().iter().zip(trials.outputs().logits().iter());
        Ok(rows.map(|(trial, output)| Judgement::new(slack(trial.seed, output[0]))).collect())
    }

    fn slope(&self, trial: Trial, outputs: &[f32], _: Aim<'_>) -> (f32, Vec<f32>) {
        (slack(trial.seed, outputs[0]), vec![(TARGETS[trial.seed].0 - outputs[0]).signum()])
    }
}

fn regression(data: &MemoryDataset, gradients: bool) -> Result<Campaign<'_>> {
    let campaign = campaign(&Sum, data, 0.5)?.oracle(Tolerance).queries(300).round_queries(12);
    Ok(if gradients {
        campaign.generator(GradientSearch::new(Nudge, &Sum))
    } else {
        campaign.generator(EvolutionSearch::new(Nudge))
    })
}

#[test]
fn a_regression_is_searched_shrunk_resumed_and_replayed() -> Result<()> {
    let data = MemoryDataset::unlabelled(images(&PIXELS)?);
    for gradients in [false, true] {
        let results = regression(&data, gradients)?.run(&mut |_| {})?;
        assert_eq!((results.summary().seeds, results.summary().misclassified), (4, 1));
        let mut broken = Vec::from_iter(results.findings().iter().map(|own| own.seed.index()));
        broken.sort_unstable();
        assert_eq!(broken, [0, 1, 4]);
        for finding in results.findings() {
            let slack = slack(finding.seed.index(), sum(&finding.mutant));
            // Shrinking's last step is a sixteenth of a change of at most 102, and pixels round.
            assert!((-8.0..0.0).contains(&slack), "{finding:?}");
            assert_eq!(finding.margin, slack);
        }
        assert!(gradients || results.findings().iter().any(|own| own.unshrunk.is_some()));

        let (folder, mut stops) = (tempfile::tempdir().unwrap(), 0);
        let resumed = loop {
            let run = RunFolder::create_or_resume(folder.path(), Setup::new())?;
            let stop = AtomicBool::new(false);
            let on_event = &mut |event: Event<'_>| {
                stop.store(matches!(event, Event::Round(_)), Ordering::Relaxed)
            };
            let so_far = regression(&data, gradients)?.stop_when(&stop).run_in(&run, on_event)?;
            if so_far.summary().finished {
                break so_far;
            }
            stops += 1;
        };
        assert!(stops > 3);
        assert_eq!(resumed.summary().digest, results.summary().digest);
        assert!(replay_with(&resumed, &Sum, &Tolerance)?.findings.iter().all(|own| own.fails));
    }
    Ok(())
}
