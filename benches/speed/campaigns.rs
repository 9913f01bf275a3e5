//! Campaigns as `cagfuzz fuzz` runs them by default: both generators, margin, shrinking, checkpoints and the report.

use std::fs;
use std::time::Instant;

use cagfuzz::{
    Campaign, EvolutionSearch, GradientSearch, MarginGuide, RunFolder, Setup, Summary, Transforms,
};

use crate::subjects::Subject;
use crate::{Result, on_threads};

/// The summary, and the seconds until the report was written.
fn run(subject: &Subject, seeds: usize) -> Result<(Summary, f64)> {
    let (out, started) = (tempfile::tempdir()?, Instant::now());
    let results = Campaign::new(&subject.model, subject.data.as_ref(), subject.gate.clone())
        .generator(GradientSearch::new(subject.aeg.clone(), &subject.model))
        .generator(EvolutionSearch::new(Transforms::standard()))
        .guide(MarginGuide::default())
        .seeds(seeds)
        .queries(20 * seeds)
        .run_in(&RunFolder::create_or_resume(out.path(), Setup::new())?, &mut |_| {})?;
    Ok((results.summary().clone(), started.elapsed().as_secs_f64()))
}

pub(crate) fn threads(subjects: &[Subject]) -> Result<()> {
    println!(
        "| model | threads | seconds | generators | model | gate | outside networks | speed-up | seeds broken |"
    );
    for subject in subjects {
        let mut alone = None;
        for threads in [1, 2] {
            let (summary, seconds) = on_threads(threads, || run(subject, subject.seeds))?;
            let (first, digest) = alone.get_or_insert((seconds, summary.digest.clone()));
            if *digest != summary.digest {
                return Err("the number of threads has changed the findings".into());
            }
            let time = summary.time;
            let shares = [time.generators, time.model, time.gate, seconds - time.in_networks];
            let shares = shares.map(|part| format!("{:.0}%", 100.0 * part / seconds)).join(" | ");
            let (name, speed_up) = (subject.name, *first / seconds);
            println!(
                "| {name} | {threads} | {seconds:.1} | {shares} | {speed_up:.2} | {} of {} |",
                summary.broken_seeds, summary.seeds
            );
        }
    }
    Ok(())
}

pub(crate) fn tenfold(subject: &Subject) -> Result<()> {
    println!("| seeds | queries | findings | seconds | peak memory |");
    for seeds in [subject.seeds, 10 * subject.seeds] {
        let (Summary { queries, findings, .. }, seconds) = run(subject, seeds)?;
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
        println!("| {seeds} | {queries} | {findings} | {seconds:.1} | {} |", peak.trim());
    }
    Ok(())
}
