//! Chooses the labels among the columns of a table or the arrays of an archive.

use cagfuzz_core::{Error, Result, advice};

use super::headings::{is_metadata, label_rank, suggests_labels};
use crate::labels::{Labels, multi_label, place, whole_number};
use crate::text::{listed, quoted, simplified};

/// The label column that stands for no column at all.
pub(super) const NO_COLUMN: &str = "none";

/// A column other than that of the images.
pub(super) struct Column {
    pub(super) name: String,
    /// What it is judged by: its name, or `y` for the array `y_test`.
    pub(super) heading: String,
    /// Whether the file itself marks it as classes.
    pub(super) is_declared: bool,
}

impl Column {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), heading: name.into(), is_declared: false }
    }
}

pub(super) struct Columns<'a> {
    pub(super) all: Vec<Column>,
    /// Reads the column at a position in `all`.
    pub(super) read: &'a mut dyn FnMut(usize) -> Result<Labels>,
    /// Where each row stands in a text file, if it is from one.
    pub(super) lines: &'a [u64],
}

/// The labels, the columns that hold them, and what to tell the user about the choice.
pub(super) struct Choice {
    pub(super) labels: Labels,
    pub(super) columns: Vec<usize>,
    pub(super) note: Option<String>,
}

impl Choice {
    pub(super) fn of(labels: Labels, columns: &[usize]) -> Self {
        Self { labels, columns: columns.into(), note: None }
    }
}

