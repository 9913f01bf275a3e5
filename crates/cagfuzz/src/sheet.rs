use std::path::Path;

use cagfuzz_core::{Error, ImageBatch, ImageShape, Result};

/// Small images are enlarged, and large ones thinned, to about this many pixels a side.
const TILE_SIDE: (usize, usize) = (84, 256);
const GAP: usize = 4;
const BACKGROUND: u8 = 128;

/// A grid of images in one PNG file, for judging mutants by eye.
#[derive(Debug, Clone)]
pub struct ContactSheet {
    tiles: ImageBatch,
    columns: usize,
}

impl ContactSheet {
    /// Lays `tiles` out left to right, `columns` to a row.
    pub fn new(tiles: ImageBatch, columns: usize) -> Result<Self> {
        if tiles.is_empty() || columns == 0 {
            return Err(Error::invalid("a contact sheet needs at least one image and one column"));
        }
        Ok(Self { columns: columns.min(tiles.len()), tiles })
    }

    /// Writes the sheet as a PNG file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (shape, bytes) = self.draw()?;
        cagfuzz_data::write_png(path.as_ref(), shape, &bytes)
    }

    /// Whether the file at `path` is a sheet, which its grey frame gives away.
    #[cfg(feature = "store")]
    pub fn is_in(path: &Path) -> bool {
        image::open(path).is_ok_and(|sheet| {
            let sheet = sheet.into_luma8();
            let frame = sheet.rows().take(GAP).chain(sheet.rows().rev().take(GAP));
            frame.flatten().all(|pixel| pixel.0 == [BACKGROUND])
        })
    }

    fn draw(&self) -> Result<(ImageShape, Vec<u8>)> {
        let source = self.tiles.shape();
        let channels = source.channels();
        let longest = source.height().max(source.width());
        let (zoom, thinning) = (TILE_SIDE.0.div_ceil(longest), longest.div_ceil(TILE_SIDE.1));
        let [height, width] =
            [source.height(), source.width()].map(|side| (side * zoom).div_ceil(thinning));
        let rows = self.tiles.len().div_ceil(self.columns);
        let sheet = ImageShape::new(
            channels,
            rows * (height + GAP) + GAP,
            self.columns * (width + GAP) + GAP,
        )?;

        let mut bytes = vec![BACKGROUND; sheet.values()];
        for (place, tile) in self.tiles.iter().enumerate() {
            let (top, left) = (
                GAP + place / self.columns * (height + GAP),
                GAP + place % self.columns * (width + GAP),
            );
            for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
                let from = (y * thinning / zoom * source.width() + x * thinning / zoom) * channels;
                let to = ((top + y) * sheet.width() + left + x) * channels;
                bytes[to..][..channels].copy_from_slice(&tile[from..][..channels]);
            }
        }
        Ok((sheet, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_are_enlarged_and_placed_row_by_row() {
        let tiles =
            ImageBatch::new(ImageShape::new(1, 1, 2).unwrap(), vec![1, 2, 3, 4, 5, 6]).unwrap();
        let (shape, bytes) = ContactSheet::new(tiles, 2).unwrap().draw().unwrap();
        assert_eq!(shape, ImageShape::new(1, 2 * 42 + 3 * GAP, 2 * 84 + 3 * GAP).unwrap());
        let line = |y: usize| [20, 60, 110, 150].map(|x| bytes[y * shape.width() + x]);
        assert_eq!([line(20), line(70)], [[1, 2, 3, 4], [5, 6, BACKGROUND, BACKGROUND]]);
    }

    #[test]
    fn large_tiles_are_thinned() {
        let shape = ImageShape::new(3, 1, 1001).unwrap();
        let sheet = ContactSheet::new(ImageBatch::new(shape, vec![0; 3003]).unwrap(), 9).unwrap();
        assert_eq!(
            sheet.draw().unwrap().0,
            ImageShape::new(3, 1 + 2 * GAP, 251 + 2 * GAP).unwrap()
        );
    }
}
