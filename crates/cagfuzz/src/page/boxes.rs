//! Pictures with their true and detected boxes drawn on, as SVG.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cagfuzz_core::{Detection, ImageShape, Rect, Result, Truth, Window};

use super::picture::{address, reduced};
use crate::junit::escaped;

const TRUE: &str = "#22e06a";
const IGNORED: &str = "#d0d0d0";
const DETECTED: &str = "#ff8a1f";
/// The height of a name, in the units of the sheet.
const LETTERS: f32 = 12.0;

/// An image, with all that is drawn on it.
pub(crate) struct Drawing<'a> {
    pub(crate) frame: ImageShape,
    pub(crate) image: &'a [u8],
    pub(crate) truth: &'a Truth,
    pub(crate) detections: &'a [Detection],
    /// The place that matters, if one does. Boxes elsewhere are faint and have no names.
    pub(crate) focus: Option<Rect>,
    pub(crate) name: &'a dyn Fn(usize) -> String,
}

impl Drawing<'_> {
    /// An element that shows `window` in `place`, with at most `side` pixels a side.
    pub(crate) fn element(&self, window: Window, place: Rect, side: usize) -> Result<String> {
        let (shape, pixels) = reduced(window.shape, &window.cut(self.image), Some(side))?;
        let (shown, picture) = (window.rect(), address(shape, &pixels, false)?);
        let letters =
            LETTERS * (shown.size()[0] / place.size()[0]).max(shown.size()[1] / place.size()[1]);
        let matters = |rect: Rect| self.focus.is_none_or(|focus| focus.iou(rect) > 0.25);
        let outline = |rect: Rect, colour: &str, dashes: &str| {
            let (width, opacity) = if self.focus.is_none() {
                (1.5, 1.0)
            } else if matters(rect) {
                (2.0, 1.0)
            } else {
                (1.0, 0.35)
            };
            format!(
                r#"<rect {} stroke="{colour}" stroke-width="{width}" opacity="{opacity}" stroke-dasharray="{dashes}" vector-effect="non-scaling-stroke"/>"#,
                placed(rect)
            )
        };
        let mut written = Vec::<Rect>::new();
        // One that would lie over an earlier one is left out.
        let mut label = |[x, y]: [f32; 2], colour: &str, text: String| {
            let width = 0.62 * letters * text.chars().count() as f32;
            let (x, y) = (
                x.min(shown.0[2] - width).max(shown.0[0]),
                y.min(shown.0[3] - letters / 4.0).max(shown.0[1] + letters),
            );
            let own = Rect([x, y - letters, x + width, y]);
            if written.iter().any(|other| other.iou(own) > 0.0) {
                return String::new();
            }
            written.push(own);
            format!(r#"<text x="{x:.1}" y="{y:.1}" fill="{colour}">{}</text>"#, escaped(&text))
        };
        let (mut outlines, mut labels) = (String::new(), String::new());
        for own in self.detections {
            outlines += &outline(own.rect, DETECTED, "none");
            if matters(own.rect) {
                labels += &label(
                    [own.rect.0[0], own.rect.0[1] - letters / 4.0],
                    DETECTED,
                    format!("{} {:.0}%", (self.name)(own.class), 100.0 * own.score),
                );
            }
        }
        for (at, own) in self.truth.objects.iter().enumerate() {
            outlines += &outline(own.rect, if own.is_ignored() { IGNORED } else { TRUE }, "4 3");
            if self.truth.subject == Some(at) {
                labels +=
                    &label([own.rect.0[0], own.rect.0[3] + letters], TRUE, (self.name)(own.class));
            }
        }
        let view = [shown.0[0], shown.0[1], shown.size()[0], shown.size()[1]]
            .map(|own| own.to_string())
            .join(" ");
        Ok(format!(
            r##"<svg {} viewBox="{view}"><image {} preserveAspectRatio="none" href="{picture}"/><clipPath id="c{id}"><rect {1}/></clipPath><g clip-path="url(#c{id})" fill="none">{outlines}</g><g font-size="{letters:.1}" font-family="sans-serif" font-weight="600" stroke="#000" stroke-width="{:.2}" paint-order="stroke">{labels}</g></svg>"##,
            placed(place),
            placed(shown),
            letters / 5.0,
            id = format_args!("{}-{}", place.0[0], place.0[1]),
        ))
    }

    /// The part of the frame that is no bar.
    pub(crate) fn picture(&self) -> Window {
        Window::holding(self.frame, self.truth.picture)
    }
}

fn placed(rect: Rect) -> String {
    format!(
        r#"x="{:.1}" y="{:.1}" width="{:.1}" height="{:.1}""#,
        rect.0[0],
        rect.0[1],
        rect.size()[0],
        rect.size()[1]
    )
}

/// A `data:` address for `elements` on a sheet of this width and height. A browser runs no script in such a picture.
pub(crate) fn sheet([width, height]: [f32; 2], elements: &str) -> String {
    let svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">{elements}</svg>"#
    );
    format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(svg))
}
