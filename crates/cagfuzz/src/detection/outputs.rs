//! From a network's tensors to boxes.

use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Detection, Error, Rect, Result, advice};

use super::Output;

/// What YOLO's own validation keeps: the least score, and the most candidates.
const LEAST_CANDIDATE: f32 = 0.001;
const MOST_CANDIDATES: usize = 30_000;
/// A list with more rows is one of anchors.
const MOST_LISTED: usize = 1000;

/// How a detector's outputs are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// `boxes`, `scores` and `labels`, as torchvision has them.
    Lists,
    /// `logits` and `pred_boxes` for each query.
    Detr {
        /// Whether each class has a sigmoid. If not, there is a softmax whose last class is "no object".
        sigmoids: bool,
    },
    /// A row for each anchor: its box, its objectness and each class's score.
    Yolo5,
    /// A column for each anchor: its box and each class's score.
    Yolo8,
    /// A row for each detection: its box, score and class. YOLO's exports that need no suppression have this.
    Rows,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Lists => "boxes, scores and labels",
            Self::Detr { sigmoids: false } => "DETR's outputs",
            Self::Detr { sigmoids: true } => "DETR's outputs, with sigmoids",
            Self::Yolo5 => "YOLOv5's outputs",
            Self::Yolo8 => "YOLOv8's outputs",
            Self::Rows => "rows of box, score and class",
        })
    }
}

const ORDERS: [&str; 4] = ["xyxy", "xywh", "cxcywh", "yxyx"];

/// What a box's four numbers are. It reads from `xyxy`, `xywh`, `cxcywh` or `yxyx`, with `,relative` if they run from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BoxFormat {
    order: &'static str,
    relative: bool,
}

impl BoxFormat {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        [false, true].into_iter().flat_map(|relative| ORDERS.map(|order| Self { order, relative }))
    }

    fn read(self, numbers: [f32; 4], size: [f32; 2]) -> Rect {
        let [a, b, c, d] = numbers;
        let rect = match self.order {
            "xywh" => Rect([a, b, a + c, b + d]),
            "cxcywh" => Rect::around([a, b], [c, d]),
            "yxyx" => Rect([b, a, d, c]),
            _ => Rect(numbers),
        };
        if self.relative { rect.placed(size, [0.0; 2]) } else { rect }
    }
}

impl fmt::Display for BoxFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.order, if self.relative { ",relative" } else { "" })
    }
}

impl FromStr for BoxFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::invalid(format!(
                "give one of {}, with `,relative` if the numbers run from 0 to 1",
                ORDERS.join(", ")
            ))
        };
        Self::all().find(|own| own.to_string() == text.replace(' ', "")).ok_or_else(unknown)
    }
}

fn described(outputs: &[Output]) -> String {
    Vec::from_iter(
        outputs.iter().map(|own| format!("`{}` {:?}", own.name.escape_debug(), own.shape)),
    )
    .join(", ")
}

pub(super) fn no_segmentation(found: impl fmt::Display) -> Error {
    Error::Unsupported(format!(
        "the model {found}. Only boxes are tested: segmentation is not supported"
    ))
}

fn named<'o>(outputs: &'o [Output], name: &str) -> Option<&'o Output> {
    outputs.iter().find(|own| own.name == name)
}

/// DETR's logits and boxes: by their names, or else as the first two.
fn queries(outputs: &[Output]) -> Option<(&Output, &Output)> {
    let (logits, boxes) = named(outputs, "logits")
        .zip(named(outputs, "pred_boxes"))
        .or(outputs.first().zip(outputs.get(1)))?;
    matches!((&logits.shape[..], &boxes.shape[..]), (&[queries, (2..)], &[same, 4]) if queries == same).then_some((logits, boxes))
}

/// The boxes, scores and labels, if there are as many of each.
fn lists(outputs: &[Output]) -> Option<[&[f32]; 3]> {
    let by_name =
        ["boxes", "scores", "labels"].map(|name| named(outputs, name).map(|own| &own.values[..]));
    let [boxes, scores, labels] = [by_name[0]?, by_name[1]?, by_name[2]?];
    (boxes.len() == 4 * scores.len() && labels.len() == scores.len())
        .then_some([boxes, scores, labels])
}

impl Layout {
    /// That of `outputs`, and the classes that they have room for. `named` is how many the model's files name, or 0.
    pub(super) fn of(outputs: &[Output], named: usize) -> Result<(Self, Option<usize>)> {
        if outputs.iter().any(|own| own.name.contains("mask"))
            || outputs.iter().take(2).any(|own| own.shape.len() == 3)
        {
            return Err(no_segmentation(format_args!("gives masks: {}", described(outputs))));
        } else if lists(outputs).is_some() {
            return Ok((Self::Lists, None));
        } else if let Some((logits, _)) = queries(outputs) {
            let sigmoids = logits.shape[1] == named;
            return Ok((Self::Detr { sigmoids }, Some(logits.shape[1] - usize::from(!sigmoids))));
        }
        let [first] = outputs else { return Err(no_layout(outputs)) };
        let is_listed =
            |rows| rows <= MOST_LISTED && first.values.chunks(6).all(|row| row[5].fract() == 0.0);
        match first.shape[..] {
            [rows, 6] if is_listed(rows) => Ok((Self::Rows, None)),
            [rows @ (5..), anchors] if rows == named + 4 || named == 0 && rows < anchors => {
                Ok((Self::Yolo8, Some(rows - 4)))
            }
            [_, columns @ (6..)] if columns == named + 5 || named == 0 => {
                Ok((Self::Yolo5, Some(columns - 5)))
            }
            _ => Err(no_layout(outputs)),
        }
    }

