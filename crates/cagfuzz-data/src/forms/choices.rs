use std::path::PathBuf;

/// What a reader was told about how its data is stored.
#[derive(Debug, Clone, Default)]
pub(crate) struct Choices {
    pub(crate) label_column: Option<String>,
    pub(crate) image_folder: Option<PathBuf>,
    pub(crate) bit_depth: Option<u8>,
}
