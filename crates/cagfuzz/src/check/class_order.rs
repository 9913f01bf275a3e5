//! The usual ways in which a model numbers classes otherwise than its data does.

use std::collections::{BTreeMap, BTreeSet};

use cagfuzz_core::Dataset;

use super::remedies::Change;

/// A class is taken to be another of the model's only on this many images, of which this share agree.
const LEAST_IMAGES: usize = 5;
const LEAST_AGREEMENT: f64 = 0.6;

/// From the data's class numbers to the model's; a class that is absent keeps its number.
pub(super) type Renumbering = BTreeMap<usize, usize>;

/// No change, then every other order worth trying. `answers` are pairs of label and prediction.
pub(super) fn candidates(
    data: &dyn Dataset,
    outputs: usize,
    answers: &[(usize, usize)],
) -> Vec<Change<Renumbering>> {
    let name =
        |class: usize| data.class_name(class).map_or_else(|| class.to_string(), str::to_owned);
    let present: BTreeSet<usize> = (0..data.len()).filter_map(|index| data.label(index)).collect();
    // Numbered data may lack some of the numbers that the model was trained on.
    let all: Vec<usize> = if present.len() == outputs || data.class_name(0).is_some() {
        present.iter().copied().collect()
    } else {
        (0..outputs).collect()
    };
    let mut as_text = all.clone();
    as_text.sort_by_key(|&class| name(class));
    let in_turn = |classes: Vec<usize>| Some(classes.into_iter().zip(0..).collect::<Renumbering>());

    let orders = [
        ("its classes counted from 0", in_turn(all)),
        ("class folders sorted as text, as torchvision sorts them", in_turn(as_text)),
        ("the classes in another order", as_predicted(&present, answers)),
    ];
    let changes = orders.into_iter().filter_map(|(cause, order)| {
        let order = order.filter(|order| present.iter().all(|class| order.contains_key(class)))?;
        Some(Change { cause: cause.into(), flags: flag(&order, outputs, name)?, value: order })
    });
    std::iter::once(Change::default()).chain(changes).collect()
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

/// The `--classes` flag for `order`, if it gives each class an output of its own and can be written.
fn flag(order: &Renumbering, outputs: usize, name: impl Fn(usize) -> String) -> Option<String> {
    let mut names = vec![None; outputs];
    for (&class, &output) in order {
        if names.get_mut(output)?.replace(name(class)).is_some() || name(class).contains(',') {
            return None;
        }
    }
    let names = names
        .into_iter()
        .enumerate()
        .map(|(output, name)| name.unwrap_or_else(|| format!("absent-{output}")));
    Some(format!("--classes {}", for_shell(&names.collect::<Vec<_>>().join(","))))
}

/// Class names are the user's text, and the flag is meant to be pasted.
fn for_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || ",-_.".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_fills_gaps_quotes_names_and_never_shares_an_output() {
        let name = |class: usize| ["it's", "$(cat)"][class].to_owned();
        let flag = |order: [(usize, usize); 2]| flag(&order.into(), 3, name);
        assert_eq!(flag([(0, 2), (1, 0)]).unwrap(), r"--classes '$(cat),absent-1,it'\''s'");
        assert_eq!(flag([(0, 1), (1, 1)]), None);
        assert_eq!(flag([(0, 1), (1, 3)]), None);
    }
}
