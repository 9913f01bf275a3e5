//! The usual ways in which a model numbers classes otherwise than its data does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Fingerprint, write_bytes};

use super::remedies::Change;

/// A class is taken to be another of the model's only on this many images, of which this share agree.
const LEAST_IMAGES: usize = 5;
const LEAST_AGREEMENT: f64 = 0.6;
/// A list of classes with more characters than this is too long to paste.
const LONGEST_LIST: usize = 120;

/// From the data's class numbers to the model's; a class that is absent keeps its number.
pub(super) type Renumbering = BTreeMap<usize, usize>;

/// How a data set's classes were numbered, which a remedy's flags must allow for.
#[derive(Default)]
pub(crate) struct Numbering {
    pub(crate) offset: isize,
    /// Whether the user listed the classes.
    pub(crate) listed: bool,
    /// Where a long list may be written.
    pub(crate) lists: Option<PathBuf>,
}

/// No change, then every other order worth trying. `answers` are pairs of label and prediction.
pub(super) fn candidates(
    data: &dyn Dataset,
    outputs: usize,
    answers: &[(usize, usize)],
) -> Vec<Change<Renumbering>> {
    let present: BTreeSet<usize> = (0..data.len()).filter_map(|index| data.label(index)).collect();
    let shifted =
        |by| present.iter().map(|&class| Some((class, class.checked_add_signed(by)?))).collect();
    // Numbered data may lack some of the numbers that the model was trained on.
    let all: Vec<usize> = if present.len() == outputs || data.class_name(0).is_some() {
        present.iter().copied().collect()
    } else {
        (0..outputs).collect()
    };
    let orders = [
        ("its classes counted from 0, where the labels count from 1", shifted(-1)),
        ("one more class, such as a background, before those of the labels", shifted(1)),
        (
            "its classes counted from 0, with no gaps",
            Some(present.iter().copied().zip(0..).collect()),
        ),
        ("class folders sorted as text, as torchvision sorts them", Some(as_text(all, data))),
        ("the classes in another order", as_predicted(&present, answers)),
    ];
    let is_sound = |order: &Renumbering| {
        let taken = BTreeSet::from_iter(order.values());
        present.iter().all(|class| order.contains_key(class))
            && taken.len() == order.len()
            && taken.last().is_some_and(|&&last| last < outputs)
    };
    let changes = orders.into_iter().filter_map(|(cause, order)| {
        Some(Change { cause: cause.into(), flags: String::new(), value: order.filter(is_sound)? })
    });
    std::iter::once(Change::default()).chain(changes).collect()
}

fn as_text(mut classes: Vec<usize>, data: &dyn Dataset) -> Renumbering {
    classes.sort_by_key(|&class| data.stored_label(class));
    classes.into_iter().zip(0..).collect()
}

/// Gives each class the number that the model mostly gives it.
fn as_predicted(classes: &BTreeSet<usize>, answers: &[(usize, usize)]) -> Option<Renumbering> {
    let mut votes: BTreeMap<usize, BTreeMap<usize, usize>> = BTreeMap::new();
    for &(label, predicted) in answers {
        *votes.entry(label).or_default().entry(predicted).or_default() += 1;
    }
    let elected = |class: usize| {
        let votes = votes.get(&class)?;
        let images: usize = votes.values().sum();
        let (&winner, &agreeing) = votes.iter().max_by_key(|(_, count)| **count)?;
        (images >= LEAST_IMAGES && agreeing as f64 >= LEAST_AGREEMENT * images as f64)
            .then_some(winner)
    };
    // With one class, a model that always gives the same answer would look merely misnumbered.
    (votes.len() > 1)
        .then(|| classes.iter().map(|&class| (class, elected(class).unwrap_or(class))).collect())
}

impl Numbering {
    /// The shortest flags that renumber `data` so, when they are added to the command that read it.
    pub(super) fn flags(&self, order: &Renumbering, data: &dyn Dataset, outputs: usize) -> String {
        let shifts = order.iter().map(|(&class, &output)| output as isize - class as isize);
        if let [shift] = Vec::from_iter(BTreeSet::from_iter(shifts))[..] {
            return format!("--label-offset {}", self.offset + shift);
        }
        let mut names = Vec::from_iter((0..outputs).map(|output| format!("absent-{output}")));
        order.iter().for_each(|(&class, &output)| names[output] = data.stored_label(class));
        let (list, present) =
            (names.join(","), (0..data.len()).filter_map(|index| data.label(index)));
        let flag = if list.len() <= LONGEST_LIST && !names.iter().any(|name| name.contains(',')) {
            format!("--classes {}", for_shell(&list))
        } else if !self.listed
            && *order == as_text(BTreeSet::from_iter(present).into_iter().collect(), data)
        {
            "--class-order text".into()
        } else {
            format!("--classes {}", for_shell(&self.write_list(&names).unwrap_or(list)))
        };
        if self.offset == 0 { flag } else { flag + " --label-offset 0" }
    }

    /// The file that holds `names`, if one can be written.
    fn write_list(&self, names: &[String]) -> Option<String> {
        let json = serde_json::to_string_pretty(names).ok()?;
        let path = self.lists.as_ref()?.join(format!("{:.12}.json", Fingerprint::of(&json)));
        write_bytes(&path, json).ok()?;
        path.into_os_string().into_string().ok()
    }
}

/// Class names are the user's text, and the flag is meant to be pasted.
fn for_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || ",-_./".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset};

    use super::*;

    #[test]
    fn the_flags_fill_gaps_quote_names_and_allow_for_an_offset() {
        let images = ImageBatch::new(ImageShape::new(1, 1, 1).unwrap(), vec![0; 2]).unwrap();
        let data =
            MemoryDataset::new(images, vec![0, 1]).unwrap().with_class_names(["it's", "$(cat)"]);
        let flags = |offset, order: [(usize, usize); 2]| {
            Numbering { offset, ..Numbering::default() }.flags(&order.into(), &data, 3)
        };
        assert_eq!(flags(0, [(0, 2), (1, 0)]), r"--classes '$(cat),absent-1,it'\''s'");
        assert!(flags(-1, [(0, 2), (1, 0)]).ends_with("' --label-offset 0"));
        assert_eq!(flags(-3, [(0, 1), (1, 2)]), "--label-offset -2");
    }
}
