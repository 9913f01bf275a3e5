//! A replay as JUnit XML, in the form that Jenkins, GitLab and GitHub's reporters read.

use super::Replay;
use crate::Results;

impl Replay {
    /// How every file of ours names its suite.
    #[doc(hidden)]
    pub const JUNIT_SUITE: &str = r#"<testsuite name="cagfuzz" "#;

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
        let counts = format!(r#"tests="{}" failures="{failures}" errors="0""#, cases.len());
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  {}{counts} skipped=\"0\">\n{}\n  </testsuite>\n</testsuites>\n",
            Self::JUNIT_SUITE,
            cases.join("\n")
        )
    }
}

/// Text for an attribute or an element. XML 1.0 has no way to write most control characters.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(character)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}
