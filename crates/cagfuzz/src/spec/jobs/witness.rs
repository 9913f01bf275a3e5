use std::path::PathBuf;

use cagfuzz_core::{Dataset, Error, ImageShape, Result, advice};
use serde_json::json;

use crate::passes::for_each_batch;
use crate::spec::checking::Checking;
use crate::spec::data::{DataSpec, Fit};
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::spec::subject::Subject;
use crate::spec::witness::WitnessSpec;
use crate::{Share, Witness};

const DOUBTS_SHOWN: usize = 5;

settings! {
    /// Asks a witness whether images show their labels.
    pub struct AskWitnessSpec {
        /// The images.
        data: DataSpec,
        /// What a witness is made from.
        train: Option<PathBuf>,
        /// Who is asked.
        witness: WitnessSpec,
    }
}

impl AskWitnessSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (witness, data) = self.open(common, host)?;
        let labelled = Vec::from_iter((0..data.len()).filter(|&index| data.label(index).is_some()));
        if labelled.is_empty() {
            return Err(Error::file(&self.data.path, "has no labels to ask about"));
        }
        let mut scores = vec![None; data.len()];
        host.stage("Asking the witness");
        for_each_batch(
            data.as_ref(),
            &labelled,
            data.shape().batch_len(),
            host.on_event,
            |loaded| {
                let labels =
                    Vec::from_iter(loaded.indices().iter().filter_map(|&index| data.label(index)));
                loaded
                    .indices()
                    .iter()
                    .zip(witness.scores(loaded.images(), &labels)?)
                    .for_each(|(&index, score)| scores[index] = Some(score));
                Ok(())
            },
        )?;
        let mut doubted = Vec::from_iter(
            (0..data.len())
                .filter_map(|index| Some((scores[index].filter(|&own| own <= 0.0)?, index))),
        );
        doubted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (asked, testimony) = (scores.iter().flatten().count(), witness.testimony());
        let confirmed = Share::of(asked - doubted.len(), asked);
        let mut lines = vec![testimony.to_string()];
        if testimony.present {
            lines.push(format!("It gives {confirmed} of the images their labels."));
            lines.extend(
                doubted
                    .iter()
                    .take(DOUBTS_SHOWN)
                    .map(|&(_, index)| format!("  It doubts {}", data.sample(index).source)),
            );
        }
        Ok(Report::new(
            lines,
            json!({"scores": scores, "images": asked, "confirmed": confirmed.correct, "witness": testimony}),
        ))
    }

    fn open(&self, common: &Common, host: &mut Host<'_>) -> Result<(Witness, Box<dyn Dataset>)> {
        if let Some(model) = self.witness.model() {
            // The labels are what is in question, so a low accuracy is no fault of the set-up.
            let subject = Subject::open(
                &model.0,
                &self.data,
                self.train.as_deref(),
                Checking::Forced,
                common.device,
                host,
            )?;
            return Ok((Witness::new(model.to_string(), subject.model), subject.data));
        }
        let path = self.train.as_ref().ok_or_else(|| {
            advice!("give {} to make a witness from, or a model as {}", train, witness).error()
        })?;
        let mut train = self.data.open_other(path, &Fit::default())?;
        if train.shape().is_photograph() {
            train = self.data.open_other(path, &Fit::new(Some(ImageShape::new(3, 224, 224)?)))?;
        }
        let data = self.data.open(&Fit::default().like(train.as_ref()))?;
        Ok((self.witness.make(Some(train.as_ref()), common.device, host)?, data))
    }
}
