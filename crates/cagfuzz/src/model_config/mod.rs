//! What timm's and transformers' config files say of a model.

mod hub;
mod timm;
mod transformers;

use std::path::Path;

use cagfuzz_core::{Error, ImageShape, Normalization, Result};
use cagfuzz_data::{Resize, are_imagenet_classes, imagenet_classes, read_text};
use cagfuzz_features::Architecture;
use serde_json::Value;

pub use hub::HubModel;

const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";

/// A model's preprocessing and classes, as its `config.json` and `preprocessor_config.json` state them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ModelConfig {
    /// The images that it takes.
    pub input_shape: Option<ImageShape>,
    /// How images are brought to that size.
    pub resize: Option<Resize>,
    /// What is then done to their pixels.
    pub normalization: Option<Normalization>,
    /// The name of each class, in the order of its outputs. Empty if they are not stated.
    pub class_names: Vec<String>,
}

impl ModelConfig {
    /// Reads the two files in `folder`. There is none if neither is there, or the `config.json` is another program's.
    pub fn in_folder(folder: &Path) -> Result<Option<Self>> {
        Self::read(folder, transformers::preprocessing)
    }

    /// The same for a detector, whose pictures keep their proportions.
    pub fn of_detector(folder: &Path) -> Result<Option<Self>> {
        Self::read(folder, |own, _| transformers::detector(own))
    }

    fn read(
        folder: &Path,
        preprocessing: fn(&Value, &Value) -> Result<Self>,
    ) -> Result<Option<Self>> {
        let config = read(&folder.join(CONFIG)).unwrap_or_default();
        let about = |name| move |cause| Error::file(folder.join(name), cause);
        if config.get("pretrained_cfg").is_some() {
            return timm::preprocessing(&config).map(Some).map_err(about(CONFIG));
        }
        let class_names = names(&config["id2label"]).map_err(about(CONFIG))?;
        if !folder.join(PREPROCESSOR).exists() {
            return Ok((!class_names.is_empty()).then(|| Self { class_names, ..Self::default() }));
        }
        let own = preprocessing(&read(&folder.join(PREPROCESSOR))?, &config)
            .map_err(about(PREPROCESSOR))?;
        Ok(Some(Self { class_names, ..own }))
    }
}

fn read(path: &Path) -> Result<Value> {
    serde_json::from_str(&read_text(path)?)
        .map_err(|cause| Error::file(path, Error::context("is not JSON", cause)))
}

/// The built-in architecture that a `config.json` describes.
fn architecture(config: &Value) -> Result<Architecture> {
    if config.get("pretrained_cfg").is_some() {
        timm::architecture(config)
    } else {
        transformers::architecture(config)
    }
}

/// From a list, or from a name for each class number.
fn names(stated: &Value) -> Result<Vec<String>> {
    let count =
        stated.as_array().map(Vec::len).or(stated.as_object().map(|all| all.len())).unwrap_or(0);
    let name = |class: usize| {
        let name = stated.get(class).or(stated.get(class.to_string())).and_then(Value::as_str);
        name.map(String::from)
            .ok_or_else(|| Error::invalid(format!("has no name for class {class}")))
    };
    let names = (0..count).map(name).collect::<Result<Vec<_>>>()?;
    // transformers makes these up where it is given none.
    let are_made_up =
        names.iter().enumerate().all(|(class, name)| *name == format!("LABEL_{class}"));
    Ok(match names {
        _ if are_made_up => Vec::new(),
        names if are_imagenet_classes(&names) => imagenet_classes(),
        names => names,
    })
}

fn unsupported(setting: &str, value: &Value) -> Error {
    Error::Unsupported(format!("`{setting}` = {value} is not supported"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(config: Value, preprocessor: Value) -> Result<Option<ModelConfig>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, json) in [(CONFIG, config), (PREPROCESSOR, preprocessor)]
            .into_iter()
            .filter(|(_, json)| !json.is_null())
        {
            std::fs::write(folder.path().join(name), json.to_string()).unwrap();
        }
        ModelConfig::in_folder(folder.path())
    }

    fn timm(changes: Value) -> Value {
        let mut own = json!({"input_size": [3, 160, 160], "interpolation": "bicubic", "crop_pct": 0.9, "mean": [0.1, 0.2, 0.3], "std": [1, 2, 3]});
        own.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        json!({"architecture": "resnet18", "pretrained_cfg": own})
    }

    #[test]
    fn timms_config_gives_preprocessing_and_names() {
        let own = config(timm(json!({"label_names": {"1": "cat", "0": "dog"}})), Value::Null)
            .unwrap()
            .unwrap();
        assert_eq!(own.class_names, ["dog", "cat"]);
        assert_eq!(own.normalization, Normalization::new(&[0.1, 0.2, 0.3], &[1.0, 2.0, 3.0]).ok());
        assert_eq!(own.resize, "crop=0.9,bicubic".parse().ok());
        let own = config(timm(json!({"num_classes": 1000, "crop_mode": "squash"})), Value::Null)
            .unwrap()
            .unwrap();
        assert_eq!(
            (&*own.class_names[848], own.resize),
            ("tape player", "stretch=0.9,bicubic".parse().ok())
        );
        assert!(
            config(timm(json!({"interpolation": "lanczos"})), Value::Null)
                .unwrap_err()
                .to_string()
                .contains("lanczos")
        );
        assert!(config(json!({"learning_rate": 0.1}), Value::Null).unwrap().is_none());
    }

    #[test]
    fn each_way_that_transformers_states_a_size_is_read() {
        let crop = |size: Value| json!({"size": size, "do_center_crop": true, "crop_size": {"height": 224, "width": 224}, "resample": 3});
        for (preprocessor, side, resize) in [
            (json!({"size": 224}), 224, "stretch,bilinear"),
            (json!({"size": 224, "crop_pct": 0.875, "resample": 3}), 224, "crop=0.875,bicubic"),
            (
                json!({"size": {"shortest_edge": 384}, "crop_pct": 0.875, "feature_extractor_type": "ConvNextFeatureExtractor"}),
                384,
                "stretch,bilinear",
            ),
            (crop(json!({"shortest_edge": 232})), 224, "crop=0.9655,bicubic"),
            (crop(json!({"height": 256, "width": 256})), 224, "stretch=0.875,bicubic"),
        ] {
            let own = config(json!({"id2label": {"0": "LABEL_0"}}), preprocessor).unwrap().unwrap();
            assert_eq!(
                (own.input_shape, own.resize),
                (ImageShape::new(3, side, side).ok(), resize.parse().ok())
            );
            assert!(own.class_names.is_empty());
        }
        let raw = json!({"size": 8, "do_rescale": false, "image_mean": [51.0], "image_std": 255, "do_flip_channel_order": true});
        let own = config(Value::Null, raw).unwrap().unwrap();
        assert_eq!(own.normalization, Some(Normalization::new(&[0.2], &[1.0]).unwrap().bgr()));
        assert!(
            config(Value::Null, json!({"size": 8, "do_pad": true}))
                .unwrap_err()
                .to_string()
                .contains("do_pad")
        );
    }
}
