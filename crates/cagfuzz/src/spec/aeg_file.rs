use std::num::NonZeroUsize;
use std::path::Path;

use cagfuzz_aeg::{Aeg, AegStep, AegTrainer, LearnedChange, PairedAeg};
use cagfuzz_core::{Dataset, Error, Result, advice};
use cagfuzz_torch::Device;

use super::host::{Common, Host};
use super::parts::Preset;
use super::search::SearchSpec;
use super::task::Task;
use crate::Event;

/// An AEG of either kind.
pub(super) enum AnyAeg {
    Latent(Aeg),
    Paired(PairedAeg),
}

impl AnyAeg {
    /// Opens one, and checks that it can serve `data`.
    pub(super) fn open(path: &Path, data: &dyn Dataset, device: Device) -> Result<Self> {
        let unfit = |cause| Error::file(path, cause);
        if PairedAeg::is_in(path) {
            let aeg = PairedAeg::open(path, device)?;
            return aeg.check_data(data).map(|()| Self::Paired(aeg)).map_err(unfit);
        }
        if LearnedChange::open(path).is_ok() {
            return Err(Error::file(path, "is a learned change, not an AEG")
                .advise(advice!("give it as {}", learned)));
        }
        let aeg = Aeg::open(path, device)?;
        aeg.check_shape(data.shape()).map(|()| Self::Latent(aeg)).map_err(unfit)
    }

    pub(super) fn train(
        trainer: &AegTrainer,
        preset: Option<Preset>,
        data: &dyn Dataset,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        let on_step = &mut progress(host);
        match preset {
            None => trainer.train(data, on_step).map(Self::Latent),
            Some(Preset::Paper) => trainer.train_paired(data, on_step).map(Self::Paired),
        }
    }

    /// The general one, or one that it `trains` and caches.
    pub(super) fn by_default(
        spec: &SearchSpec,
        trains: bool,
        task: &Task<'_>,
        host: &mut Host<'_>,
    ) -> Result<Self> {
        if !trains {
            return Aeg::general(task.common.device).map(Self::Latent);
        }
        let nowhere = || advice!("there is nowhere to cache an AEG: set HOME, or give {}", aeg);
        let cache = dirs::cache_dir().ok_or_else(|| nowhere().error())?.join("cagfuzz/aeg");
        Self::train(
            &trainer(spec.aeg_steps, task.common).cache(cache),
            spec.preset,
            task.train(),
            host,
        )
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        match self {
            Self::Latent(aeg) => aeg.save(path),
            Self::Paired(aeg) => aeg.save(path),
        }
    }
}

pub(super) fn trainer(steps: Option<NonZeroUsize>, common: &Common) -> AegTrainer {
    let trainer = AegTrainer::new().random_seed(common.seed).device(common.device);
    steps.map(NonZeroUsize::get).into_iter().fold(trainer, AegTrainer::steps)
}

/// Starts a training's stage, and passes its steps on.
pub(super) fn progress(host: &mut Host<'_>) -> impl FnMut(&AegStep<'_>) {
    host.stage("Training the AEG");
    |at| {
        host.skipped(at.skipped);
        (host.on_event)(Event::Training {
            step: at.step,
            steps: at.steps,
            loss: at.cycle_error as f32,
        });
    }
}
