//! What a model must meet for a job to pass.

use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result, advice};
use cagfuzz_transforms::Conditions;
use serde::{Deserialize, Serialize};

use super::record::Plan;
use super::wording::{listed, percent};
use super::{Cell, Share, Summary};
use crate::detection::Precision;
use crate::junit::{escaped, suite};

/// Reads from `clean>=90%`, `fog@2>=80%`, `weather>=50%` or `no-worse`.
///
/// A set means each of its conditions, and no severity means each that is swept. A detector is held to its mAP or, after `map50:`, to that.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Requirement {
    text: String,
    kind: Kind,
    is_on_map50: bool,
}

#[derive(Debug, Clone)]
enum Kind {
    Clean(f64),
    Under { conditions: Vec<String>, severity: Option<f32>, least: f64 },
    NoWorse,
}

/// What became of a requirement.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Ruling {
    /// As it was written.
    pub requirement: String,
    /// Whether the model meets it.
    pub passed: bool,
    /// What was measured.
    pub found: String,
}

/// Reads `0.05` or `5%`.
pub(crate) fn parse_share(text: &str) -> Result<f64> {
    let (number, whole) =
        text.strip_suffix('%').map_or((text, 1.0), |percent| (percent.trim(), 100.0));
    let share = number
        .parse()
        .ok()
        .map(|number: f64| number / whole)
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| Error::invalid("give a share from 0 to 1, or a percentage such as 5%"))
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(
                "write it as 'clean>=90%', 'fog@2>=80%' or no-worse, in quotes, since a shell takes > for itself",
            )
        };
        let rest = text.trim().strip_prefix("map50:");
        let kind = match rest
            .unwrap_or(text)
            .split_once(">=")
            .map(|(what, least)| (what.trim(), parse_share(least.trim())))
        {
            None if text.trim() == "no-worse" => Kind::NoWorse,
            None => return Err(malformed()),
            Some(("clean", least)) => Kind::Clean(least?),
            Some((what, least)) => {
                let (name, severity) = what
                    .split_once('@')
                    .map_or((what, None), |(name, at)| (name.trim(), Some(at.trim().parse())));
                let built_in =
                    name.parse::<Conditions>().map(|all| all.names().map(String::from).collect());
                Kind::Under {
                    conditions: built_in.unwrap_or(vec![name.into()]),
                    severity: severity.transpose().map_err(|_| malformed())?,
                    least: least?,
                }
            }
        };
        Ok(Self { text: text.trim().into(), kind, is_on_map50: rest.is_some() })
    }
}

impl Requirement {
    /// Whether it asks only for an accuracy on clean images.
    pub fn is_on_clean(&self) -> bool {
        matches!(self.kind, Kind::Clean(_))
    }

    pub(crate) fn check_measure(&self, detects: bool) -> Result<()> {
        if self.is_on_map50 && !detects {
            Err(Error::invalid(format!("`{self}` is for a detector")))
        } else {
            Ok(())
        }
    }

