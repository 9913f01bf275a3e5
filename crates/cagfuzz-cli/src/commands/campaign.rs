//! Running a campaign in its folder, and saying what a run found.

use cagfuzz::{
    Campaign, Error, Event, GeneratorSummary, GuideSummary, Result, Results, RunFolder, TimeSpent,
};
use clap::Args;
use serde_json::json;

use crate::stop;
use crate::ui::{Report, Ui};

const GROUPS_SHOWN: usize = 3;

#[derive(Args)]
pub(crate) struct VerdictArgs {
    /// Exit 1 if more than this share of the seeds break, as in 0.05 or 5%
    #[arg(long, value_name = "RATE", value_parser = rate)]
    pub(super) fail_above: Option<f64>,
}

fn rate(text: &str) -> Result<f64> {
    let share = text.strip_suffix('%').map_or_else(
        || text.parse(),
        |percent| percent.trim().parse().map(|percent: f64| percent / 100.0),
    );
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| Error::invalid("give a share from 0 to 1, or a percentage such as 5%"))
}

impl VerdictArgs {
    pub(super) fn judge(&self, mut report: Report, results: &Results) -> Report {
        let summary = results.summary();
        if let Some(most) = self.fail_above.filter(|_| summary.finished) {
            let failure = summary.why_above(most);
            report.passed = failure.is_none();
            report.lines.push(failure.map_or_else(
                || format!("Passed: no more than {}% of the seeds broke.", (most * 100.0) as f32),
                |cause| format!("Failed: {cause}"),
            ));
            report.json["passed"] = json!(report.passed);
        }
        report
    }
}

/// Runs `campaign`, whose budget is `queries` if it has one, until it ends or a signal comes.
pub(super) fn run(
    campaign: Campaign<'_>,
    queries: Option<usize>,
    folder: &RunFolder,
    ui: &mut Ui,
) -> Result<Results> {
    campaign.stop_when(stop::on_signal()?).run_in(folder, &mut |event| show(event, queries, "", ui))
}

pub(super) fn show(event: Event<'_>, queries: Option<usize>, which: &str, ui: &mut Ui) {
    match event {
        Event::Round(at) => {
            let note =
                format_args!("queries, {} of {} seeds broken{which}", at.broken_seeds, at.seeds);
            ui.progress("Fuzzing", at.queries, queries.unwrap_or(0), note);
        }
        other => ui.reading("Choosing seeds", other),
    }
}

/// `preparation` is the seconds that passed before the campaign, where they are known.
pub(super) fn report(
    results: &Results,
    folder: &RunFolder,
    preparation: Option<f64>,
    ui: &mut Ui,
) -> Report {
    results.summary().warnings.iter().for_each(|warning| ui.warn(warning));
    let mut json = json!(results.summary());
    json["out"] = json!(folder.path().display().to_string());
    Report { lines: describe(results, folder, preparation), json, passed: true }
}

fn describe(results: &Results, folder: &RunFolder, preparation: Option<f64>) -> Vec<String> {
    let summary = results.summary();
    let [low, high] = summary.broken_interval.map(|share| 100.0 * share);
    let mut lines = vec![format!(
        "Broke {} of {} seeds ({:.1}%; 95% interval {low:.1} to {high:.1}) in {} queries.",
        summary.broken_seeds,
        summary.tried_seeds,
        100.0 * summary.broken_seeds as f64 / summary.tried_seeds.max(1) as f64,
        summary.queries
    )];
    if summary.tried_seeds < summary.seeds {
        lines[0] +=
            &format!(" Another {} seeds were not tried.", summary.seeds - summary.tried_seeds);
    }
    lines.extend(summary.generators.iter().map(generator));
    if !results.findings().is_empty() {
        let causes =
            summary.causes.iter().map(|group| format!("{} ({})", group.cause, group.findings));
        let name = |class| results.class_name(class);
        let pairs = summary.confusions.iter().map(|pair| {
            format!("{} as {} ({})", name(pair.label), name(pair.predicted), pair.findings)
        });
        lines.extend(summary.shrunk.then(|| commonest("causes", causes)));
        lines.extend((!summary.confusions.is_empty()).then(|| commonest("mistakes", pairs)));
    }
    lines.push(format!(
        "Set aside, of the {} images looked at to choose seeds: {} that already fail, {} unreadable.",
        summary.examined, summary.misclassified, summary.skipped
    ));
    lines.push(format!(
        "Gate: similarity to the seed of at least {:.3}. Passing does not prove a label: look at the pictures.",
        summary.similarity_threshold
    ));
    lines.extend(summary.preprocessing.as_ref().map(|own| format!("Preprocessing: {own}.")));
    lines.extend(summary.guides.iter().filter_map(coverage));
    let more = preparation.map(|seconds| format!(" Preparing took {seconds:.1} s more."));
    lines.push(time(summary.time) + &more.unwrap_or_default());
    lines.push(String::new());
    lines.push(format!("Report, with pictures: {}", folder.report_html().display()));
    lines.push(format!("All {} findings: {}", summary.findings, folder.findings_csv().display()));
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
