//! A detector's ONNX file, on ONNX Runtime.

use std::path::Path;
use std::sync::Arc;

use cagfuzz_core::{Error, Fingerprint, ImageShape, Normalization, Result};
use cagfuzz_runtime::onnx::{Session, files, has_cuda, proto};

use super::outputs::no_segmentation;
use super::{Description, Layout, Network, Output};
use crate::ModelConfig;

/// The side of the image that shows the layout of a model that takes any size, and the side that such a YOLO is then run at.
const PROBED_SIDE: usize = 320;
const YOLO_SIDE: usize = 640;
const MOST_IN_A_BATCH: i64 = 256;

struct OnnxNetwork {
    session: Session,
    /// The images that it takes at once, unless its input has no axis for them.
    batch: Option<i64>,
    /// What a pixel of 1 becomes.
    white: f32,
}

impl Network for OnnxNetwork {
    fn run(&self, shape: ImageShape, planes: &[f32]) -> Result<Vec<Output>> {
        let sides = Vec::from_iter(
            self.batch.into_iter().chain(<[usize; 3]>::from(shape).map(|side| side as i64)),
        );
        let outputs = match self.batch.unwrap_or(1) {
            1 if self.white == 1.0 => self.session.run(&sides, planes),
            copies => self.session.run(
                &sides,
                &Vec::from_iter(planes.iter().map(|own| own * self.white)).repeat(copies as usize),
            ),
        };
        let each = self.session.outputs().zip(outputs?).filter_map(|(name, own)| {
            let mut values = own
                .values
                .or_else(|| Some(own.numbers?.into_iter().map(|own| own as f32).collect()))?;
            let is_listed = ["boxes", "scores", "labels"].contains(&name)
                && own.shape.len() == 1 + usize::from(name == "boxes");
            let has_batch =
                !is_listed && self.batch.is_some_and(|batch| own.shape.first() == Some(&batch));
            let shape = Vec::from_iter(
                own.shape[usize::from(has_batch)..].iter().map(|&side| side as usize),
            );
            values.truncate(shape.iter().product());
            Some(Output { name: name.into(), shape, values })
        });
        Ok(each.collect())
    }
}

/// The model in `path`, on a `gpu` if ONNX Runtime has CUDA. `config` is what the files beside it say.
pub(crate) fn open(
    path: &Path,
    mut config: ModelConfig,
    shape: Option<ImageShape>,
    gpu: Option<usize>,
) -> Result<Description> {
    let bytes = files::read(path)?;
    let opened = || {
        let proto::Model { graph, metadata, .. } = proto::decode(&bytes)?;
        let graph = graph.unwrap_or_default();
        if let Some(task) = files::entry(&metadata, "task").filter(|&task| task != "detect") {
            return Err(no_segmentation(format_args!(
                "was exported for the task `{}`",
                task.escape_debug()
            )));
        } else if let Some(names) = files::entry(&metadata, "names") {
            // Its own file says more than a config that may be another model's.
            config = ModelConfig {
                class_names: cagfuzz_data::yolo_class_names(names)?,
                ..ModelConfig::default()
            };
        }
        let (element, sides) =
            graph.inputs.first().and_then(proto::ValueInfo::tensor).unwrap_or_default();
        let (batch, channels, height, width) = match sides[..] {
            [
                batch @ (None | Some(..=MOST_IN_A_BATCH)),
                channels @ (None | Some(1 | 3)),
                height,
                width,
            ] => (batch.or(Some(1)), channels, height, width),
            [channels @ Some(1 | 3), height, width] => (None, channels, height, width),
            _ => return Err(Error::invalid("does not take images as (N, C, H, W); export it so")),
        };
        let of_size =
            |height, width| ImageShape::new(channels.unwrap_or(3) as usize, height, width);
        let fixed_shape = height
            .zip(width)
            .map(|(height, width)| of_size(height as usize, width as usize))
            .transpose()?;
        let side_files = files::side_files(
            &graph,
            Some(&std::path::absolute(path).unwrap_or_default().with_file_name("")),
        )?;
        let identity =
            side_files.iter().fold(Fingerprint::of(&bytes), |so_far, (_, bytes)| so_far.and(bytes));
        let session = Session::open(
            &bytes,
            side_files,
            if gpu.is_some() && has_cuda()? { gpu } else { None },
        )?;
        let network = OnnxNetwork {
            session,
            batch,
            white: if element == proto::UINT8 { 255.0 } else { 1.0 },
        };

        let probe = fixed_shape.or(shape).map_or_else(|| of_size(PROBED_SIDE, PROBED_SIDE), Ok)?;
        let (layout, classes) =
            Layout::of(&network.run(probe, &vec![0.5; probe.values()])?, config.class_names.len())?;
        if layout.is_yolo() {
            config.input_shape.get_or_insert(of_size(YOLO_SIDE, YOLO_SIDE)?);
            config.normalization.get_or_insert_with(Normalization::default);
        }
        Ok(Description {
            classes,
            fixed_shape,
            takes_any_size: fixed_shape.is_none() && !layout.is_yolo(),
            config,
            ..Description::new(Arc::new(network), identity, layout)
        })
    };
    opened().map_err(|cause| Error::file(path, cause))
}
