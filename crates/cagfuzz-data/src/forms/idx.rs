//! IDX, the format of MNIST: two zero bytes, a type, a rank, big-endian sizes, then the values.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, ImageShape, Result};
use flate2::bufread::MultiGzDecoder;

use super::folder::list;
use crate::files::{folder_of, name_of, start_of, unreadable};
use crate::labels::Labels;
use crate::limits;
use crate::source::{Held, Source};
use crate::text::{listed, simplified};

const UNSIGNED_BYTE: u8 = 0x08;
const BEST_DEFLATE_RATIO: u64 = 1032;
pub(super) const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];

pub(super) fn open(path: &Path) -> Result<Source> {
    let refuse = |cause: String| Error::file(path, cause);
    let file = IdxFile::open(path)?;
    let (count, shape) = match file.sizes[..] {
        [count, height, width] => (count, ImageShape::new(1, height, width)),
        [count, height, width, channels] => (count, ImageShape::new(channels, height, width)),
        _ => return Err(refuse(format!("holds an array of sizes {:?}, not images", file.sizes))),
    };
    let shape = shape.map_err(|cause| refuse(format!("has a damaged IDX header: {cause}")))?;
    let stored = count as u64 * shape.values() as u64;
    if stored > file.most_bytes {
        return Err(refuse(format!(
            "is cut short: its header promises {count} images of {shape}, more than the file can \
             hold; copy or download it again"
        )));
    }
    limits::check_array(count, stored, 0).map_err(|cause| Error::file(path, cause))?;
    let beside = labels_beside(path)?;
    let labels = beside.as_ref().map_or(Ok(Labels::none()), |file| read_labels(file, count))?;
    let paths = [path.into()].into_iter().chain(beside).collect();

    let path = path.to_owned();
    let images = Held::new(&path.clone(), count, shape, move |positions| {
        let size = shape.values() as u64;
        limits::check_array(count, stored, positions.len() as u64 * size)
            .map_err(|cause| Error::file(&path, cause))?;
        let kept = positions.iter().map(|&at| (at as u64 * size, size));
        IdxFile::open(&path)?.read_values(stored, kept)
    });
    Ok(Source { images, labels, paths, notes: Vec::new() })
}

/// The rank, if the file is IDX once any gzip is undone.
pub(super) fn rank(path: &Path) -> Option<u8> {
    match read_word(&mut unzipped(path).ok()?).ok()? {
        [0, 0, 0x08 | 0x09 | 0x0B..=0x0E, rank @ 1..=4] => Some(rank),
        _ => None,
    }
}

fn read_labels(path: &Path, images: usize) -> Result<Labels> {
    let file = IdxFile::open(path)?;
    if file.sizes != [images] {
        let sizes: Vec<_> = file.sizes.iter().map(usize::to_string).collect();
        let sizes = sizes.join("x");
        let cause = format!("has {sizes} labels for {images} images; put the matching file here");
        return Err(Error::file(path, cause));
    }
    let labels = file.read_values(images as u64, [(0, images as u64)])?;
    Ok(Labels::numbers(labels.into_iter().map(usize::from), Vec::new()))
}

/// The file that is named like the images, but for `labels` and `idx1`.
///
/// Only a file that does not follow that convention may go without labels.
fn labels_beside(images: &Path) -> Result<Option<PathBuf>> {
    let key = |path: &Path| {
        let name = simplified(&name_of(path));
        let noise = ["gz", "ubyte", "idx1", "idx3", "idx4", "idx"];
        noise.iter().fold(name, |name, noise| name.replace(noise, ""))
    };
    let own = key(images);
    let wanted = own.replace("image", "label");
    let mut beside = list(folder_of(images))?.files;
    beside.retain(|file| file.is_file() && name_of(file) != name_of(images));
    let named = beside.iter().filter(|file| wanted != own && key(file) == wanted);
    // A damaged file is chosen last, but chosen, so that its damage is reported.
    if let Some(labels) = named.min_by_key(|file| rank(file) != Some(1)) {
        return Ok(Some(labels.clone()));
    }
    let others: Vec<_> = beside.iter().filter(|file| rank(file) == Some(1)).collect();
    let cause = if wanted != own {
        let name = name_of(images).to_lowercase().replace("image", "label").replace("idx3", "idx1");
        format!(
            "has no labels file `{name}` beside it; put it there, or take `images` out of this \
             file's name to use it unlabelled"
        )
    } else if others.is_empty() {
        return Ok(None);
    } else {
        format!(
            "lies beside IDX labels ({}) that may not be its own; \
             name the pair `NAME-images` and `NAME-labels`",
            listed(others.iter().map(|file| name_of(file)))
        )
    };
    Err(Error::file(images, cause))
}

/// An IDX file whose header has been read.
struct IdxFile<'a> {
    path: &'a Path,
    sizes: Vec<usize>,
    /// What the file's length allows for.
    most_bytes: u64,
    values: Box<dyn Read>,
}

impl<'a> IdxFile<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let mut values = unzipped(path).map_err(unreadable(path))?;
        let [0, 0, kind, rank] = read_word(&mut values).map_err(unreadable(path))? else {
            return Err(Error::file(path, "is not an IDX file; copy or download it again"));
        };
        if kind != UNSIGNED_BYTE {
            let cause = format!("holds IDX type {kind:#04x}; save it as unsigned bytes (0x08)");
            return Err(Error::file(path, cause));
        }
        let sizes = (0..rank).map(|_| Ok(u32::from_be_bytes(read_word(&mut values)?) as usize));
        let sizes = sizes.collect::<io::Result<_>>().map_err(unreadable(path))?;
        let length = path.metadata().map_err(unreadable(path))?.len();
        let is_zipped = start_of(path).map_err(unreadable(path))?.starts_with(GZIP_MAGIC);
        let most_bytes = length.saturating_mul(if is_zipped { BEST_DEFLATE_RATIO } else { 1 });
        Ok(Self { path, sizes, most_bytes, values })
    }

    /// The `kept` parts of `stored` bytes, each a start and a length, in ascending order.
    ///
    /// The rest is read too, to check length and checksum.
    fn read_values(
        self,
        stored: u64,
        kept: impl IntoIterator<Item = (u64, u64)>,
    ) -> Result<Vec<u8>> {
        let (mut values, mut bytes) = (self.values.take(stored + 1), Vec::new());
        let read = || {
            let mut next = 0;
            for (start, length) in kept {
                io::copy(&mut values.by_ref().take(start - next), &mut io::sink())?;
                values.by_ref().take(length).read_to_end(&mut bytes)?;
                next = start + length;
            }
            io::copy(&mut values, &mut io::sink())
        };
        read().map_err(unreadable(self.path))?;
        let found = stored + 1 - values.limit();
        if found == stored {
            return Ok(bytes);
        }
        let cause = if found < stored {
            format!(
                "is cut short: its header promises {stored} bytes of values, and {found} follow"
            )
        } else {
            format!("is damaged: more follows the {stored} bytes that its header promises")
        };
        Err(Error::file(self.path, cause + "; copy or download it again"))
    }
}

fn unzipped(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    let is_zipped = file.fill_buf()?.starts_with(GZIP_MAGIC);
    Ok(if is_zipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

fn read_word(input: &mut impl Read) -> io::Result<[u8; 4]> {
    let mut word = [0; 4];
    input.read_exact(&mut word).map(|()| word)
}
