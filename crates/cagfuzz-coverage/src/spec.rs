use std::fmt::{self, Display};
use std::num::NonZeroUsize;
use std::str::FromStr;

use cagfuzz_core::{Error, Layout, Result};

use crate::checks::find_layer;
use crate::criteria::{check_margin, check_sections, check_threshold};
use crate::surprise::check_buckets;
use crate::tracker::{check_pairs, check_radius};
use crate::{
    BoundaryCoverage, MultisectionCoverage, NeuronCoverage, Profile, Scale, Suite, Surprise,
    SurpriseCoverage, SurpriseKind, TopCoverage, Tracker,
};

/// A criterion named in text, as on the command line.
///
/// The forms, with their defaults, are `nc:threshold=0.1,scale=layer`, `kmnc:k=1000`, `nbc:margin=0`,
/// `snac:margin=0`, `tknc:k=2`, `tknp:k=2`, `lsc:buckets=500`, `dsc:buckets=500`, `mdsc:buckets=500`,
/// `cluster:radius=5` and `nlc`. Surprise and clusters take `layer=NAME`, by default the last.
/// Surprise takes `low` and `high`, both or neither.
///
/// ```
/// use cagfuzz_coverage::{Activations, CriterionSpec, Layout};
///
/// let layout = Layout::new([("dense", 1)])?;
/// let spec: CriterionSpec = "kmnc:k=4".parse()?;
/// let mut profile = CriterionSpec::profile([&spec], &layout)?;
/// profile.add(&Activations::new(&layout, vec![0.0, 8.0])?)?;
/// let mut tracker = spec.build(&profile)?;
/// tracker.add(&Activations::new(&layout, vec![1.0, 1.5, 7.0, 9.0])?)?;
/// assert_eq!(tracker.coverage().to_string(), "2 of 4");
/// # Ok::<(), cagfuzz_coverage::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct CriterionSpec {
    kind: Kind,
    layer: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Neuron { threshold: f64, scale: Scale },
    Multisection { k: NonZeroUsize },
    Boundary { margin: f64 },
    UpperBoundary { margin: f64 },
    Top { k: NonZeroUsize },
    Patterns { k: NonZeroUsize },
    Surprise { kind: SurpriseKind, buckets: usize, bounds: Option<[f64; 2]> },
    Clusters { radius: f64 },
    Covariance,
}

impl CriterionSpec {
    /// Whether [`build`](Self::build) needs a profile that has seen training data.
    pub fn needs_training_data(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            Multisection { .. } | Boundary { .. } | UpperBoundary { .. } | Surprise { .. }
        )
    }

    /// Whether it has a [`suite`](Self::suite): all but NLC, which scores only a whole set.
    pub fn ranks_inputs(&self) -> bool {
        self.kind != Kind::Covariance
    }

    /// An empty profile that will keep what `specs` need. It refuses a layer that `layout` lacks and
    /// a table that is too large, so that no pass over training data is spent in vain.
    pub fn profile<'a>(
        specs: impl IntoIterator<Item = &'a Self>,
        layout: &Layout,
    ) -> Result<Profile> {
        specs.into_iter().try_fold(Profile::new(layout), |profile, spec| {
            let layer = spec.layer_in(layout)?;
            match spec.kind {
                Kind::Surprise { .. } => profile.keeping(layer),
                Kind::Multisection { k } => check_sections(layout, k.get()).map(|()| profile),
                Kind::Covariance => check_pairs(layout).map(|()| profile),
                _ => Ok(profile),
            }
        })
    }

    /// A tracker that has covered nothing, for the layers of `profile`.
    pub fn build(&self, profile: &Profile) -> Result<Tracker> {
        let layout = profile.layout();
        let layer = self.layer_in(layout)?;
        match self.kind {
            Kind::Neuron { threshold, scale } => {
                NeuronCoverage::new(layout, threshold, scale).map(Tracker::new)
            }
            Kind::Multisection { k } => {
                MultisectionCoverage::new(profile, k.get()).map(Tracker::new)
            }
            Kind::Boundary { margin } => BoundaryCoverage::new(profile, margin).map(Tracker::new),
            Kind::UpperBoundary { margin } => {
                BoundaryCoverage::upper(profile, margin).map(Tracker::new)
            }
            Kind::Top { k } => TopCoverage::new(layout, k.get()).map(Tracker::new),
            Kind::Patterns { k } => Tracker::patterns(layout, k.get()),
            Kind::Surprise { kind, buckets, bounds: None } => {
                SurpriseCoverage::new(profile, kind, layer, buckets).map(Tracker::new)
            }
            Kind::Surprise { kind, buckets, bounds: Some([low, high]) } => {
                let surprise = Surprise::new(profile, kind, layer)?;
                SurpriseCoverage::with_bounds(surprise, buckets, low, high).map(Tracker::new)
            }
            Kind::Clusters { radius } => Tracker::clusters(layout, layer, radius),
            Kind::Covariance => Tracker::covariance(layout),
        }
    }

    /// An empty suite that ranks by this criterion: by the score against all training inputs if it
    /// is one of surprise, and else by coverage.
    pub fn suite(&self, profile: &Profile) -> Result<Suite> {
        let (tracker, layer) = (self.build(profile)?, self.layer_in(profile.layout())?);
        match self.kind {
            Kind::Surprise { kind, .. } => {
                Suite::by_surprise(tracker, Surprise::new(profile, kind, layer)?)
            }
            _ => Suite::new(tracker),
        }
    }

    fn layer_in<'a>(&self, layout: &'a Layout) -> Result<&'a str> {
        Ok(layout.layers()[find_layer(layout, self.layer.as_deref())?].name())
    }
}

