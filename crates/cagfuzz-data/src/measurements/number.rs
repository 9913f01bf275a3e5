//! Numbers as spreadsheets in any locale write them.

use std::sync::LazyLock;

use regex::Regex;

const MISSING: [&str; 11] = ["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];
/// A number's whole part in groups of three, where the decimal mark is a point and where it is a comma.
static GROUPED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let grouped = |mark| Regex::new(&format!(r"^[-+]?[1-9]\d{{0,2}}([{mark}\s'’]\d{{3}})+\b"));
    [',', '.'].map(|mark| grouped(mark).expect("the pattern is well formed"))
});

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A cell's value if the decimal mark is a point, and if it is a comma.
pub(super) fn readings(cell: &str) -> [Option<f64>; 2] {
    let (number, divisor) =
        cell.strip_suffix('%').map_or((cell, 1.0), |rest| (rest.trim_end(), 100.0));
    let number = number.replace('−', "-");
    let ungrouped = |whole: &regex::Captures<'_>| {
        whole[0].replace(|c: char| c != '-' && !c.is_ascii_digit(), "")
    };
    let [point, comma] = GROUPED.each_ref().map(|groups| groups.replace(&number, ungrouped));
    let comma = (!comma.contains('.')).then(|| comma.replace(',', "."));
    [Some(point.into()), comma].map(|plain| Some(plain?.parse::<f64>().ok()? / divisor))
}

pub(super) fn is_number(cell: &str) -> bool {
    !is_missing(cell) && readings(cell) != [None; 2]
}

/// Which of the two readings `cells` show to be meant, if they agree on one.
pub(super) fn convention<'a>(cells: impl Iterator<Item = &'a str>) -> Option<usize> {
    let mut shown = cells.filter_map(|cell| match readings(cell) {
        [Some(_), None] => Some(0),
        [None, Some(_)] => Some(1),
        _ => None,
    });
    shown.next().filter(|&first| shown.all(|other| other == first))
}
