//! Groups the positions of an output by the part of their window that is not padding.

use std::ops::Range;

use crate::Geometry;

/// Output positions whose windows have the same part on the image.
pub(crate) struct Region {
    pub(crate) inside: [Range<usize>; 2],
    /// For each position of each image, where that part starts in the input, and where its output goes.
    pub(crate) places: Vec<[usize; 2]>,
}

pub(crate) fn regions(geometry: &Geometry, count: usize, filters: usize) -> Vec<Region> {
    let Geometry { image, channels, stride, padding, .. } = *geometry;
    let output = geometry.output();
    let positions = output.map(|side| Vec::from_iter(0..side));
    let runs = |axis: usize| {
        positions[axis].chunk_by(move |&a, &b| geometry.inside(axis, a) == geometry.inside(axis, b))
    };
    let first =
        |axis: usize, position: usize| (position * stride[axis]).saturating_sub(padding[axis]);
    let region = |rows: &[usize], columns: &[usize]| {
        let mut places = Vec::with_capacity(count * rows.len() * columns.len());
        for (n, &y) in (0..count).flat_map(|n| rows.iter().map(move |y| (n, y))) {
            let (from, to) =
                ((n * image[0] + first(0, y)) * image[1], (n * output[0] + y) * output[1]);
            places.extend(
                columns.iter().map(|&x| [(from + first(1, x)) * channels, (to + x) * filters]),
            );
        }
        Region { inside: [geometry.inside(0, rows[0]), geometry.inside(1, columns[0])], places }
    };
    runs(0).flat_map(|rows| runs(1).map(move |columns| region(rows, columns))).collect()
}
