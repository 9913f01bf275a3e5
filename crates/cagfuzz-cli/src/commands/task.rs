//! The models and data that a search is run on.

use cagfuzz::torch::Network;
use cagfuzz::{Dataset, DeepFeatures, Error, Gate, Model, Result, RunFolder, calibrate_gate};

use crate::Common;
use crate::args::{Companion, OracleName, Preset, Subject, TaskArgs, open_gate};
use crate::ui::Ui;

/// Enough to tell a sound set-up from a broken one.
const CHECKED_IMAGES: usize = 500;

/// The models and data of a task, checked.
pub(super) struct Task<'a> {
    pub(super) args: &'a TaskArgs,
    pub(super) common: &'a Common,
    subject: Subject,
    pub(super) against: Vec<Network>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Task<'a> {
    pub(super) fn open(args: &'a TaskArgs, common: &'a Common, ui: &mut Ui) -> Result<Self> {
        let oracle = args.oracle()?;
        let subject = args.model.open_with(&args.data, args.train.as_deref(), common.device, ui)?;
        let mut task = Self { args, common, subject, against: Vec::new(), warnings: Vec::new() };
        task.warnings = task.check(task.model(), "", ui)?;
        if oracle == OracleName::Disagreement {
            task.against = task.companions(&args.against, ui)?;
        }
        Ok(task)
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
        let open = |companion: &Companion| {
            let network = companion.open(
                self.model().input_shape(),
                &self.args.model.normalization,
                self.common.device,
                ui,
            )?;
            if network.classes() != self.model().classes() {
                let cause = format!(
                    "has {} classes, and the model under test {}",
                    network.classes(),
                    self.model().classes()
                );
                return Err(Error::file(companion.to_string(), cause));
            }
            for warning in self.check(&network, &format!("{companion}: "), ui)? {
                ui.warn(format_args!("{companion}: {warning}"));
            }
            Ok(network)
        };
        companions.iter().map(open).collect()
    }

    fn check(&self, model: &Network, whose: &str, ui: &mut Ui) -> Result<Vec<String>> {
        let check = cagfuzz::check(model, self.data(), CHECKED_IMAGES, &mut |event| {
            ui.reading("Checking the set-up", event)
        })?;
        if check.near_chance && !self.args.force {
            let warnings = check.warnings.join(" ");
            return Err(Error::invalid(format!(
                "{whose}{warnings} Findings would mean nothing; `--force` goes on regardless"
            )));
        }
        Ok(check.warnings)
    }
}
