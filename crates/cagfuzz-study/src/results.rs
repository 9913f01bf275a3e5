//! A study's rows, their correlations, and the CSV files that hold them.

use std::path::PathBuf;

use cagfuzz::robustness::{Coefficient, Correlation, Correlator, holm};
use cagfuzz::{Result, RngKey, write_bytes};

use crate::folder::{Folder, Plan};
use crate::{Row, metrics};

/// How two metrics go together over the models of one data set.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Pair {
    /// The name of the data set.
    pub dataset: String,
    /// The earlier column.
    pub x: String,
    /// The later one.
    pub y: String,
    /// Its intervals resample whole families.
    pub correlation: Correlation,
    /// Kendall's p-value, with Holm's correction for all pairs.
    pub kendall_p_holm: Option<f64>,
}

impl Pair {
    /// Whether Kendall's interval leaves out 0 and its corrected p-value is below 0.05. It takes both,
    /// as the interval ignores the number of pairs and the p-value ignores the families.
    pub fn is_clear(&self) -> bool {
        let interval = self.correlation.kendall.and_then(|tau| tau.interval);
        interval.is_some_and(|[low, high]| low > 0.0 || high < 0.0)
            && self.kendall_p_holm.is_some_and(|p| p < 0.05)
    }
}

/// What a [`Study`](crate::Study) found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StudyResults {
    /// One a model, in the order of the study's file.
    pub rows: Vec<Row>,
    /// Every pair of metrics. A shard has none.
    pub pairs: Vec<Pair>,
    /// Where the rows were written as CSV.
    pub table: PathBuf,
    /// Where the page was written. A shard has none.
    pub page: Option<PathBuf>,
}

impl StudyResults {
    pub(crate) fn write(folder: &Folder, plan: &Plan, rows: Vec<Row>) -> Result<Self> {
        let is_whole = rows.len() == plan.entries().count();
        let table = folder.path.join(if is_whole { "models.csv" } else { "shard.csv" });
        let mut results = Self { rows, pairs: Vec::new(), table, page: None };
        write_bytes(&results.table, results.rows_csv() + "\n")?;
        if is_whole {
            results.correlate(plan.random_seed)?;
            write_bytes(&folder.path.join("correlations.csv"), results.pairs_csv() + "\n")?;
            results.page = Some(folder.path.join("study.html"));
        }
        Ok(results)
    }

    /// The pairs of a coverage criterion and a measure of robustness: the Lipschitz bound, CLEVER, MR or accuracy under conditions.
    pub fn coverage_and_robustness(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| {
            metrics::COVERAGE.contains(&pair.x.as_str())
                && (metrics::ROBUSTNESS.contains(&pair.y.as_str())
                    || metrics::OUTCOMES.contains(&pair.y.as_str()))
        })
    }

    pub(crate) fn datasets(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for row in &self.rows {
            if !names.contains(&row.dataset.as_str()) {
                names.push(&row.dataset);
            }
        }
        names
    }

    fn correlate(&mut self, random_seed: u64) -> Result<()> {
        let (names, mut pairs) = (metrics::columns(), Vec::new());
        for dataset in self.datasets() {
            let rows = || self.rows.iter().filter(|row| row.dataset == dataset);
            let column = |name: &str| {
                Vec::from_iter(rows().map(|row| row.values.get(name).copied().unwrap_or(f64::NAN)))
            };
            let correlator = Correlator::new(RngKey::new(random_seed).purpose("bootstrap"))
                .families(rows().map(|row| &row.model));
            for (position, &x) in names.iter().enumerate() {
                for &y in &names[position + 1..] {
                    let correlation = correlator.correlate(&column(x), &column(y))?;
                    let [dataset, x, y] = [dataset, x, y].map(String::from);
                    pairs.push(Pair { dataset, x, y, correlation, kendall_p_holm: None });
                }
            }
        }
        let p_values = Vec::from_iter(pairs.iter().map(|pair| Some(pair.correlation.kendall?.p)));
        pairs.iter_mut().zip(holm(&p_values)).for_each(|(pair, p)| pair.kendall_p_holm = p);
        self.pairs = pairs;
        Ok(())
    }

    fn rows_csv(&self) -> String {
        let columns = metrics::columns();
        let lines = self.rows.iter().map(|row| {
            let values = columns.iter().map(|&name| row.values.get(name).copied());
            line([&row.dataset, &row.model, &row.variant], values)
        });
        format!("dataset,model,variant,{}", columns.join(",")) + &String::from_iter(lines)
    }

    fn pairs_csv(&self) -> String {
        let mut text = String::from("dataset,x,y,n,kendall_p_holm");
        for name in ["kendall", "spearman", "pearson"] {
            text += &format!(",{name},{name}_p,{name}_low,{name}_high");
        }
        let cells = |found: Option<Coefficient>| {
            let end = |side: usize| Some(found?.interval?[side]);
            [found.map(|found| found.value), found.map(|found| found.p), end(0), end(1)]
        };
        for Pair { dataset, x, y, correlation: found, kendall_p_holm } in &self.pairs {
            let coefficients = [found.kendall, found.spearman, found.pearson].map(cells);
            let first = [Some(found.rows as f64), *kendall_p_holm];
            text += &line([dataset, x, y], first.into_iter().chain(coefficients.concat()));
        }
        text
    }
}

/// Names are plain, so no cell needs quotes.
fn line(names: [&String; 3], values: impl Iterator<Item = Option<f64>>) -> String {
    let cells = values.map(|value| value.map_or(",".into(), |value| format!(",{value}")));
    format!("\n{},{},{}{}", names[0], names[1], names[2], String::from_iter(cells))
}
