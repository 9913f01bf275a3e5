//! ONNX Runtime, for files as they are and for our own graphs.

mod exported;
pub mod files;
mod library;
mod lowering;
pub mod proto;
mod session;
mod writer;

pub(crate) use exported::Exported;
pub use library::{has_cuda, is_installed};
pub use session::{Output, Session};
