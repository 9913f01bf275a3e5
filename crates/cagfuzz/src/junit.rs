//! JUnit XML, in the form that Jenkins, GitLab and GitHub's reporters read.

/// How every file of ours names its suite.
const SUITE: &str = r#"<testsuite name="cagfuzz" "#;

/// A whole file, from `testcase` elements.
pub(crate) fn suite(cases: &[String], failures: usize) -> String {
    let counts = format!(r#"tests="{}" failures="{failures}" errors="0""#, cases.len());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  {SUITE}{counts} skipped=\"0\">\n{}\n  </testsuite>\n</testsuites>\n",
        cases.join("\n")
    )
}

/// Whether it is a file of ours.
#[cfg(all(feature = "store", feature = "runtime"))]
pub(crate) fn is_junit(path: &std::path::Path) -> bool {
    cagfuzz_data::read_text(path)
        .is_ok_and(|text| text.contains(SUITE) && text.matches("<testsuite ").count() == 1)
}

/// Text for an attribute or an element. XML 1.0 has no way to write most control characters.
pub(crate) fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(character)),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}
