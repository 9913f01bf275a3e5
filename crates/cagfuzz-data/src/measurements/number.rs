//! Numbers as spreadsheets in any locale write them.

const MISSING: [&str; 11] = ["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"];
/// Marks that can only separate thousands.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A cell's value if the decimal mark is a point, and if it is a comma.
pub(super) fn readings(cell: &str) -> [Option<f64>; 2] {
    let (number, divisor) =
        cell.strip_suffix('%').map_or((cell, 1.0), |rest| (rest.trim_end(), 100.0));
    let number = number.replace('−', "-");
    [['.', ','], [',', '.']].map(|marks| read(&number, marks).map(|value| value / divisor))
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

fn read(number: &str, [decimal, thousands]: [char; 2]) -> Option<f64> {
    let is_grouper = |mark: char| mark == thousands || GROUPERS.contains(&mark);
    let whole = number.split(decimal).next()?;
    if whole.contains(is_grouper) {
        let mut groups = whole.trim_start_matches(['-', '+']).split(is_grouper);
        let first = groups.next()?;
        if !(1..=3).contains(&first.len())
            || first.starts_with('0')
            || groups.any(|group| group.len() != 3)
        {
            return None;
        }
    }
    (whole.replace(is_grouper, "") + &number[whole.len()..].replace(decimal, ".")).parse().ok()
}
