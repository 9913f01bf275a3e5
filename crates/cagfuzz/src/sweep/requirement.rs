//! What a model must meet for a job to pass.

use std::fmt;
use std::str::FromStr;

use cagfuzz_core::{Error, Result, advice};
use cagfuzz_transforms::Conditions;
use serde::{Deserialize, Serialize};

use super::record::Plan;
use super::wording::{listed, percent};
use super::{Share, Summary};
use crate::junit::{escaped, suite};

/// Reads from `clean>=90%`, `fog@2>=80%`, `weather>=50%` or `no-worse`.
///
/// A set means each of its conditions, and no severity means each that is swept.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Requirement {
    text: String,
    kind: Kind,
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
        let kind = match text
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
        Ok(Self { text: text.trim().into(), kind })
    }
}

impl Requirement {
    /// Whether it asks only for an accuracy on clean images.
    pub fn is_on_clean(&self) -> bool {
        matches!(self.kind, Kind::Clean(_))
    }

    pub(super) fn check(&self, plan: &Plan) -> Result<()> {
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
        let (Kind::Clean(least) | Kind::Under { least, .. }) = self.kind else {
            return self.ruling(false, "there is no other model".into());
        };
        // 9 of 10 must meet 90%, however each is rounded.
        self.ruling(
            images > 0 && accuracy >= least - 1e-12,
            format!("{} {place} ({correct} of {images})", percent(accuracy)),
        )
    }

    pub(super) fn rule_on(&self, summary: &Summary) -> Ruling {
        match &self.kind {
            Kind::Clean(_) => self.rule_on_share(summary.scores.clean, "on clean images"),
            Kind::Under { conditions, severity, .. } => {
                let cells = conditions.iter().flat_map(|name| summary.scores.cells(name));
                let lowest = cells
                    .filter(|cell| severity.is_none_or(|own| own == cell.severity))
                    .min_by_key(|cell| cell.accuracy.correct);
                lowest.map_or(self.ruling(false, "it was not swept".into()), |cell| {
                    self.rule_on_share(
                        cell.accuracy,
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
