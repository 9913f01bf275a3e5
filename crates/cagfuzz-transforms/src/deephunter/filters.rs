use std::fmt;

use cagfuzz_core::ImageShape;

/// The bilateral filter's spread, in grey levels. In space it is all but flat.
const BILATERAL_SPREAD: f32 = 50.0;

/// A blur over a square window of the given side. Edges repeat.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    Box(usize),
    Gaussian(usize),
    Median(usize),
    Bilateral(usize),
}

impl Filter {
    pub(super) const ALL: [Self; 9] = [
        Self::Box(3),
        Self::Box(4),
        Self::Box(5),
        Self::Gaussian(3),
        Self::Gaussian(5),
        Self::Gaussian(7),
        Self::Median(3),
        Self::Median(5),
        Self::Bilateral(7),
    ];

    fn name_and_side(self) -> (&'static str, usize) {
        match self {
            Self::Box(side) => ("box", side),
            Self::Gaussian(side) => ("Gaussian", side),
            Self::Median(side) => ("median", side),
            Self::Bilateral(side) => ("bilateral", side),
        }
    }

    pub(super) fn apply(self, shape: ImageShape, image: &[u8]) -> Vec<u8> {
        let (channels, width, side) = (shape.channels(), shape.width(), self.name_and_side().1);
        let around = |at: usize, size: usize| {
            (at..at + side).map(move |at| at.saturating_sub(side / 2).min(size - 1))
        };
        let mut window = Vec::new();
        let filter = |(index, &own): (usize, &u8)| {
            let (y, x, channel) =
                (index / channels / width, index / channels % width, index % channels);
            window.clear();
            for y in around(y, shape.height()) {
                window
                    .extend(around(x, width).map(|x| image[(y * width + x) * channels + channel]));
            }
            self.reduce(own, &mut window)
        };
        image.iter().enumerate().map(filter).collect()
    }

    fn reduce(self, own: u8, window: &mut [u8]) -> u8 {
        let weight = |place: usize, value: u8| match self {
            Self::Gaussian(side) => bell(side)[place / side] * bell(side)[place % side],
            Self::Bilateral(side) => {
                let from_centre =
                    [place / side, place % side].map(|at| at.abs_diff(side / 2).pow(2));
                let in_disc = from_centre[0] + from_centre[1] <= (side / 2).pow(2);
                f32::from(in_disc)
                    * (-0.5 * (f32::from(value.abs_diff(own)) / BILATERAL_SPREAD).powi(2)).exp()
            }
            Self::Box(_) | Self::Median(_) => 1.0,
        };
        if let Self::Median(_) = self {
            return *window.select_nth_unstable(window.len() / 2).1;
        }
        let (mut sum, mut total) = (0.0, 0.0);
        for (place, &value) in window.iter().enumerate() {
            let weight = weight(place, value);
            sum += weight * f32::from(value);
            total += weight;
        }
        (sum / total).round() as u8
    }
}

/// The weights that OpenCV uses for a Gaussian of no stated spread.
fn bell(side: usize) -> &'static [f32] {
    match side {
        3 => &[1.0, 2.0, 1.0],
        5 => &[1.0, 4.0, 6.0, 4.0, 1.0],
        _ => &[2.0, 7.0, 14.0, 18.0, 14.0, 7.0, 2.0],
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, side) = self.name_and_side();
        write!(f, "{side}x{side} {name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_filter_treats_a_dot_as_its_definition_says() {
        let shape = ImageShape::new(1, 1, 7).unwrap();
        let blur = |filter: Filter| filter.apply(shape, &[0, 0, 0, 240, 0, 0, 0]);
        assert_eq!(blur(Filter::Box(4)), [0, 0, 60, 60, 60, 60, 0]);
        assert_eq!(blur(Filter::Gaussian(5)), [0, 15, 60, 90, 60, 15, 0]);
        assert_eq!(blur(Filter::Median(3)), [0; 7]);
        assert_eq!(blur(Filter::Bilateral(7)), [0, 0, 0, 240, 0, 0, 0]);
    }
}
