//! transformers' `config.json` and `preprocessor_config.json`.

use cagfuzz_core::{Error, ImageShape, Normalization, Result};
use cagfuzz_data::{Filter, Resize};
use cagfuzz_features::Architecture;
use serde_json::{Value, json};

use super::{ModelConfig, unsupported};

/// Each size of a transformer, and its key in a config.
const SIZES: [(&str, &str); 7] = [
    ("width", "hidden_size"),
    ("depth", "num_hidden_layers"),
    ("heads", "num_attention_heads"),
    ("hidden", "intermediate_size"),
    ("patch", "patch_size"),
    ("image", "image_size"),
    ("epsilon", "layer_norm_eps"),
];
/// The steps that are followed. Any other that is switched on is refused.
const STEPS: [&str; 6] = [
    "do_resize",
    "do_center_crop",
    "do_rescale",
    "do_normalize",
    "do_convert_rgb",
    "do_flip_channel_order",
];

pub(super) fn architecture(config: &Value) -> Result<Architecture> {
    // Weights that fit would not show these.
    let only = |key: &str, usual: Value| {
        config
            .get(key)
            .filter(|own| **own != usual)
            .map_or(Ok(()), |own| Err(unsupported(key, own)))
    };
    match config["model_type"].as_str() {
        Some(kind @ ("vit" | "dinov2")) => {
            only("hidden_act", json!("gelu"))
                .and(only("qkv_bias", json!(true)))
                .and(only("use_swiglu_ffn", json!(false)))?;
            let mut sizes = Vec::from_iter(
                SIZES.iter().filter_map(|(size, key)| Some(format!("{size}={}", config.get(key)?))),
            );
            if let ("dinov2", Some(width)) = (kind, config["hidden_size"].as_f64()) {
                sizes.push(format!(
                    "hidden={}",
                    (width * config["mlp_ratio"].as_f64().unwrap_or(4.0)) as u64
                ));
            }
            format!("{kind}:{}", sizes.join(",")).parse()
        }
        Some("resnet") => {
            only("hidden_act", json!("relu"))?;
            only("downsample_in_first_stage", json!(false))
                .and(only("downsample_in_bottleneck", json!(false)))?;
            match (config["layer_type"].as_str(), &*config["depths"].to_string()) {
                (Some("basic"), "[2,2,2,2]") => Ok(Architecture::ResNet18),
                (Some("basic"), "[3,4,6,3]") => Ok(Architecture::ResNet34),
                (_, "[3,4,6,3]") => Ok(Architecture::ResNet50),
                (_, "[3,4,23,3]") => Ok(Architecture::ResNet101),
                _ => Err(unsupported("depths", &config["depths"])),
            }
        }
        _ => Err(unsupported("model_type", &config["model_type"])),
    }
}

pub(super) fn preprocessing(own: &Value, config: &Value) -> Result<ModelConfig> {
    let is_other_step = |key: &str| {
        (key.starts_with("do_") && !STEPS.contains(&key))
            || ["rescale_offset", "include_top"].contains(&key)
    };
    if let Some((key, value)) = own
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, value)| is_other_step(key) && **value == true)
    {
        return Err(unsupported(key, value));
    }
    let (sides, resize) = geometry(own)?;

    let channels = config["num_channels"].as_u64().unwrap_or(3) as usize;
    Ok(ModelConfig {
        input_shape: Some(ImageShape::new(channels, sides[0], sides[1])?),
        resize: Some(resize.filter(filter(own)?)),
        normalization: Some(normalization(own)?),
        class_names: Vec::new(),
    })
}

