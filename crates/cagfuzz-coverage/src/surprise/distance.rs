//! Distance-based surprise (DSA).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::Level;

use super::inputs::{Classes, Input};
use crate::kernels::{Nearest, Points};

pub(super) struct Distances {
    /// The reference inputs, class after class.
    points: Points,
    classes: BTreeMap<usize, Range<usize>>,
    /// From each point to the nearest of another class, squared. All of them would take quadratic
    /// time, so each is found when it is first needed.
    to_other_class: Vec<OnceLock<f64>>,
}

impl Distances {
    pub(super) fn new(width: usize, references: &Classes<'_>) -> Result<Self, String> {
        if references.len() < 2 {
            return Err("needs training inputs of at least two predicted classes for DSA".into());
        }
        let (mut points, mut classes) = (Points::new(width), BTreeMap::new());
        for (&class, rows) in references {
            classes.insert(class, points.len()..points.len() + rows.len());
            rows.iter().for_each(|row| points.push(row));
        }
        Ok(Self { to_other_class: vec![OnceLock::new(); points.len()], points, classes })
    }

    pub(super) fn scores(&self, inputs: &[Input<'_>]) -> Vec<f64> {
        let level = Level::new();
        let mut order: Vec<_> = (0..inputs.len()).collect();
        order.sort_unstable_by_key(|&row| inputs[row].0);
        let mut anchors: Vec<Option<Nearest>> = vec![None; inputs.len()];
        let mut unmeasured = Vec::with_capacity(inputs.len());
        for rows in order.chunk_by(|&left, &right| inputs[left].0 == inputs[right].0) {
            let Some(class) = self.classes.get(&inputs[rows[0]].0) else { continue };
            let queries = rows.iter().map(|&row| (inputs[row].1, 0..0));
            for (&row, anchor) in
                rows.iter().zip(self.points.nearest(level, class.clone(), queries))
            {
                anchors[row] = Some(anchor);
                if self.to_other_class[anchor.point].get().is_none() {
                    unmeasured.push((anchor.point, class.clone()));
                }
            }
        }
        unmeasured.sort_unstable_by_key(|(point, _)| *point);
        unmeasured.dedup();
        let queries =
            unmeasured.iter().map(|(point, class)| (self.points.point(*point), class.clone()));
        let others = self.points.nearest(level, 0..self.points.len(), queries);
        for ((point, _), other) in unmeasured.iter().zip(others) {
            self.to_other_class[*point].get_or_init(|| other.squared_distance);
        }
        let ratio = |Nearest { point, squared_distance }| {
            let other = self.to_other_class[point].get()?;
            // A training input is no surprise, even if another class has the very same values.
            Some(if squared_distance == 0.0 { 0.0 } else { (squared_distance / other).sqrt() })
        };
        anchors.into_iter().map(|anchor| anchor.and_then(ratio).unwrap_or(f64::INFINITY)).collect()
    }
}
