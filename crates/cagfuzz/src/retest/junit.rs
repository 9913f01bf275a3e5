//! A replay as JUnit XML, in the form that Jenkins, GitLab and GitHub's reporters read.

use super::Replay;
use crate::Results;

impl Replay {
    /// One test case for each finding of `results`, grouped by class. A finding that still fails is a failure.
    pub fn junit(&self, results: &Results) -> String {
        let failures = self.findings.iter().filter(|now| now.fails).count();
        let counts = format!(r#"tests="{}" failures="{failures}" errors="0""#, self.findings.len());
        let mut lines = vec![
            r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
            format!("<testsuites {counts}>"),
            format!(r#"  <testsuite name="cagfuzz" {counts} skipped="0">"#),
        ];
        for (number, (finding, now)) in results.findings().iter().zip(&self.findings).enumerate() {
            let [label, predicted] = [finding.seed.label(), now.predicted]
                .map(|class| escaped(&results.class_name(class)));
            let case = format!(
                r#"    <testcase classname="{label}" name="{}""#,
                finding.file_name(number)
            );
            lines.push(if now.fails {
                let (oracle, recipe) = (escaped(&results.summary().oracle), escaped(&finding.recipe.to_string()));
                format!(r#"{case}><failure type="{oracle}" message="{label} taken for {predicted}">{recipe}</failure></testcase>"#)
            } else {
                format!("{case}/>")
            });
        }
        lines.extend(["  </testsuite>", "</testsuites>", ""].map(String::from));
        lines.join("\n")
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
