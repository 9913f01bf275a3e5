//! Works out what image an export takes, and in what arrangement.

use cagfuzz_core::{Error, ImageShape, Result, advice};

use super::builder::Builder;
use crate::graph::{Graph, Id};

/// How an export's input holds an image.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Arrangement {
    /// All values along one axis, a channel at a time.
    Flat,
    ChannelsFirst,
    ChannelsLast,
    /// Rows and columns, with no axis for the one channel.
    Grey,
}

/// In order of preference, where more than one fits.
const ARRANGEMENTS: [Arrangement; 4] =
    [Arrangement::Flat, Arrangement::ChannelsFirst, Arrangement::ChannelsLast, Arrangement::Grey];

impl Arrangement {
    /// The image that `sides` must hold in this arrangement. A flat one is taken to be square.
    fn guess(self, sides: &[i64]) -> Option<ImageShape> {
        let shape = |sides: [i64; 3]| ImageShape::try_from(sides.map(|side| side as usize)).ok();
        match (self, sides) {
            (Self::Flat, _) => [1, 3].into_iter().find_map(|channels| {
                let values = flat_length(sides)?;
                let side = (values / channels).isqrt();
                shape([channels, side, side]).filter(|_| channels * side * side == values)
            }),
            (Self::ChannelsFirst, &[channels, height, width])
            | (Self::ChannelsLast, &[height, width, channels]) => shape([channels, height, width]),
            (Self::Grey, &[height, width]) if height > 1 && width > 1 => shape([1, height, width]),
            _ => None,
        }
    }

    /// The `declared` sides with the open ones filled in, if they can hold `image` this way.
    fn fill(self, declared: &[Option<i64>], image: ImageShape) -> Option<Vec<i64>> {
        let [channels, height, width] = <[usize; 3]>::from(image).map(|side| side as i64);
        let sides = match self {
            Self::Flat if declared.len() == 1 => vec![image.values() as i64],
            Self::Flat => {
                let sides: Vec<i64> = declared.iter().copied().collect::<Option<_>>()?;
                return (flat_length(&sides)? == image.values() as i64).then_some(sides);
            }
            Self::ChannelsFirst => vec![channels, height, width],
            Self::ChannelsLast => vec![height, width, channels],
            Self::Grey if channels == 1 => vec![height, width],
            Self::Grey => return None,
        };
        let agrees = |(open, side): (&Option<i64>, &i64)| open.is_none_or(|fixed| fixed == *side);
        (declared.len() == sides.len() && declared.iter().zip(&sides).all(agrees)).then_some(sides)
    }
}

/// The one side that is not 1, if there is just one.
fn flat_length(sides: &[i64]) -> Option<i64> {
    match sides.iter().filter(|&&side| side != 1).collect::<Vec<_>>()[..] {
        [&length] if length > 1 => Some(length),
        _ => None,
    }
}

/// How an export takes its images.
#[derive(Debug)]
pub(crate) struct Input {
    pub(crate) image: ImageShape,
    /// With the batch first.
    pub(crate) sides: Vec<i64>,
    arrangement: Arrangement,
    bytes: bool,
}

impl Input {
    pub(crate) fn of(
        declared: &[Option<i64>],
        bytes: bool,
        asked: Option<ImageShape>,
    ) -> Result<Self> {
        let spelled = declared.iter().map(|side| side.map_or("?".into(), |side| side.to_string()));
        let spelled = format!("[{}]", spelled.collect::<Vec<String>>().join(", "));
        let [batch, sides @ ..] = declared else {
            return Err(Error::invalid("does not state the shape of its input"));
        };
        let fixed: Option<Vec<i64>> = sides.iter().copied().collect();
        let guessed = fixed.and_then(|sides| ARRANGEMENTS.iter().find_map(|way| way.guess(&sides)));
        let Some(image) = asked.or(guessed) else {
            return Err(Error::UnknownInputShape(format!(
                "takes an input of shape {spelled}, which does not say what image it is"
            ))
            .advise(advice!("give {}", input_shape = "CxHxW")));
        };
        let fitting = ARRANGEMENTS.iter().find_map(|&way| Some((way, way.fill(sides, image)?)));
        let Some((arrangement, sides)) = fitting else {
            return Err(Error::invalid(format!(
                "takes an input of shape {spelled}, which cannot hold {image} images"
            ))
            .advise(advice!("change or leave out {}", input_shape)));
        };
        Ok(Self { image, sides: [vec![batch.unwrap_or(1)], sides].concat(), arrangement, bytes })
    }

    pub(crate) fn is_channels_last(&self) -> bool {
        self.arrangement == Arrangement::ChannelsLast
    }

    /// What white is.
    pub(crate) fn scale(&self) -> f64 {
        if self.bytes { 255.0 } else { 1.0 }
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let image = self.image;
        (self.arrangement == Arrangement::Flat && image.channels() > 1).then(|| format!(
        "The model takes a flat input. It is given {image} images, one whole channel after another."
    ))
    }

    /// Starts a graph, and returns the node that holds the image as the export takes it.
    pub(super) fn begin(&self, mut warnings: Vec<String>) -> Result<(Builder, Id)> {
        warnings.extend(self.warning());
        let planes = <[usize; 3]>::from(self.image).map(|side| side as i64);
        let mut net =
            Builder::new(Graph::with_input([&self.sides[..1], &planes[..]].concat())?, warnings)?;
        let pixels = net.scaled(Graph::INPUT, self.scale())?;
        let input = if self.is_channels_last() {
            net.permute(pixels, &[0, 2, 3, 1])?
        } else {
            net.reshape(pixels, &self.sides)?
        };
        Ok((net, input))
    }
}
