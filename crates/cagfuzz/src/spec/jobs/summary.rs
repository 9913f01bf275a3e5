//! Saying what a campaign found.

use serde_json::json;

use crate::spec::host::Host;
use crate::spec::report::Report;
use crate::spec::values::Rate;
use crate::{GeneratorSummary, GuideSummary, Results, RunFolder, TimeSpent};

const GROUPS_SHOWN: usize = 3;

/// `preparation` is the seconds that passed before the campaign, where they are known.
pub(super) fn report(
    results: Results,
    folder: Option<&RunFolder>,
    preparation: Option<f64>,
    fail_above: Option<Rate>,
    host: &mut Host<'_>,
) -> Report {
    let summary = results.summary();
    host.warn(&summary.warnings);
    let mut report = Report::new(describe(&results, preparation), json!(summary));
    if let Some(folder) = folder {
        report.json["out"] = json!(folder.path().display().to_string());
        report.lines.push(format!("\nReport, with pictures: {}", folder.report_html().display()));
        report.lines.push(format!(
            "All {} findings: {}",
            summary.findings,
            folder.findings_csv().display()
        ));
    }
    if let Some(Rate(most)) = fail_above.filter(|_| summary.finished) {
        let failure = summary.why_above(most);
        (report.passed, report.json["passed"]) = (failure.is_none(), json!(failure.is_none()));
        report.lines.push(failure.map_or_else(
            || format!("Passed: no more than {}% of the seeds broke.", (most * 100.0) as f32),
            |cause| format!("Failed: {cause}"),
        ));
    }
    Report { results: Some(results), ..report }
}

fn describe(results: &Results, preparation: Option<f64>) -> Vec<String> {
    let summary = results.summary();
    let (headlines, name) = (summary.headlines(), |class| results.class_name(class));
    let mut lines = Vec::from_iter(headlines.tested.into_iter().chain(headlines.everyday));
    let mut everyday = Vec::from_iter(
        results.findings().iter().filter(|own| !own.is_adversarial() && !own.marked),
    );
    if !everyday.is_empty() {
        let causes = summary
            .causes
            .iter()
            .filter(|group| everyday.iter().any(|own| own.cause() == group.cause));
        lines.extend(summary.shrunk.then(|| {
            commonest("causes", causes.map(|group| format!("{} ({})", group.cause, group.findings)))
        }));
        let pairs = summary.confusions.iter().filter(|pair| pair.findings > 1);
        let mut pairs = pairs
            .map(|pair| {
                format!("{} as {} ({})", name(pair.label), name(pair.predicted), pair.findings)
            })
            .peekable();
        lines.extend(
            (pairs.peek().is_some() && headlines.adversarial.is_none())
                .then(|| commonest("mistakes", pairs)),
        );
        everyday.sort_by(|a, b| {
            b.is_confirmed().cmp(&a.is_confirmed()).then(b.similarity.total_cmp(&a.similarity))
        });
        lines.push("The findings most like their seeds:".into());
        lines.extend(everyday.iter().take(GROUPS_SHOWN).map(|own| {
            let (label, source) = (name(own.seed.label()), &own.seed.sample().source);
            format!("  {source}: {label} as {}, after {}", name(own.predicted), own.recipe)
        }));
    }
    lines.extend(headlines.adversarial);
    lines.push(format!("\nThe search took {} queries.", summary.queries));
    lines.extend(summary.generators.iter().map(generator));
    lines.push(format!(
        "Set aside, of the {} {} looked at to choose seeds: {} that already fail, {} unreadable.",
        summary.examined,
        if summary.is_of_detector() { "objects and images" } else { "images" },
        summary.misclassified,
        summary.skipped
    ));
    lines.push(format!(
        "Gate: similarity to the seed of at least {:.3}. Passing does not prove a label: look at the pictures.",
        summary.similarity_threshold
    ));
    lines.extend(summary.preprocessing.as_ref().map(|own| format!("Preprocessing: {own}.")));
    lines.extend(summary.guides.iter().filter_map(coverage));
    let more = preparation.map(|seconds| format!(" Preparing took {seconds:.1} s more."));
    lines.push(time(summary.time) + &more.unwrap_or_default());
    lines
}

fn generator(
    GeneratorSummary { name, broken_seeds, queries, rejected, median_l2, .. }: &GeneratorSummary,
) -> String {
    let distance = median_l2.map(|l2| format!(", at a median L2 of {l2:.2}")).unwrap_or_default();
    format!(
        "  {name}: {broken_seeds} seeds in {queries} queries{distance}; the gate turned away {rejected} mutants"
    )
}

fn time(spent: TimeSpent) -> String {
    let TimeSpent { total, generators, model, guides, gate, checkpoints, in_networks, .. } = spent;
    let rest = (total - generators - model - guides - gate - checkpoints).max(0.0);
    let [generators, model, guides, gate, checkpoints, rest, in_networks] =
        [generators, model, guides, gate, checkpoints, rest, in_networks]
            .map(|part| format!("{:.0}%", 100.0 * part / total.max(1e-9)));
    format!(
        "Time: {total:.1} s, {in_networks} of it in networks. Generators {generators}, model {model}, gate {gate}, guides {guides}, checkpoints {checkpoints}, other {rest}."
    )
}

fn commonest(what: &str, groups: impl Iterator<Item = String>) -> String {
    format!("Commonest {what}: {}.", Vec::from_iter(groups.take(GROUPS_SHOWN)).join(", "))
}

fn coverage(guide: &GuideSummary) -> Option<String> {
    Some(format!(
        "Coverage, which is not robustness: {} went from {} to {}.",
        guide.name, guide.from_seeds?, guide.at_end?
    ))
}
