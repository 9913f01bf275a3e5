//! Opening a detector, and settling how it meets its data.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{Dataset, Error, ImageShape, Model, Normalization, Result, Scores, advice};
use cagfuzz_data::{ClassOrder, Resize};

use super::checking::Checking;
use super::companion::Companion;
use super::data::DataSpec;
use super::host::Host;
use super::model::ModelSpec;
use super::values::required;
use crate::ModelConfig;
use crate::detection::check::{Verdict, check};
use crate::detection::detector::{Detector, Numbering};
use crate::detection::{Description, Layout, onnx};
use crate::device::Device;

const LEAST_SCORE: f64 = 0.5;

/// A detector that has not met its data yet.
pub(super) struct Unmet<'a> {
    spec: &'a ModelSpec,
    own: Description,
}

impl<'a> Unmet<'a> {
    /// The host's detector of that name, or else the one in its file.
    pub(super) fn open(spec: &'a ModelSpec, device: Device, host: &Host<'_>) -> Result<Self> {
        if spec.arch.is_some() || spec.output.is_some() || spec.custom.0.is_some() {
            return Err(advice!(
                "{}, {} and a custom model are for classifiers, and the data has boxes",
                arch,
                output
            )
            .error());
        } else if spec.confidence.is_some_and(|own| own.0 == 0.0 || own.0 == 1.0) {
            return Err(advice!("{} is above 0 and below 1", confidence).error());
        }
        let mut own =
            match host.lent.detectors.as_ref().map(|open| open(spec)).transpose()?.flatten() {
                Some(own) => own,
                None => read(spec, device)?,
            };
        if let Some((fixed, given)) =
            own.fixed_shape.zip(spec.input_shape).filter(|(fixed, given)| fixed != given)
        {
            return Err(Error::file(&spec.file, format!("takes {fixed} images, not {given}"))
                .advise(advice!("leave {} out", input_shape)));
        }
        match (&mut own.layout, spec.scores) {
            (_, None) => {}
            (Layout::Detr { sigmoids }, Some(scores @ (Scores::Logits | Scores::Sigmoids))) => {
                let before = std::mem::replace(sigmoids, scores == Scores::Sigmoids);
                own.classes =
                    own.classes.map(|count| count + usize::from(*sigmoids) - usize::from(before));
            }
            _ => {
                return Err(advice!(
                    "of detectors, only a DETR takes {}: logits for a softmax, or sigmoids",
                    scores
                )
                .error());
            }
        }
        Ok(Self { spec, own })
    }

    /// The frame that it wants, unless any will do, and how pictures are put in that.
    pub(super) fn fit(&self) -> (Option<ImageShape>, Resize) {
        let shape = self.own.fixed_shape.or(self.spec.input_shape).or(self.own.config.input_shape);
        let stated = self.own.config.resize;
        (
            shape,
            match shape {
                None => Resize::pad(),
                Some(_) if self.own.layout.is_yolo() => stated.unwrap_or(Resize::letterbox()),
                Some(shape) if self.own.takes_any_size => stated.unwrap_or(Resize::letterbox_at(
                    shape.height().max(shape.width()).try_into().unwrap_or(u16::MAX),
                )),
                // Only a YOLO is known to have seen bars, and a DETR misplaces every box between them.
                Some(_) => Resize::stretch(),
            },
        )
    }

    /// For images in `frame` and these `classes`, which `data` says how to number.
    pub(super) fn meet(
        &self,
        frame: ImageShape,
        classes: &BTreeMap<usize, String>,
        data: &DataSpec,
    ) -> Result<Detector> {
        let (Self { spec, own }, (shape, resize)) = (self, self.fit());
        let resize = data.resize.unwrap_or(resize);
        let usual = if matches!(own.layout, Layout::Detr { .. }) {
            Normalization::imagenet()
        } else {
            Normalization::default()
        };
        let normalization =
            spec.normalization(own.config.normalization.as_ref().unwrap_or(&usual))?;
        normalization.check(shape.unwrap_or(frame))?;
        if data.class_order == Some(ClassOrder::Text) {
            return Err(advice!(
                "a detector's classes are numbers, so give {} or {}",
                class_order = "numeric",
                classes
            )
            .error());
        }
        let names = data.classes.clone().map_or(own.config.class_names.clone(), |given| given.0);
        Ok(Detector {
            own: own.clone(),
            frame,
            classes: classes.clone(),
            refit: shape
                .filter(|&shape| shape != frame || resize == Resize::stretch())
                .map(|shape| (shape, resize)),
            takes_bars: !own.takes_any_size && shape.is_some(),
            normalization,
            boxes: spec.boxes.unwrap_or(own.layout.boxes()),
            numbering: Numbering {
                names,
                closes_gaps: data.class_order.is_some(),
                offset: data.label_offset,
            },
            least_score: spec.confidence.map_or(LEAST_SCORE, |own| own.0) as f32,
            remembered: Arc::default(),
        })
    }

    /// As [`meet`](Self::meet), with the verdict on it.
    pub(super) fn checked(
        &self,
        data: &dyn Dataset,
        spec: &DataSpec,
        host: &mut Host<'_>,
    ) -> Result<(Detector, Verdict)> {
        let model =
            self.meet(data.shape(), data.box_classes().unwrap_or(&BTreeMap::new()), spec)?;
        let stated = self.own.config.normalization.is_some() && !self.spec.normalizes();
        let verdict = check(&model, stated, data, host.on_event)?;
        Ok((model, verdict))
    }

    /// `data`, less what it says of another model's classes, if this one names its own.
    pub(super) fn numbering(&self, data: &DataSpec) -> DataSpec {
        if self.own.config.class_names.is_empty() { data.clone() } else { DataSpec::default() }
    }
}

fn read(spec: &ModelSpec, device: Device) -> Result<Description> {
    let file = required("model", &spec.file)?;
    if !file.extension().is_some_and(|own| own.eq_ignore_ascii_case("onnx"))
        || spec.hub_name().is_some()
    {
        return Err(Error::file(
            file,
            "is no .onnx file, which a detector must be. Export it so, or give the model itself to the Python package",
        ));
    }
    let config = match ModelConfig::of_detector(file.parent().unwrap_or(Path::new(""))) {
        Err(_) if spec.normalizes() => None,
        config => config
            .map_err(|cause| cause.advise(advice!("give {} and {} to do without it", mean, std)))?,
    };
    onnx::open(file, config.unwrap_or_default(), spec.input_shape, device.gpu())
}

impl Companion {
    /// Opens it as a second detector for `data`, and checks it there.
    pub(super) fn open_detector(
        &self,
        (data, spec): (&dyn Dataset, &DataSpec),
        checking: Checking,
        device: Device,
        host: &mut Host<'_>,
    ) -> Result<Arc<dyn Model>> {
        let unmet = Unmet::open(&self.0, device, host)?;
        let (model, verdict) = unmet.checked(data, &unmet.numbering(spec), host)?;
        self.passing(checking.settle(&verdict.warnings, verdict.advice, host), host)?;
        Ok(Arc::new(model))
    }
}
