//! Turns labels as they are stored into the model's class numbers.

use std::collections::{BTreeSet, HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use crate::limits;
use crate::text::quoted;

const MISSING_VALUES: [&str; 5] = ["na", "n/a", "#n/a", "nan", "null"];

/// One label an image, or none at all.
pub(crate) enum Labels {
    /// Numbered by the data set itself. `--classes` may number them anew.
    Numbered(Classes),
    /// Numbered in a way that may be wrong, so refused for `doubt` unless `--classes` is given.
    Doubtful { classes: Classes, doubt: String },
    /// Those of a run's findings: the model's own class numbers, which `--classes` can only name.
    Final(Vec<Option<usize>>),
    /// Numerals or names. `lines` says where each stands in a text file, if it is from one.
    Written { labels: Vec<String>, lines: Vec<u64> },
}

/// Class numbers, and the names of the classes if they have any.
#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) of_image: Vec<Option<usize>>,
    pub(crate) names: Vec<String>,
}

impl Labels {
    pub(crate) fn none() -> Self {
        Self::Numbered(Classes::default())
    }

    pub(crate) fn numbers(numbers: impl IntoIterator<Item = usize>, names: Vec<String>) -> Self {
        Self::Numbered(Classes { of_image: numbers.into_iter().map(Some).collect(), names })
    }

    /// Checks that each of `numbers` is a class number.
    pub(crate) fn from_floats(
        numbers: Vec<Option<f64>>,
        names: Vec<String>,
    ) -> Result<Self, String> {
        let mut rows = numbers.iter().enumerate().filter_map(|(row, &number)| Some((row, number?)));
        if let Some((row, number)) = rows.find(|&(_, number)| as_class(number).is_none()) {
            return Err(format!("has {number} in row {row}; number the classes 0, 1, 2, ..."));
        }
        let of_image = numbers.into_iter().map(|number| as_class(number?)).collect();
        Ok(Self::Numbered(Classes { of_image, names }))
    }

    /// The labels of two files as those of one, if they are of one kind.
    pub(crate) fn followed_by(mut self, next: Self) -> Option<Self> {
        match (&mut self, next) {
            (Self::Numbered(own), Self::Numbered(next))
                if own.names == next.names
                    && own.of_image.is_empty() == next.of_image.is_empty() =>
            {
                own.of_image.extend(next.of_image);
            }
            (Self::Final(own), Self::Final(next)) => own.extend(next),
            (Self::Written { labels, lines }, Self::Written { labels: next, .. })
                if labels.is_empty() == next.is_empty() =>
            {
                labels.extend(next);
                lines.clear();
            }
            _ => return None,
        }
        Some(self)
    }

    /// Numbers the labels, in the order of `model_classes` if it is given.
    pub(crate) fn number(self, model_classes: Option<&[String]>) -> Result<Classes, String> {
        let classes = match (self, model_classes) {
            (Self::Numbered(classes), None) => classes,
            (Self::Doubtful { doubt, .. }, None) => return Err(doubt),
            (Self::Numbered(classes) | Self::Doubtful { classes, .. }, Some(names)) => {
                classes.renumber(names)?
            }
            (Self::Final(of_image), None) => Classes { of_image, names: Vec::new() },
            (Self::Final(of_image), Some(names)) => Classes { of_image, names: names.to_vec() },
            (Self::Written { labels, lines }, None) => number_written(&labels, &lines)?,
            (Self::Written { labels, .. }, Some(names)) => sorted(&labels).renumber(names)?,
        };
        let highest = classes.of_image.iter().flatten().copied().max().unwrap_or(0);
        if highest >= limits::CLASSES {
            return Err(format!(
                "label {highest} is too high for a class number (the limit is {}); \
                 if it is a name, list the names in --classes",
                limits::CLASSES - 1
            ));
        }
        if !classes.names.is_empty() && highest >= classes.names.len() {
            return Err(format!(
                "has label {highest}, but only {} classes are named; \
                 --classes must list every class, from class 0 on. If the labels do not start at 0, \
                 list the labels themselves, as in --classes 1,2",
                classes.names.len()
            ));
        }
        if let ([name], None) = (&classes.names[..], model_classes) {
            return Err(format!(
                "has the one class {}, so its number is unknown; pass --classes with all the \
                 model's classes, or leave the images unlabelled by passing their own folder",
                quoted(name)
            ));
        }
        Ok(classes)
    }
}

