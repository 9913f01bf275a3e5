//! Tells a label that holds several classes from one long name.

use std::collections::{BTreeSet, HashMap, HashSet};

use cagfuzz_core::{Error, advice};

/// The refusal of data that `cause` shows to be multi-label.
pub(crate) fn multi_label(cause: String) -> Error {
    Error::invalid(cause).advise(advice!("multi-label data is not supported, so give each image one class, or give {} to use no labels", label_column = "none"))
}

/// These also occur in names, such as `tench, Tinca tinca` and `T-shirt/top`.
const JOINERS: [&str; 6] = [",", "/", "+", "&", " and ", " "];

/// One of the distinct `labels` that holds several classes, if any does.
pub(crate) fn several_in_one<'a>(labels: &BTreeSet<&'a str>) -> Option<&'a str> {
    let is_list = |label: &&str| {
        let is_within = |open, close| label.starts_with(open) && label.ends_with(close);
        label.trim_end_matches(['|', ';']).contains(['|', ';', '\t'])
            || is_within('[', ']')
            || is_within('{', '}')
            || is_within('(', ')') && label.contains(',')
    };
    let list = labels.iter().copied().find(is_list);
    list.or_else(|| JOINERS.iter().find_map(|joiner| joined_by(joiner, labels)))
}

/// A label whose parts the other labels show to be classes.
fn joined_by<'a>(joiner: &str, labels: &BTreeSet<&'a str>) -> Option<&'a str> {
    let parts_of = |label: &'a str| -> BTreeSet<&'a str> {
        label.split(joiner).map(str::trim).filter(|part| !part.is_empty()).collect()
    };
    let all: Vec<_> = labels.iter().map(|&label| (label, parts_of(label))).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for part in all.iter().flat_map(|(_, parts)| parts) {
        *uses.entry(part).or_default() += 1;
    }
    let having = |test: &dyn Fn(&BTreeSet<&'a str>) -> bool| -> Vec<&'a str> {
        let found = all.iter().filter(|(_, parts)| parts.len() > 1 && test(parts));
        found.map(|(label, _)| *label).collect()
    };
    let is_class = |part: &&str| labels.contains(part);
    let joined = if joiner == " " {
        // Among many names, a few are made of others: ImageNet has `ski`, `mask` and `ski mask`.
        Some(having(&|parts| parts.iter().all(is_class))).filter(|few| 20 * few.len() >= all.len())
    } else {
        Some(having(&|parts| parts.iter().any(is_class) && parts.iter().all(|part| uses[part] > 1)))
    };
    if let Some(&label) = joined.iter().flatten().next() {
        return Some(label);
    }
    // Tags that never stand alone: few words make many labels, most of them another plus one word.
    if uses.len() >= all.len() {
        return None;
    }
    let sets: HashSet<_> = all.iter().map(|(_, parts)| parts).collect();
    let extended = having(&|parts| {
        parts.iter().any(|&part| sets.contains(&(parts - &BTreeSet::from([part]))))
    });
    extended.first().copied().filter(|_| 2 * extended.len() >= all.len())
}
