use cagfuzz_core::{Error, Result};
use serde_json::json;

use super::tested::StoredRun;
use crate::Preprocessing;
use crate::spec::checking::Checking;
use crate::spec::companion::Companion;
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::{Report, table};

settings! {
    /// Counts how many of a run's findings fool other models.
    pub struct TransferSpec {
        /// The run.
        run: StoredRun,
        /// Those models.
        model: Vec<Companion>,
        /// Whether to go on with a set-up that fails its check.
        force: bool,
    }
}

impl TransferSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let run = self.run.load()?;
        let results = &run.1;
        let shrunk = results.summary().shrunk;
        let mut rows = vec![Vec::from(
            ["model", "generator", "seed right", "fooled", "95% interval"].map(String::from),
        )];
        rows[0].extend(shrunk.then(|| "before shrinking".into()));
        let (mut models, mut stated) = (Vec::new(), Vec::new());
        for model in &self.model {
            let network =
                self.run.open(Some(model), &run, Checking::unless(self.force), common, host)?;
            let counts = crate::transfer(results, network.as_ref())
                .map_err(|cause| Error::file(model.to_string(), cause))?;
            let (all, generators) = (&counts[0], &counts[1..]);
            if 2 * all.eligible < all.findings {
                host.warn([format!("{model} gets most seeds wrong; a check can tell whether it needs other settings.")]);
            }
            for own in counts.iter().skip(usize::from(generators.len() == 1)) {
                let share = |fooled: usize| {
                    format!("{fooled} ({:.1}%)", 100.0 * fooled as f64 / own.eligible.max(1) as f64)
                };
                let [low, high] = own.interval.map(|share| 100.0 * share);
                let generator = own.generator.clone().unwrap_or("all".into());
                let mut row = vec![
                    model.to_string(),
                    generator,
                    format!("{} of {}", own.eligible, own.findings),
                    share(own.fooled),
                    format!("{low:.1} to {high:.1}"),
                ];
                row.extend(shrunk.then(|| share(own.fooled_unshrunk)));
                rows.push(row);
            }
            let mut json = json!(all);
            json["model"] = json!(model.to_string());
            json["generators"] = json!(generators);
            let preprocessing = Preprocessing::of(network.as_ref(), None);
            json["preprocessing"] = json!(preprocessing);
            stated.push(format!("Preprocessing for {model}: {preprocessing}."));
            models.push(json);
        }
        let mut lines = [stated, table(&rows)].concat();
        lines.push("A finding counts only where the other model gets its seed right.".into());
        lines.extend(shrunk.then(|| "Shrinking moves a finding to the edge of the tested model's decision, where it fools few others.".into()));
        Ok(Report::new(lines, json!({"findings": results.findings().len(), "models": models})))
    }
}
