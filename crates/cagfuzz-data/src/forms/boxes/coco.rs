//! COCO's `instances.json`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Object, Rect, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{Annotated, Annotations};
use crate::forms::manifest::finder::{Finder, locate};
use crate::labels::whole_number;
use crate::text::quoted;

const CONVENTION: &str = "A `bbox` is left, top, width and height, in pixels";
/// An image's other keys are the user's own columns.
const STANDARD_KEYS: [&str; 4] = ["license", "coco_url", "flickr_url", "date_captured"];

#[derive(Deserialize)]
struct File {
    images: Vec<Image>,
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash, Clone, Debug)]
#[serde(from = "Value")]
enum Id {
    Number(usize),
    Text(String),
}

/// pandas writes 7 as `7.0`.
impl From<Value> for Id {
    fn from(value: Value) -> Self {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        whole_number(&text).map_or(Self::Text(text), Self::Number)
    }
}

impl Id {
    fn class(self) -> Result<usize> {
        match self {
            Self::Number(class) => Ok(class),
            Self::Text(_) => {
                Err(Error::invalid(format!("has the category {self}, whose id is no whole number")))
            }
        }
    }
}

#[derive(Deserialize)]
struct Image {
    id: Id,
    file_name: String,
    width: Option<f64>,
    height: Option<f64>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Id,
    category_id: Option<Id>,
    #[serde(default)]
    bbox: Vec<f64>,
    area: Option<f32>,
    #[serde(default)]
    iscrowd: Value,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => quoted(text).fmt(f),
        }
    }
}

pub(super) fn read(
    text: &str,
    path: &Path,
    image_folder: Option<&Path>,
    limit: usize,
) -> Result<Annotations> {
    let File { mut images, annotations, categories } =
        serde_json::from_str(text).map_err(|cause| {
            Error::context("is not COCO's JSON of images, annotations and categories", cause)
        })?;
    let mut classes = BTreeMap::new();
    for Category { id, name } in categories {
        let id = id.class()?;
        if classes.insert(id, name.clone()).is_some_and(|other| other != name) {
            return Err(Error::invalid(format!("has two categories with the id {id}")));
        }
    }
    // As pycocotools has them, which settles ties between scores.
    images.sort_by(|a, b| a.id.cmp(&b.id));
    if let Some(pair) = images.windows(2).find(|pair| pair[0].id == pair[1].id) {
        return Err(Error::invalid(format!("has two images with the id {}", pair[0].id)));
    }
    if annotations
        .iter()
        .flat_map(|own| &own.bbox)
        .copied()
        .reduce(f64::max)
        .is_some_and(|most| most <= 1.0)
    {
        return Err(Error::invalid(format!("has boxes from 0 to 1. {CONVENTION}")));
    }
    let mut objects =
        HashMap::<_, Vec<_>>::from_iter(images.iter().map(|own| (own.id.clone(), Vec::new())));
    for Annotation { image_id, category_id, bbox, area, iscrowd } in annotations {
        let refusal =
            |cause: &str| Error::invalid(format!("an annotation of image {image_id} {cause}"));
        let (Some(class), &[left, top, width, height]) =
            (category_id.map(Id::class).transpose()?, &bbox[..])
        else {
            return Err(refusal(
                "lacks a `category_id` or a `bbox` of four numbers. Only boxes are tested: segmentation and captions are not supported",
            ));
        };
        if !classes.contains_key(&class) {
            return Err(refusal(&format!("has the category {class}, which `categories` lacks")));
        }
        objects.get_mut(&image_id).ok_or_else(|| refusal("is of none of the `images`"))?.push(
            Object {
                class,
                rect: Rect([left, top, left + width, top + height].map(|edge| edge as f32)),
                area: area.unwrap_or((width * height) as f32),
                crowd: iscrowd == true || iscrowd == "1" || iscrowd.as_f64() == Some(1.0),
                visible: 1.0,
            },
        );
    }
    let folder = folder(
        path,
        image_folder,
        &Vec::from_iter(images.iter().map(|own| own.file_name.as_str())),
    )?;
    let annotated = |Image { id, file_name, width, height, others }| {
        let cell = |(key, value): (String, Value)| match value {
            _ if STANDARD_KEYS.contains(&key.as_str()) => None,
            Value::String(text) => Some((key, text)),
            Value::Number(_) | Value::Bool(_) => Some((key, value.to_string())),
            _ => None,
        };
        Annotated {
            file: locate(&folder, &file_name),
            size: width.zip(height).map(|(width, height)| [width as usize, height as usize]),
            objects: objects.remove(&id).unwrap_or_default(),
            columns: others.into_iter().filter_map(cell).collect(),
        }
    };
    let images = images.into_iter().take(limit).map(annotated).collect();
    Ok(Annotations {
        classes,
        images,
        relative: false,
        convention: CONVENTION,
        paths: BTreeSet::new(),
    })
}

/// As for a manifest, or as COCO itself has it: `annotations/instances_val2017.json` is for `val2017` or `images/val2017`.
fn folder(path: &Path, given: Option<&Path>, names: &[&str]) -> Result<PathBuf> {
    let (finder, stem) =
        (Finder::new(path, given)?, path.file_stem().unwrap_or_default().to_string_lossy());
    let (found, split) = (finder.folder(names)?, stem.rsplit('_').next().unwrap_or_default());
    let above = finder
        .home()
        .parent()
        .filter(|_| finder.home().file_name().is_some())
        .map_or(finder.home().join(".."), Path::to_owned);
    let usual = [above.join(split), above.join("images").join(split), above.join("images")];
    let mut all =
        [found.to_owned()].into_iter().chain(usual.into_iter().filter(|_| given.is_none()));
    Ok(all
        .find(|folder| names.iter().take(100).any(|name| locate(folder, name).is_file()))
        .unwrap_or(found.into()))
}
