//! Images that are labelled with boxes.

mod coco;
mod yolo;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Dataset, Error, Fingerprint, ImageShape, Loaded, Object, Rect, Result, Sample, Truth,
};
use rayon::prelude::*;

use crate::files::folder_of;
use crate::labels::Labels;
use crate::pixels::size_of;
use crate::source::{Files, Source};
use crate::text::{read_text, start_of_text};
use crate::{Resize, limits};

pub use yolo::yolo_class_names;

/// The longest side that pictures are kept at where no size is asked for. Detectors seldom work at more.
const LONGEST_SIDE: usize = 1333;
/// How far a box may reach past its image, as a share of the side. Tools round, and Ultralytics allows this much.
const OVERHANG: f32 = 0.01;
/// If more than one image in so many has boxes that do not fit it, it is the file that is wrong.
const MISFITS_ONE_IN: usize = 10;

/// Whether `path` is COCO's JSON or YOLO's YAML.
pub fn holds_boxes(path: &Path) -> bool {
    match extension(path).as_str() {
        "yaml" | "yml" => true,
        // JSON Lines are saved under this name too.
        "json" => path.is_file() && start_of_text(path).is_ok_and(|text| !is_json_lines(&text)),
        _ => false,
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_json_lines(text: &str) -> bool {
    let first = serde_json::from_str::<BTreeMap<String, serde::de::IgnoredAny>>(
        text.trim_start().lines().next().unwrap_or_default(),
    );
    first.is_ok_and(|keys| !keys.contains_key("annotations") && !keys.contains_key("images"))
}

/// A data set as its files state it.
pub(crate) struct Annotations {
    classes: BTreeMap<usize, String>,
    images: Vec<Annotated>,
    /// Whether boxes and areas are shares of their image, and not pixels.
    relative: bool,
    /// How a box is written, for a user whose boxes do not fit.
    convention: &'static str,
    paths: BTreeSet<PathBuf>,
}

struct Annotated {
    file: PathBuf,
    /// Its width and height, if they are stated.
    size: Option<[usize; 2]>,
    objects: Vec<Object>,
    columns: BTreeMap<String, String>,
}

impl Annotations {
    pub(crate) fn read(path: &Path, image_folder: Option<&Path>, limit: usize) -> Result<Self> {
        let read = if extension(path) == "json" { coco::read } else { yolo::read };
        let mut own = read(&read_text(path)?, path, image_folder, limit)
            .map_err(|cause| Error::file(path, cause))?;
        if let Some(class) = own.classes.keys().find(|&&class| class >= limits::CLASSES) {
            return Err(Error::file(
                path,
                format!("has a class {class}, and the limit is {}", limits::CLASSES - 1),
            ));
        }
        own.paths.extend(own.images.iter().map(|image| folder_of(&image.file).to_owned()));
        own.paths.remove(folder_of(path));
        own.paths.insert(path.into());
        Ok(own)
    }

    pub(crate) fn source(&self) -> Source {
        let headings = BTreeSet::from_iter(self.images.iter().flat_map(|own| own.columns.keys()));
        let column = |heading: &String| {
            let cells =
                self.images.iter().map(|own| own.columns.get(heading).cloned().unwrap_or_default());
            (heading.clone(), cells.collect())
        };
        let files = self.images.iter().map(|own| own.file.clone()).collect();
        Source {
            images: Box::new(Files { files, columns: headings.into_iter().map(column).collect() }),
            labels: Labels::none(),
            paths: self.paths.iter().cloned().collect(),
            notes: Vec::new(),
        }
    }

    /// Puts the boxes where `resize` puts the pictures, in `shape` or else in a frame that holds them all. `open` delivers those.
    pub(crate) fn placed(
        self,
        path: &Path,
        (shape, resize): (Option<ImageShape>, Resize),
        open: impl FnOnce(ImageShape, Source) -> Result<Box<dyn Dataset>>,
    ) -> Result<Box<dyn Dataset>> {
        let sizes: Vec<_> = self.images.par_iter().map(|own| size_of(&own.file)).collect();
        let longest = |axis: usize| {
            sizes.iter().flatten().map(|size| size[axis]).max().unwrap_or(1).min(LONGEST_SIDE)
        };
        let frame = shape.map_or_else(|| ImageShape::new(3, longest(1), longest(0)), Ok)?;
        let pictures = open(frame, self.source())?;
        if let Some(Err(cause)) = sizes.first().filter(|_| sizes.iter().all(Result::is_err)) {
            return Err(Error::file(
                path,
                format!("none of its images can be read; the first is {cause}"),
            )
            .advise(cagfuzz_core::advice!(
                "if they lie elsewhere, give {}",
                image_folder = "DIR"
            )));
        }
        let (mut truths, mut misfits) = (Vec::new(), BTreeMap::new());
        for (index, (image, size)) in self.images.iter().zip(sizes).enumerate() {
            // One that cannot be read is named when it is loaded.
            let Ok(size) = size else {
                truths.push(Truth::default());
                continue;
            };
            let picture = resize.window(size, frame)?.rect();
            truths.push(self.truth(image, size, picture).unwrap_or_else(|cause| {
                misfits.insert(index, format!("{}: {cause}", image.file.display()));
                Truth::default()
            }));
        }
        let found = misfits.values().next().map(|first| {
            format!(
                "The boxes of {} of {} images do not fit them, as in {first}",
                misfits.len(),
                truths.len()
            )
        });
        match found {
            Some(found) if MISFITS_ONE_IN * misfits.len() > truths.len() => {
                Err(Error::file(path, format!("{found}. {}", self.convention)))
            }
            _ if truths.iter().all(|own| own.counted().next().is_none()) => Err(Error::file(
                path,
                format!("has no object in the {} images that are read", truths.len()),
            )),
            found => {
                let notes = Vec::from_iter(found.map(|found| found + ". They are left out."));
                Ok(Box::new(WithBoxes { pictures, classes: self.classes, truths, misfits, notes }))
            }
        }
    }

    fn truth(&self, image: &Annotated, size: [usize; 2], picture: Rect) -> Result<Truth, String> {
        if let Some([width, height]) = image.size.filter(|&stated| stated != size) {
            let turned =
                if [height, width] == size { " once its EXIF orientation is applied" } else { "" };
            return Err(format!(
                "it is {} by {} pixels{turned}, and its boxes are for {width} by {height}",
                size[0], size[1]
            ));
        }
        let size = size.map(|side| side as f32);
        let (sides, unit) = if self.relative { ([1.0; 2], size[0] * size[1]) } else { (size, 1.0) };
        let fits = |Rect(edges): Rect| {
            (0..2).all(|axis| {
                let slack = (OVERHANG * sides[axis]).max(sides[axis] / size[axis]);
                -slack <= edges[axis]
                    && edges[axis] <= edges[axis + 2]
                    && edges[axis + 2] <= sides[axis] + slack
            })
        };
        if let Some(Object { class, rect: Rect([left, top, right, bottom]), .. }) =
            image.objects.iter().find(|own| !fits(own.rect))
        {
            return Err(format!(
                "its `{}`, from ({left}, {top}) to ({right}, {bottom}), lies outside the image, which ends at ({}, {})",
                self.classes[class], sides[0], sides[1]
            ));
        }
        let scale = [0, 1].map(|axis| picture.size()[axis] / sides[axis]);
        let placed = |own: &Object| Object {
            rect: own.rect.placed(scale, [picture.0[0], picture.0[1]]),
            area: own.area * unit,
            ..*own
        };
        Ok(Truth {
            objects: image.objects.iter().map(placed).collect(),
            picture,
            pixel_area: size[0] * size[1] / picture.area() as f32,
            ..Truth::default()
        })
    }
}

struct WithBoxes {
    pictures: Box<dyn Dataset>,
    classes: BTreeMap<usize, String>,
    truths: Vec<Truth>,
    /// Why each image that is left out is.
    misfits: BTreeMap<usize, String>,
    notes: Vec<String>,
}

impl Dataset for WithBoxes {
    fn len(&self) -> usize {
        self.truths.len()
    }

    fn shape(&self) -> ImageShape {
        self.pictures.shape()
    }

    fn label(&self, _: usize) -> Option<usize> {
        None
    }

    fn class_name(&self, class: usize) -> Option<&str> {
        self.classes.get(&class).map(String::as_str)
    }

    fn box_classes(&self) -> Option<&BTreeMap<usize, String>> {
        Some(&self.classes)
    }

    fn truth(&self, index: usize) -> Option<Truth> {
        self.truths.get(index).cloned()
    }

    fn sample(&self, index: usize) -> Sample {
        self.pictures.sample(index)
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.pictures.paths()
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn contents(&self) -> Result<Fingerprint> {
        self.pictures.contents()
    }

    fn load(&self, indices: &[usize]) -> Result<Loaded> {
        let (misfits, sound): (Vec<usize>, Vec<_>) =
            indices.iter().partition(|index| self.misfits.contains_key(index));
        let mut loaded = self.pictures.load(&sound)?;
        misfits.into_iter().for_each(|index| loaded.skip(index, &self.misfits[&index]));
        Ok(loaded)
    }
}
