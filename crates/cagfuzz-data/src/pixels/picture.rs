use std::borrow::Cow;

/// One upright 8-bit image of any size, grey or RGB, ordered by row, column, then channel.
pub(crate) struct Picture<'a> {
    pub(crate) channels: usize,
    pub(crate) height: usize,
    pub(crate) width: usize,
    pub(crate) bytes: Cow<'a, [u8]>,
}

impl Picture<'_> {
    pub(super) fn with_channels(self, channels: usize) -> Self {
        let bytes = match (self.channels, channels) {
            (3, 1) => self.bytes.as_chunks().0.iter().map(luma).collect(),
            (1, 3) => self.bytes.iter().flat_map(|&grey| [grey; 3]).collect(),
            _ => return self,
        };
        Self { channels, bytes, ..self }
    }
}

/// BT.601 weights, as in Pillow, OpenCV and torchvision. The `image` crate uses other ones.
fn luma(&[red, green, blue]: &[u8; 3]) -> u8 {
    let weighted = 299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue);
    ((weighted + 500) / 1000) as u8
}
