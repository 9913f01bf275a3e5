//! The usual ways in which a model numbers classes otherwise than its data does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use cagfuzz_core::{Dataset, Fingerprint, Setting, write_bytes};

use super::change::{Change, setting};

/// A class is taken to be another of the model's only on this many images, of which this share agree.
const LEAST_IMAGES: usize = 3;
const LEAST_AGREEMENT: f64 = 0.6;
/// A list of classes with more characters than this is too long to paste.
const LONGEST_LIST: usize = 120;

/// From the data's class numbers to the model's; a class that is absent keeps its number.
pub(super) type Renumbering = BTreeMap<usize, usize>;

/// How a data set's classes were numbered, which a remedy's settings must allow for.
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
        Some(Change { cause: cause.into(), settings: Vec::new(), value: order.filter(is_sound)? })
    });
    std::iter::once(Change::default()).chain(changes).collect()
}

fn as_text(mut classes: Vec<usize>, data: &dyn Dataset) -> Renumbering {
    classes.sort_by_key(|&class| data.stored_label(class));
    classes.into_iter().zip(0..).collect()
}

/// Gives each class the number that the model mostly gives it, the clearest first. The rest keep
/// theirs, or else take one that is left.
fn as_predicted(classes: &BTreeSet<usize>, answers: &[(usize, usize)]) -> Option<Renumbering> {
    let (mut votes, mut images) = (BTreeMap::new(), BTreeMap::new());
    for &(label, predicted) in answers {
        *votes.entry((label, predicted)).or_insert(0) += 1;
        *images.entry(label).or_insert(0) += 1;
    }
    let mut votes = Vec::from_iter(votes);
    votes.sort_by_key(|&(_, count)| Reverse(count));
    let is_clear = |&&((class, _), count): &&((usize, usize), usize)| {
        images[&class] >= LEAST_IMAGES && count as f64 >= LEAST_AGREEMENT * images[&class] as f64
    };
    let clear = votes.iter().filter(is_clear).map(|&(pair, _)| pair);
    let unchanged = classes.iter().map(|&class| (class, class));
    let (mut order, mut taken) = (Renumbering::new(), BTreeSet::new());
    for (class, output) in clear.chain(unchanged).chain(votes.iter().map(|&(pair, _)| pair)) {
        if !order.contains_key(&class) && taken.insert(output) {
            order.insert(class, output);
        }
    }
    let mut left = (0..).filter(|output| !taken.contains(output));
    classes
        .iter()
        .for_each(|&class| _ = order.entry(class).or_insert_with(|| left.next().unwrap_or(class)));
    // With one class, a model that always gives the same answer would look merely misnumbered.
    (images.len() > 1).then_some(order)
}

impl Numbering {
    /// The shortest settings that renumber `data` so, when they are laid over those that read it.
    pub(super) fn settings(
        &self,
        order: &Renumbering,
        data: &dyn Dataset,
        outputs: usize,
    ) -> Vec<Setting> {
        let shifts = order.iter().map(|(&class, &output)| output as isize - class as isize);
        if let [shift] = Vec::from_iter(BTreeSet::from_iter(shifts))[..] {
            return vec![setting("label_offset", self.offset + shift)];
        }
        let mut names = Vec::from_iter((0..outputs).map(|output| format!("absent-{output}")));
        order.iter().for_each(|(&class, &output)| names[output] = data.stored_label(class));
        let (list, present) =
            (names.join(","), (0..data.len()).filter_map(|index| data.label(index)));
        let classes = if list.len() <= LONGEST_LIST && !names.iter().any(|name| name.contains(','))
        {
            setting("classes", list)
        } else if !self.listed
            && *order == as_text(BTreeSet::from_iter(present).into_iter().collect(), data)
        {
            setting("class_order", "text")
        } else {
            setting("classes", self.write_list(&names).unwrap_or(list))
        };
        [classes]
            .into_iter()
            .chain((self.offset != 0).then(|| setting("label_offset", 0)))
            .collect()
    }

    /// The file that holds `names`, if one can be written.
    fn write_list(&self, names: &[String]) -> Option<String> {
        let json = serde_json::to_string_pretty(names).ok()?;
        let path = self.lists.as_ref()?.join(format!("{:.12}.json", Fingerprint::of(&json)));
        write_bytes(&path, json).ok()?;
        path.into_os_string().into_string().ok()
    }
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{ImageBatch, ImageShape, MemoryDataset};

    use super::*;

    #[test]
    fn the_settings_fill_gaps_and_allow_for_an_offset() {
        let images = ImageBatch::new(ImageShape::new(1, 1, 1).unwrap(), vec![0; 2]).unwrap();
        let data =
            MemoryDataset::new(images, vec![0, 1]).unwrap().with_class_names(["it's", "$(cat)"]);
        let settings = |offset, order: [(usize, usize); 2]| {
            cagfuzz_core::as_keys(&Numbering { offset, ..Numbering::default() }.settings(
                &order.into(),
                &data,
                3,
            ))
        };
        assert_eq!(settings(0, [(0, 2), (1, 0)]), r#"`classes = "$(cat),absent-1,it's"`"#);
        assert!(settings(-1, [(0, 2), (1, 0)]).ends_with("it's\", label_offset = 0`"));
        assert_eq!(settings(-3, [(0, 1), (1, 2)]), "`label_offset = -2`");
    }
}