    pub(super) fn check(&self, plan: &Plan) -> Result<()> {
        self.check_measure(plan.least_score.is_some())?;
        let refuse =
            |cause: String, advice| Err(Error::invalid(format!("`{self}` {cause}")).advise(advice));
        match &self.kind {
            Kind::Clean(_) if !plan.labelled => {
                refuse("needs labels".into(), advice!("give {} that has them", data))
            }
            Kind::NoWorse if plan.models.len() < 2 => {
                refuse("needs another model".into(), advice!("give {}", against = "M"))
            }
            Kind::Under { severity: Some(severity), .. } if !plan.severities.contains(severity) => {
                refuse(
                    format!("needs severity {severity}, which is not swept"),
                    advice!("add it to {}", severities),
                )
            }
            Kind::Under { conditions, .. } => match conditions
                .iter()
                .find(|name| plan.conditions.iter().all(|own| own.0 != **name))
            {
                Some(name) => refuse(
                    format!("needs `{name}`, which is not swept"),
                    advice!("add it to {}", conditions),
                ),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// The ruling on the lowest accuracy that it covers, which was found in `place`.
    pub(crate) fn rule_on_share(
        &self,
        Share { images, correct, accuracy, .. }: Share,
        place: &str,
    ) -> Ruling {
        self.reaching(
            images,
            accuracy,
            format!("{} {place} ({correct} of {images})", percent(accuracy)),
        )
    }

    /// The same for a detector.
    pub(crate) fn rule_on_precision(&self, own: Precision, place: &str) -> Ruling {
        self.reaching(own.objects, self.of(own), format!("{own} {place} ({} objects)", own.objects))
    }

    fn of(&self, own: Precision) -> f64 {
        if self.is_on_map50 { own.map50 } else { own.map }
    }

    fn reaching(&self, count: usize, value: f64, found: String) -> Ruling {
        let (Kind::Clean(least) | Kind::Under { least, .. }) = self.kind else {
            return self.ruling(false, "there is no other model".into());
        };
        // 9 of 10 must meet 90%, however each is rounded.
        self.ruling(count > 0 && value >= least - 1e-12, found)
    }

    pub(super) fn rule_on(&self, summary: &Summary) -> Ruling {
        let rule = |share, precision: Option<Precision>, place: &str| {
            precision.map_or_else(
                || self.rule_on_share(share, place),
                |own| self.rule_on_precision(own, place),
            )
        };
        match &self.kind {
            Kind::Clean(_) => {
                rule(summary.scores.clean, summary.scores.precision, "on clean images")
            }
            Kind::Under { conditions, severity, .. } => {
                let cells = conditions.iter().flat_map(|name| summary.scores.cells(name));
                let value = |cell: &Cell| cell.precision.map_or(cell.value(), |own| self.of(own));
                let lowest = cells
                    .filter(|cell| severity.is_none_or(|own| own == cell.severity))
                    .min_by(|a, b| value(a).total_cmp(&value(b)));
                lowest.map_or(self.ruling(false, "it was not swept".into()), |cell| {
                    rule(
                        cell.accuracy,
                        cell.precision,
                        &format!("under {} at severity {}", cell.name, cell.severity),
                    )
                })
            }
            Kind::NoWorse => {
                match summary.against.iter().find(|rival| !rival.worse_under.is_empty()) {
                    Some(rival) => self.ruling(
                        false,
                        format!(
                            "clearly worse than {}: {}",
                            rival.scores.model,
                            listed(&rival.worse_under)
                        ),
                    ),
                    None => self.ruling(
                        true,
                        format!("nowhere clearly worse, on {} images", summary.scores.clean.images),
                    ),
                }
            }
        }
    }

    fn ruling(&self, passed: bool, found: String) -> Ruling {
        Ruling { requirement: self.text.clone(), passed, found }
    }
}

impl Summary {
    /// JUnit XML, with a test case for each requirement.
    pub fn junit(&self) -> String {
        let case = |Ruling { requirement, passed, found }: &Ruling| {
            let (name, found) = (escaped(requirement), escaped(found));
            let outcome = if *passed {
                format!("<system-out>{found}</system-out>")
            } else {
                format!(r#"<failure type="requirement" message="{found}"/>"#)
            };
            format!(r#"    <testcase classname="sweep" name="{name}">{outcome}</testcase>"#)
        };
        suite(
            &Vec::from_iter(self.requirements.iter().map(case)),
            self.requirements.iter().filter(|own| !own.passed).count(),
        )
    }
}

/// Writes a sentence.
impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}: {}.",
            if self.passed { "Passed" } else { "Failed" },
            self.requirement,
            self.found
        )
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl TryFrom<String> for Requirement {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Requirement> for String {
    fn from(requirement: Requirement) -> Self {
        requirement.text
    }
}
