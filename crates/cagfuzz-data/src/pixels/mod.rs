//! From stored images to pixels of the wanted shape, and back to files.

mod decode;
mod jpeg;
mod picture;
mod png;
mod resize;

pub(crate) use decode::{
    decode, fingerprint, has_image_extension, is_colour, size_of, starts_like_image,
};
pub use png::write_png;
pub use resize::{Filter, Resize};
