//! From labels as they are stored to the model's class numbers.

mod imagenet;
mod list;
mod numbering;
mod several;
mod stored;

pub use self::imagenet::{are_imagenet_classes, imagenet_classes};
pub use self::numbering::ClassOrder;
pub(crate) use self::numbering::{Numbered, Numbering};
pub(crate) use self::several::{multi_label, several_in_one};
pub(crate) use self::stored::{Classes, Labels, place, whole_number};
