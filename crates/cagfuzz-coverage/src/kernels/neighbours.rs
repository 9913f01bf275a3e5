//! Exact nearest neighbours at the speed of a matrix product.
//!
//! A blocked 32-bit product gives a lower bound on each distance, allowing for all its rounding.
//! Only a point that the bound cannot rule out is measured, in 64 bits.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::lanes::{low_bits, set_bits};

/// Points that lie side by side, coordinate by coordinate: two of the widest vectors.
const PANEL: usize = 32;
/// Queries multiplied at once. With two vectors each, they fill 12 registers.
const TILE: usize = 6;
/// Coordinates that all queries pass over before the next are read, few enough to stay in cache.
const BLOCK_VALUES: usize = 1 << 16;

/// Finite vectors of one width, to be searched.
#[derive(Debug, Clone)]
pub(crate) struct Points {
    width: usize,
    rows: Vec<f32>,
    panels: Vec<Lanes>,
    half_norms: Vec<Lanes>,
}

#[derive(Debug, Clone, Copy)]
#[repr(align(64))]
struct Lanes([f32; PANEL]);

/// The nearest point, and the lowest such on a tie. With none, the distance is infinite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Nearest {
    pub(crate) point: usize,
    pub(crate) squared_distance: f64,
}

struct Search<'a> {
    query: &'a [f32],
    skipped: Range<usize>,
    half_norm: f32,
    nearest: Nearest,
    /// A point is too far if its product with the query is below its half norm plus this.
    bar: f32,
}

impl Points {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, rows: Vec::new(), panels: Vec::new(), half_norms: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len() / self.width
    }

    /// All points, one after another.
    pub(crate) fn values(&self) -> &[f32] {
        &self.rows
    }

    pub(crate) fn point(&self, index: usize) -> &[f32] {
        &self.rows[index * self.width..][..self.width]
    }

    pub(crate) fn push(&mut self, point: &[f32]) {
        let (panel, lane) = (self.len() / PANEL, self.len() % PANEL);
        self.panels.resize((panel + 1) * self.width, Lanes([0.0; PANEL]));
        self.half_norms.resize(panel + 1, Lanes([0.0; PANEL]));
        for (lanes, &value) in self.panels[panel * self.width..].iter_mut().zip(point) {
            lanes.0[lane] = value;
        }
        self.half_norms[panel].0[lane] = self.half_norm(point);
        self.rows.extend_from_slice(point);
    }

    /// For each query, the nearest point within `among` that is not in the query's own range.
    pub(crate) fn nearest<'a>(
        &self,
        level: Level,
        among: Range<usize>,
        queries: impl IntoIterator<Item = (&'a [f32], Range<usize>)>,
    ) -> Vec<Nearest> {
        let search = |(query, skipped)| Search {
            query,
            skipped,
            half_norm: self.half_norm(query),
            nearest: Nearest { point: 0, squared_distance: f64::INFINITY },
            bar: f32::NEG_INFINITY,
        };
        let mut searches: Vec<_> = queries.into_iter().map(search).collect();
        let mut tiles = vec![[0.0; TILE]; searches.len().div_ceil(TILE) * self.width];
        for (index, search) in searches.iter().enumerate() {
            for (tile, &value) in tiles[index / TILE * self.width..].iter_mut().zip(search.query) {
                tile[index % TILE] = value;
            }
        }
        let panels = among.start / PANEL..among.end.div_ceil(PANEL);
        let block = (BLOCK_VALUES / PANEL / self.width).max(1);
        dispatch!(level, simd => {
            for first in panels.clone().step_by(block) {
                for (tile, searches) in tiles.chunks(self.width).zip(searches.chunks_mut(TILE)) {
                    for panel in first..panels.end.min(first + block) {
                        self.search_panel(simd, panel, &among, tile, searches);
                    }
                }
            }
        });
        searches.iter().map(|search| search.nearest).collect()
    }

    #[inline(always)]
    fn search_panel<S: Simd>(
        &self,
        simd: S,
        panel: usize,
        among: &Range<usize>,
        tile: &[[f32; TILE]],
        searches: &mut [Search<'_>],
    ) {
        let lanes = S::f32s::LEN;
        for offset in (0..PANEL).step_by(2 * lanes) {
            let products =
                multiply(simd, &self.panels[panel * self.width..][..self.width], offset, tile);
            let half_norms = pair(simd, &self.half_norms[panel], offset);
            let first = panel * PANEL + offset;
            let wanted = bits_within(among, first) & low_bits(2 * lanes);
            for (search, products) in searches.iter_mut().zip(products) {
                let far = products[0].simd_lt(half_norms[0] + search.bar).to_bitmask()
                    | products[1].simd_lt(half_norms[1] + search.bar).to_bitmask() << lanes;
                if wanted & !far != 0 {
                    for lane in set_bits(wanted & !far & !bits_within(&search.skipped, first)) {
                        self.measure(first + lane, search);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn measure(&self, point: usize, search: &mut Search<'_>) {
        let squared_distance = squared_distance(self.point(point), search.query);
        if squared_distance < search.nearest.squared_distance {
            search.nearest = Nearest { point, squared_distance };
            let reach = squared_distance * (1.0 + self.slack()) / 2.0;
            // The last term outweighs whatever underflow loses.
            search.bar = (f64::from(search.half_norm) - reach - 1e-30) as f32;
        }
    }

    /// Twice the relative error of a product in 32 bits, and of the few steps around it.
    fn slack(&self) -> f64 {
        (self.width + 8) as f64 * f64::from(f32::EPSILON)
    }

    /// A little under half the squared norm; NaN, which rules nothing out, if a product could overflow.
    fn half_norm(&self, point: &[f32]) -> f32 {
        let squared: f64 = point.iter().map(|&value| f64::from(value).powi(2)).sum();
        if squared < 1e37 { (squared * (1.0 - self.slack()) / 2.0) as f32 } else { f32::NAN }
    }
}

#[inline(always)]
fn pair<S: Simd>(simd: S, lanes: &Lanes, offset: usize) -> [S::f32s; 2] {
    let (left, right) = lanes.0[offset..][..2 * S::f32s::LEN].split_at(S::f32s::LEN);
    [S::f32s::from_slice(simd, left), S::f32s::from_slice(simd, right)]
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    panel: &[Lanes],
    offset: usize,
    tile: &[[f32; TILE]],
) -> [[S::f32s; 2]; TILE] {
    let mut sums = [[S::f32s::splat(simd, 0.0); 2]; TILE];
    for (points, queries) in panel.iter().zip(tile) {
        let points = pair(simd, points, offset);
        for (sums, &query) in sums.iter_mut().zip(queries) {
            let query = S::f32s::splat(simd, query);
            *sums = [points[0].mul_add(query, sums[0]), points[1].mul_add(query, sums[1])];
        }
    }
    sums
}

/// Bit `i` is set if `first + i` lies in `range`.
#[inline(always)]
fn bits_within(range: &Range<usize>, first: usize) -> u64 {
    low_bits(range.end.saturating_sub(first)) & !low_bits(range.start.saturating_sub(first))
}

/// Summed in one fixed order, so that every SIMD level gives the same bits.
#[inline(always)]
fn squared_distance(left: &[f32], right: &[f32]) -> f64 {
    let square = |left: f32, right: f32| (f64::from(left) - f64::from(right)).powi(2);
    let ((left, left_tail), (right, right_tail)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..8 {
            sums[lane] += square(left[lane], right[lane]);
        }
    }
    let tail = left_tail.iter().zip(right_tail).map(|(&left, &right)| square(left, right));
    sums.into_iter().chain(tail).sum()
}
