//! One `.npy` array, as `numpy.lib.format` describes it.
//!
//! The header is parsed here because `npyz` trusts its length and the product of its sizes.

use std::io::Read;

use half::f16;

use crate::files::{damaged, explain};
use crate::limits;
use crate::text::quoted;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own default limit.
const MAX_HEADER_BYTES: usize = 10_000;
const MAX_ELEMENT_BYTES: usize = 4096;
const ELEMENTS_PER_READ: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Utf32,
    Bytes,
}

/// NumPy's `dtype`.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub(super) kind: Kind,
    pub(super) size: usize,
    big_endian: bool,
}

pub(super) struct Header {
    pub(super) element: Element,
    pub(super) shape: Vec<usize>,
    /// The first axis varies fastest.
    pub(super) fortran_order: bool,
    pub(super) bytes: u64,
}

impl Header {
    /// Reads the header of a file of `file_size` bytes, and checks that its values fill the rest.
    pub(super) fn read(input: &mut dyn Read, file_size: u64) -> Result<Self, String> {
        let mut take = |count| {
            let mut bytes = vec![0; count];
            input.read_exact(&mut bytes).map(|()| bytes).map_err(explain)
        };
        let length_bytes = match take(8)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ => return Err(damaged("it is not .npy of version 1 to 3")),
        };
        let length = take(length_bytes)?.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
        if length > MAX_HEADER_BYTES {
            return Err(damaged(format!("its header claims {length} bytes")));
        }
        let header = Self::parse(&String::from_utf8_lossy(&take(length)?))?;
        if header.bytes.checked_add((8 + length_bytes + length) as u64) != Some(file_size) {
            return Err(damaged(format!("its size does not fit shape {:?}", header.shape)));
        }
        limits::check_bytes("is too large: it", header.bytes, limits::EXPANDED_BYTES)
            .map_err(|cause| cause + "; split it")?;
        Ok(header)
    }

    /// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (20, 28, 28), }`.
    fn parse(text: &str) -> Result<Self, String> {
        let unreadable = || damaged("its header cannot be read");
        let text = text.replace('"', "'").replace(' ', "");
        let value = |key, end: &[char]| {
            let (_, rest) = text.split_once(key).ok_or_else(unreadable)?;
            rest.split_once(end).map(|(value, _)| value).ok_or_else(unreadable)
        };
        let element = Element::parse(value("'descr':", &[',', '}'])?.trim_matches('\''))?;
        let fortran_order = match value("'fortran_order':", &[',', '}'])? {
            "True" => true,
            "False" => false,
            _ => return Err(unreadable()),
        };
        // Python 2 wrote `28L`.
        let sizes = value("'shape':(", &[')'])?.split_terminator(',');
        let shape = sizes.map(|size| size.trim_end_matches('L').parse().map_err(|_| unreadable()));
        let shape: Vec<usize> = shape.collect::<Result<_, _>>()?;
        let product = |sum: u64, &size: &usize| sum.checked_mul(size as u64);
        let bytes = shape.iter().try_fold(element.size as u64, product).ok_or_else(unreadable)?;
        Ok(Self { element, shape, fortran_order, bytes })
    }

    /// Passes all values to `visit`, a run of whole elements at a time, and verifies the checksum.
    pub(super) fn read_runs(
        &self,
        input: &mut dyn Read,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<(), String> {
        let mut buffer = vec![0; self.element.size * ELEMENTS_PER_READ];
        let mut left = self.bytes;
        while left > 0 {
            let length = left.min(buffer.len() as u64);
            let run = &mut buffer[..length as usize];
            input.read_exact(run).map_err(explain)?;
            visit(run);
            left -= length;
        }
        // The zip reader compares checksums only on meeting the end.
        match input.read(&mut [0]).map_err(explain)? {
            0 => Ok(()),
            _ => Err(damaged("it is longer than the archive says")),
        }
    }

    /// Passes each value to `visit` in stored order.
    pub(super) fn read_numbers(
        &self,
        input: &mut dyn Read,
        mut visit: impl FnMut(f64),
    ) -> Result<(), String> {
        let element = self.element;
        self.read_runs(input, &mut |run| {
            run.chunks_exact(element.size).for_each(|bytes| visit(element.number(bytes)));
        })
    }
}

impl Element {
    fn parse(descr: &str) -> Result<Self, String> {
        let size = descr.get(2..).and_then(|size| size.parse::<usize>().ok());
        let (kind, size) = match (descr.get(1..2), size) {
            (Some("b"), Some(1)) => (Kind::Bool, 1),
            (Some("u"), Some(size @ (1 | 2 | 4 | 8))) => (Kind::Unsigned, size),
            (Some("i"), Some(size @ (1 | 2 | 4 | 8))) => (Kind::Signed, size),
            (Some("f"), Some(size @ (2 | 4 | 8))) => (Kind::Float, size),
            (Some("U"), Some(size @ 1..)) if size <= MAX_ELEMENT_BYTES / 4 => {
                (Kind::Utf32, 4 * size)
            }
            (Some("S"), Some(size @ 1..=MAX_ELEMENT_BYTES)) => (Kind::Bytes, size),
            (Some("O"), _) => {
                return Err("holds pickled objects; save it with a numeric or `str` dtype".into());
            }
            _ => return Err(format!("has dtype {}; save it as integers or floats", quoted(descr))),
        };
        Ok(Self { kind, size, big_endian: descr.starts_with('>') })
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self.kind, Kind::Utf32 | Kind::Bytes)
    }

    fn bits(self, bytes: &[u8]) -> u64 {
        let shift_in = |bits, &byte| bits << 8 | u64::from(byte);
        if self.big_endian {
            bytes.iter().fold(0, shift_in)
        } else {
            bytes.iter().rfold(0, shift_in)
        }
    }

    fn number(self, bytes: &[u8]) -> f64 {
        let bits = self.bits(bytes);
        match (self.kind, self.size) {
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64(),
            (Kind::Float, 4) => f64::from(f32::from_bits(bits as u32)),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, size) => {
                let unused = 64 - 8 * size;
                (((bits << unused) as i64) >> unused) as f64
            }
            _ => bits as f64,
        }
    }

    pub(super) fn text(self, bytes: &[u8]) -> String {
        let text: String = if self.kind == Kind::Utf32 {
            let decode = |bytes| char::from_u32(self.bits(bytes) as u32);
            bytes
                .chunks_exact(4)
                .map(|c| decode(c).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        } else {
            String::from_utf8_lossy(bytes).into_owned()
        };
        text.trim_end_matches('\0').trim().to_owned()
    }
}
