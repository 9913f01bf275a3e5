//! Reads image data sets, lazily and as people really save them.
//!
//! ```
//! use cagfuzz_core::ImageShape;
//! use cagfuzz_data::{Reader, write_png};
//!
//! let folder = tempfile::tempdir()?;
//! let grey = ImageShape::new(1, 8, 8)?;
//! write_png(folder.path().join("night/a.png"), grey, &[10; 64])?;
//! write_png(folder.path().join("day/b.png"), grey, &[240; 64])?;
//!
//! let data = Reader::new().shape(ImageShape::new(3, 4, 4)?).open(folder.path())?;
//! assert_eq!(data.label(1), Some(1));
//! assert_eq!(data.class_name(1), Some("night"));
//! assert_eq!(data.load(&[1])?.images().image(0), [10; 48]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Reader::open`] lists the forms that are understood. [`ActivationReader`] reads the activations
//! that another framework saved, for coverage.
//!
//! # Features
//!
//! `parquet`, on by default, reads Parquet files.

mod class_names;
mod dataset;
mod depth;
mod files;
mod forms;
mod labels;
mod limits;
mod measurements;
mod pixels;
mod reader;
mod rows;
mod selection;
mod source;
mod table;
mod text;

pub use class_names::read_class_names;
pub use forms::boxes::{holds_boxes, yolo_class_names};
pub use forms::npz::activations::{ActivationReader, Channels};
pub use labels::{ClassOrder, are_imagenet_classes, imagenet_classes};
pub use measurements::Table;
pub use pixels::{Filter, Resize, write_png};
pub use reader::Reader;
pub use rows::{Row, RowLabels, Rows};
pub use text::read_text;
