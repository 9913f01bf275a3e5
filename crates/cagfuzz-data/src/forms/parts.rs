//! One data set in several files: CIFAR's batches, or Parquet shards.

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result, Sample};

use super::folder::{Listing, list};
use super::npz;
use super::sniff::{Form, sniff};
use crate::files::{folder_of, name_of};
use crate::labels::Labels;
use crate::source::{Images, Source, Stored, fetch_by_part};
use crate::text::listed;

/// The files whose names fit that of `pattern`, in which `*` stands for any text.
pub(super) fn matching(pattern: &Path) -> Result<Vec<PathBuf>> {
    let wanted = name_of(pattern);
    let mut files = list(folder_of(pattern))?.files;
    files.retain(|file| fits(&name_of(file), &wanted));
    if files.is_empty() {
        return Err(Error::file(pattern, "matches no file; check the pattern"));
    }
    Ok(in_numeric_order(files))
}

fn fits(name: &str, pattern: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or(""), pieces.next_back().unwrap_or(""));
    let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

/// The data files of a folder that has no images, if they are plainly one data set.
pub(super) fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let Listing { files, folders } = list(folder)?;
    let (forms, parts): (Vec<_>, Vec<_>) = files
        .iter()
        .filter_map(|file| Some((sniff(file).ok()?, file.clone())))
        .filter(|(form, _)| !matches!(form, Form::Manifest | Form::IdxLabels))
        .filter(|(form, file)| *form != Form::Npy || npz::may_hold_images(file))
        .unzip();
    let series = |file: &PathBuf| name_of(file).replace(|c: char| c.is_ascii_digit(), "");
    let cause = match (&forms[..], parts.first()) {
        ([_], _) => return Ok(parts),
        ([Form::Cifar(_) | Form::Parquet, ..], Some(first))
            if parts.iter().all(|part| series(part) == series(first)) =>
        {
            // From all files, so that a part too damaged to be recognised is reported.
            let parts = files.into_iter().filter(|file| series(file) == series(first));
            return Ok(in_numeric_order(parts.collect()));
        }
        (_, Some(_)) => format!(
            "holds several data files ({}); pass one, or a quoted pattern such as \
             'data_batch_*.bin' or 'train-*.parquet'",
            listed(parts.iter().map(|part| name_of(part)))
        ),
        _ if files.is_empty() && folders.is_empty() => "holds no images: it is empty".into(),
        _ => format!(
            "holds no images, only {}; pass the data file itself, or a folder of images",
            listed(folders.iter().chain(&files).map(|entry| name_of(entry)))
        ),
    };
    Err(Error::file(folder, cause))
}

/// Puts `part_2` before `part_10`.
fn in_numeric_order(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.sort_by_cached_key(|file| {
        let name = name_of(file);
        let stem = name.split(|c: char| c.is_ascii_digit()).next().unwrap_or("").to_owned();
        let digits = name[stem.len()..].bytes().take_while(u8::is_ascii_digit).count();
        (stem, digits, name)
    });
    files
}

/// Reads the files one after another as one data set.
pub(super) fn join(files: &[PathBuf], open: &dyn Fn(&Path) -> Result<Source>) -> Result<Source> {
    let mut joined = Joined::default();
    let (mut labels, mut paths, mut notes) = (None::<Labels>, Vec::new(), Vec::new());
    for file in files {
        let mut part = open(file)?;
        joined.ends.push(joined.count() + part.images.count());
        joined.parts.push(part.images);
        part.paths.retain(|path| !paths.contains(path));
        paths.extend(part.paths);
        part.notes.retain(|note| !notes.contains(note));
        notes.extend(part.notes);
        if let Labels::Refused(cause) = &mut part.labels {
            *cause = Error::context(name_of(file), cause.clone());
        }
        labels = Some(match labels {
            None => part.labels,
            Some(earlier) => earlier.followed_by(part.labels).ok_or_else(|| {
                let first = name_of(&files[0]);
                Error::file(file, format!("is not labelled as `{first}` is; pass them apart"))
            })?,
        });
    }
    let labels = labels.unwrap_or_else(Labels::none);
    Ok(Source { images: Box::new(joined), labels, paths, notes })
}

#[derive(Default)]
struct Joined {
    parts: Vec<Box<dyn Images>>,
    ends: Vec<usize>,
}

impl Images for Joined {
    fn count(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    fn sample(&self, index: usize) -> Sample {
        let part = self.ends.partition_point(|&end| end <= index);
        self.parts[part].sample(index + self.parts[part].count() - self.ends[part])
    }

    fn keep(&mut self, mut positions: &[usize]) -> Result<()> {
        for (part, &end) in self.parts.iter_mut().zip(&self.ends) {
            let (own, later) = positions.split_at(positions.partition_point(|&at| at < end));
            let start = end - part.count();
            part.keep(&Vec::from_iter(own.iter().map(|at| at - start)))?;
            positions = later;
        }
        Ok(())
    }

    fn fetch(&self, indices: &[usize]) -> Vec<Stored<'_>> {
        fetch_by_part(&self.ends, indices, |part, within| self.parts[part].fetch(within))
    }
}