    pub(crate) fn is_yolo(self) -> bool {
        matches!(self, Self::Yolo5 | Self::Yolo8 | Self::Rows)
    }

    pub(crate) fn boxes(self) -> BoxFormat {
        let order = if matches!(self, Self::Lists | Self::Rows) { "xyxy" } else { "cxcywh" };
        BoxFormat { order, relative: matches!(self, Self::Detr { .. }) }
    }

    /// The detections in an image of `size`, in the model's own classes, the most confident first.
    pub(super) fn read(
        self,
        outputs: &[Output],
        format: BoxFormat,
        size: [f32; 2],
    ) -> Result<Vec<Detection>> {
        let changed = || no_layout(outputs);
        let detection = |numbers: &[f32], score, class| Detection {
            rect: format.read([0, 1, 2, 3].map(|at| numbers[at]), size),
            score,
            class,
        };
        let listed =
            |numbers: &[f32], score: f32, class: f32| match class >= 0.0 && class.fract() == 0.0 {
                true => Ok(detection(numbers, score, class as usize)),
                false => Err(Error::invalid(format!(
                    "the model gives {class} as a label, which is no class number"
                ))),
            };
        let (mut all, first) = (Vec::new(), outputs.first().ok_or_else(changed)?);
        match (self, &first.shape[..]) {
            (Self::Lists, _) => {
                let [boxes, scores, labels] = lists(outputs).ok_or_else(changed)?;
                let each = boxes
                    .chunks(4)
                    .zip(scores)
                    .zip(labels)
                    .filter(|((_, score), _)| **score != 0.0);
                all = each
                    .map(|((numbers, &score), &class)| listed(numbers, score, class))
                    .collect::<Result<_>>()?;
            }
            (Self::Rows, [_, 6]) => {
                all = first
                    .values
                    .chunks(6)
                    .map(|row| listed(row, row[4], row[5]))
                    .collect::<Result<_>>()?
            }
            (Self::Detr { sigmoids }, _) => {
                let (logits, boxes) = queries(outputs).ok_or_else(changed)?;
                for (logits, numbers) in
                    logits.values.chunks(logits.shape[1]).zip(boxes.values.chunks(4))
                {
                    if sigmoids {
                        all.extend(logits.iter().enumerate().map(|(class, logit)| {
                            detection(numbers, 1.0 / (1.0 + (-logit).exp()), class)
                        }));
                    } else {
                        let class = cagfuzz_core::predicted_class(&logits[..logits.len() - 1]);
                        all.push(detection(
                            numbers,
                            cagfuzz_core::confidence(logits, class),
                            class,
                        ));
                    }
                }
            }
            (Self::Yolo5, &[_, columns @ (6..)]) => {
                for row in first.values.chunks(columns).filter(|row| row[4] > LEAST_CANDIDATE) {
                    let scores = row[5..].iter().map(|score| score * row[4]).enumerate();
                    all.extend(
                        scores
                            .filter(|&(_, score)| score > LEAST_CANDIDATE)
                            .map(|(class, score)| detection(row, score, class)),
                    );
                }
            }
            (Self::Yolo8, &[(5..), anchors @ (1..)]) => {
                let (boxes, scores) = first.values.split_at(4 * anchors);
                let each = scores.iter().enumerate().filter(|&(_, &score)| score > LEAST_CANDIDATE);
                all.extend(each.map(|(at, &score)| {
                    detection(
                        &[0, 1, 2, 3].map(|row| boxes[row * anchors + at % anchors]),
                        score,
                        at / anchors,
                    )
                }));
            }
            _ => return Err(changed()),
        }
        if let Some(own) = all.iter().find(|own| !(0.0..=1.001).contains(&own.score)) {
            return Err(Error::invalid(format!(
                "the model gives {} as a score, where one from 0 to 1 is due",
                own.score
            )));
        }
        all.retain(|own| own.score > 0.0);
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut kept = match self {
            Self::Yolo5 => suppress(all, 0.6),
            Self::Yolo8 => suppress(all, 0.7),
            _ => all,
        };
        kept.truncate(Detection::MOST);
        Ok(kept)
    }
}

fn no_layout(outputs: &[Output]) -> Error {
    Error::invalid(format!(
        "the model gives {}, and not the boxes of a DETR, a YOLO or torchvision",
        described(outputs)
    ))
    .advise(advice!("a classifier needs {} with a label for each image", data))
}

/// Drops each that overlaps a more confident one of its class by more than `most`.
fn suppress(sorted: Vec<Detection>, most: f64) -> Vec<Detection> {
    let mut kept: Vec<Detection> = Vec::new();
    for own in sorted.into_iter().take(MOST_CANDIDATES) {
        if kept.len() < Detection::MOST
            && kept.iter().all(|other| other.class != own.class || other.rect.iou(own.rect) <= most)
        {
            kept.push(own);
        }
    }
    kept
}
