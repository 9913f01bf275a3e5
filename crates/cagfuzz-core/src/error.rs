use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Advice, Setting, Wording, as_keys};

/// The result of anything in CAGFuzz that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, or a message.
type Boxed = Box<dyn std::error::Error + Send + Sync>;

/// What an [`Error`] came from. It dereferences to that error.
#[derive(Debug, Clone)]
pub struct Source(Arc<dyn std::error::Error + Send + Sync>);

impl Source {
    fn of(error: impl Into<Boxed>) -> Self {
        Self(error.into().into())
    }
}

impl Deref for Source {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref()
    }
}

/// What went wrong. Its text holds that of its [source](std::error::Error::source), and names no flag:
/// a front end has the way out [worded](Self::worded) in its own terms.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", self.worded(&as_keys))]
#[non_exhaustive]
pub enum Error {
    /// A value that cannot be used.
    Invalid(String),
    /// A file that cannot be read, understood or written.
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        source: Source,
    },
    /// Another error, and where it arose.
    #[non_exhaustive]
    Context {
        /// The place, or what was being done.
        context: String,
        /// The error.
        source: Source,
    },
    /// A fault that other settings would mend.
    #[non_exhaustive]
    Settings {
        /// The fault, unless the advice says it all.
        source: Option<Source>,
        /// The way out.
        advice: Advice,
    },
    /// A NaN or infinity among a model's activations.
    #[non_exhaustive]
    NotFinite {
        /// The layer's name.
        layer: String,
        /// The row within the batch.
        row: usize,
    },
    /// A model whose file does not say what images it takes.
    UnknownInputShape(String),
    /// A sound request that this model or generator cannot serve.
    Unsupported(String),
    /// A failure in what runs the networks.
    Backend(String),
    /// Weights that are neither cached nor downloadable.
    Download(String),
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// An [`Error::File`].
    pub fn file(path: impl AsRef<Path>, source: impl Into<Boxed>) -> Self {
        Self::File { path: path.as_ref().to_owned(), source: Source::of(source) }
    }

    /// An [`Error::Context`].
    pub fn context(context: impl Into<String>, source: impl Into<Boxed>) -> Self {
        Self::Context { context: context.into(), source: Source::of(source) }
    }

    /// A file that cannot be read.
    pub fn unreadable(path: impl AsRef<Path>, source: impl Into<Boxed>) -> Self {
        Self::file(path, Self::context("cannot be read", source))
    }

    /// A file that cannot be written.
    pub fn unwritable(path: impl AsRef<Path>, source: impl Into<Boxed>) -> Self {
        Self::file(path, Self::context("cannot be written", source))
    }

    /// Adds the way out.
    #[must_use]
    pub fn advise(self, advice: Advice) -> Self {
        Self::Settings { source: Some(Source::of(self)), advice }
    }

    /// The error of ours that this one wraps.
    fn inner(&self) -> Option<&Self> {
        std::error::Error::source(self)?.downcast_ref()
    }

    /// The innermost error of ours, whose variant says what kind of fault it is.
    pub fn root(&self) -> &Self {
        self.inner().map_or(self, Self::root)
    }

    /// Every setting that it advises on.
    pub fn settings(&self) -> Vec<&Setting> {
        let mut settings = self.inner().map(Self::settings).unwrap_or_default();
        if let Self::Settings { advice, .. } = self {
            settings.extend(advice.settings.iter().flatten());
        }
        settings
    }

    /// The same error where its settings go by other names, as those of a second model do.
    #[must_use]
    pub fn renamed(&self, rename: &dyn Fn(&Setting) -> Setting) -> Self {
        let mut own = self.clone();
        if let Self::Settings { advice, .. } = &mut own {
            advice.settings.iter_mut().flatten().for_each(|setting| *setting = rename(setting));
        }
        if let Some(inner) = self.inner()
            && let Self::File { source, .. }
            | Self::Context { source, .. }
            | Self::Settings { source: Some(source), .. } = &mut own
        {
            *source = Source::of(inner.renamed(rename));
        }
        own
    }

    /// Its text, with each setting written by `word`.
    pub fn worded(&self, word: &Wording) -> String {
        let text = |source: &Source| {
            self.inner().map_or_else(|| source.to_string(), |own| own.worded(word))
        };
        match self {
            Self::File { path, source } => format!("{}: {}", path.display(), text(source)),
            Self::Context { context, source } => format!("{context}: {}", text(source)),
            Self::Settings { source: None, advice } => advice.worded(word),
            Self::Settings { source: Some(source), advice } => {
                format!("{}; {}", text(source), advice.worded(word))
            }
            Self::NotFinite { layer, row } => {
                format!("layer `{layer}` holds a NaN or infinity in row {row}")
            }
            Self::Invalid(message)
            | Self::UnknownInputShape(message)
            | Self::Unsupported(message)
            | Self::Backend(message)
            | Self::Download(message) => message.clone(),
        }
    }
}

// Not `From`: with no such impl, a closure that ends in `Ok(..)` needs no type annotation.
impl Advice {
    /// An error that this says all about.
    pub fn error(self) -> Error {
        Error::Settings { source: None, advice: self }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;
    use crate::advice;

    #[test]
    fn advice_and_the_source_survive_wrapping_and_a_users_braces_stay_text() {
        let denied = Error::unreadable("{}.bin", io::Error::from(io::ErrorKind::NotFound));
        let error = Error::context("gate", denied.advise(advice!("set {} or {}", arch, size = 3)));
        let start = "gate: {}.bin: cannot be read: entity not found; set";
        assert_eq!(error.to_string(), format!("{start} `arch` or `size = 3`"));
        let twin = error.renamed(&|own| Setting::new("twin", own.value.clone()));
        assert_eq!(twin.worded(&|own| own[0].name.to_uppercase()), format!("{start} TWIN or TWIN"));
        assert_eq!(error.settings()[1], &Setting::new("size", Some("3".into())));
        let cause = error.root().source().and_then(|cause| cause.downcast_ref::<io::Error>());
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    }
}
