//! The models and data that a search is run on.

use cagfuzz::torch::Network;
use cagfuzz::{
    Dataset, DeepFeatures, Gate, Inputs, Model, Result, RunFolder, Subject, calibrate_gate,
};

use crate::Common;
use crate::args::{Companion, Preset, SearchArgs, TaskArgs, open_gate};
use crate::ui::Ui;

/// The models and data of a task, checked.
pub(super) struct Task<'a> {
    pub(super) args: &'a TaskArgs,
    pub(super) common: &'a Common,
    pub(super) subject: Subject,
    pub(super) against: Vec<Network>,
}

impl<'a> Task<'a> {
    pub(super) fn open(args: &'a TaskArgs, common: &'a Common, ui: &mut Ui) -> Result<Self> {
        let (train, checking) = (args.train.as_deref(), args.checking()?);
        let subject = args.model.open_with(&args.data, train, checking, common.device, ui)?;
        let mut task = Self { args, common, subject, against: Vec::new() };
        task.against = task.companions(&args.against, ui)?;
        Ok(task)
    }

    /// All that a search of it reads.
    pub(super) fn inputs(&self, search: &SearchArgs) -> Inputs {
        let mut inputs = self.subject.inputs.clone();
        inputs.extend(self.args.against.iter().chain(&search.surrogate).map(|own| &own.0.file));
        inputs.extend(search.aeg.as_deref().into_iter().chain(self.args.gate.features()));
        inputs
    }

    pub(super) fn model(&self) -> &Network {
        &self.subject.model
    }

    pub(super) fn data(&self) -> &dyn Dataset {
        self.subject.data.as_ref()
    }

    pub(super) fn train(&self) -> &dyn Dataset {
        self.subject.train.as_deref().unwrap_or(self.data())
    }

    pub(super) fn gate(
        &self,
        preset: Option<Preset>,
        extractor: DeepFeatures,
        folder: Option<&RunFolder>,
        ui: &mut Ui,
    ) -> Result<Gate> {
        open_gate(self.args.gate.similarity(preset), extractor, folder, |extractor| {
            calibrate_gate(extractor, self.model(), self.train(), self.common.seed, &mut |event| {
                ui.reading("Calibrating the gate", event)
            })
        })
    }

    /// Opens other models for the same images, and checks them as the tested one was.
    pub(super) fn companions(&self, companions: &[Companion], ui: &mut Ui) -> Result<Vec<Network>> {
        let (first, checking) = (self.args.model.spec(), self.args.checking()?);
        let open = |companion: &Companion| {
            companion.open(
                (&first, self.model().classes()),
                self.data(),
                checking,
                self.common.device,
                ui,
            )
        };
        companions.iter().map(open).collect()
    }
}