pub(super) fn detector(own: &Value) -> Result<ModelConfig> {
    let size = &own["size"];
    let side = |value: &Value| value.as_u64().and_then(|side| u16::try_from(side).ok());
    let both = |height: &str, width: &str| side(&size[height]).zip(side(&size[width]));
    let shorter = side(&size["shortest_edge"])
        .or(side(size))
        .zip(side(&size["longest_edge"]).or(side(&own["max_size"])));
    let ((height, width), resize) =
        match (shorter, both("height", "width"), both("max_height", "max_width")) {
            (Some((shorter, longer)), ..) => ((longer, longer), Resize::letterbox_at(shorter)),
            (_, Some(sides), _) => (sides, Resize::stretch()),
            (.., Some(most)) => (most, Resize::letterbox_at(most.0.max(most.1))),
            _ => return Err(unsupported("size", size)),
        };
    Ok(ModelConfig {
        input_shape: Some(ImageShape::new(3, height.into(), width.into())?),
        resize: Some(resize.filter(filter(own)?)),
        normalization: Some(normalization(own)?),
        class_names: Vec::new(),
    })
}

fn filter(own: &Value) -> Result<Filter> {
    match own["resample"].as_u64() {
        // Pillow's numbers.
        None | Some(2) => Ok(Filter::Bilinear),
        Some(3) => Ok(Filter::Bicubic),
        _ => Err(unsupported("resample", &own["resample"])),
    }
}

/// The height and width that the model gets, and how an image comes to them.
fn geometry(own: &Value) -> Result<([usize; 2], Resize)> {
    let sides = |size: &Value| {
        let side = |key| {
            Some(size.as_u64().or(size[key].as_u64()).or(size["shortest_edge"].as_u64())? as usize)
        };
        Some([side("height")?, side("width")?])
    };
    let size = &own["size"];
    let resized = sides(size)
        .filter(|_| own["do_resize"] != false)
        .ok_or_else(|| unsupported("size", size))?;
    let class = own["image_processor_type"]
        .as_str()
        .or(own["feature_extractor_type"].as_str())
        .unwrap_or_default();
    if let Some(fraction) =
        own["crop_pct"].as_f64().or(class.starts_with("ConvNext").then_some(0.875))
    {
        let is_warped = class.starts_with("ConvNext") && resized[0] >= 384;
        return Ok((resized, if is_warped { Resize::stretch() } else { Resize::crop(fraction)? }));
    }
    let cropped = sides(&own["crop_size"]).filter(|_| own["do_center_crop"] != false);
    // A bare number is the shorter side where a crop follows, but for these two.
    let is_square =
        ["DeiT", "Beit"].iter().any(|name| class.starts_with(name)) || cropped.is_none();
    let keeps_proportions = size.get("shortest_edge").is_some() || (size.is_u64() && !is_square);
    let cropped = cropped.unwrap_or(resized);
    if cropped[0] * resized[1] != cropped[1] * resized[0] {
        return Err(unsupported("crop_size", &own["crop_size"]));
    }
    // Rounded down, so that dividing by it gives the stated size again.
    let resize = Resize::crop((1e4 * cropped[0] as f64 / resized[0] as f64).floor() / 1e4)?;
    Ok((cropped, if keeps_proportions { resize } else { resize.stretching() }))
}

fn normalization(own: &Value) -> Result<Normalization> {
    let factor = if own["do_rescale"] == false {
        1.0
    } else {
        own["rescale_factor"].as_f64().unwrap_or(1.0 / 255.0)
    };
    let values = |key: &str, neutral: f64| {
        let values = match &own[key] {
            _ if own["do_normalize"] == false => Some(vec![neutral]),
            Value::Null if own["do_normalize"].is_null() => Some(vec![neutral]),
            Value::Array(values) => values.iter().map(Value::as_f64).collect(),
            one => one.as_f64().map(|one| vec![one]),
        };
        let values = values.ok_or_else(|| Error::invalid(format!("has no numbers for `{key}`")))?;
        Ok::<_, Error>(Vec::from_iter(values.iter().map(|value| (value / (255.0 * factor)) as f32)))
    };
    let normalization =
        Normalization::new(&values("image_mean", 0.0)?, &values("image_std", 1.0)?)?;
    Ok(if own["do_flip_channel_order"] == true { normalization.bgr() } else { normalization })
}
