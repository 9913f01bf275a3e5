//! Looks labels up in a list of class names.

use std::collections::{BTreeSet, HashMap};

use cagfuzz_core::{Error, Result, advice};

use super::imagenet::{self, are_imagenet_classes};
use super::stored::spelling;
use crate::text::quoted;

/// The positions of each spelling in a list.
pub(super) struct List(HashMap<String, Vec<usize>>);

impl List {
    /// In ImageNet's list, `n01440764 tench, Tinca tinca` answers to its id and to its words too.
    pub(super) fn new(names: &[String]) -> Self {
        let halves: Option<Vec<_>> = names.iter().map(|name| id_and_words(name)).collect();
        let halves = halves.into_iter().flatten().enumerate();
        let halves = halves.flat_map(|(at, (id, words))| [(at, id), (at, words)]);
        let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, name) in names.iter().map(String::as_str).enumerate().chain(halves) {
            positions.entry(spelling(name)).or_default().push(at);
        }
        let mut aliases: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, (id, words)) in imagenet::classes()
            .enumerate()
            .take(if are_imagenet_classes(names) { names.len() } else { 0 })
        {
            let plain = words.split(", ").chain([id, words]);
            let spellings = plain.flat_map(|alias| [alias.to_owned(), alias.replace(' ', "_")]);
            BTreeSet::from_iter(spellings)
                .into_iter()
                .for_each(|alias| aliases.entry(alias).or_default().push(at));
        }
        // A class's own name wins over another's synonym.
        aliases.extend(positions);
        Self(aliases)
    }

    pub(super) fn has(&self, label: &str) -> bool {
        self.0.contains_key(&spelling(label))
    }

    pub(super) fn position(&self, label: &str) -> Result<usize> {
        match self.0.get(&spelling(label)).map(Vec::as_slice) {
            Some(&[position]) => Ok(position),
            _ => Err(Error::invalid(format!("its class {} is listed twice", quoted(label)))
                .advise(advice!("rename one of the two in {}", classes))),
        }
    }
}

/// An id is a letter or more and ends in a digit, which `tiger` in `tiger shark` does not.
fn id_and_words(name: &str) -> Option<(&str, &str)> {
    const BETWEEN: [char; 5] = [' ', '\t', ',', ';', ':'];
    let (id, words) = name.split_once(BETWEEN)?;
    let is_id = id.starts_with(char::is_alphabetic) && id.ends_with(|c: char| c.is_ascii_digit());
    let words = words.trim_start_matches(BETWEEN).trim_matches('"');
    (is_id && words.contains(char::is_alphabetic)).then_some((id, words))
}
