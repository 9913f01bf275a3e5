//! The arrays that every benchmark runs on, and how one run is timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cagfuzz_core::{Activations, Layout, Result, RngKey};
use cagfuzz_coverage::{CriterionSpec, Profile, Surprise, SurpriseKind};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

pub(crate) const ROWS: usize = 256;
/// About half of the neurons pass it in 256 rows.
pub(crate) const NC_RAW: &str = "nc:threshold=2.8,scale=raw";
/// The criteria that are also timed in Python.
pub(crate) const KERNELS: [&str; 8] = [
    NC_RAW,
    "nc:threshold=0.7,scale=layer",
    "nc:threshold=0.9,scale=pooled",
    "nbc",
    "snac",
    "kmnc:k=100",
    "kmnc:k=1000",
    "tknc:k=3",
];

/// The widths of each network's convolutions and dense layers.
pub(crate) fn networks() -> [(&'static str, Vec<usize>); 3] {
    let resnet18 = [&[64; 5][..], &[128; 5], &[256; 5], &[512; 5], &[1000]].concat();
    let stage =
        |(width, blocks)| [[width, width, 4 * width].repeat(blocks), vec![4 * width]].concat();
    let stages = [(64, 3), (128, 4), (256, 6), (512, 3)].map(stage).concat();
    let resnet50 = [vec![64], stages, vec![1000]].concat();
    [("LeNet-5", vec![6, 16, 120, 84, 10]), ("ResNet-18", resnet18), ("ResNet-50", resnet50)]
}

pub(crate) struct Workload {
    pub(crate) train: Activations<'static>,
    pub(crate) test: Activations<'static>,
    profile: Profile,
}

impl Workload {
    /// Normal values after a ReLU, so half are zero.
    pub(crate) fn new(widths: &[usize], rows: usize) -> Result<Self> {
        let layout =
            Layout::new(widths.iter().enumerate().map(|(i, &width)| (i.to_string(), width)))?;
        let train = random(&layout, rows.min(ROWS), "train")?;
        let test =
            random(&layout, rows, "test")?.with_extremes(vec![[0.0, 4.0]; rows * widths.len()])?;
        let mut profile = Profile::new(&layout);
        profile.add(&train)?;
        Ok(Self { train, test, profile })
    }

    /// One layer of 128 neurons and ten classes: 10,000 references, and `rows` inputs to score.
    pub(crate) fn for_surprise(rows: usize) -> Result<Self> {
        let layout = Layout::new([("0", 128)])?;
        let classified = |rows: usize, name| {
            random(&layout, rows, name)?
                .with_predicted(Vec::from_iter((0..rows).map(|row| row % 10)))
        };
        let (train, test) = (classified(10_000, "train")?, classified(rows, "test")?);
        let mut profile = Profile::new(&layout).keeping("0")?;
        profile.add(&train)?;
        Ok(Self { train, test, profile })
    }

    /// Times a tracker that has covered nothing as it takes the batch. Also gives its coverage.
    pub(crate) fn add(&self, spec: &str) -> Result<(Duration, f64)> {
        let mut tracker = spec.parse::<CriterionSpec>()?.build(&self.profile)?;
        let start = Instant::now();
        tracker.add(black_box(&self.test))?;
        Ok((start.elapsed(), tracker.coverage().value()))
    }

    /// Times the gain of each row, as a campaign asks for it. Also gives their sum.
    pub(crate) fn gains(&self, spec: &str) -> Result<(Duration, f64)> {
        let tracker = spec.parse::<CriterionSpec>()?.build(&self.profile)?;
        let start = Instant::now();
        let gains = tracker.gains(black_box(&self.test))?;
        Ok((start.elapsed(), gains.iter().sum()))
    }

    /// Times scores with no distance remembered from an earlier run. Also gives their sum.
    pub(crate) fn surprise(&self, kind: SurpriseKind) -> Result<(Duration, f64)> {
        let surprise = Surprise::new(&self.profile, kind, "0")?;
        let start = Instant::now();
        let scores = surprise.scores(black_box(&self.test))?;
        Ok((start.elapsed(), scores.iter().sum()))
    }

    /// Times the least that any kernel must do: one pass over the batch, in the widest SIMD.
    pub(crate) fn read_pass(&self) -> Duration {
        let read = |values: &[f32]| dispatch!(Level::new(), _ => values.iter().fold(0, |all, value| all | value.to_bits()));
        let (values, start) = (black_box(self.test.values()), Instant::now());
        let share = values.len().div_ceil(rayon::current_num_threads());
        black_box(values.par_chunks(share).map(read).reduce(|| 0, |a, b| a | b));
        start.elapsed()
    }
}

fn random(layout: &Layout, rows: usize, name: &str) -> Result<Activations<'static>> {
    let mut rng = RngKey::new(0).purpose(name).rng();
    let values = (0..rows * layout.neurons()).map(|_| rng.normal().max(0.0));
    Activations::new(layout, values.collect::<Vec<_>>())
}

/// Runs `work` inside a pool, so that handing work to the pool is not timed.
pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .expect("threads start")
        .install(work)
}
