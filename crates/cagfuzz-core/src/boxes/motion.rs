//! Where a change takes the things in an image.

use std::f32::consts::TAU;

use serde::{Deserialize, Serialize};

use super::{Rect, Truth};

/// The points along a box's outline that are followed.
const OUTLINE: u8 = 32;

type Homography = [[f32; 3]; 3];

/// What one change does to the places in an image.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    /// It moves them. The homography leads from a place in the changed image back to where that came from.
    Warp([[f32; 3]; 3]),
    /// It hides what lies here.
    Cover(Rect),
}

fn project(by: &Homography, [x, y]: [f32; 2]) -> [f32; 2] {
    let [x, y, w] = by.map(|row| row[0] * x + row[1] * y + row[2]);
    [x / w, y / w]
}

/// The adjugate, since a homography's scale does not matter.
fn inverse(of: &Homography) -> Homography {
    let at = |row: usize, column: usize| of[row % 3][column % 3];
    [0, 1, 2].map(|j| {
        [0, 1, 2].map(|i| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1))
    })
}

/// The box around where `rect`, with its corners rounded, is taken. Few objects reach into their box's
/// corners, and following those would make the box of a turned object far too large.
fn carried(by: &Homography, rect: Rect) -> Rect {
    let (centre, size) = (rect.centre(), rect.size());
    let outline = (0..OUTLINE).map(|step| {
        let circle: [f32; 2] = (TAU * f32::from(step) / f32::from(OUTLINE)).sin_cos().into();
        let [x, y] = project(
            by,
            [0, 1].map(|axis| {
                centre[axis] + size[axis] / 2.0 * circle[axis].abs().sqrt().copysign(circle[axis])
            }),
        );
        [x, y, x, y]
    });
    let bounds =
        outline.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
    Rect(bounds.unwrap_or_default())
}

impl Motion {
    /// The warp that undoes each of `steps` in turn, where each is a homography that leads back.
    pub fn undoing(steps: &[[[f32; 3]; 3]]) -> Self {
        let then = |first: Homography, next: &Homography| {
            next.map(|row| {
                [0, 1, 2].map(|column| (0..3).map(|at| row[at] * first[at][column]).sum())
            })
        };
        Self::Warp(steps.iter().fold(Self::shift([0.0; 2]), then))
    }

    /// The homography that adds `offset`.
    pub fn shift([right, down]: [f32; 2]) -> [[f32; 3]; 3] {
        [[1.0, 0.0, right], [0.0, 1.0, down], [0.0, 0.0, 1.0]]
    }

    /// The same, for a picture whose top left corner lies at `corner`.
    #[must_use]
    pub fn placed(self, corner: [f32; 2]) -> Self {
        match self {
            Self::Warp(back) => {
                Self::undoing(&[Self::shift(corner.map(|own| -own)), back, Self::shift(corner)])
            }
            Self::Cover(rect) => Self::Cover(rect.placed([1.0; 2], corner)),
        }
    }

    /// Where a place of the changed image came from.
    pub fn origin(&self, place: [f32; 2]) -> [f32; 2] {
        match self {
            Self::Warp(back) => project(back, place),
            Self::Cover(_) => place,
        }
    }
}

impl Truth {
    /// As it is after `motions`.
    #[must_use]
    pub fn after(&self, motions: impl IntoIterator<Item = Motion>) -> Self {
        let mut truth = self.clone();
        for motion in motions {
            for own in truth.objects.iter_mut().filter(|own| own.rect.area() > 0.0) {
                match motion {
                    Motion::Warp(back) => {
                        let moved = carried(&inverse(&back), own.rect);
                        let kept = moved.within(truth.picture);
                        own.visible *= moved.share_in(truth.picture) as f32;
                        own.area *= (kept.area() / own.rect.area()) as f32;
                        own.rect = kept;
                    }
                    Motion::Cover(rect) => own.visible *= 1.0 - own.rect.share_in(rect) as f32,
                }
            }
            truth.motions.push(motion);
        }
        truth
    }

    /// Where `rect` was before the image was changed.
    pub fn before(&self, rect: Rect) -> Rect {
        self.motions.iter().rev().fold(rect, |rect, motion| match motion {
            Motion::Warp(back) => carried(back, rect),
            Motion::Cover(_) => rect,
        })
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;

    use super::*;
    use crate::Object;

    fn truth() -> Truth {
        let object = Object {
            class: 0,
            rect: Rect([10.0, 20.0, 40.0, 30.0]),
            area: 200.0,
            crowd: false,
            visible: 1.0,
        };
        Truth { objects: vec![object], picture: Rect([0.0, 0.0, 100.0, 100.0]), ..Truth::default() }
    }

    #[test]
    fn a_quarter_turn_swaps_the_sides_and_can_be_undone() {
        let turned =
            truth().after([Motion::Warp([[0.0, 1.0, 0.0], [-1.0, 0.0, 100.0], [0.0, 0.0, 1.0]])]);
        let rect = turned.objects[0].rect;
        assert_abs_diff_eq!(rect.0[..], [70.0, 10.0, 80.0, 40.0][..], epsilon = 1e-3);
        assert_abs_diff_eq!(
            turned.before(rect).0[..],
            [10.0, 20.0, 40.0, 30.0][..],
            epsilon = 1e-3
        );
    }

    #[test]
    fn an_object_is_ignored_once_a_third_is_gone_in_all() {
        let (left, cover) =
            (Motion::Warp(Motion::shift([16.0, 0.0])), Motion::Cover(Rect([0.0, 0.0, 99.0, 22.0])));
        let [shifted, covered, both] = [&[left][..], &[cover], &[left, cover]]
            .map(|own| truth().after(own.to_vec()).objects.remove(0));
        assert_abs_diff_eq!(shifted.area, 160.0, epsilon = 1e-2);
        assert_abs_diff_eq!(both.visible, 0.64, epsilon = 1e-4);
        assert_eq!([shifted, covered, both].map(|own| own.is_ignored()), [false, false, true]);
    }
}