impl Columns<'_> {
    /// The labels in the column `wanted`, or else in the one that plainly holds them.
    pub(super) fn labels(mut self, wanted: Option<&str>) -> Choice {
        let choice = match wanted {
            Some(wanted) => self.named(wanted).map(|choice| Choice { note: None, ..choice }),
            None => self.evident(),
        };
        choice.unwrap_or_else(|cause| Choice::of(Labels::Refused(cause), &[]))
    }

    fn named(&mut self, wanted: &str) -> Result<Choice> {
        let find = |name: &str| {
            let only = |is_it: &dyn Fn(&Column) -> bool| match self.having(is_it)[..] {
                [at] => Some(at),
                _ => None,
            };
            only(&|column| column.name == name)
                .or_else(|| only(&|column| simplified(&column.heading) == simplified(name)))
        };
        let range = wanted.split_once("..").and_then(|(from, to)| Some((find(from)?, find(to)?)));
        match (find(wanted), range) {
            (Some(at), _) => Ok(Choice::of((self.read)(at)?, &[at])),
            (None, Some((from, to))) if from < to => self.one_hot(&Vec::from_iter(from..=to)),
            _ if wanted == NO_COLUMN => Ok(Choice::of(Labels::none(), &[])),
            _ => Err(Error::invalid(format!(
                "has no column {}, or more than one; besides its images it has {}",
                quoted(wanted),
                if self.all.is_empty() { "none".into() } else { self.listed(0..self.all.len()) }
            ))
            .advise(advice!("correct {}", label_column))),
        }
    }

    fn evident(&mut self) -> Result<Choice> {
        // Beside `x`, `y` is a coordinate or a letter.
        let has_x = self.all.iter().any(|column| simplified(&column.heading) == "x");
        let rank = |column: &Column| {
            let rank = label_rank(&column.heading);
            match rank.filter(|_| !(has_x && simplified(&column.heading) == "y")) {
                Some(0) => Some((0, 0)),
                Some(rank) => Some((if column.is_declared { 1 } else { 2 }, rank)),
                None => column.is_declared.then_some((3, 0)),
            }
        };
        let open = self.having(&|column| column.is_declared || !is_metadata(&column.heading));
        let Some(best) = self.all.iter().filter_map(rank).min() else {
            return self.unranked(&open);
        };
        let at = match self.having(&|column| rank(column) == Some(best))[..] {
            [at] => at,
            ref several => return Err(self.undecided(several)),
        };
        let labels = (self.read)(at)?;
        // One of many classes may be called `target`.
        let may_be_a_class = best > (0, 0) && open.len() > 2 && marks(&labels).is_some();
        if may_be_a_class && let Ok(choice) = self.one_hot(&open) {
            return Ok(choice);
        }
        let others: Vec<_> = open.into_iter().filter(|&other| other != at).collect();
        let note = (!others.is_empty()).then(|| {
            format!(
                "The labels are taken from the column {}, not from {}. The `label_column` setting chooses.",
                self.listed([at]),
                self.listed(others)
            )
        });
        Ok(Choice { note, ..Choice::of(labels, &[at]) })
    }

    /// With no usual heading, the labels are one-hot, or under a word such as `species`.
    fn unranked(&mut self, open: &[usize]) -> Result<Choice> {
        let (first, last) = match *open {
            [] => {
                let note = format!(
                    "The images have no labels, because {} does not look like classes. \
                     The `label_column` setting chooses a column.",
                    self.listed(0..self.all.len())
                );
                let note = (!self.all.is_empty()).then_some(note);
                return Ok(Choice { note, ..Choice::of(Labels::none(), &[]) });
            }
            [at] if suggests_labels(&self.all[at].heading) => {
                let note = format!("The labels are taken from the column {}.", self.listed([at]));
                return Ok(Choice { note: Some(note), ..Choice::of((self.read)(at)?, &[at]) });
            }
            [_] => return Err(self.undecided(open)),
            [first, .., last] => (first, last),
        };
        let binary: Vec<_> = (0..self.all.len())
            .filter(|&at| (self.read)(at).is_ok_and(|labels| marks(&labels).is_some()))
            .collect();
        if !open.iter().all(|at| binary.contains(at)) {
            return Err(self.undecided(open));
        }
        // A class may be called `camera`: then it lies among the others, or some rows need it.
        let among: Vec<_> =
            binary.iter().copied().filter(|at| (first..=last).contains(at)).collect();
        self.one_hot(&among).or_else(|cause| self.one_hot(&binary).map_err(|_| cause))
    }

    /// Each of `columns` is a class, and each row has a 1 under exactly one of them.
    fn one_hot(&mut self, columns: &[usize]) -> Result<Choice> {
        let mut rows: Vec<Vec<usize>> = Vec::new();
        for (class, &at) in columns.iter().enumerate() {
            let marks = marks(&(self.read)(at)?)
                .ok_or_else(|| {
                    format!(
                        "its column {} is not one-hot: it holds more than 0 and 1",
                        self.listed([at])
                    )
                })
                .map_err(Error::invalid)?;
            rows.resize(rows.len().max(marks.len()), Vec::new());
            rows.iter_mut().zip(marks).for_each(|(row, mark)| row.extend(mark.then_some(class)));
        }
        if let Some(row) = rows.iter().position(|classes| classes.len() != 1) {
            return Err(multi_label(format!(
                "{}: has a 1 under {} of the columns {}, so it is not one-hot",
                place(self.lines, row),
                rows[row].len(),
                self.listed(columns.iter().copied())
            ))
            .advise(advice!("{} takes one column as the labels", label_column = "NAME")));
        }
        let names: Vec<String> = columns.iter().map(|&at| self.all[at].name.clone()).collect();
        let classes = rows.into_iter().flatten();
        let labels = match names.iter().map(|name| whole_number(name)).collect::<Option<Vec<_>>>() {
            Some(numbers) => Labels::numbers(classes.map(|class| numbers[class]), Vec::new()),
            None => Labels::numbers(classes, names),
        };
        let note = format!(
            "The classes are the one-hot columns {}.",
            self.listed(columns.iter().copied())
        );
        Ok(Choice { note: Some(note), ..Choice::of(labels, columns) })
    }

    fn undecided(&self, columns: &[usize]) -> Error {
        let found = self.listed(columns.iter().copied());
        match columns {
            &[at] => {
                Error::invalid(format!("its column {found} may not hold classes")).advise(advice!(
                    "give {} if it does, or {} to use no labels",
                    label_column = self.all[at].name,
                    label_column = NO_COLUMN
                ))
            }
            _ => Error::invalid(format!("its labels could be any of {found}")).advise(advice!(
                "give {}, or {} for one-hot columns, or {} to use no labels",
                label_column = "NAME",
                label_column = "FIRST..LAST",
                label_column = NO_COLUMN
            )),
        }
    }

    fn having(&self, test: &dyn Fn(&Column) -> bool) -> Vec<usize> {
        (0..self.all.len()).filter(|&at| test(&self.all[at])).collect()
    }

    fn listed(&self, columns: impl IntoIterator<Item = usize>) -> String {
        listed(columns.into_iter().map(|at| &self.all[at].name))
    }
}

/// Which rows hold 1, if the others hold 0.
fn marks(column: &Labels) -> Option<Vec<bool>> {
    let mark = |number: usize| (number < 2).then_some(number == 1);
    match column {
        Labels::Numbered(classes) => classes.of_image.iter().map(|&number| mark(number?)).collect(),
        Labels::Written { labels, .. } => {
            let read = |cell: &String| match cell.to_lowercase().as_str() {
                "false" | "" => Some(false),
                "true" => Some(true),
                cell => mark(whole_number(cell)?),
            };
            labels.iter().map(read).collect()
        }
        _ => None,
    }
}
