//! What a survey reports: each number with its definition, taps and neuron count.

use std::path::Path;

use cagfuzz_core::{Coverage, Layer};
use cagfuzz_coverage::Profile;
use serde_json::{Value, json};

use crate::Survey;
use crate::spec::report::Report;

/// A longer list of taps is cut short; the JSON has it whole.
const TAPS_NAMED: usize = 6;

pub(super) struct Measured<'a> {
    /// Each criterion as it was typed.
    pub(super) typed: Vec<String>,
    pub(super) survey: Survey,
    pub(super) profile: &'a Profile,
    pub(super) skipped: usize,
    pub(super) every_element: bool,
    /// The file written, and how many inputs each criterion keeps.
    pub(super) ranking: Option<(&'a Path, Vec<Option<usize>>)>,
}

pub(super) fn report(measured: &Measured<'_>, by_layer: bool) -> Report {
    let Measured { typed, survey, profile, skipped, every_element, ranking } = measured;
    let neuron = match every_element {
        true => "an element of a layer's output",
        false => "a unit, or a channel averaged over positions",
    };
    let (inputs, trained) = (survey.inputs(), profile.rows() > 0);
    let training =
        if trained { format!(", against {} of training", profile.rows()) } else { String::new() };
    let mut lines = vec![format!(
        "{inputs} inputs measured{training}; {skipped} skipped. A neuron is {neuron}."
    )];
    let mut json = json!({
        "inputs": inputs,
        "skipped": skipped,
        "training_inputs": profile.rows(),
        "neuron": neuron,
        "neurons": profile.layout().neurons(),
        "constant_neurons": trained.then(|| profile.constant_neurons()),
        "ranking": ranking.as_ref().map(|(path, _)| path.display().to_string()),
    });
    for (index, (typed, tracker)) in typed.iter().zip(survey.trackers()).enumerate() {
        let (coverage, layers) = (tracker.coverage(), tracker.by_layer());
        let neurons: usize = layers.iter().map(|(layer, _)| layer.neurons().len()).sum();
        let kept = ranking.as_ref().and_then(|(_, kept)| kept[index]);
        lines.push(format!("\n{}  {}", tracker.name(), with_share(coverage)));
        lines.push(format!("  what: {}", tracker.definition()));
        lines.push(format!("  taps: {neurons} neurons in {}", tap_names(&layers)));
        lines.extend(kept.map(|kept| format!("  keep: {kept} of {inputs} inputs cover as much")));
        if by_layer {
            let width =
                layers.iter().map(|(layer, _)| layer.name().chars().count()).max().unwrap_or(0);
            let line = |&(layer, part): &(&Layer, _)| {
                format!("    {:width$}  {}", layer.name(), with_share(part))
            };
            lines.extend(layers.iter().map(line));
        }
        let mut entry = numbers(&tracker.name(), neurons, coverage);
        entry["definition"] = json!(tracker.definition());
        entry["kept"] = json!(kept);
        entry["layers"] = layers
            .iter()
            .map(|&(layer, part)| numbers(layer.name(), layer.neurons().len(), part))
            .collect();
        json["criteria"][typed] = entry;
    }
    lines.extend(ranking.as_ref().map(|(path, _)| format!("\nRanking: {}", path.display())));
    Report::new(lines, json)
}

fn numbers(name: &str, neurons: usize, coverage: Coverage) -> Value {
    let mut json = json!(coverage);
    json["ratio"] = json!(coverage.ratio());
    json["name"] = json!(name);
    json["neurons"] = json!(neurons);
    json
}

fn with_share(coverage: Coverage) -> String {
    match coverage.ratio() {
        Some(ratio) => format!("{coverage} ({:.1}%)", 100.0 * ratio),
        None => coverage.to_string(),
    }
}

fn tap_names(layers: &[(&Layer, Coverage)]) -> String {
    let names: Vec<_> = layers.iter().map(|(layer, _)| layer.name()).collect();
    match names[..] {
        [first, .., last] if names.len() > TAPS_NAMED => {
            format!("{} layers, from {first} to {last}", names.len())
        }
        _ => names.join(", "),
    }
}
