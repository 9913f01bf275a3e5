//! The coverage kernels on one thread, beside one read pass over the same activations.
//!
//! Every iteration starts from an empty tracker, and includes the check for NaN and infinity.
//! `cargo xtask peers` runs this with `CAGFUZZ_PEERS` set to a Python, to print ratios instead.

mod ratios;
mod workload;

use std::time::Duration;

use cagfuzz_core::Result;
use cagfuzz_coverage::SurpriseKind;
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};

use workload::{KERNELS, NC_RAW, ROWS, Workload, networks, on_threads};

fn bench(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    run: impl Fn() -> Result<(Duration, f64)> + Sync,
) {
    let time = |_| run().expect("the benchmark's own input is sound").0;
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|iterations| on_threads(1, || (0..iterations).map(time).sum()));
    });
}

fn kernels(criterion: &mut Criterion) -> Result<()> {
    for (network, widths) in networks() {
        let workload = Workload::new(&widths, ROWS)?;
        let mut group = criterion.benchmark_group(network);
        group.sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(workload.test.values().len() as u64));
        bench(&mut group, "read pass", || Ok((workload.read_pass(), 0.0)));
        for spec in KERNELS.into_iter().chain(["tknc:k=20", "tknp", "cluster", "nlc"]) {
            bench(&mut group, spec, || workload.add(spec));
        }
        for spec in [NC_RAW, "kmnc:k=1000"] {
            bench(&mut group, &format!("gains of {spec}"), || workload.gains(spec));
        }
    }
    let workload = Workload::for_surprise(ROWS)?;
    let mut group = criterion.benchmark_group("surprise");
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(ROWS as u64));
    for kind in [SurpriseKind::Likelihood, SurpriseKind::Distance, SurpriseKind::Mahalanobis] {
        bench(&mut group, &format!("{kind:?}"), || workload.surprise(kind));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(python) = std::env::var_os("CAGFUZZ_PEERS") {
        return ratios::print(&python);
    }
    // Setting a tracker up takes longer than most kernels, so little timed work is asked for.
    let brief = Duration::from_millis(100);
    let criterion =
        Criterion::default().sample_size(10).warm_up_time(brief).measurement_time(brief);
    let mut criterion = criterion.configure_from_args();
    kernels(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
