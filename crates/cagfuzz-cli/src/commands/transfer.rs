use std::path::PathBuf;

use cagfuzz::{Error, Preprocessing, Result, RunFolder};
use clap::Args;
use serde_json::json;

use super::tested::LaterModelArgs;
use crate::Common;
use crate::args::{Companion, ForceArg};
use crate::ui::{Report, Ui, table};

#[derive(Args)]
pub(crate) struct Transfer {
    /// The folder of a run
    run: PathBuf,
    /// The other models. One may carry flags of its own, as in 'b.onnx --mean 0.5 --std 0.5'
    #[arg(long, required = true, num_args = 1.., value_name = "M")]
    model: Vec<Companion>,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    flags: LaterModelArgs,
}

impl Transfer {
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        let run = RunFolder::read(&self.run)?;
        let results = &run.1;
        let shrunk = results.summary().shrunk;
        let mut rows = vec![Vec::from(
            ["model", "generator", "seed right", "fooled", "95% interval"].map(String::from),
        )];
        rows[0].extend(shrunk.then(|| "before shrinking".into()));
        let (mut models, mut stated) = (Vec::new(), Vec::new());
        for model in &self.model {
            let network = self.flags.open(
                Some(model),
                (&self.run, &run),
                self.force.checking(),
                common,
                ui,
            )?;
            let counts = cagfuzz::transfer(results, &network)
                .map_err(|cause| Error::file(model.to_string(), cause))?;
            let (all, generators) = (&counts[0], &counts[1..]);
            if 2 * all.eligible < all.findings {
                ui.warn(format_args!("{model} gets most seeds wrong; `cagfuzz check` can tell whether it needs other flags."));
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
            let preprocessing = Preprocessing::of(&network, None);
            json["preprocessing"] = json!(preprocessing);
            stated.push(format!("Preprocessing for {model}: {preprocessing}."));
            models.push(json);
        }
        let mut lines = [stated, table(&rows)].concat();
        lines.push("A finding counts only where the other model gets its seed right.".into());
        lines.extend(shrunk.then(|| "Shrinking moves a finding to the edge of the tested model's decision, where it fools few others.".into()));
        Ok(Report {
            lines,
            json: json!({"findings": results.findings().len(), "models": models}),
            passed: true,
        })
    }
}
