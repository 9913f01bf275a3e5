//! Checks a folder that `export.py` has written.

use std::path::{Path, PathBuf};

use approx::abs_diff_eq;
use cagfuzz_core::{Error, ImageBatch, ImageShape, Matrix, Model, Result};
use cagfuzz_torch::backend::{WeightsFile, tensor_to_matrix};
use cagfuzz_torch::{Device, Loader, Runtime};

/// As shares of the length of the expected vector. A ReLU near its kink moves a gradient more.
const LOGIT_TOLERANCE: f32 = 1e-4;
const GRADIENT_TOLERANCE: f32 = 2e-2;

/// Returns a line for each export, on how closely it agrees on each device that is present.
pub(crate) fn assert_all_agree(folder: &Path) -> Vec<String> {
    let (mut agreeing, mut failed) = (Vec::new(), Vec::new());
    for export in entries(folder).iter().filter(|case| case.is_dir()).flat_map(|case| entries(case))
    {
        let name = export.strip_prefix(folder).unwrap().display().to_string();
        if !name.ends_with(".data") && !name.ends_with("answers.safetensors") {
            match Device::present()
                .into_iter()
                .map(|device| compare(&export, device))
                .collect::<Result<Vec<_>>>()
            {
                Ok(reports) => agreeing.push(format!("{name}: {}", reports.join("; "))),
                Err(error) => failed.push(format!("{name}: {error}")),
            }
        }
    }
    assert!(
        failed.is_empty() && !agreeing.is_empty(),
        "{} agree, but not {failed:#?}",
        agreeing.len()
    );
    agreeing
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn compare(export: &Path, device: Device) -> Result<String> {
    let mut answers = WeightsFile::read(&export.with_file_name("answers.safetensors"))?;
    let size = answers.size("pixels").unwrap();
    let shape = ImageShape::try_from([size[3], size[1], size[2]].map(|side| side as usize))?;
    let mut answer = |name| {
        let size = answers.size(name)?;
        Some(tensor_to_matrix(&answers.take(name, &size).unwrap()).unwrap())
    };
    let (pixels, logits) = (answer("pixels").unwrap(), answer("logits").unwrap());

    let stem = export.file_stem().unwrap().to_str().unwrap();
    let loader = match export.extension().unwrap().to_str().unwrap() {
        "safetensors" => {
            Loader::new().architecture(stem.replace('_', ":").parse()?).input_shape(shape)
        }
        "pt" if stem == "second" => Loader::new().input_shape(shape).output(2),
        "pt" => Loader::new().input_shape(shape),
        _ if stem == "any-size" => Loader::new().input_shape(shape),
        _ => Loader::new(),
    };
    let network = loader.device(device).open(export)?;
    let images = ImageBatch::from_pixels(shape, pixels.values())?;
    let mut report = within("logits", &network.logits(&images)?, &logits, LOGIT_TOLERANCE)?;
    if let (Some(cotangent), Some(expected)) = (answer("cotangent"), answer("gradient")) {
        let gradient = network.gradient(&pixels, &mut |_| Ok(cotangent.clone()))?;
        report += &within(", gradient", &gradient, &expected, GRADIENT_TOLERANCE)?;
    }
    let is_black_box =
        export.extension().is_some_and(|own| own == "pt") || stem.starts_with("black-box");
    if is_black_box {
        return network.layout().map_or(Ok(report), |_| Err(Error::invalid("it shows its layers")));
    }
    // A single operator may have no layer, but it is still a graph.
    network.check_gradients()?;
    let read = |runtime| {
        let (network, mut rows) = (network.on(runtime), Vec::new());
        within(
            &format!("logits on {runtime:?}"),
            &network.logits(&images)?,
            &logits,
            LOGIT_TOLERANCE,
        )?;
        if network.layout().is_ok() {
            let tapped = network.tapped(&images)?;
            within(
                &format!("tapped logits on {runtime:?}"),
                tapped.logits(),
                &logits,
                LOGIT_TOLERANCE,
            )?;
            let activations = tapped.activations()?;
            for values in
                [activations.values(), activations.extremes().unwrap_or_default().as_flattened()]
            {
                rows.push(Matrix::new(1, values.into())?);
            }
            rows.push(network.features(&images, None)?);
        }
        Ok::<_, Error>(rows)
    };
    let expected = read(Runtime::Libtorch)?;
    for runtime in [Runtime::Quickest, Runtime::Onnx] {
        for ((what, found), expected) in
            ["neurons", "extremes", "features"].iter().zip(read(runtime)?).zip(&expected)
        {
            within(&format!("{what} on {runtime:?}"), &found, expected, LOGIT_TOLERANCE)?;
        }
    }
    Ok(report)
}

fn within(what: &str, found: &Matrix, expected: &Matrix, tolerance: f32) -> Result<String> {
    let length = |values: Vec<f32>| values.iter().map(|value| value * value).sum::<f32>().sqrt();
    let gaps = found.values().iter().zip(expected.values()).map(|(a, b)| a - b).collect();
    let error = length(gaps) / length(expected.values().to_vec());
    let report = format!("{what} off by {error:.0e}");
    let same_size = (found.rows(), found.columns()) == (expected.rows(), expected.columns());
    if same_size && abs_diff_eq!(error, 0.0, epsilon = tolerance) {
        return Ok(report);
    }
    Err(Error::invalid(format!("{report}, in rows of {}", found.columns())))
}
