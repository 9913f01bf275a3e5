//! Which of a hub repository's files are its model.

use std::path::{Path, PathBuf};

use cagfuzz_core::{Error, Result};
use cagfuzz_features::Architecture;
use cagfuzz_hub::{Hub, Repository};
#[cfg(feature = "torch")]
use cagfuzz_torch::Loader;

use super::{CONFIG, ModelConfig, PREPROCESSOR, architecture, read};

const WEIGHTS: &str = "model.safetensors";
const USUAL_ONNX: [&str; 2] = ["model.onnx", "onnx/model.onnx"];

type OnProgress<'a> = dyn FnMut(u64, Option<u64>) + 'a;

/// A model on the Hugging Face Hub: weights for a built-in architecture, or else an ONNX file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HubModel {
    /// Its cached file, to open with `loader`.
    pub weights: PathBuf,
    /// A loader set to its architecture, input shape and normalisation.
    #[cfg(feature = "torch")]
    pub loader: Loader,
    /// Its architecture, unless it is an ONNX file.
    pub architecture: Option<Architecture>,
    /// What its config files say, if it has any.
    pub config: Option<ModelConfig>,
}

impl HubModel {
    /// Fetches `OWNER/NAME`, which `/FILE.onnx` and `@REVISION` may follow. `on_progress` is told bytes received and in all.
    pub fn fetch(name: &str, on_progress: &mut OnProgress<'_>) -> Result<Self> {
        let (path, revision) = name.split_once('@').unwrap_or((name, "main"));
        let (own, file) = path
            .match_indices('/')
            .nth(1)
            .map_or((path, None), |(at, _)| (&path[..at], Some(&path[at + 1..])));
        let mut repository = Hub::from_env()?.repository(&format!("{own}@{revision}"))?;
        let refusal = match file.is_none().then(|| Self::built_in(&mut repository, on_progress)) {
            Some(Ok(model)) => return Ok(model),
            refusal => refusal.and_then(Result::err),
        };
        let files = repository.files().map_err(|cause| {
            refusal.clone().filter(|own| matches!(own, Error::Download(_))).unwrap_or(cause)
        })?;
        let exports =
            Vec::from_iter(files.iter().map(String::as_str).filter(|file| file.ends_with(".onnx")));
        let usual = USUAL_ONNX.into_iter().find(|usual| exports.contains(usual));
        let file = match (file.or(usual), &exports[..], refusal) {
            (Some(file), ..) | (None, &[file], _) => file,
            (None, [], Some(refusal @ Error::Download(_)))
                if files.iter().any(|file| file == WEIGHTS) =>
            {
                return Err(refusal);
            }
            (None, [], Some(refusal)) => {
                let context = format!(
                    "hf:{name} holds no ONNX file, and its weights cannot be loaded directly, so export it with `torch.export`"
                );
                return Err(Error::context(context, refusal));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "hf:{name} holds several models; name one as in hf:{own}/FILE, from {}",
                    exports.join(", ")
                )));
            }
        };
        let weights = repository.fetch(file, on_progress)?;
        let folder = file.rfind('/').map_or("", |at| &file[..=at]);
        // Side files are called `model.onnx_data` or `model.onnx.data`.
        for side_file in files
            .iter()
            .filter(|other| other.starts_with(file) && other.contains("data") && *other != file)
        {
            repository.fetch(side_file, on_progress)?;
        }
        let mut config = None;
        for folder in ["", folder] {
            let own = [CONFIG, PREPROCESSOR].map(|name| format!("{folder}{name}"));
            let fetched = own
                .iter()
                .filter(|name| files.contains(name))
                .map(|name| repository.fetch(name, &mut |_, _| {}));
            if let Some(path) = fetched.collect::<Result<Vec<_>>>()?.first() {
                config = ModelConfig::in_folder(folder_of(path))?.or(config);
            }
        }
        Ok(Self {
            weights,
            #[cfg(feature = "torch")]
            loader: Loader::new(),
            architecture: None,
            config,
        })
    }

    fn built_in(repository: &mut Repository, on_progress: &mut OnProgress<'_>) -> Result<Self> {
        let path = repository.fetch(CONFIG, &mut |_, _| {})?;
        let stated = read(&path)?;
        let architecture: Architecture = architecture(&stated)?;
        if stated.get("pretrained_cfg").is_none() {
            repository.fetch(PREPROCESSOR, &mut |_, _| {})?;
        }
        let config = ModelConfig::in_folder(folder_of(&path))?.unwrap_or_default();
        #[cfg(feature = "torch")]
        let loader = config
            .input_shape
            .into_iter()
            .fold(Loader::new().architecture(architecture), Loader::input_shape);
        #[cfg(feature = "torch")]
        let loader = config.normalization.clone().into_iter().fold(loader, Loader::normalization);
        Ok(Self {
            weights: repository.fetch(WEIGHTS, on_progress)?,
            #[cfg(feature = "torch")]
            loader,
            architecture: Some(architecture),
            config: Some(config),
        })
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