impl Classes {
    /// Looks each class up in `names`, or else takes numerals as class numbers.
    fn renumber(self, names: &[String]) -> Result<Self, String> {
        if names.is_empty() {
            return Err("--classes names no classes; list one name a line".into());
        }
        let mut positions: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, name) in names.iter().enumerate() {
            positions.entry(spelling(name)).or_default().push(position);
        }
        let used: BTreeSet<usize> = self.of_image.iter().flatten().copied().collect();
        let label_of =
            |class: usize| self.names.get(class).map_or(class.to_string(), |name| spelling(name));
        let unlisted = used.iter().map(|&c| label_of(c)).find(|l| !positions.contains_key(l));
        // In a list of nothing but numerals, a missing one is a mistake and not a position.
        let may_be_positions = names.iter().any(|name| whole_number(name).is_none());

        let mut new_numbers = HashMap::new();
        for &class in &used {
            let label = label_of(class);
            let number = match (&unlisted, positions.get(&label).map(Vec::as_slice)) {
                (None, Some(&[position])) => position,
                (None, _) => {
                    return Err(format!(
                        "its class {} is in --classes twice; rename one of the two",
                        quoted(&label)
                    ));
                }
                (Some(unlisted), _) => {
                    whole_number(&label).filter(|_| may_be_positions).ok_or_else(|| {
                        format!(
                            "its class {} is not in --classes, which starts with {}; \
                             list every class as the data spells it",
                            quoted(unlisted),
                            quoted(&names[0])
                        )
                    })?
                }
            };
            new_numbers.insert(class, number);
        }
        let of_image = self.of_image.iter().map(|class| class.map(|c| new_numbers[&c])).collect();
        Ok(Self { of_image, names: names.to_vec() })
    }
}

/// Numerals are class numbers and names are sorted. Anything between the two is refused.
fn number_written(labels: &[String], lines: &[u64]) -> Result<Classes, String> {
    let labels: &[String] = &labels.iter().map(|label| label.nfc().collect()).collect::<Vec<_>>();
    let place = |row: usize| match lines.get(row) {
        Some(line) => format!("line {line}"),
        None => format!("image {row}"),
    };
    let odd = labels.iter().position(|label| !label.is_empty() && whole_number(label).is_none());
    let Some(odd) = odd else {
        let of_image = labels.iter().map(|label| whole_number(label)).collect();
        return Ok(Classes { of_image, names: Vec::new() });
    };
    if labels.iter().any(|label| looks_numeric(label)) {
        return Err(format!(
            "{}: label {} is not a class number (0, 1, 2, ...), though the labels look like \
             numbers; correct it, or list the labels as names in --classes",
            place(odd),
            quoted(&labels[odd])
        ));
    }
    // One stray spelling would otherwise shift the number of every class after it.
    let (mut seen, mut spellings) = (HashSet::new(), HashMap::new());
    for (row, label) in labels.iter().enumerate().filter(|(_, label)| seen.insert(*label)) {
        let plain = label.trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
        let cause = if MISSING_VALUES.contains(&plain.as_str()) {
            "looks like a missing value; leave the cell empty, or list it".to_owned()
        } else if let Some(first) = spellings.insert(plain, label) {
            format!("is nearly {}; spell them alike, or list both", quoted(first))
        } else {
            continue;
        };
        return Err(format!("{}: label {} {cause} in --classes", place(row), quoted(label)));
    }
    Ok(sorted(labels))
}

/// Numbers names in code point order, as Python's `sorted` does. An empty one is no label.
fn sorted(labels: &[String]) -> Classes {
    let names: BTreeSet<_> = labels.iter().filter(|label| !label.is_empty()).collect();
    let names: Vec<String> = names.into_iter().cloned().collect();
    let of_image = labels.iter().map(|label| names.binary_search(label).ok()).collect();
    Classes { of_image, names }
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

fn looks_numeric(text: &str) -> bool {
    let is_part_of_number = |c: char| c.is_ascii_digit() || ".,' %$".contains(c);
    let digits = text.trim_start_matches(['-', '+', '\u{2212}']);
    whole_number(text).is_some()
        || digits.contains(|c: char| c.is_ascii_digit()) && digits.chars().all(is_part_of_number)
}

/// Makes `07` and `7` the same name, and also an accent as macOS and as others store it.
fn spelling(name: &str) -> String {
    whole_number(name).map_or_else(|| name.nfc().collect(), |number| number.to_string())
}
