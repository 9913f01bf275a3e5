//! How a spec's structs are read from one flat table of settings, and written to one.

use std::path::Path;

use cagfuzz_core::{Advice, Error, Result, Setting};
use serde_json::{Map, Value};

/// Settings by name, as flags, a TOML file or keyword arguments give them. Any value may be a text.
pub type Settings = Map<String, Value>;

/// The type of one setting.
pub(super) trait Parse: Sized {
    /// Whether a list of these may be written as one text with commas.
    const COMMAS: bool = false;

    /// A relative path starts from `folder`.
    fn parse(value: &Value, folder: &Path) -> Result<Self>;

    /// Null stands for a setting that is left open.
    fn value(&self) -> Value;
}

/// A setting, or a struct of them. The fields of nested structs all lie in the same table.
pub(super) trait Field {
    /// Takes what is its own out of `given`, and leaves the rest of itself as it is.
    fn read(&mut self, name: &'static str, given: &mut Settings, folder: &Path) -> Result<()>;

    fn write(&self, name: &'static str, all: &mut Settings);
}

impl<T: Parse> Field for T {
    fn read(&mut self, name: &'static str, given: &mut Settings, folder: &Path) -> Result<()> {
        let Some(value) = given.remove(name).filter(|value| !value.is_null()) else {
            return Ok(());
        };
        let advice = || Advice::new("correct {}", vec![vec![Setting::new(name, None)]]);
        *self = T::parse(&value, folder).map_err(|cause| cause.advise(advice()))?;
        Ok(())
    }

    fn write(&self, name: &'static str, all: &mut Settings) {
        all.extend(Some((name.into(), self.value())).filter(|(_, value)| !value.is_null()));
    }
}

/// Lays all of `given` over `fields`.
pub(super) fn read_all(fields: &mut dyn Field, given: Settings, folder: &Path) -> Result<()> {
    let mut given =
        given.into_iter().map(|(name, value)| (name.replace('-', "_"), value)).collect();
    fields.read("", &mut given, folder)?;
    given.keys().next().map_or(Ok(()), |name| {
        Err(Error::invalid(format!("`{name}` is not a setting of this job")))
    })
}

pub(super) fn write_all(fields: &dyn Field) -> Settings {
    let mut all = Settings::new();
    fields.write("", &mut all);
    all
}

/// Declares a struct of settings. A field may have another name `as` its key, and a default after `=`.
macro_rules! settings {
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
    ($(#[$doc:meta])* pub struct $name:ident {
        $($(#[$field_doc:meta])* $field:ident $(as $key:literal)?: $kind:ty $(= $default:expr)?,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: settings!(@default $($default)?),)* }
            }
        }

        impl $crate::spec::fields::Field for $name {
            fn read(
                &mut self,
                _: &'static str,
                given: &mut $crate::spec::fields::Settings,
                folder: &std::path::Path,
            ) -> cagfuzz_core::Result<()> {
                $($crate::spec::fields::Field::read(&mut self.$field, [$($key,)? stringify!($field)][0], given, folder)?;)*
                Ok(())
            }

            fn write(&self, _: &'static str, all: &mut $crate::spec::fields::Settings) {
                $($crate::spec::fields::Field::write(&self.$field, [$($key,)? stringify!($field)][0], all);)*
            }
        }
    };
}

pub(super) use settings;
