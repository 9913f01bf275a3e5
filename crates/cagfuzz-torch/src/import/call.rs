//! One operator's arguments. Each is taken once, and any left over is refused, never ignored.

use std::collections::HashMap;

use cagfuzz_core::{Error, Result};

use super::arg::Arg;
use super::builder::Builder;
use crate::graph::Id;

/// Adds the nodes for one operator, and returns its first output.
pub(crate) type Lower = fn(&mut Call<'_>) -> Result<Id>;

/// One operator of an export.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) operator: String,
    /// `None` if the operator is not supported.
    pub(crate) lower: Option<Lower>,
    pub(crate) args: Vec<(String, Arg)>,
    pub(crate) outputs: Vec<String>,
    /// The layer that it came from, as well as the export can tell.
    pub(crate) layer: String,
    pub(crate) effect: Effect,
}

impl Step {
    /// The names of the values that it takes.
    pub(super) fn reads(&self) -> impl Iterator<Item = &str> {
        self.args.iter().flat_map(|(_, arg)| arg.names())
    }
}

/// What a step does to the memory of its first argument.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    None,
    /// Its outputs may share it.
    Views,
    Overwrites,
}

/// A step being lowered.
#[derive(Debug)]
pub(crate) struct Call<'a> {
    pub(crate) net: &'a mut Builder,
    pub(crate) step: &'a Step,
    pub(crate) opset: i64,
    values: &'a HashMap<&'a str, Id>,
    unread: Vec<&'a (String, Arg)>,
    later_outputs: Vec<Id>,
}

/// A type that an argument can be read as.
pub(crate) trait FromArg: Sized {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self>;
}

impl<'a> Call<'a> {
    /// Adds the nodes for `step`, whose inputs are all among `values`, and returns its outputs.
    pub(super) fn lower(
        step: &'a Step,
        net: &'a mut Builder,
        values: &'a HashMap<&'a str, Id>,
        opset: i64,
    ) -> Result<Vec<Id>> {
        let lower =
            step.lower.ok_or_else(|| Error::Unsupported("the operator is not supported".into()))?;
        let unread = step.args.iter().filter(|(_, arg)| !matches!(arg, Arg::None)).collect();
        let mut call = Self { net, step, opset, values, unread, later_outputs: Vec::new() };
        let first = lower(&mut call)?;
        if let Some((name, _)) = call.unread.first() {
            return Err(Error::Unsupported(format!("`{name}` is not supported")));
        }
        Ok([vec![first], call.later_outputs].concat())
    }

    pub(crate) fn optional<T: FromArg>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(position) = self.unread.iter().position(|(key, _)| key == name) else {
            return Ok(None);
        };
        let (_, arg) = self.unread.remove(position);
        T::from_arg(arg, self).map(Some).map_err(|cause| about(name, cause))
    }

    pub(crate) fn get<T: FromArg>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    pub(crate) fn or<T: FromArg>(&mut self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// Whether an argument that is still unread is whole numbers by its type. One that is absent is.
    pub(crate) fn is_integer(&self, name: &str) -> bool {
        self.unread.iter().filter(|(key, _)| key == name).all(|(_, arg)| match arg {
            Arg::Value(name) => self.value(name).is_ok_and(|x| self.net.is_integer(x)),
            other => matches!(other, Arg::Int(_)),
        })
    }

    /// Accepts `name` only with the one value that is implemented.
    pub(crate) fn only(&mut self, name: &str, supported: f64) -> Result<()> {
        let values: Vec<f64> = self.or(name, Vec::new())?;
        let other = values.into_iter().find(|&value| value != supported);
        other.map_or(Ok(()), |value| Err(unsupported(name, value)))
    }

    /// Passes over an argument that cannot change the result.
    pub(crate) fn skip(&mut self, name: &str) {
        self.unread.retain(|(key, _)| key != name);
    }

    /// Returns the first of `outputs`, and keeps the others to follow it.
    pub(crate) fn several(&mut self, outputs: Vec<Id>) -> Result<Id> {
        let (&first, later) = outputs.split_first().ok_or_else(|| wrong("more than no outputs"))?;
        self.later_outputs = later.to_vec();
        Ok(first)
    }

    fn value(&self, name: &str) -> Result<Id> {
        self.values.get(name).copied().ok_or_else(|| wrong("a known value"))
    }

    /// A tensor's or a list's numbers, or one number.
    fn numbers(&mut self, arg: &Arg) -> Result<Vec<f64>> {
        let mut numbers = Vec::new();
        for item in arg.items() {
            match item {
                Arg::Int(value) => numbers.push(*value as f64),
                Arg::Float(value) => numbers.push(*value),
                Arg::Value(name) if numbers.len() < crate::limits::SETTING_VALUES as usize => {
                    numbers.extend(self.net.evaluate(self.value(name)?)?);
                }
                _ => return Err(wrong("numbers")),
            }
        }
        Ok(numbers)
    }
}

