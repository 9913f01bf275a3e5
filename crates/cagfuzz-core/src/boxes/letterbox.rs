//! A picture between the grey bars that fill up a frame of other proportions.

use super::Rect;
use crate::{ImageShape, Result};

/// A part of a frame, in whole pixels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window {
    frame: ImageShape,
    /// Its own size.
    pub shape: ImageShape,
    /// Its left and top edges.
    pub corner: [usize; 2],
}

impl Window {
    /// The grey of the bars, which is YOLO's.
    pub const BAR: u8 = 114;

    /// One of `height` by `width` in the middle of `frame`, or as much of that as fits.
    pub fn centred(frame: ImageShape, height: usize, width: usize) -> Self {
        let [height, width] = [height.clamp(1, frame.height()), width.clamp(1, frame.width())];
        Self::at(
            frame,
            [(frame.width() - width) / 2, (frame.height() - height) / 2],
            [width, height],
        )
    }

    /// The least that holds all of `rect` that is in `frame`, and at least one pixel.
    pub fn holding(frame: ImageShape, rect: Rect) -> Self {
        let sides = [frame.width(), frame.height()];
        let corner = [0, 1].map(|axis| (rect.0[axis] as usize).min(sides[axis] - 1));
        let end =
            |axis: usize| (rect.0[axis + 2].ceil() as usize).clamp(corner[axis] + 1, sides[axis]);
        Self::at(frame, corner, [0, 1].map(|axis| end(axis) - corner[axis]))
    }

    /// The picture in `image`. Bars are told by their grey alone, so that mutants and stored images need no note of them.
    pub fn of_picture(frame: ImageShape, image: &[u8]) -> Self {
        let (channels, is_picture) = (frame.channels(), |&value: &u8| value != Self::BAR);
        let lines = image.chunks(frame.width() * channels).enumerate();
        let spans = lines.filter_map(|(y, line)| {
            let (first, last) =
                (line.iter().position(is_picture)?, line.iter().rposition(is_picture)?);
            Some([first / channels, y, last / channels + 1, y + 1])
        });
        let all = spans.reduce(|all, own| [all[0].min(own[0]), all[1], all[2].max(own[2]), own[3]]);
        let [left, top, right, bottom] = all.unwrap_or([0, 0, frame.width(), frame.height()]);
        // Bars come in pairs, so a picture's own grey edge is not taken for one.
        let span = |start: usize, end: usize, side: usize| {
            end.max(side - start - 1) - start.min(side - end)
        };
        Self::centred(frame, span(top, bottom, frame.height()), span(left, right, frame.width()))
    }

    fn at(frame: ImageShape, corner: [usize; 2], [width, height]: [usize; 2]) -> Self {
        let shape = ImageShape::new(frame.channels(), height, width).expect("it lies in a frame");
        Self { frame, shape, corner }
    }

    /// Where it lies.
    pub fn rect(self) -> Rect {
        let [left, top] = self.corner;
        Rect(
            [left, top, left + self.shape.width(), top + self.shape.height()]
                .map(|edge| edge as f32),
        )
    }

    fn lines(self) -> impl Iterator<Item = std::ops::Range<usize>> {
        (0..self.shape.height()).map(move |y| {
            let start = ((self.corner[1] + y) * self.frame.width() + self.corner[0])
                * self.frame.channels();
            start..start + self.shape.width() * self.frame.channels()
        })
    }

    /// Its pixels, out of the frame's.
    pub fn cut(self, image: &[u8]) -> Vec<u8> {
        Vec::from_iter(self.lines().map(|line| &image[line])).concat()
    }

    /// Puts `pixels` in its place in `image`.
    pub fn paste(self, pixels: &[u8], image: &mut [u8]) {
        for (line, own) in
            self.lines().zip(pixels.chunks(self.shape.width() * self.frame.channels()))
        {
            image[line].copy_from_slice(own);
        }
    }

    /// Has `change` work on its part of `image` alone.
    pub fn change(
        self,
        image: &mut [u8],
        change: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut pixels = self.cut(image);
        change(&mut pixels).map(|()| self.paste(&pixels, image))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_of_any_size_is_found_again_between_its_bars() {
        let frame = ImageShape::new(3, 6, 7).unwrap();
        for (height, width) in (1..=6).flat_map(|height| (1..=7).map(move |width| (height, width)))
        {
            let (window, mut image) =
                (Window::centred(frame, height, width), vec![Window::BAR; frame.values()]);
            let pixels = Vec::from_iter((0..window.shape.values()).map(|at| (at % 100) as u8));
            window.paste(&pixels, &mut image);
            assert_eq!(Window::of_picture(frame, &image), window);
            assert_eq!(window.cut(&image), pixels);
        }
    }

    #[test]
    fn a_grey_edge_on_one_side_is_no_bar() {
        let frame = ImageShape::new(1, 1, 6).unwrap();
        let width = |image: [u8; 6]| Window::of_picture(frame, &image).shape.width();
        assert_eq!([[114, 114, 114, 0, 0, 0], [114; 6]].map(width), [6, 6]);
    }
}
