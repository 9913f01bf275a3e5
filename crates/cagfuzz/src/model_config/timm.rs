//! timm's `config.json`.

use cagfuzz_core::{Error, ImageShape, Normalization, Result};
use cagfuzz_data::{Filter, Resize, imagenet_classes};
use cagfuzz_features::Architecture;
use serde::Deserialize;
use serde_json::Value;

use super::{ModelConfig, names, unsupported};

#[derive(Deserialize)]
struct Pretrained {
    input_size: ImageShape,
    crop_pct: Option<f64>,
    mean: Vec<f32>,
    std: Vec<f32>,
}

pub(super) fn architecture(config: &Value) -> Result<Architecture> {
    // Arguments make it another network than its architecture's name says.
    match config["model_args"].as_object().and_then(|all| all.iter().next()) {
        Some((name, value)) => Err(unsupported(name, value)),
        None => config["architecture"].as_str().unwrap_or_default().parse(),
    }
}

pub(super) fn preprocessing(config: &Value) -> Result<ModelConfig> {
    let stated = &config["pretrained_cfg"];
    let own = Pretrained::deserialize(stated)
        .map_err(|cause| Error::context("is not a whole timm config", cause))?;
    let filter = match stated["interpolation"].as_str() {
        Some("bilinear") => Filter::Bilinear,
        Some("bicubic") => Filter::Bicubic,
        _ => return Err(unsupported("interpolation", &stated["interpolation"])),
    };
    // timm's own default.
    let resize = Resize::crop(own.crop_pct.unwrap_or(0.875))?.filter(filter);
    let resize = match stated["crop_mode"].as_str() {
        None | Some("center") => resize,
        Some("squash") => resize.stretching(),
        _ => return Err(unsupported("crop_mode", &stated["crop_mode"])),
    };
    let either = |key| config.get(key).or(stated.get(key));
    let class_names = match either("label_names").or(either("labels")) {
        Some(stated) => names(stated)?,
        // So timm takes it.
        None if either("num_classes").is_some_and(|count| count == 1000) => imagenet_classes(),
        None => Vec::new(),
    };
    let normalization = Some(Normalization::new(&own.mean, &own.std)?);
    Ok(ModelConfig {
        input_shape: Some(own.input_size),
        resize: Some(resize),
        normalization,
        class_names,
    })
}
