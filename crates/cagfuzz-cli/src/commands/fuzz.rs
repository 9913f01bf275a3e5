use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cagfuzz::aeg::{Aeg, AegTrainer};
use cagfuzz::coverage::{CriterionSpec, Tracker};
use cagfuzz::torch::Network;
use cagfuzz::{
    Campaign, Dataset, Error, GradientSearch, MarginGuide, Model, Pick, RandomSearch, Recency,
    Result, RunFolder, Transforms, Uniform,
};
use clap::{Args, ValueEnum};

use super::{aeg, campaign};
use crate::Common;
use crate::args::{DataArgs, GateArgs, ModelArgs, Subject};
use crate::ui::{Report, Ui};

/// Enough to tell a sound set-up from a broken one.
const CHECKED_IMAGES: usize = 500;

#[derive(Args)]
pub(crate) struct Fuzz {
    /// A new or empty folder for the results
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Training data, for the AEG, the gate's threshold and coverage profiles [default: --data]
    #[arg(long, value_name = "T")]
    train: Option<PathBuf>,
    /// What makes mutants [default: both]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    generator: Vec<GeneratorName>,
    /// An AEG from `cagfuzz aeg train` [default: train one, and cache it]
    #[arg(long, value_name = "F")]
    aeg: Option<PathBuf>,
    /// The bound on the AEG's latent offsets, as an RMS where the latent vectors have 1 [default: 0.15]
    #[arg(long, value_name = "RMS", value_parser = aeg_limit)]
    aeg_limit: Option<f32>,
    /// Search the AEG by random steps, not along the model's gradient
    #[arg(long)]
    black_box: bool,
    /// Some of rotate, shift, scale, shear, contrast, brightness and blur, each optionally
    /// with a limit, as in rotate=5,blur [default: all]
    #[arg(long, value_name = "LIST")]
    transforms: Option<Transforms>,
    /// What makes a mutant worth keeping as a parent; repeat to combine: margin, none,
    /// nc:threshold=0.1,scale=layer, kmnc:k=1000, nbc or snac [default: margin and nc]
    #[arg(long, value_name = "GUIDE", value_parser = guide)]
    guide: Vec<Guide>,
    /// How parents are chosen
    #[arg(long, default_value = "uniform", value_name = "NAME")]
    scheduler: SchedulerName,
    /// The most seeds; only images that the model gets right count [default: 1000]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroUsize>,
    /// Which images become seeds
    #[arg(long, default_value = "stratified", value_name = "HOW")]
    pick: PickName,
    /// The most passes of one image through the model, forward or backward [default: 20000, or no limit with --time]
    #[arg(long, value_name = "N")]
    queries: Option<NonZeroUsize>,
    /// Stop searching after this long, as in 90s or 10m; preparation is not counted
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Go on even if the model scores near chance
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    gate: GateArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GeneratorName {
    Aeg,
    Transforms,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchedulerName {
    Uniform,
    Recency,
}

#[derive(Clone, Copy, ValueEnum)]
enum PickName {
    Stratified,
    First,
}

#[derive(Clone, PartialEq)]
enum Guide {
    None,
    Margin,
    Coverage(CriterionSpec),
}

fn aeg_limit(text: &str) -> Result<f32> {
    let limit = text.parse().ok().filter(|&limit| limit > 0.0 && limit <= 1.0);
    limit.ok_or_else(|| Error::invalid("give a number above 0 and at most 1"))
}

fn guide(text: &str) -> Result<Guide> {
    match text {
        "none" => Ok(Guide::None),
        "margin" => Ok(Guide::Margin),
        spec => spec.parse().map(Guide::Coverage),
    }
}

impl Fuzz {
    /// Cheap steps come first, so that a mistake is reported before anything is trained.
    pub(crate) fn run(&self, common: &Common, ui: &mut Ui) -> Result<Report> {
        self.check_flags()?;
        self.check_out_is_apart()?;
        let Subject { model, data, train } =
            self.model.open_with(&self.data, self.train.as_deref(), common.device, ui)?;
        let (data, train) = (data.as_ref(), train.as_deref().unwrap_or(data.as_ref()));
        let given_aeg = self.aeg.as_ref().map(|path| open_aeg(path, &model, common)).transpose()?;
        let criteria = self.criteria(&model)?;

        let mut warnings = self.check_setup(&model, data, ui)?;
        if self.train.is_none() && self.learns_from_data(&criteria) {
            warnings
                .push("There is no --train, so --data also serves as the training data.".into());
        }
        warnings.iter().for_each(|warning| ui.warn(warning));
        let folder = RunFolder::create(&self.out)?;

        let gate = self.gate.open(&model, train, common, ui)?;
        let mut campaign =
            self.settings(Campaign::new(&model, data, gate)).random_seed(common.seed);
        for tracker in trackers(&criteria, &model, train, ui)? {
            campaign = campaign.guide(tracker);
        }
        let mut aeg = None;
        if self.uses(GeneratorName::Aeg) {
            let own = aeg.insert(given_aeg.map_or_else(|| cached_aeg(train, common, ui), Ok)?);
            let family = own.clone().with_limit(self.aeg_limit.unwrap_or(Aeg::DEFAULT_LIMIT))?;
            campaign = if self.black_box {
                campaign.generator(RandomSearch::new(family))
            } else {
                campaign.generator(GradientSearch::new(family, &model))
            };
        }
        if self.uses(GeneratorName::Transforms) {
            campaign = campaign.generator(RandomSearch::new(
                self.transforms.clone().unwrap_or_else(Transforms::standard),
            ));
        }

        let queries = self
            .queries
            .map(NonZeroUsize::get)
            .or(self.time.is_none().then_some(Campaign::DEFAULT_QUERIES));
        let report = campaign::run(campaign, queries, data, &folder, warnings, ui)?;
        if let Some(aeg) = aeg {
            aeg.save(folder.path().join("aeg.safetensors"))?;
        }

        Ok(report)
    }

    fn uses(&self, generator: GeneratorName) -> bool {
        self.generator.is_empty() || self.generator.contains(&generator)
    }

    fn learns_from_data(&self, criteria: &[CriterionSpec]) -> bool {
        let trains_aeg = self.uses(GeneratorName::Aeg) && self.aeg.is_none();
        trains_aeg
            || self.gate.calibrates()
            || criteria.iter().any(CriterionSpec::needs_training_data)
    }

    fn check_flags(&self) -> Result<()> {
        let contradiction = if self.aeg.is_some() && !self.uses(GeneratorName::Aeg) {
            "--aeg would not be used: add aeg to --generator"
        } else if self.aeg_limit.is_some() && !self.uses(GeneratorName::Aeg) {
            "--aeg-limit would not be used: add aeg to --generator"
        } else if self.transforms.is_some() && !self.uses(GeneratorName::Transforms) {
            "--transforms would not be used: add transforms to --generator"
        } else if self.guide.len() > 1 && self.guide.contains(&Guide::None) {
            "`--guide none` cannot be combined with another guide"
        } else {
            return Ok(());
        };
        Err(Error::invalid(contradiction))
    }

    /// A run inside a folder of class folders would be read as a class the next time.
    fn check_out_is_apart(&self) -> Result<()> {
        let out = Path::new(".").join(&self.out);
        let Some(existing) = out.ancestors().find_map(|folder| folder.canonicalize().ok()) else {
            return Ok(());
        };
        let holds_out = |data: &&PathBuf| {
            data.canonicalize().is_ok_and(|data| data.is_dir() && existing.starts_with(data))
        };
        match std::iter::once(&self.data.data).chain(&self.train).find(holds_out) {
            Some(data) => Err(Error::file(
                &self.out,
                format!(
                    "lies inside {}, where its findings would be read as data; give `--out` a folder elsewhere",
                    data.display()
                ),
            )),
            None => Ok(()),
        }
    }

    /// The coverage guides. By default that is NC, if the model shows its layers.
    fn criteria(&self, model: &Network) -> Result<Vec<CriterionSpec>> {
        if self.guide.is_empty() && model.layout().is_ok() {
            return Ok(vec!["nc".parse()?]);
        }
        let specs = self.guide.iter().filter_map(|guide| match guide {
            Guide::Coverage(spec) => Some(model.layout().map(|_| spec.clone())),
            Guide::None | Guide::Margin => None,
        });
        specs.collect()
    }

    fn check_setup(&self, model: &Network, data: &dyn Dataset, ui: &mut Ui) -> Result<Vec<String>> {
        let check = cagfuzz::check(model, data, CHECKED_IMAGES, &mut |event| {
            ui.reading("Checking the set-up", event)
        })?;
        if check.near_chance && !self.force {
            return Err(Error::invalid(format!(
                "{} Findings would mean nothing; `--force` goes on regardless",
                check.warnings.join(" ")
            )));
        }
        Ok(check.warnings)
    }

    fn settings<'a>(&self, mut campaign: Campaign<'a>) -> Campaign<'a> {
        if self.guide.is_empty() || self.guide.contains(&Guide::Margin) {
            campaign = campaign.guide(MarginGuide::default());
        }
        if let Some(seeds) = self.seeds {
            campaign = campaign.seeds(seeds.get());
        }
        if let Some(time) = self.time {
            campaign = campaign.time(time);
        }
        let campaign = campaign.pick(match self.pick {
            PickName::Stratified => Pick::Stratified,
            PickName::First => Pick::First,
        });
        match self.scheduler {
            SchedulerName::Uniform => campaign.scheduler(Uniform::default()),
            SchedulerName::Recency => campaign.scheduler(Recency::default()),
        }
    }
}

fn trackers(
    criteria: &[CriterionSpec],
    model: &Network,
    train: &dyn Dataset,
    ui: &mut Ui,
) -> Result<Vec<Tracker>> {
    if criteria.is_empty() {
        return Ok(Vec::new());
    }
    let prepared = cagfuzz::Criteria::prepare(criteria, model, train, &mut |event| {
        ui.reading("Profiling", event)
    })?;
    criteria.iter().map(|spec| prepared.tracker(spec)).collect()
}

fn open_aeg(path: &Path, model: &Network, common: &Common) -> Result<Aeg> {
    let aeg = Aeg::open(path, common.device)?;
    aeg.check_shape(model.input_shape()).map_err(|cause| Error::file(path, cause))?;
    Ok(aeg)
}

fn cached_aeg(train: &dyn Dataset, common: &Common, ui: &mut Ui) -> Result<Aeg> {
    let cache = dirs::cache_dir().ok_or_else(|| {
        Error::invalid("there is nowhere to cache an AEG: set HOME, or pass `--aeg`")
    })?;
    let cache = cache.join("cagfuzz/aeg");
    crate::args::check_output_file(&cache.join("new"), |_| true)?;
    aeg::train(AegTrainer::new().cache(cache), train, common, ui)
}
