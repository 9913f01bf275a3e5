use cagfuzz_core::RngKey;
use cagfuzz_coverage::{Activations, CriterionSpec, Layout, Result, Tracker};

pub(crate) const EVERY_CRITERION: [&str; 12] = [
    "nc:scale=pooled,threshold=0.95",
    "nc:scale=raw,threshold=2.5",
    "kmnc:k=50",
    "nbc",
    "snac:margin=0.1",
    "tknc:k=1",
    "tknp:k=1",
    "lsc",
    "dsc:low=0,high=2",
    "mdsc:buckets=50",
    "cluster:radius=1",
    "nlc",
];

pub(crate) fn tracker(spec: &str, train: &Activations<'_>) -> Result<Tracker> {
    let spec: CriterionSpec = spec.parse()?;
    let mut profile = CriterionSpec::profile([&spec], train.layout())?;
    profile.add(train)?;
    spec.build(&profile)
}

pub(crate) fn untrained(spec: &str, layout: &Layout) -> Result<Tracker> {
    tracker(spec, &noise(layout, 0, 0))
}

pub(crate) fn covered(tracker: &Tracker) -> Vec<usize> {
    let cells = 0..tracker.coverage().total().unwrap();
    cells.filter(|&cell| tracker.covered().unwrap().contains(cell)).collect()
}

/// Normal values after a ReLU, in three classes that take turns.
pub(crate) fn noise(layout: &Layout, rows: usize, seed: u64) -> Activations<'static> {
    let mut rng = RngKey::new(seed).rng();
    let values: Vec<_> = (0..rows * layout.neurons()).map(|_| rng.normal().max(0.0)).collect();
    let classes = Vec::from_iter((0..rows).map(|row| row % 3));
    Activations::new(layout, values).unwrap().with_predicted(classes).unwrap()
}

pub(crate) fn counts(gains: Vec<f64>) -> Vec<usize> {
    gains.into_iter().map(|gain| gain as usize).collect()
}

#[track_caller]
pub(crate) fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect(cause).to_string();
    assert!(message.contains(cause), "{message}");
}
