use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use cagfuzz::torch::{Device, Network};
use cagfuzz::{Checking, Dataset, Error, ModelSpec, Result};
use clap::builder::{OsStringValueParser, TypedValueParser, ValueParser, ValueParserFactory};

use super::{ModelArgs, parse_words, split_words};
use crate::ui::Ui;

/// A second model, as one argument: its file, and then any flags of its own, as in `'b.onnx --mean 0.5 --std 0.5'`.
#[derive(Clone)]
pub(crate) struct Companion(pub(crate) ModelSpec);

impl ValueParserFactory for Companion {
    type Parser = ValueParser;

    fn value_parser() -> ValueParser {
        OsStringValueParser::new().try_map(Self::parse).into()
    }
}

/// Writes its file.
impl fmt::Display for Companion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.file.display().fmt(f)
    }
}

impl Companion {
    fn parse(word: OsString) -> Result<Self> {
        let text = word.to_str().filter(|text| !Path::new(text).exists());
        let Some((file, flags)) = text.and_then(|text| Some(text.split_at(text.find(" --")?)))
        else {
            return Ok(Self(ModelSpec::new(word)));
        };
        let words = [vec![format!("--model={}", file.trim_end())], split_words(flags)?].concat();
        Ok(Self(parse_words::<ModelArgs>(words)?.spec()))
    }

    /// Opens it beside `first`, a model of as many `classes`, and checks it on `data`.
    pub(crate) fn open(
        &self,
        (first, classes): (&ModelSpec, usize),
        data: &dyn Dataset,
        checking: Checking,
        device: Device,
        ui: &mut Ui,
    ) -> Result<Network> {
        let on_event = &mut |event: cagfuzz::Event<'_>| ui.reading("Checking the set-up", event);
        let network = self.0.open_beside(first, data, device, on_event)?;
        let own = cagfuzz::Model::classes(&network);
        if own != classes {
            let cause = format!("has {own} classes, and the model under test {classes}");
            return Err(Error::file(&self.0.file, cause));
        }
        let warnings = checking.apply(&network, data, on_event);
        for warning in warnings.map_err(|cause| Error::file(&self.0.file, cause))? {
            ui.warn(format_args!("{self}: {warning}"));
        }
        Ok(network)
    }
}
