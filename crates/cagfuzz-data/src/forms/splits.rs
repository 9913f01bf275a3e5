//! Tells folders of splits from class folders.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use cagfuzz_core::{Error, advice};

use super::headings::words;
use crate::files::name_of;
use crate::text::{listed, simplified};

const SPLITS: &str = "train training trainval test testing val valid validation dev eval \
                      evaluation holdout pred unlabeled unlabelled";
const NUMBERED_SPLITS: [&str; 3] = ["fold", "split", "shard"];

/// The split that a word such as `trainset` or `val2017` names.
fn split_of(word: &str) -> Option<&'static str> {
    let word = word.trim_end_matches(char::is_numeric);
    let word =
        ["set", "data", "images"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word);
    SPLITS.split(' ').find(|&split| split == word)
}

/// It takes two different words, since `bullet_train` and `freight_train` are classes.
pub(super) fn are_named_as_splits(names: &[String]) -> bool {
    let within = |name: &String| words(name).iter().find_map(|word| split_of(word));
    let splits: Option<HashSet<_>> = names.iter().map(within).collect();
    let is_exact = |name: &&String| {
        let name = simplified(name);
        let stem = name.trim_end_matches(char::is_numeric);
        split_of(&name).is_some() || stem != name && NUMBERED_SPLITS.contains(&stem)
    };
    names.iter().filter(is_exact).count() > 1 || splits.is_some_and(|splits| splits.len() > 1)
}

/// Why `folders`, which hold these `images`, may be splits with the class folders inside them.
pub(super) fn doubt(folders: &[PathBuf], images: &[Vec<PathBuf>]) -> Option<Error> {
    let filled = folders.iter().zip(images).filter(|(_, images)| !images.is_empty());
    let inner = filled.map(|(folder, images)| {
        let between = images.iter().filter_map(|file| file.parent()?.strip_prefix(folder).ok());
        let between: BTreeSet<_> = between.collect();
        // The first level with a choice of folders, since `train/images/cat` has one too many.
        let level = |depth| between.iter().filter_map(|path| path.iter().nth(depth)).collect();
        let mut levels = (0..).map(level).take_while(|names: &BTreeSet<_>| !names.is_empty());
        (name_of(folder), levels.find(|names| names.len() > 1).unwrap_or_default())
    });
    let inner: Vec<(String, BTreeSet<&OsStr>)> = inner.collect();
    let mut holders: HashMap<&OsStr, usize> = HashMap::new();
    for name in inner.iter().flat_map(|(_, names)| names) {
        *holders.entry(name).or_default() += 1;
    }
    // One shared name is no sign: every class of Tiny ImageNet has a folder `images`.
    let is_split = |(name, within): &&(String, BTreeSet<&OsStr>)| {
        let is_named = words(name).iter().any(|word| split_of(word).is_some());
        within.iter().filter(|name| is_named || holders[*name] > 1).count() > 1
    };
    let splits: Vec<_> = inner.iter().filter(is_split).collect();
    let (_, within) = splits.first().filter(|_| 3 * splits.len() >= inner.len())?;
    Some(
        Error::invalid(format!(
            "its folders ({}) look like splits, with the class folders ({}) inside them",
            listed(inner.iter().map(|(name, _)| name)),
            listed(within.iter().map(|name| name.to_string_lossy()))
        ))
        .advise(advice!(
            "pass one split, or list the outer folders in {} if they are the classes",
            classes
        )),
    )
}
