//! An array of images in any of the usual axis orders and value ranges.

use std::io::Read;

use cagfuzz_core::{ImageBatch, ImageShape};

use super::Archive;
use super::array::{Header, Kind};
use crate::limits;

#[derive(Clone, Copy, PartialEq)]
enum Order {
    ChannelsFirst,
    ChannelsLast,
}

/// The first `limit` images, and how many there are in all.
pub(super) fn read(
    archive: &mut Archive,
    name: &str,
    limit: usize,
) -> Result<(ImageBatch, usize), String> {
    let (header, mut values) = archive.array(name)?;
    if header.element.is_text() {
        return Err("holds text, not pixels; list image files in a CSV manifest".into());
    }
    let (order, [count, channels, height, width]) = sizes(&header.shape)?;
    let shape = ImageShape::new(channels.min(3), height, width)
        .map_err(|cause| format!("has shape {:?}, but {cause}", header.shape))?;
    let kept = count.min(limit);
    limits::check_array(count, header.bytes, (kept as u64).saturating_mul(shape.values() as u64))?;
    let scale = scale(&header, &mut values)?;
    drop(values);

    let image = Axis { size: count, kept, stride: shape.values() };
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
    let (mut pixels, mut values) = (vec![0; kept * shape.values()], archive.array(name)?.1);
    let is_in_order = !header.fortran_order
        && channels == shape.channels()
        && (order == Order::ChannelsLast || channels == 1);
    // The commonest array needs only copying, which is many times faster.
    if is_in_order && (header.element.kind, header.element.size) == (Kind::Unsigned, 1) {
        let mut unfilled = pixels.iter_mut();
        header.read_runs(&mut values, &mut |run| {
            run.iter().zip(&mut unfilled).for_each(|(&value, pixel)| *pixel = value);
        })?;
    } else {
        let mut places = Places::new(axes);
        header.read_numbers(&mut values, |value| {
            if let Some(place) = places.advance() {
                pixels[place] = (value * scale + 0.5) as u8;
            }
        })?;
    }
    Ok((ImageBatch::new(shape, pixels).map_err(|cause| cause.to_string())?, count))
}

/// The order of the axes, and the numbers of images, channels, rows and columns.
fn sizes(shape: &[usize]) -> Result<(Order, [usize; 4]), String> {
    match *shape {
        [count, height, width] => Ok((Order::ChannelsLast, [count, 1, height, width])),
        [_, 1 | 3 | 4, _, 1 | 3 | 4] => Err(format!(
            "has shape {shape:?}, so its channels could be first or last; save the images as files"
        )),
        [count, height, width, channels @ (1 | 3 | 4)] => {
            Ok((Order::ChannelsLast, [count, channels, height, width]))
        }
        [count, channels @ (1 | 3 | 4), height, width] => {
            Ok((Order::ChannelsFirst, [count, channels, height, width]))
        }
        // Nothing in a flat row says how wide the image is, or where its channels are.
        _ => Err(format!(
            "has shape {shape:?}; reshape it to (N, H, W), (N, H, W, C) or (N, C, H, W), \
             with 1, 3 or 4 channels"
        )),
    }
}

/// What to multiply values by to get 0 to 255, judged by the range of them all.
fn scale(header: &Header, values: &mut dyn Read) -> Result<f64, String> {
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
    header.read_numbers(values, |value| {
        (low, high) = (low.min(value), high.max(value));
        all_whole &= value as i64 as f64 == value;
        all_finite &= value.is_finite();
    })?;
    let fits = |top: f64| low >= -SLACK * top && high <= (1.0 + SLACK) * top;
    let fits_exactly = |top: f64| low >= 0.0 && high <= top;
    match element.kind {
        _ if !all_finite => Err("holds a NaN or infinity; remove those images".into()),
        Kind::Float if fits(1.0) => Ok(255.0),
        _ if all_whole && fits_exactly(255.0) => Ok(1.0),
        Kind::Float if high >= DIMMEST_PEAK && fits(255.0) => Ok(1.0),
        Kind::Unsigned if element.size == 2 => Ok(255.0 / 65535.0),
        _ => Err(format!(
            "has values from {low:.3} to {high:.3}, so it looks normalised; save the pixels as \
             0 to 255 or 0 to 1, and give the normalisation with --mean and --std"
        )),
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// Positions from here on are dropped: alpha, and images past the limit.
    kept: usize,
    /// In the batch's bytes.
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
        let dropping = axes.iter().filter(|axis| axis.kept == 0).count();
        Self { axes, position: [0; 4], place: 0, dropping }
    }

    /// Where in the batch the next stored value belongs, if it is kept.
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
            self.dropping -= usize::from(axis.kept > 0);
        }
        place
    }
}
