//! A replay as JUnit XML.

use super::Replay;
use crate::Results;
use crate::junit::{escaped, suite};

impl Replay {
    /// One test case for each finding of `results`, grouped by class. A finding that still fails is a failure.
    ///
    /// The seeds are a case too, if there is no finding or the model is near chance on them.
    pub fn junit(&self, results: &Results) -> String {
        let seeds = r#"    <testcase classname="cagfuzz" name="seeds""#;
        let mut cases = Vec::new();
        if self.near_chance {
            let (kept, all) = (self.seeds_kept, results.seeds().len());
            cases.push(format!(r#"{seeds}><failure type="chance" message="only {kept} of {all} seeds keep their class"/></testcase>"#));
        } else if self.findings.is_empty() {
            cases.push(format!("{seeds}/>"));
        }
        for (number, (finding, now)) in results.findings().iter().zip(&self.findings).enumerate() {
            let [label, predicted] = [finding.seed.label(), now.predicted]
                .map(|class| escaped(&results.class_name(class)));
            let case = format!(
                r#"    <testcase classname="{label}" name="{}" file="{}""#,
                finding.file_name(number),
                escaped(&finding.seed.sample().source)
            );
            cases.push(if now.fails {
                let (oracle, recipe) = (escaped(&results.summary().oracle), escaped(&finding.recipe.to_string()));
                format!(r#"{case}><failure type="{oracle}" message="{label} taken for {predicted}">{recipe}</failure></testcase>"#)
            } else {
                format!("{case}/>")
            });
        }
        let failures =
            self.findings.iter().filter(|now| now.fails).count() + usize::from(self.near_chance);
        suite(&cases, failures)
    }
}