/// Names the argument that `cause` is about.
pub(super) fn about(name: &str, cause: Error) -> Error {
    match cause {
        Error::Unsupported(cause) => Error::Unsupported(format!("`{name}` {cause}")),
        cause => Error::invalid(format!("`{name}` {cause}")),
    }
}

/// The error for a setting that is valid but not implemented.
pub(crate) fn unsupported(name: &str, value: impl std::fmt::Display) -> Error {
    Error::Unsupported(format!("`{name}` = {value} is not supported"))
}

fn wrong(expected: &str) -> Error {
    Error::invalid(format!("must be {expected}"))
}

/// A tensor. A number becomes a tensor of no axes.
impl FromArg for Id {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        match arg {
            Arg::Value(name) => call.value(name),
            Arg::Int(value) => call.net.integers(&[*value], &[]),
            Arg::Float(value) => call.net.fill(*value, &[]),
            _ => Err(wrong("a tensor")),
        }
    }
}

impl FromArg for Vec<Id> {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        arg.items().iter().map(|item| Id::from_arg(item, call)).collect()
    }
}

impl FromArg for Vec<Option<Id>> {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        let optional = |item: &Arg| match item {
            Arg::None => Ok(None),
            _ => Id::from_arg(item, call).map(Some),
        };
        arg.items().iter().map(optional).collect()
    }
}

impl FromArg for Vec<f64> {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        call.numbers(arg)
    }
}

impl FromArg for Vec<i64> {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        // Exports write the largest integer for "to the end".
        let whole =
            |number: f64| (number.fract() == 0.0).then_some((number as i64).clamp(-FAR, FAR));
        let integers: Option<Self> = call.numbers(arg)?.into_iter().map(whole).collect();
        integers.ok_or_else(|| wrong("whole numbers"))
    }
}

/// Beyond any index or size, yet far from overflow.
const FAR: i64 = 1 << 40;

impl FromArg for f64 {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        let [number] = call.numbers(arg)?.try_into().map_err(|_| wrong("one number"))?;
        Ok(number)
    }
}

impl FromArg for i64 {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        let [number] =
            Vec::<Self>::from_arg(arg, call)?.try_into().map_err(|_| wrong("one number"))?;
        Ok(number)
    }
}

/// A number for rows and one for columns, or one for both.
impl FromArg for [i64; 2] {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        match Vec::<i64>::from_arg(arg, call)?[..] {
            [both] => Ok([both; 2]),
            [rows, columns] => Ok([rows, columns]),
            _ => Err(Error::Unsupported(
                "must be two numbers, as only 2-D layers are supported".into(),
            )),
        }
    }
}

impl FromArg for bool {
    fn from_arg(arg: &Arg, call: &mut Call<'_>) -> Result<Self> {
        Ok(i64::from_arg(arg, call)? != 0)
    }
}

impl FromArg for String {
    fn from_arg(arg: &Arg, _: &mut Call<'_>) -> Result<Self> {
        match arg {
            Arg::Text(text) => Ok(text.clone()),
            _ => Err(wrong("text")),
        }
    }
}
