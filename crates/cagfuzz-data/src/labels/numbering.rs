//! Turns labels as they are stored into the model's class numbers.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::str::FromStr;

use cagfuzz_core::{Error, Result, advice};
use unicode_normalization::UnicodeNormalization;

use super::list::List;
use super::several::{multi_label, several_in_one};
use super::stored::{Classes, Labels, place, whole_number};
use crate::limits;
use crate::text::quoted;

const MISSING_VALUES: [&str; 5] = ["na", "n/a", "#n/a", "nan", "null"];

/// How the classes that are present are numbered from 0. As text, it is `numeric` or `text`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClassOrder {
    /// By value: 0, 90, 180, 270.
    Numeric,
    /// As torchvision sorts class folders: 0, 180, 270, 90.
    Text,
}

impl FromStr for ClassOrder {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "numeric" => Ok(Self::Numeric),
            "text" => Ok(Self::Text),
            _ => Err(Error::invalid(format!(
                "a class order is `numeric` or `text`, not {}",
                quoted(text)
            ))),
        }
    }
}

impl std::fmt::Display for ClassOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::Numeric { "numeric" } else { "text" })
    }
}

/// What a reader was told about class numbers.
#[derive(Debug, Clone, Default)]
pub(crate) struct Numbering {
    pub(crate) list: Option<Vec<String>>,
    pub(crate) order: Option<ClassOrder>,
    pub(crate) offset: isize,
}

/// The model's class number for each image.
#[derive(Default)]
pub(crate) struct Numbered {
    pub(crate) of_image: Vec<Option<usize>>,
    pub(crate) names: Vec<String>,
    /// What the data calls each class. Empty if that is its number before the offset.
    stored: Vec<String>,
    offset: isize,
}

impl Numbered {
    pub(crate) fn stored_label(&self, class: usize) -> String {
        let before = self.offset.checked_neg().and_then(|back| class.checked_add_signed(back));
        match before {
            Some(number) if self.stored.is_empty() => number.to_string(),
            _ => before.and_then(|at| self.stored.get(at).cloned()).unwrap_or(unused(class)),
        }
    }

    fn highest(&self) -> usize {
        self.of_image.iter().flatten().copied().max().unwrap_or(0)
    }

    /// Adds `offset` to the class numbers, but leaves the names where they are.
    fn shifted(mut self, offset: isize) -> Result<Self> {
        for class in self.of_image.iter_mut().flatten() {
            *class = class.checked_add_signed(offset).ok_or_else(|| {
                let fate = if offset < 0 { "below 0" } else { "too high" };
                Error::invalid(format!(
                    "has class {class}, which an offset of {offset} would take {fate}"
                ))
                .advise(advice!("change {}", label_offset))
            })?;
        }
        let highest = self.highest();
        if highest >= limits::CLASSES {
            return Err(Error::invalid(format!(
                "label {highest} is too high for a class number (the limit is {})",
                limits::CLASSES - 1
            ))
            .advise(advice!(
                "if it is a name, give {}, or list the names in {}",
                class_order = "numeric",
                classes
            )));
        }
        Ok(Self { offset, ..self })
    }

    /// Takes `names` as those of the classes before the offset.
    fn named_before(mut self, names: &[String]) -> Self {
        if !names.is_empty() {
            let (up, down) = (self.offset.max(0) as usize, self.offset.min(0).unsigned_abs());
            self.names = (0..up).map(unused).chain(names.iter().skip(down).cloned()).collect();
        }
        self
    }

    /// Takes `list` as the model's outputs, unless it is too short to be that.
    fn named_by(self, list: &[String]) -> Self {
        if self.offset > 0 && self.highest() >= list.len() {
            return self.named_before(list);
        }
        Self { names: list.to_vec(), ..self }
    }
}

/// The name of a class that an offset leaves empty.
fn unused(class: usize) -> String {
    format!("(unused {class})")
}

impl Numbering {
    pub(crate) fn apply(&self, labels: Labels) -> Result<Numbered> {
        let (classes, doubt) = match labels {
            Labels::Refused(cause) => return Err(cause),
            Labels::Final(of_image) => {
                let numbered = Numbered { of_image, ..Numbered::default() }.shifted(0)?;
                return self.checked(numbered.named_by(self.list.as_deref().unwrap_or_default()));
            }
            Labels::Numbered(classes) => (classes, None),
            Labels::Doubtful { classes, doubt } => (classes, Some(doubt)),
            Labels::Written { labels, lines } => self.read(&labels, &lines)?,
        };
        let used: BTreeSet<usize> = classes.of_image.iter().flatten().copied().collect();
        self.checked(match (&self.list, doubt) {
            (Some(list), _) if list.is_empty() => {
                return Err(advice!("{} names no classes; list one name a line", classes).error());
            }
            (Some(names), _) if used.is_empty() => {
                Numbered { names: names.clone(), ..Numbered::default() }
            }
            (None, _) if used.is_empty() => {
                Numbered { names: classes.names, ..Numbered::default() }
            }
            (Some(list), doubt) => self.by_list(classes, &used, list, doubt)?,
            (None, Some(doubt)) => return Err(doubt),
            (None, None) => {
                let Classes { of_image, names, .. } = self.ordered(classes, &used)?;
                if let [name] = &names[..] {
                    return Err(Error::invalid(format!(
                        "has the one class {}, so its number is unknown",
                        quoted(name)
                    )).advise(advice!("give {} with all the model's classes, or leave the images unlabelled by passing their own folder", classes)));
                }
                let numbered = Numbered { of_image, stored: names.clone(), ..Numbered::default() };
                numbered.shifted(self.offset)?.named_before(&names)
            }
        })
    }

