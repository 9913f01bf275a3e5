//! The one way in which files are written: [`Inputs::claim`] decides whether, and [`write_atomically`] how.

mod claim;
mod folder;
mod lock;
mod paths;
mod write;

pub use claim::{Claim, Inputs};
pub use folder::{claim_folder, entries, link_or_copy, remove_file};
pub use lock::Lock;
pub use write::{is_partial, is_standard_output, write_atomically, write_bytes, write_unsynced};
