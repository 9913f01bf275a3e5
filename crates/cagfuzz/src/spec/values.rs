//! The plain types that settings have, each read from a text or from its own kind of value.

use std::num::{NonZeroU8, NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cagfuzz_core::{Error, ImageShape, Result, Scores};
use cagfuzz_coverage::CriterionSpec;
use cagfuzz_data::{Channels, ClassOrder, Resize};
use cagfuzz_features::Architecture;
use cagfuzz_robustness::{Method, Norm, parse_fraction};
use cagfuzz_transforms::{Conditions, Transforms};
use serde_json::{Value, json};

use super::fields::Parse;
use crate::detection::BoxFormat;
use crate::stored_path::StoredPath;
use crate::sweep::{Requirement, parse_share};
use crate::{Pick, Shard};

/// A value as it would be typed. A list is joined by commas.
pub(super) fn text(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Array(items) => Ok(items.iter().map(text).collect::<Result<Vec<_>>>()?.join(",")),
        _ => Err(Error::invalid("a text or a number is due here, or a list of those")),
    }
}

/// A number, or true or false, if TOML can hold `text` as one, and else the text.
pub(super) fn plain(text: String) -> Value {
    let is_plain = |value: &Value| {
        (value.is_i64() || value.is_f64() || value.is_boolean()) && text == format!("{value}")
    };
    serde_json::from_str(&text).ok().filter(is_plain).unwrap_or_else(|| text.clone().into())
}

/// For types that are read from a text, and written as one.
macro_rules! as_text {
    (commas: $commas:literal, $($kind:ty),*) => {
        $(as_text!($commas, $kind, |text: &str| text.parse::<$kind>(), <$kind>::to_string);)*
    };
    ($commas:literal, $kind:ty, $parse:expr, $write:expr) => {
        impl $crate::spec::fields::Parse for $kind {
            const COMMAS: bool = $commas;

            fn parse(value: &serde_json::Value, _: &std::path::Path) -> cagfuzz_core::Result<Self> {
                let text = $crate::spec::values::text(value)?;
                $parse(&text).map_err(|cause| cagfuzz_core::Error::context(format!("`{text}` is refused"), cause))
            }

            fn value(&self) -> serde_json::Value {
                $crate::spec::values::plain($write(self))
            }
        }
    };
}

/// Declares an enum whose variants a spec has by name.
macro_rules! named {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every variant's name.
            pub const NAMES: &[&str] = &[$($text),*];

            /// Its name in a spec.
            pub fn name(&self) -> &'static str {
                Self::NAMES[*self as usize]
            }
        }

        $crate::spec::values::as_text!(true, $name, |text: &str| match text {
            $($text => Ok(Self::$variant),)*
            _ => Err(format!("give one of {}", Self::NAMES.join(", "))),
        }, |own: &Self| own.name().to_owned());
    };
}

pub(super) use {as_text, named};

as_text!(commas: false, u8, u64, usize, isize, f64);

/// For counts, since the standard library's words for a 0 are a programmer's.
macro_rules! as_count {
    ($($kind:ty),*) => {$(as_text!(
        false,
        $kind,
        |text: &str| text.parse::<$kind>().map_err(|_| format!("give a whole number from 1 to {}", <$kind>::MAX)),
        <$kind>::to_string
    );)*};
}

as_count!(NonZeroU8, NonZeroU16, NonZeroU32, NonZeroUsize);
as_text!(commas: false, Architecture, BoxFormat, Channels, ClassOrder, CriterionSpec, Conditions, Method, Resize, Scores, Shard, Transforms);
as_text!(commas: true, f32, Norm, Requirement, String);
as_text!(false, bool, |text: &str| text.parse().map_err(|_| "give true or false"), bool::to_string);
as_text!(false, Duration, humantime::parse_duration, |time: &Self| humantime::format_duration(
    *time
)
.to_string());
as_text!(false, ImageShape, image_shape, ImageShape::to_string);
as_text!(false, Pick, pick, |pick: &Self| format!("{pick:?}").to_lowercase());
as_text!(true, Fraction, |text| parse_fraction(text).map(Self), |own: &Self| own.0.to_string());
as_text!(false, Rate, |text| parse_share(text).map(Self), |own: &Self| own.0.to_string());

/// A number that may be written as `8/255`.
#[derive(Debug, Clone, Copy)]
pub struct Fraction(pub f32);

/// A share from 0 to 1, which may be written as `5%`.
#[derive(Debug, Clone, Copy)]
pub struct Rate(pub f64);

fn pick(text: &str) -> Result<Pick> {
    match text {
        "stratified" => Ok(Pick::Stratified),
        "first" => Ok(Pick::First),
        _ => Err(Error::invalid("give stratified or first")),
    }
}

/// Reads `CxHxW`.
fn image_shape(text: &str) -> Result<ImageShape> {
    let sides: Option<Vec<usize>> =
        text.split(['x', ',']).map(|side| side.trim().parse().ok()).collect();
    match sides.as_deref() {
        Some(&[channels, height, width]) => ImageShape::new(channels, height, width),
        _ => Err(Error::invalid("give channels, height and width, as in 3x224x224")),
    }
}

impl Parse for PathBuf {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        let path: Self = match serde_json::from_value::<StoredPath>(value.clone()) {
            Ok(path) => path.into(),
            Err(_) => text(value)?.into(),
        };
        let is_name = ["hf:", super::Lent::PREFIX]
            .iter()
            .any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()));
        Ok(if is_name { path } else { folder.join(path) })
    }

    fn value(&self) -> Value {
        if self.as_os_str().is_empty() {
            Value::Null
        } else {
            json!(StoredPath::from(self.clone()))
        }
    }
}

impl<T: Parse> Parse for Option<T> {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        T::parse(value, folder).map(Some)
    }

    fn value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

impl<T: Parse> Parse for Vec<T> {
    fn parse(value: &Value, folder: &Path) -> Result<Self> {
        let split = |item: &Value| match item.as_str() {
            Some(text) if T::COMMAS => text.split(',').map(Value::from).collect(),
            _ => vec![item.clone()],
        };
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        items.iter().flat_map(split).map(|item| T::parse(&item, folder)).collect()
    }

    fn value(&self) -> Value {
        if self.is_empty() { Value::Null } else { self.iter().map(T::value).collect() }
    }
}

/// Refuses a path that was left open.
pub(super) fn required<'p>(name: &'static str, path: &'p Path) -> Result<&'p Path> {
    let missing = || {
        cagfuzz_core::Advice::new(
            "{} is required",
            vec![vec![cagfuzz_core::Setting::new(name, None)]],
        )
    };
    Some(path).filter(|path| !path.as_os_str().is_empty()).ok_or_else(|| missing().error())
}