    fn checked(&self, numbered: Numbered) -> Result<Numbered> {
        let (highest, named) = (numbered.highest(), numbered.names.len());
        if named > 0 && highest >= named {
            return Err(Error::invalid(format!(
                "has label {highest}, but only {named} classes are named"
            )).advise(advice!("{} must list every class, from class 0 on. If the labels start at 1, give {}; if they have gaps, give {}", classes, label_offset = -1, class_order = "numeric")));
        }
        Ok(numbered)
    }

    /// Looks each class up in `names`, or else takes numerals as class numbers.
    fn by_list(
        &self,
        mut classes: Classes,
        used: &BTreeSet<usize>,
        names: &[String],
        doubt: Option<Error>,
    ) -> Result<Numbered> {
        let gap = names.iter().zip(0..).take_while(|&(name, at)| *name == unused(at)).count();
        let list = List::new(&names[gap..]);
        let labels = || used.iter().map(|&class| (class, classes.label(class)));
        let Some((_, unlisted)) = labels().find(|(_, label)| !list.has(label)) else {
            let (mut stored, mut numbers) = (names.to_vec(), HashMap::new());
            for (class, label) in labels() {
                let number = gap + list.position(&label)?;
                numbers.insert(class, number);
                stored[number] = label;
            }
            // The names of data that was read with this offset have moved already.
            let has_moved = match usize::try_from(self.offset) {
                Ok(up) => up == gap,
                Err(_) => classes.names.get(self.offset.unsigned_abs()..) == Some(names),
            };
            let of_image = renumbered(&classes, &numbers);
            let numbered = Numbered { of_image, stored, ..Numbered::default() };
            return Ok(numbered
                .shifted(if has_moved { 0 } else { self.offset })?
                .named_before(names));
        };
        if let Some(doubt) = doubt {
            return Err(doubt);
        }
        // In a list of nothing but numerals, a missing one is a mistake and not a position.
        let is_counting = names.iter().zip(0..).all(|(name, at)| whole_number(name) == Some(at));
        let may_be_positions = names[gap..].iter().any(|name| whole_number(name).is_none())
            || is_counting && self.offset != 0 && self.order.is_none();
        let numbers: Option<HashMap<_, _>> =
            labels().map(|(class, label)| Some((class, whole_number(&label)?))).collect();
        let Some(numbers) = numbers.filter(|_| may_be_positions) else {
            return Err(Error::invalid(format!(
                "its class {} is not in the list of classes, which starts with {}",
                quoted(&unlisted),
                quoted(&names[0])
            ))
            .advise(advice!("list every class in {} as the data spells it", classes)));
        };
        let mut stored = Vec::new();
        if self.order.is_some() {
            classes = self.ordered(classes, used)?;
            stored = classes.names;
            if ![0, self.offset].contains(&(names.len() as isize - stored.len() as isize)) {
                return Err(Error::invalid(format!(
                    "has {} classes where {} are named",
                    stored.len(),
                    names.len()
                ))
                .advise(advice!(
                    "{} cannot tell which are missing, so list the labels themselves in {}",
                    class_order,
                    classes
                )));
            }
        } else {
            classes.of_image = renumbered(&classes, &numbers);
        }
        let numbered = Numbered { of_image: classes.of_image, stored, ..Numbered::default() };
        Ok(numbered.shifted(self.offset)?.named_by(names))
    }