impl FromStr for CriterionSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let mut settings = Settings(settings.split(',').filter(|s| !s.trim().is_empty()).collect());
        let kind = settings.kind(name.trim())?;
        let layer = match kind {
            Kind::Surprise { .. } | Kind::Clusters { .. } => settings.given("layer")?,
            _ => None,
        };
        match settings.0.first() {
            Some(extra) => Err(Error::invalid(format!(
                "`{extra}` is not a setting of {name}, or is given twice"
            ))),
            None => Ok(Self { kind, layer }),
        }
    }
}

/// Writes the settings out, in a form that parses to the same spec.
impl Display for CriterionSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match self.kind {
            Kind::Neuron { threshold, scale } => format!("nc:threshold={threshold},scale={scale}"),
            Kind::Multisection { k } => format!("kmnc:k={k}"),
            Kind::Boundary { margin: 0.0 } => "nbc".into(),
            Kind::Boundary { margin } => format!("nbc:margin={margin}"),
            Kind::UpperBoundary { margin: 0.0 } => "snac".into(),
            Kind::UpperBoundary { margin } => format!("snac:margin={margin}"),
            Kind::Top { k } => format!("tknc:k={k}"),
            Kind::Patterns { k } => format!("tknp:k={k}"),
            Kind::Surprise { kind, buckets, .. } => {
                format!("{}:buckets={buckets}", kind.criterion())
            }
            Kind::Clusters { radius } => format!("cluster:radius={radius}"),
            Kind::Covariance => "nlc".into(),
        };
        if let Some(layer) = &self.layer {
            text += &format!(",layer={layer}");
        }
        if let Kind::Surprise { bounds: Some([low, high]), .. } = self.kind {
            text += &format!(",low={low},high={high}");
        }
        f.pad(&text)
    }
}

/// The `key=value` pairs that have not been used yet.
struct Settings<'a>(Vec<&'a str>);

impl Settings<'_> {
    fn kind(&mut self, name: &str) -> Result<Kind> {
        Ok(match name {
            "nc" => {
                let (threshold, scale) =
                    (self.take("threshold", "0.1")?, self.take("scale", "layer")?);
                check_threshold(threshold, scale)?;
                Kind::Neuron { threshold, scale }
            }
            "kmnc" => Kind::Multisection { k: self.take("k", "1000")? },
            "nbc" => Kind::Boundary { margin: self.checked("margin", "0", check_margin)? },
            "snac" => Kind::UpperBoundary { margin: self.checked("margin", "0", check_margin)? },
            "tknc" => Kind::Top { k: self.take("k", "2")? },
            "tknp" => Kind::Patterns { k: self.take("k", "2")? },
            "lsc" => self.surprise(SurpriseKind::Likelihood)?,
            "dsc" => self.surprise(SurpriseKind::Distance)?,
            "mdsc" => self.surprise(SurpriseKind::Mahalanobis)?,
            "cluster" => Kind::Clusters { radius: self.checked("radius", "5", check_radius)? },
            "nlc" => Kind::Covariance,
            _ => {
                return Err(Error::invalid(format!(
                    "`{name}` is not a criterion: use nc, kmnc, nbc, snac, tknc, tknp, lsc, dsc, mdsc, cluster or nlc"
                )));
            }
        })
    }

    fn surprise(&mut self, kind: SurpriseKind) -> Result<Kind> {
        let buckets = self.take("buckets", "500")?;
        let bounds = match (self.given("low")?, self.given("high")?) {
            (Some(low), Some(high)) => Some([low, high]),
            (None, None) => None,
            _ => return Err(Error::invalid("give both `low` and `high`, or neither")),
        };
        check_buckets(buckets, bounds)?;
        Ok(Kind::Surprise { kind, buckets, bounds })
    }

    fn checked(&mut self, key: &str, default: &str, check: fn(f64) -> Result<()>) -> Result<f64> {
        let value = self.take(key, default)?;
        check(value).map(|()| value)
    }

    fn take<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &mut self,
        key: &str,
        default: &str,
    ) -> Result<T> {
        self.given(key)?.map_or_else(|| parse(key, default), Ok)
    }

    fn given<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &mut self,
        key: &str,
    ) -> Result<Option<T>> {
        let given = self.0.iter().enumerate().find_map(|(position, pair)| {
            let (name, value) = pair.split_once('=')?;
            (name.trim() == key).then_some((position, value.trim()))
        });
        let Some((position, value)) = given else { return Ok(None) };
        self.0.remove(position);
        parse(key, value).map(Some)
    }
}

fn parse<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
    key: &str,
    value: &str,
) -> Result<T> {
    value.parse().map_err(|cause| Error::context(format!("`{key}={value}` cannot be used"), cause))
}
