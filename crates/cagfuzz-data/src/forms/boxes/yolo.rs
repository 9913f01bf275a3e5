//! YOLO's `data.yaml`, with a text file of boxes for each image.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Object, Rect, Result, advice};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{Annotated, Annotations};
use crate::files::folder_of;
use crate::forms::folder::images_under;
use crate::forms::manifest::finder::locate;
use crate::labels::whole_number;
use crate::text::{quoted, read_text};

const CONVENTION: &str = "A line is a class, and then the box's centre across and down, its width and its height, each from 0 to 1";

/// Its `download` is a script, and is never run.
#[derive(Deserialize)]
struct Description {
    #[serde(default)]
    path: Option<String>,
    #[serde(default, alias = "validation")]
    val: Value,
    #[serde(default)]
    names: Value,
    nc: Option<usize>,
}

fn from_yaml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    // A class may be called `no` or `y`.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|cause| Error::context("is not YOLO's YAML", cause.to_string()))
}

fn classes(names: &Value) -> Result<BTreeMap<usize, String>> {
    let name = |name: &Value| {
        (!name.is_null()).then(|| name.as_str().map_or_else(|| name.to_string(), String::from))
    };
    let classes = match names {
        Value::Array(all) => (0..).zip(all).map(|(class, own)| Some((class, name(own)?))).collect(),
        Value::Object(all) => {
            all.iter().map(|(class, own)| Some((whole_number(class)?, name(own)?))).collect()
        }
        _ => None,
    };
    classes.ok_or_else(|| {
        Error::invalid("its `names` are neither a list nor a name for each class number")
    })
}

/// The class names that YOLO's exporters write into a model, as in `{0: 'cat', 1: 'dog'}`.
#[doc(hidden)]
pub fn yolo_class_names(text: &str) -> Result<Vec<String>> {
    Ok(classes(&from_yaml(text)?)?.into_values().collect())
}

pub(super) fn read(
    text: &str,
    path: &Path,
    image_folder: Option<&Path>,
    limit: usize,
) -> Result<Annotations> {
    let own: Description = from_yaml(text)?;
    let classes = match own.nc.filter(|_| own.names.is_null()) {
        Some(count) => (0..count.min(crate::limits::CLASSES + 1))
            .map(|class| (class, class.to_string()))
            .collect(),
        None => classes(&own.names)?,
    };
    if let Some(count) = own.nc.filter(|&count| count != classes.len()) {
        return Err(Error::invalid(format!("has `nc: {count}`, and {} classes", classes.len())));
    }
    let mut files = files(&own, path.parent().unwrap_or(Path::new("")), image_folder)?;
    if let Some(first) =
        files.first().filter(|_| !files.iter().any(|file| labels_of(file).exists()))
    {
        return Err(Error::invalid(format!(
            "none of its images has a file of labels, such as {}",
            labels_of(first).display()
        )));
    }
    files.truncate(limit);
    let folders = BTreeSet::from_iter(files.iter().map(|file| folder_of(file)));
    let annotated = |file: &PathBuf| {
        let folder =
            (folders.len() > 1).then(|| ("folder".into(), folder_of(file).display().to_string()));
        Ok(Annotated {
            file: file.clone(),
            size: None,
            objects: objects(&labels_of(file), &classes)?,
            columns: folder.into_iter().collect(),
        })
    };
    let images =
        files.par_iter().map(annotated).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
    let paths = files.iter().map(|file| folder_of(&labels_of(file)).to_owned()).collect();
    Ok(Annotations { classes, images, relative: true, convention: CONVENTION, paths })
}

/// Those of `val`, which names folders or lists of files.
fn files(own: &Description, home: &Path, given: Option<&Path>) -> Result<Vec<PathBuf>> {
    let entries = own.val.as_array().map_or(std::slice::from_ref(&own.val), Vec::as_slice);
    let place = |entry: &str| {
        // `path` is often that of another machine, and Roboflow writes a `../` too many.
        let places = [
            locate(&home.join(own.path.as_deref().unwrap_or_default()), entry),
            locate(home, entry),
            locate(home, entry.trim_start_matches("../")),
        ];
        places.into_iter().find(|place| place.exists()).ok_or(quoted(entry))
    };
    let places: Result<Vec<_>, _> = match given {
        Some(given) => [given.into(), home.join(given)]
            .into_iter()
            .find(|own| own.is_dir())
            .map(|own| vec![own])
            .ok_or(given.display().to_string()),
        None => entries
            .iter()
            .map(|entry| entry.as_str().map_or(Err("no `val`".into()), place))
            .collect(),
    };
    let missing = |entry| {
        Error::invalid(format!("its images cannot be found at {entry}"))
            .advise(advice!("give their folder as {}", image_folder = "DIR"))
    };
    let mut files = BTreeSet::new();
    for place in places.map_err(missing)? {
        let place = PathBuf::from_iter(place.components());
        if place.is_dir() {
            files.extend(images_under(&place, Path::new("/"))?);
        } else {
            let list = read_text(&place)?;
            let lines = list.lines().map(str::trim).filter(|line| !line.is_empty());
            files
                .extend(lines.map(|line| locate(folder_of(&place), line.trim_start_matches("./"))));
        }
    }
    Ok(files.into_iter().collect())
}

/// The last folder `images` becomes `labels`. With none, the labels lie beside the image.
fn labels_of(image: &Path) -> PathBuf {
    let image = std::path::absolute(image)
        .ok()
        .filter(|_| !image.iter().any(|part| part == "images"))
        .unwrap_or(image.into());
    let mut parts = Vec::from_iter(image.iter());
    if let Some(last) = parts.iter().rposition(|&part| part == "images") {
        parts[last] = "labels".as_ref();
    }
    PathBuf::from_iter(parts).with_extension("txt")
}

/// An image with no such file has no objects.
fn objects(path: &Path, classes: &BTreeMap<usize, String>) -> Result<Vec<Object>> {
    let (text, mut objects) =
        (if path.exists() { read_text(path)? } else { String::new() }, Vec::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let refusal =
            |cause: &str| Error::file(path, format!("line {number}: {} {cause}", quoted(line)));
        let numbers: Option<Vec<f32>> =
            line.split_whitespace().map(|word| word.parse().ok()).collect();
        let [class, x, y, width, height] = match numbers.as_deref().unwrap_or_default() {
            &[class, x, y, width, height] => [class, x, y, width, height],
            [_, _, _, _, _, _, _, ..] => {
                return Err(refusal(
                    "is an outline or a pose. Only boxes are tested: segmentation is not supported",
                ));
            }
            _ => return Err(refusal(&format!("is not five numbers. {CONVENTION}"))),
        };
        let class = whole_number(&class.to_string()).filter(|class| classes.contains_key(class));
        let class = class.ok_or_else(|| refusal("has a class that `names` lacks"))?;
        let own = Object {
            class,
            rect: Rect::around([x, y], [width, height]),
            area: width * height,
            crowd: false,
            visible: 1.0,
        };
        // Ultralytics drops a repeated line too.
        if !objects.contains(&own) {
            objects.push(own);
        }
    }
    Ok(objects)
}