    /// Applies the class order. The labels become the names, so that other data can follow them.
    fn ordered(&self, classes: Classes, used: &BTreeSet<usize>) -> Result<Classes> {
        let Some(order) = self.order else { return Ok(classes) };
        // An empty class folder keeps its place.
        let declared = (0..classes.names.len()).chain(classes.numerals.keys().copied());
        let all: BTreeSet<usize> = declared.chain(used.iter().copied()).collect();
        let mut keyed = Vec::new();
        for class in all {
            let label = classes.label(class);
            let value = match order {
                ClassOrder::Text => 0.0,
                ClassOrder::Numeric => label.parse::<f64>().map_err(|_| {
                    Error::invalid(format!("its class {} is not a number", quoted(&label))).advise(
                        advice!(
                            "{} needs numbers, so list the classes in {} instead",
                            class_order = "numeric",
                            classes
                        ),
                    )
                })?,
            };
            keyed.push((value, label, class));
        }
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        let numbers = keyed.iter().map(|&(.., class)| class).zip(0..).collect();
        let names = keyed.into_iter().map(|(_, label, _)| label).collect();
        Ok(Classes { of_image: renumbered(&classes, &numbers), names, ..Classes::default() })
    }

    /// Numerals are class numbers and names are sorted. Also gives any reason to doubt them.
    fn read(&self, labels: &[String], lines: &[u64]) -> Result<(Classes, Option<Error>)> {
        let labels: Vec<String> = labels.iter().map(|label| label.nfc().collect()).collect();
        let distinct: BTreeSet<&str> =
            labels.iter().map(String::as_str).filter(|label| !label.is_empty()).collect();
        let several = several_in_one(&distinct).map(|label| {
            let row = labels.iter().position(|other| other == label).unwrap_or(0);
            multi_label(format!(
                "{}: label {} looks like a list of classes",
                place(lines, row),
                quoted(label)
            ))
            .advise(advice!("if it is one class, list the classes in {}", classes))
        });
        if distinct.iter().all(|label| whole_number(label).is_some()) {
            // `1,0` beside `1` and `0` is two classes, and no list can make it one.
            several.map_or(Ok(()), Err)?;
            let digits =
                distinct.iter().filter_map(|&label| Some((label.parse().ok()?, label.into())));
            let numerals: BTreeMap<usize, String> = digits.collect();
            let of_image = labels.iter().map(|label| whole_number(label)).collect();
            return Ok((Classes { of_image, names: Vec::new(), numerals }, None));
        }
        // A list that lacks a label names it in its own refusal.
        let doubt = several.or_else(|| self.stray(&labels, lines).filter(|_| self.list.is_none()));
        let names: Vec<String> = distinct.into_iter().map(str::to_owned).collect();
        let of_image = labels.iter().map(|label| names.binary_search(label).ok()).collect();
        Ok((Classes { of_image, names, ..Classes::default() }, doubt))
    }

    /// One stray spelling among names would shift the number of every class after it.
    fn stray(&self, labels: &[String], lines: &[u64]) -> Option<Error> {
        let filled = || labels.iter().enumerate().filter(|(_, label)| !label.is_empty());
        let is_value = |label: &str| label.parse().is_ok_and(f64::is_finite);
        let are_ordered_values = self.order.is_some() && filled().all(|(_, label)| is_value(label));
        if !are_ordered_values && filled().any(|(_, label)| looks_numeric(label)) {
            let (row, odd) = filled().find(|(_, label)| whole_number(label).is_none())?;
            let cause = format!(
                "{}: label {} is not a class number (0, 1, 2, ...), though the labels look like numbers",
                place(lines, row),
                quoted(odd)
            );
            return Some(
                Error::invalid(cause)
                    .advise(advice!("correct it, or list the labels as names in {}", classes)),
            );
        }
        let (mut seen, mut spellings) = (HashSet::new(), HashMap::new());
        filled().filter(|(_, label)| seen.insert(*label)).find_map(|(row, label)| {
            let plain = match label.parse::<f64>() {
                Ok(value) if are_ordered_values => value.to_string(),
                _ => label.trim_end_matches('.').nfkc().collect::<String>().to_lowercase(),
            };
            let (cause, advice) = if MISSING_VALUES.contains(&plain.as_str()) {
                (
                    "looks like a missing value".to_owned(),
                    advice!("leave the cell empty, or list it in {}", classes),
                )
            } else {
                let first = spellings.insert(plain, label)?;
                (
                    format!("is nearly {}", quoted(first)),
                    advice!("spell them alike, or list both in {}", classes),
                )
            };
            Some(
                Error::invalid(format!("{}: label {} {cause}", place(lines, row), quoted(label)))
                    .advise(advice),
            )
        })
    }
}

fn renumbered(classes: &Classes, numbers: &HashMap<usize, usize>) -> Vec<Option<usize>> {
    classes.of_image.iter().map(|class| class.map(|class| numbers[&class])).collect()
}

fn looks_numeric(text: &str) -> bool {
    let is_part_of_number = |c: char| c.is_ascii_digit() || ".,' %$".contains(c);
    let digits = text.trim_start_matches(['-', '+', '\u{2212}']);
    whole_number(text).is_some()
        || digits.contains(|c: char| c.is_ascii_digit()) && digits.chars().all(is_part_of_number)
}
