//! Notices JPEG files that were cut short, which the decoder would fill with grey.

const END_OF_IMAGE: u8 = 0xD9;

/// Whether the markers (ITU-T T.81, annex B) lead to an end of image.
///
/// Looking at the last bytes would not do: cameras append data, and thumbnails have ends too.
pub(super) fn is_complete(mut rest: &[u8]) -> bool {
    while let Some(marker) = rest.iter().position(|&byte| byte == 0xFF) {
        rest = &rest[marker + 1..];
        match *rest {
            [END_OF_IMAGE, ..] => return true,
            // A stuffed byte, padding, or a marker that has no length.
            [0x00 | 0x01 | 0xD0..=0xD8 | 0xFF, ..] => {}
            [_, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest = rest.get(1 + length..).unwrap_or_default();
            }
            _ => break,
        }
    }
    false
}
