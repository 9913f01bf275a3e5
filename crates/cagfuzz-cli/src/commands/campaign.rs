//! What `demo` and `fuzz` share: running a campaign and saying what it found.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cagfuzz::{Campaign, Dataset, Event, Finding, GuideSummary, Result, Results, RunFolder};
use serde_json::json;

use crate::ui::{Report, Ui};

const CONFUSIONS_SHOWN: usize = 3;

/// Runs `campaign`, whose budget is `queries` if it has one, and writes its results and `warnings` to `folder`.
pub(super) fn run(
    campaign: Campaign<'_>,
    queries: Option<usize>,
    data: &dyn Dataset,
    folder: &RunFolder,
    warnings: Vec<String>,
    ui: &mut Ui,
) -> Result<Report> {
    let mut results =
        campaign.queries(queries.unwrap_or(usize::MAX)).run(&mut |event| match event {
            Event::Round(at) => {
                let note =
                    format_args!("queries, {} of {} seeds broken", at.broken_seeds, at.seeds);
                ui.progress("Fuzzing", at.queries, queries.unwrap_or(0), note);
            }
            other => ui.reading("Choosing seeds", other),
        })?;
    warnings.into_iter().for_each(|warning| results.warn(warning));
    results.summary().warnings.iter().for_each(|warning| ui.warn(warning));
    folder.write(&results)?;
    let mut json = json!(results.summary());
    json["out"] = json!(folder.path().display().to_string());
    Ok(Report { lines: describe(&results, data, folder), json, passed: true })
}

fn describe(results: &Results, data: &dyn Dataset, folder: &RunFolder) -> Vec<String> {
    let summary = results.summary();
    let mut lines = vec![format!(
        "Broke {} of {} seeds ({:.1}%) in {} queries.",
        summary.broken_seeds,
        summary.seeds,
        100.0 * summary.broken_seeds as f64 / summary.seeds as f64,
        summary.queries
    )];
    if summary.tried_seeds < summary.seeds {
        lines[0] += &format!(" Only {} seeds were tried.", summary.tried_seeds);
    }
    lines.extend(summary.generators.iter().map(|generator| {
        format!(
            "  {}: {} seeds in {} queries; the gate turned away {} mutants",
            generator.name, generator.broken_seeds, generator.queries, generator.rejected
        )
    }));
    if !results.findings().is_empty() {
        lines.push(format!("Commonest mistakes: {}.", confusions(results.findings(), data)));
    }
    lines.push(format!(
        "Set aside: {} images that the model already gets wrong, {} unreadable.",
        summary.misclassified, summary.skipped
    ));
    lines.push(format!("Gate: similarity to the seed of at least {:.3}. Passing does not prove a label: look at the pictures.", summary.similarity_threshold));
    lines.extend(summary.guides.iter().filter_map(coverage));
    lines.push(String::new());
    if !results.findings().is_empty() {
        lines.push(format!(
            "Pictures (seed, mutant, difference): {}",
            folder.contact_sheet().display()
        ));
    }
    lines.push(format!("All {} findings: {}", summary.findings, folder.findings_csv().display()));
    lines
}

fn coverage(guide: &GuideSummary) -> Option<String> {
    let [before, after] = [guide.from_seeds?, guide.at_end?];
    Some(format!(
        "Coverage, which is not robustness: {} went from {before} to {after}.",
        guide.name
    ))
}

fn confusions(findings: &[Finding], data: &dyn Dataset) -> String {
    let mut counts = BTreeMap::new();
    for finding in findings {
        *counts.entry((finding.seed.label(), finding.predicted)).or_insert(0) += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let name =
        |class| data.class_name(class).map_or_else(|| format!("class {class}"), str::to_owned);
    let phrases = counts.iter().map(|&((label, predicted), count)| {
        format!("{} as {} ({count})", name(label), name(predicted))
    });
    phrases.take(CONFUSIONS_SHOWN).collect::<Vec<_>>().join(", ")
}
