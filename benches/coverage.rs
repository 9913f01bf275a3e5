//! The coverage kernels beside plain loops and one read pass over the same activations.
//!
//! Every iteration starts from an empty tracker, and includes the check for NaN and infinity.
#![allow(missing_docs, reason = "criterion's macros define undocumented functions")]

use std::hint::black_box;

use cagfuzz::RngKey;
use cagfuzz_coverage::{Activations, CriterionSpec, Layout, Profile, Result, Tracker};
use criterion::measurement::WallTime;
use criterion::{
    BatchSize, BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main,
};

const ROWS: usize = 256;
const THRESHOLD: f32 = 2.0;
const SECTIONS: usize = 100;

/// The widths of each network's convolutions and dense layers.
fn networks() -> [(&'static str, Vec<usize>); 2] {
    let stages = [[64; 5], [128; 5], [256; 5], [512; 5]].concat();
    [("lenet5", vec![6, 16, 120, 84, 10]), ("resnet18", [stages, vec![1000]].concat())]
}

/// Half are zero, as after a ReLU.
fn random_activations(layout: &Layout, name: &str) -> Result<Activations<'static>> {
    let mut rng = RngKey::new(0).purpose(name).rng();
    Activations::new(
        layout,
        (0..ROWS * layout.neurons()).map(|_| rng.normal().max(0.0)).collect::<Vec<_>>(),
    )
}

fn plain_loops(
    group: &mut BenchmarkGroup<'_, WallTime>,
    test: &Activations<'_>,
    profile: &Profile,
) -> Result<()> {
    let (low, high) = profile.ranges()?;
    group.bench_function("read pass", |bencher| {
        bencher
            .iter(|| black_box(test.values()).iter().fold(0, |all, value| all | value.to_bits()));
    });
    let mut plain = |name: &str, cells_a_neuron: usize, mark: &dyn Fn(&[f32], &mut [bool])| {
        group.bench_function(format!("{name}/plain loop"), |bencher| {
            let empty = || vec![false; cells_a_neuron * low.len()];
            bencher.iter_batched_ref(
                empty,
                |cells| test.iter().for_each(|row| mark(row, cells)),
                BatchSize::LargeInput,
            );
        });
    };
    plain("nc", 1, &|row, cells| {
        cells.iter_mut().zip(row).for_each(|(cell, &value)| *cell |= value > THRESHOLD)
    });
    plain("nbc", 2, &|row, cells| {
        for (((cells, value), low), high) in cells.chunks_exact_mut(2).zip(row).zip(low).zip(high) {
            cells[0] |= value < low;
            cells[1] |= value > high;
        }
    });
    plain("kmnc", SECTIONS, &|row, cells| {
        for (((cells, value), low), high) in
            cells.chunks_exact_mut(SECTIONS).zip(row).zip(low).zip(high)
        {
            if low < high && (low..=high).contains(&value) {
                cells[(((value - low) / (high - low) * SECTIONS as f32) as usize)
                    .min(SECTIONS - 1)] = true;
            }
        }
    });
    Ok(())
}

fn trackers(
    group: &mut BenchmarkGroup<'_, WallTime>,
    test: &Activations<'_>,
    profile: &Profile,
) -> Result<()> {
    let specs = [
        ("nc", format!("nc:threshold={THRESHOLD},scale=raw")),
        ("nbc", "nbc".into()),
        ("kmnc", format!("kmnc:k={SECTIONS}")),
    ];
    for threads in [1, 2] {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start");
        for (name, spec) in &specs {
            let spec: CriterionSpec = spec.parse()?;
            let empty = || Tracker::from(spec.build(profile).expect("the profile is filled"));
            let add =
                |tracker: &mut Tracker| tracker.add(test).expect("the activations are finite");
            group.bench_function(format!("{name}/{threads} threads"), |bencher| {
                bencher.iter_custom(|iterations| {
                    // Timed inside the pool, so that handing work to it is not counted.
                    pool.install(|| {
                        let timed = |_| {
                            let (mut tracker, start) = (empty(), std::time::Instant::now());
                            black_box(add(&mut tracker));
                            start.elapsed()
                        };
                        (0..iterations).map(timed).sum()
                    })
                });
            });
        }
    }
    Ok(())
}

fn measure(criterion: &mut Criterion, network: &str, widths: &[usize]) -> Result<()> {
    let layout =
        Layout::new(widths.iter().enumerate().map(|(depth, &width)| (depth.to_string(), width)))?;
    let mut profile = Profile::new(&layout);
    profile.add(&random_activations(&layout, "train")?)?;
    let test = random_activations(&layout, "test")?;
    let mut group = criterion.benchmark_group(network);
    group.throughput(Throughput::Elements(test.values().len() as u64));
    plain_loops(&mut group, &test, &profile)?;
    trackers(&mut group, &test, &profile)
}

fn coverage(criterion: &mut Criterion) {
    for (network, widths) in networks() {
        measure(criterion, network, &widths).expect("the benchmark's own input is sound");
    }
}

criterion_group!(benches, coverage);
criterion_main!(benches);
