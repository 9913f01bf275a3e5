//! Which of a model's outputs holds its logits, by the same rules for every format.

use cagfuzz_core::{Error, Result, advice};

/// The most outputs that a message lists.
const MAX_LISTED: usize = 16;

/// One of a model's results.
#[derive(Debug)]
pub(crate) struct Output {
    /// What an export's steps call it.
    pub(crate) value: String,
    /// The names that its author reaches it by, outermost first. A plain tuple gives none.
    pub(crate) keys: Vec<String>,
    pub(crate) float: bool,
    /// Its sides, batch included; `None` where one is open. Empty too if no shape is stated.
    pub(crate) shape: Vec<Option<i64>>,
}

impl Output {
    pub(crate) fn named(name: String, float: bool, shape: Vec<Option<i64>>) -> Self {
        Self { keys: vec![name.clone()], value: name, float, shape }
    }

    fn is_called_logits(&self) -> bool {
        self.keys.last().is_some_and(|key| key.eq_ignore_ascii_case("logits"))
    }

    fn is_auxiliary(&self) -> bool {
        self.keys
            .iter()
            .any(|key| key.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("aux")))
    }
}

/// All that a model gives for a batch of this size, which may be open.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidates<'a> {
    pub(crate) all: &'a [Output],
    pub(crate) batch: Option<i64>,
}

impl Candidates<'_> {
    /// The index of the output `asked` for, counted from 1, or else of the one that is the logits.
    ///
    /// An output that `is_features` is passed over. One that `is_from_layer` settles the width.
    pub(crate) fn choose(
        self,
        asked: Option<usize>,
        is_features: impl Fn(&Output) -> bool,
        is_from_layer: impl Fn(&Output) -> bool,
        warnings: &mut Vec<String>,
    ) -> Result<usize> {
        if let Some(number) = asked {
            return self.numbered(number);
        }
        let rows: Vec<usize> = self.rows().collect();
        let mut heads = rows.clone();
        if heads.iter().any(|&at| !self.all[at].is_auxiliary() && !is_features(&self.all[at])) {
            heads.retain(|&at| !self.all[at].is_auxiliary());
        }
        let named = heads.iter().filter(|&&at| self.all[at].is_called_logits());
        let chosen = match named.min_by_key(|&&at| self.all[at].keys.len()) {
            Some(&index) => index,
            None => {
                heads.retain(|&at| !is_features(&self.all[at]));
                self.first_of_one_width(&heads, is_from_layer)?
            }
        };
        if self.all.len() > 1 {
            warnings.push(self.warning(chosen, &rows));
        }
        Ok(chosen)
    }

    /// The index of the output with this `number`, if it can be the logits.
    pub(crate) fn numbered(self, number: usize) -> Result<usize> {
        match number.checked_sub(1).filter(|&index| index < self.all.len()) {
            Some(index) if self.is_row(index) => Ok(index),
            Some(_) => Err(self
                .error(&format!("its output {number} is not one row of scores an image"))
                .advise(advice!("choose another with {}", output = "N"))),
            None => Err(self
                .error(&format!("has no output {number}"))
                .advise(advice!("{} counts from 1", output))),
        }
    }

    /// The indices of the outputs that could be logits.
    pub(crate) fn rows(self) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(move |&index| self.is_row(index))
    }

    fn first_of_one_width(
        self,
        heads: &[usize],
        is_from_layer: impl Fn(&Output) -> bool,
    ) -> Result<usize> {
        let direct: Vec<_> =
            heads.iter().copied().filter(|&at| is_from_layer(&self.all[at])).collect();
        let Some((&first, others)) = if direct.is_empty() { heads } else { &direct }.split_first()
        else {
            return Err(self.error("has no output that is one row of scores an image"));
        };
        let as_wide =
            |&index: &usize| self.width(first).is_some() && self.width(index) == self.width(first);
        if !others.iter().all(as_wide) {
            return Err(self
                .error("has several outputs that could be its logits")
                .advise(advice!("choose one with {}", output = "N")));
        }
        // A main head that ends in an activation still comes before an auxiliary one that does not.
        Ok(heads.iter().copied().find(as_wide).unwrap_or(first))
    }

    /// One image's share of an output's shape. A batch of 1 may have been squeezed away.
    fn sides(self, index: usize) -> impl Iterator<Item = Option<i64>> {
        let shape = &self.all[index].shape;
        let whole = self.batch == Some(1) && shape.first().is_some_and(Option::is_some);
        shape.iter().copied().skip(usize::from(!whole))
    }

    fn is_row(self, index: usize) -> bool {
        let stated = || self.sides(index).flatten();
        self.all[index].float
            && stated().all(|side| side > 0)
            && stated().filter(|&side| side > 1).count() <= 1
    }

    /// The scores in a row, if its shape tells.
    fn width(self, index: usize) -> Option<i64> {
        let width = self.sides(index).try_fold(1, |widest, side| Some(side?.max(widest)));
        width.filter(|_| !self.all[index].shape.is_empty())
    }

    fn label(self, index: usize) -> String {
        let Output { value, keys, .. } = &self.all[index];
        match if keys.is_empty() { value.clone() } else { keys.join(".") }.as_str() {
            "" => (index + 1).to_string(),
            name => format!("{} (`{name}`)", index + 1),
        }
    }

    fn warning(self, chosen: usize, rows: &[usize]) -> String {
        let widths = rows.iter().map(|&index| match self.width(index) {
            Some(width) => format!("{} is {width} wide", self.label(index)),
            None => format!("{} has no stated width", self.label(index)),
        });
        format!(
            "The model has {} outputs. Number {} is taken as its logits, unless the `output` setting names \
             another. Of its rows of scores, {}.",
            self.all.len(),
            self.label(chosen),
            listed(widths)
        )
    }

    fn error(self, cause: &str) -> Error {
        if self.all.is_empty() {
            return Error::invalid("has no output that is a tensor");
        }
        let shapes = self.all.iter().enumerate().map(|(index, output)| {
            let side = |side: &Option<i64>| side.map_or("?".into(), |side| side.to_string());
            let sides: Vec<String> = output.shape.iter().map(side).collect();
            let kind = if output.float { "" } else { " but not floats" };
            format!("{} is [{}]{kind}", self.label(index), sides.join(", "))
        });
        Error::invalid(format!("{cause}. Of its outputs, {}", listed(shapes)))
    }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = (items.len() > MAX_LISTED).then(|| format!("and {} more", items.len() - MAX_LISTED));
    items.take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ")
}
