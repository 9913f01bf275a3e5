//! An array of images in any of the usual axis orders and value ranges.

use std::io::Read;

use cagfuzz_core::{Error, ImageShape, Result, advice};

use super::archive::Archive;
use super::array::{Header, Kind};
use crate::{depth, limits};

#[derive(Clone, Copy, PartialEq)]
enum Order {
    ChannelsFirst,
    ChannelsLast,
}

/// How many images there are, and their shape.
pub(super) fn measure(archive: &mut Archive, name: &str) -> Result<(usize, ImageShape)> {
    let header = archive.array(name).map_err(Error::invalid)?.0;
    if header.element.is_text() {
        return Err(Error::invalid("holds text, not pixels; list image files in a CSV manifest"));
    }
    let (_, [count, channels, height, width]) = sizes(&header.shape)?;
    let shape = ImageShape::new(channels.min(3), height, width)
        .map_err(|cause| format!("has shape {:?}, but {cause}", header.shape))
        .map_err(Error::invalid)?;
    limits::check_count(count).map_err(Error::invalid)?;
    Ok((count, shape))
}

/// The pixels of the images at `positions`.
pub(super) fn read(
    archive: &mut Archive,
    name: &str,
    positions: &[usize],
    bit_depth: Option<u8>,
) -> Result<Vec<u8>> {
    let (_, shape) = measure(archive, name)?;
    let (header, mut values) = archive.array(name).map_err(Error::invalid)?;
    let (order, [count, channels, height, width]) = sizes(&header.shape)?;
    let size = shape.values();
    limits::check_array(count, header.bytes, (positions.len() as u64).saturating_mul(size as u64))?;
    let scale = scale(&header, &mut values, bit_depth)?;
    drop(values);

    // Where each stored image starts among the kept pixels.
    let mut starts = vec![None; count];
    for (kept, &position) in positions.iter().enumerate() {
        *starts.get_mut(position).ok_or("changed while it was read").map_err(Error::invalid)? =
            Some(kept * size);
    }
    let image = Axis { size: count, kept: count, stride: 0 };
    let row = Axis { size: height, kept: height, stride: width * shape.channels() };
    let column = Axis { size: width, kept: width, stride: shape.channels() };
    let channel = Axis { size: channels, kept: shape.channels(), stride: 1 };
    let mut axes = match order {
        Order::ChannelsFirst => [image, channel, row, column],
        Order::ChannelsLast => [image, row, column, channel],
    };
    if !header.fortran_order {
        axes.reverse();
    }
    let (mut pixels, mut values) =
        (vec![0; positions.len() * size], archive.array(name).map_err(Error::invalid)?.1);
    let is_in_order = !header.fortran_order
        && channels == shape.channels()
        && (order == Order::ChannelsLast || channels == 1);
    // The commonest array needs only copying, which is many times faster.
    if is_in_order && (header.element.kind, header.element.size) == (Kind::Unsigned, 1) {
        let mut at = 0;
        header
            .read_runs(&mut values, &mut |mut run| {
                while !run.is_empty() {
                    let (image, within) = (at / size, at % size);
                    let (part, rest) = run.split_at(run.len().min(size - within));
                    if let Some(&Some(start)) = starts.get(image) {
                        pixels[start + within..][..part.len()].copy_from_slice(part);
                    }
                    (at, run) = (at + part.len(), rest);
                }
            })
            .map_err(Error::invalid)?;
    } else {
        let (mut places, image_axis) =
            (Places::new(axes), if header.fortran_order { 0 } else { 3 });
        header
            .read_numbers(&mut values, |value| {
                let start = starts[places.position[image_axis]];
                if let (Some(start), Some(place)) = (start, places.advance()) {
                    pixels[start + place] = (value * scale + 0.5) as u8;
                }
            })
            .map_err(Error::invalid)?;
    }
    Ok(pixels)
}

