use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use cagfuzz_core::{Error, ImageShape, Result};
use cagfuzz_data::{Filter, Resize};
use cagfuzz_hub::Hub;
use cagfuzz_torch::{Architecture, Loader, Normalization};
use serde::Deserialize;

/// A timm model on the Hugging Face Hub, with the preprocessing that its config states.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HubModel {
    /// Its cached weights, to [open](Loader::open) with `loader`.
    pub weights: PathBuf,
    /// A loader set to its architecture, input shape and normalisation.
    pub loader: Loader,
    /// How it expects images to be brought to its input size.
    pub resize: Resize,
    /// The name of each class, in the order of its outputs. Empty if its config has none.
    pub class_names: Vec<String>,
}

#[derive(Deserialize)]
struct Config {
    architecture: String,
    pretrained_cfg: Preprocessing,
    #[serde(default, alias = "labels")]
    label_names: Option<LabelNames>,
    /// Arguments that make it another network than its architecture's name says.
    #[serde(default)]
    model_args: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Preprocessing {
    input_size: ImageShape,
    interpolation: String,
    crop_pct: Option<f64>,
    crop_mode: Option<String>,
    mean: Vec<f32>,
    std: Vec<f32>,
    #[serde(default, alias = "labels")]
    label_names: Option<LabelNames>,
}

/// timm stores either a list, or a name for each class number.
#[derive(Deserialize)]
#[serde(untagged)]
enum LabelNames {
    Listed(Vec<String>),
    Numbered(HashMap<String, String>),
}

impl LabelNames {
    fn in_order(self) -> Result<Vec<String>> {
        match self {
            Self::Listed(names) => Ok(names),
            Self::Numbered(mut names) => (0..names.len())
                .map(|class| {
                    let missing = || Error::invalid(format!("`label_names` lacks class {class}"));
                    names.remove(&class.to_string()).ok_or_else(missing)
                })
                .collect(),
        }
    }
}

impl HubModel {
    /// Fetches `OWNER/NAME` unless it is cached. `on_progress` is told bytes received and in all.
    pub fn fetch(repository: &str, on_progress: &mut dyn FnMut(u64, Option<u64>)) -> Result<Self> {
        let hub = Hub::from_env()?;
        let path = hub.fetch(repository, "config.json", &mut |_, _| {})?;
        let text = fs::read_to_string(&path).map_err(|cause| Error::file(&path, cause))?;
        let (loader, normalization, resize, class_names) = interpret(&text).map_err(|cause| {
            Error::context(format!("hf:{repository} cannot be loaded directly, so export it with `torch.export` or to ONNX"), cause)
        })?;
        let weights = hub.fetch(repository, "model.safetensors", on_progress)?;
        Ok(Self { weights, loader: loader.normalization(normalization), resize, class_names })
    }
}

fn interpret(config: &str) -> Result<(Loader, Normalization, Resize, Vec<String>)> {
    let not_timm = |cause| Error::context("its config is not a timm model's", cause);
    let Config { architecture, pretrained_cfg: config, label_names, model_args } =
        serde_json::from_str(config).map_err(not_timm)?;
    let unsupported = |setting: &str, value: &str| {
        Err(Error::invalid(format!("{setting} `{value}` is not supported")))
    };
    if let Some(name) = model_args.keys().next() {
        return unsupported("the model argument", name);
    }
    let filter = match config.interpolation.as_str() {
        "bilinear" => Filter::Bilinear,
        "bicubic" => Filter::Bicubic,
        other => return unsupported("interpolation", other),
    };
    if let Some(mode) = config.crop_mode.filter(|mode| mode != "center") {
        return unsupported("crop mode", &mode);
    }
    // timm's own default.
    let resize = Resize::crop(config.crop_pct.unwrap_or(0.875))?.filter(filter);
    let normalization = Normalization::new(&config.mean, &config.std)?;
    let loader = Loader::new()
        .architecture(architecture.parse::<Architecture>()?)
        .input_shape(config.input_size);
    let names = label_names.or(config.label_names).map(LabelNames::in_order).transpose()?;
    Ok((loader, normalization, resize, names.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = r#"{"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 160, 160],
        "interpolation": "bicubic", "crop_pct": 0.9, "crop_mode": "center", "mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]}}"#;

    #[test]
    fn preprocessing_comes_from_the_config() {
        let named = CONFIG.replacen('{', r#"{"label_names": ["dog", "cat"], "#, 1);
        let (_, normalization, resize, names) = interpret(&named).unwrap();
        assert_eq!(names, ["dog", "cat"]);
        let numbered = named.replace(r#"["dog", "cat"]"#, r#"{"1": "cat", "0": "dog"}"#);
        assert_eq!(interpret(&numbered).unwrap().3, names);
        assert_eq!(normalization, Normalization::new(&[0.1, 0.2, 0.3], &[1.0, 2.0, 3.0]).unwrap());
        assert_eq!(resize, Resize::crop(0.9).unwrap().filter(Filter::Bicubic));
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for (from, to, fault) in [
            ("bicubic", "lanczos", "`lanczos`"),
            ("center", "squash", "`squash`"),
            ("resnet18", "regnet", "regnet"),
            ("pretrained_cfg", "other", "not a timm model's"),
            (r#"{"arch"#, r#"{"model_args": {"act_layer": "silu"}, "arch"#, "`act_layer`"),
        ] {
            let message = interpret(&CONFIG.replace(from, to)).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
        }
    }
}
