use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of anything in CAGFuzz that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words meant for the user.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or value that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A file that cannot be read, understood or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A NaN or infinity among a model's activations.
    #[error("layer `{layer}` holds a NaN or infinity in row {row}")]
    #[non_exhaustive]
    NotFinite {
        /// The layer's name.
        layer: String,
        /// The row within the batch.
        row: usize,
    },
    /// A model whose file does not say what images it takes.
    #[error("{0}")]
    UnknownInputShape(String),
    /// A sound request that this model or generator cannot serve.
    #[error("{0}")]
    Unsupported(String),
    /// A failure in what runs the networks.
    #[error("{0}")]
    Backend(String),
    /// Weights that are neither cached nor downloadable.
    #[error("{0}")]
    Download(String),
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// An [`Error::File`].
    pub fn file(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}