/// The order of the axes, and the numbers of images, channels, rows and columns.
fn sizes(shape: &[usize]) -> Result<(Order, [usize; 4])> {
    match *shape {
        [count, height, width] => Ok((Order::ChannelsLast, [count, 1, height, width])),
        [_, 1 | 3 | 4, _, 1 | 3 | 4] => Err(Error::invalid(format!(
            "has shape {shape:?}, so its channels could be first or last; save the images as files"
        ))),
        [count, height, width, channels @ (1 | 3 | 4)] => {
            Ok((Order::ChannelsLast, [count, channels, height, width]))
        }
        [count, channels @ (1 | 3 | 4), height, width] => {
            Ok((Order::ChannelsFirst, [count, channels, height, width]))
        }
        [_] => Err(Error::invalid("has one axis, as labels do; pass the array of images")),
        // Nothing in a flat row says how wide the image is, or where its channels are.
        _ => Err(Error::invalid(format!(
            "has shape {shape:?}; reshape it to (N, H, W), (N, H, W, C) or (N, C, H, W), \
             with 1, 3 or 4 channels"
        ))),
    }
}

/// What to multiply values by to get 0 to 255, judged by the range of them all.
fn scale(header: &Header, values: &mut dyn Read, bit_depth: Option<u8>) -> Result<f64> {
    /// Resizing or un-normalising floats overshoots a little.
    const SLACK: f64 = 0.01;
    /// Fractions that stay below this are not on a scale of 255.
    const DIMMEST_PEAK: f64 = 32.0;

    let element = header.element;
    match (element.kind, element.size) {
        (Kind::Bool, _) => return Ok(255.0),
        (Kind::Unsigned, 1) => return Ok(1.0),
        _ => {}
    }
    let (mut low, mut high, mut all_whole, mut all_finite) = (0.0_f64, 0.0_f64, true, true);
    let mut seen = depth::Values::default();
    header
        .read_numbers(values, |value| {
            seen = seen.and(depth::Values::of(value as u32));
            (low, high) = (low.min(value), high.max(value));
            all_whole &= value as i64 as f64 == value;
            all_finite &= value.is_finite();
        })
        .map_err(Error::invalid)?;
    let fits = |top: f64| low >= -SLACK * top && high <= (1.0 + SLACK) * top;
    let fits_exactly = |top: f64| low >= 0.0 && high <= top;
    let is_16_bit = element.size == 2 && element.kind != Kind::Float;
    let is_deep = low >= 0.0 && high <= f64::from(u16::MAX) && (all_whole || bit_depth.is_some());
    let is_unsigned_16 = is_16_bit && element.kind == Kind::Unsigned;
    let deep = || {
        seen.check(bit_depth)?;
        Ok(255.0 / f64::from(depth::white(bit_depth.unwrap_or(depth::FULL))))
    };
    match element.kind {
        _ if !all_finite => Err(Error::invalid("holds a NaN or infinity; remove those images")),
        _ if is_16_bit && is_deep && bit_depth.is_some_and(|bits| bits < depth::FULL) => deep(),
        Kind::Float if fits(1.0) => Ok(255.0),
        _ if all_whole && fits_exactly(255.0) => Ok(1.0),
        Kind::Float if high >= DIMMEST_PEAK && fits(255.0) => Ok(1.0),
        _ if is_deep && high > 255.0 && (bit_depth.is_some() || is_unsigned_16) => deep(),
        _ if is_deep && high > 255.0 => Err(Error::invalid(format!(
            "has values up to {high}, so its bit depth looks like {}",
            seen.depth()
        ))
        .advise(advice!("give {}", bit_depth = seen.depth()))),
        _ => Err(Error::invalid(format!(
            "has values from {low:.3} to {high:.3}, so it looks normalised"
        ))
        .advise(advice!(
            "save the pixels as 0 to 255 or 0 to 1, and give the normalisation with {} and {}",
            mean,
            std
        ))),
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// Positions from here on are dropped, as alpha is.
    kept: usize,
    /// In the bytes of one image.
    stride: usize,
}

/// Counts through the stored order like an odometer, fastest axis first.
struct Places {
    axes: [Axis; 4],
    position: [usize; 4],
    /// The sum of position times stride.
    place: usize,
    /// How many axes are past their kept part.
    dropping: usize,
}

impl Places {
    fn new(axes: [Axis; 4]) -> Self {
        Self { axes, position: [0; 4], place: 0, dropping: 0 }
    }

    /// Where in its image the next stored value belongs, if it is kept.
    fn advance(&mut self) -> Option<usize> {
        let place = (self.dropping == 0).then_some(self.place);
        for (axis, at) in self.axes.iter().zip(&mut self.position) {
            *at += 1;
            self.place += axis.stride;
            self.dropping += usize::from(*at == axis.kept);
            if *at < axis.size {
                break;
            }
            *at = 0;
            self.place -= axis.size * axis.stride;
            self.dropping -= 1;
        }
        place
    }
}
