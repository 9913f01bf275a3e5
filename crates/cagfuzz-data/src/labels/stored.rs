//! Labels as they are stored.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use cagfuzz_core::{Error, Result};
use unicode_normalization::UnicodeNormalization;

/// One label an image, or none at all.
pub(crate) enum Labels {
    /// Numbered by the data set itself. A class list may number them anew.
    Numbered(Classes),
    /// Perhaps no classes at all, so refused for `doubt` unless a class list lists them.
    Doubtful { classes: Classes, doubt: Error },
    /// Those of a run's findings: the model's own class numbers, which a class list can only name.
    Final(Vec<Option<usize>>),
    /// Numerals or names. `lines` says where each stands in a text file, if it is from one.
    Written { labels: Vec<String>, lines: Vec<u64> },
    /// Unusable for this reason, which matters only to a reader that wants labels.
    Refused(Error),
}

/// Class numbers, and the names of the classes if they have any.
#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) of_image: Vec<Option<usize>>,
    pub(crate) names: Vec<String>,
    /// How numbers were written, where that is known: `07` and `7` sort differently as text.
    pub(crate) numerals: BTreeMap<usize, String>,
}

impl Classes {
    /// What the data calls a class.
    pub(super) fn label(&self, class: usize) -> String {
        let written = self.names.get(class).or(self.numerals.get(&class));
        written.cloned().unwrap_or_else(|| class.to_string())
    }
}

impl Labels {
    pub(crate) fn none() -> Self {
        Self::Numbered(Classes::default())
    }

    pub(crate) fn is_none(&self) -> bool {
        matches!(self, Self::Numbered(classes) if classes.of_image.is_empty())
    }

    pub(crate) fn numbers(numbers: impl IntoIterator<Item = usize>, names: Vec<String>) -> Self {
        let of_image = numbers.into_iter().map(Some).collect();
        Self::Numbered(Classes { of_image, names, ..Classes::default() })
    }

    /// Checks that each of `numbers` is a class number.
    pub(crate) fn from_floats(numbers: Vec<Option<f64>>, names: Vec<String>) -> Result<Self> {
        let mut rows = numbers.iter().enumerate().filter_map(|(row, &number)| Some((row, number?)));
        if let Some((row, number)) = rows.find(|&(_, number)| as_class(number).is_none()) {
            return Err(Error::invalid(format!(
                "has {number} in row {row}; number the classes 0, 1, 2, ..."
            )));
        }
        let of_image = numbers.into_iter().map(|number| as_class(number?)).collect();
        Ok(Self::Numbered(Classes { of_image, names, ..Classes::default() }))
    }

    /// The labels of two files as those of one, if they are of one kind.
    pub(crate) fn followed_by(mut self, next: Self) -> Option<Self> {
        match (&mut self, next) {
            (Self::Refused(_), _) => {}
            (_, refused @ Self::Refused(_)) => return Some(refused),
            (Self::Numbered(own), Self::Numbered(next))
                if own.names == next.names
                    && own.of_image.is_empty() == next.of_image.is_empty() =>
            {
                own.of_image.extend(next.of_image);
            }
            (Self::Final(own), Self::Final(next)) => own.extend(next),
            (Self::Written { labels, lines }, Self::Written { labels: next, .. }) => {
                labels.extend(next);
                lines.clear();
            }
            _ => return None,
        }
        Some(self)
    }

    /// Which images share a class, however it will be numbered: classes count from 0 as they appear.
    pub(crate) fn groups(&self) -> Vec<Option<usize>> {
        fn as_they_appear<T: Hash + Eq>(
            all: impl Iterator<Item = Option<T>>,
        ) -> Vec<Option<usize>> {
            let mut seen = HashMap::new();
            let group = |label: Option<T>| {
                let next = seen.len();
                Some(*seen.entry(label?).or_insert(next))
            };
            all.map(group).collect()
        }
        match self {
            Self::Numbered(Classes { of_image, .. })
            | Self::Doubtful { classes: Classes { of_image, .. }, .. }
            | Self::Final(of_image) => as_they_appear(of_image.iter().copied()),
            Self::Written { labels, .. } => as_they_appear(
                labels.iter().map(|label| (!label.is_empty()).then(|| spelling(label))),
            ),
            Self::Refused(_) => Vec::new(),
        }
    }
}

/// Where a row stands, for a message.
pub(crate) fn place(lines: &[u64], row: usize) -> String {
    lines.get(row).map_or_else(|| format!("image {row}"), |line| format!("line {line}"))
}

/// Reads `7`, and also `07`, `7.0`, `7,0` and `7e+00`, as spreadsheets and NumPy write it.
pub(crate) fn whole_number(text: &str) -> Option<usize> {
    // Not `,000`, which may separate thousands.
    let text = text.strip_suffix(",0").or(text.strip_suffix(",00")).unwrap_or(text);
    text.parse().ok().or_else(|| as_class(text.parse().ok().filter(|_| text.contains(['.', '+']))?))
}

fn as_class(number: f64) -> Option<usize> {
    let fits = (0.0..=f64::from(u32::MAX)).contains(&number) && number.fract() == 0.0;
    fits.then_some(number as usize)
}

/// Makes `07` and `7` the same name, and also an accent as macOS and as others store it.
pub(super) fn spelling(name: &str) -> String {
    whole_number(name).map_or_else(|| name.nfc().collect(), |number| number.to_string())
}
