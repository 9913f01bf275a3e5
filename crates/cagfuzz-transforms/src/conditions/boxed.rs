//! A condition on an image that is labelled with boxes.

use std::sync::Arc;

use cagfuzz_core::{ImageShape, Motion, Result, RngKey, Window};

use super::Condition;

/// A DETR takes a grey border for the padding of its training, and then misplaces every box.
const UNCOVERED: u8 = 0;

pub(super) struct ForBoxes {
    pub(super) inner: Arc<dyn Condition>,
    pub(super) usually: ImageShape,
}

impl Condition for ForBoxes {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn apply(&self, frame: ImageShape, image: &mut [u8], severity: f32, key: RngKey) -> Result<()> {
        let window @ Window { shape, .. } = Window::of_picture(frame, image);
        window.change(image, |picture| {
            let motion = self.inner.motion(shape, picture, severity, key);
            self.inner.apply(shape, picture, severity, key)?;
            let Some(warp @ Motion::Warp(_)) = motion else { return Ok(()) };
            let [across, down] = [shape.width(), shape.height()].map(|side| 0.0..=side as f32);
            for (y, line) in picture.chunks_mut(shape.width() * shape.channels()).enumerate() {
                for (x, pixel) in line.chunks_mut(shape.channels()).enumerate() {
                    let [x, y] = warp.origin([x as f32 + 0.5, y as f32 + 0.5]);
                    if !(across.contains(&x) && down.contains(&y)) {
                        pixel.fill(UNCOVERED);
                    }
                }
            }
            Ok(())
        })
    }

    fn motion(
        &self,
        frame: ImageShape,
        image: &[u8],
        severity: f32,
        key: RngKey,
    ) -> Option<Motion> {
        let window = Window::of_picture(frame, image);
        let own = self.inner.motion(window.shape, &window.cut(image), severity, key)?;
        Some(own.placed(window.corner.map(|edge| edge as f32)))
    }

    fn amount(&self, _: ImageShape, severity: f32) -> String {
        self.inner.amount(self.usually, severity)
    }
}

#[cfg(test)]
mod tests {
    use cagfuzz_core::{ImageBatch, Object, Rect, Truth};

    use super::*;
    use crate::Conditions;

    /// Where the bright pixels are.
    fn bright(shape: ImageShape, image: &[u8]) -> Option<Rect> {
        let places = (0..image.len())
            .filter(|&at| image[at] > 140)
            .map(|at| [at % shape.width(), at / shape.width()].map(|own| own as f32));
        let each = places.map(|[x, y]| [x, y, x + 1.0, y + 1.0]);
        each.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
            .map(Rect)
    }

    #[test]
    fn boxes_go_where_the_pixels_go_and_nothing_is_mirrored() {
        let frame = ImageShape::new(1, 200, 200).unwrap();
        let (window, mut image) =
            (Window::centred(frame, 140, 200), vec![Window::BAR; frame.values()]);
        let inside = |at: usize| {
            (((at % 200) as f32 - 139.5) / 30.0).powi(4)
                + (((at / 200) as f32 - 49.5) / 18.0).powi(4)
                < 1.0
        };
        window.paste(
            &Vec::from_iter((0..140 * 200).map(|at| if inside(at) { 255 } else { 20 })),
            &mut image,
        );
        let object = Object {
            class: 0,
            rect: bright(frame, &image).unwrap(),
            area: 1.0,
            crowd: false,
            visible: 1.0,
        };
        let truth = Truth { objects: vec![object], picture: window.rect(), ..Truth::default() };
        let conditions = "rotation,shift,zoom,shear,perspective"
            .parse::<Conditions>()
            .unwrap()
            .for_boxes(window.shape);
        let (images, severities) = (ImageBatch::new(frame, image).unwrap(), [1.0, 3.0, 5.0]);
        let mut whole = 0;
        for key in (0..4).map(RngKey::new) {
            for (at, changed) in
                conditions.render(&images, &severities, key).unwrap().iter().enumerate()
            {
                assert_eq!(Window::of_picture(frame, changed), window);
                let own =
                    truth.after(conditions.motion(&images, &severities, key, at)).objects.remove(0);
                if own.visible > 0.999 {
                    let seen = bright(frame, changed).unwrap();
                    // Whole pixels on both sides, and a zoom of up to 2.
                    assert!(
                        seen.0.iter().zip(own.rect.0).all(|(a, b)| (a - b).abs() < 1.6),
                        "{at}: {seen:?} {own:?}"
                    );
                    whole += 1;
                }
            }
        }
        assert!(whole > 40);
    }
}
