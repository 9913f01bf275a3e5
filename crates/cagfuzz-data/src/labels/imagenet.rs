//! The 1,000 classes of ImageNet (ILSVRC 2012), each with its id and words from Princeton's WordNet 3.0.

/// Each class's id and words, in the order that models give them.
pub(super) fn classes() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("imagenet.txt").lines().filter_map(|line| line.split_once(' '))
}

fn first(words: &str) -> &str {
    words.split(',').next().unwrap_or(words)
}

/// The names of ImageNet's 1,000 classes, such as `tench`. Given these, a reader also knows each class by its id and its synonyms.
pub fn imagenet_classes() -> Vec<String> {
    classes().map(|(_, words)| first(words).into()).collect()
}

/// Whether `names` are ImageNet's, in order, with or without their synonyms. Copies of the list differ in a few spellings.
pub fn are_imagenet_classes(names: &[String]) -> bool {
    let same = names.iter().zip(classes()).filter(|(name, (_, words))| first(name) == first(words));
    names.len() == 1000 && same.count() >= 990
}
