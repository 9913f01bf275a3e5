use std::collections::HashMap;
use std::path::PathBuf;

use cagfuzz_core::{Error, Result, RngKey, advice};
use cagfuzz_data::Table;
use cagfuzz_robustness::{Coefficient, Correlation, Correlator, holm};
use serde_json::{Value, json};

use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::{Report, table};

/// The most pairs of columns, times rows, times resamples.
const MOST_WORK: f64 = 1e9;
const MOST_PAIRS: usize = 100_000;

/// A value of `by`, and the rows that have it.
type Group<'a> = (Option<&'a str>, Vec<usize>);

/// The correlation of two columns.
#[derive(Debug, Clone, Copy)]
pub struct Pair<'a> {
    /// The group of rows, if there are groups.
    pub group: Option<&'a str>,
    /// The two.
    pub columns: [&'a str; 2],
    /// How they go together.
    pub found: Correlation,
}

impl Pair<'_> {
    fn coefficients(&self) -> [Option<Coefficient>; 3] {
        [self.found.kendall, self.found.spearman, self.found.pearson]
    }
}

settings! {
    /// Correlates the numeric columns of a table.
    pub struct CorrelateSpec {
        /// A CSV or TSV file with a header.
        table: PathBuf,
        /// A column whose values split the rows into groups, each correlated by itself.
        by: Option<String>,
        /// A column whose values mark rows that are resampled together.
        related: Option<String>,
        /// By default, all that hold numbers.
        columns: Vec<String>,
        /// Bootstrap resamples for the intervals.
        resamples: usize = 1000,
    }
}

impl CorrelateSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let table = Table::open(&self.table)?;
        host.warn(table.warnings());
        let (names, groups) = (self.names(&table)?, self.groups(&table)?);
        warn_of_misspellings(&groups, host);
        let total = names.len() * (names.len() - 1) / 2 * groups.len();
        self.check_size(total, (total / groups.len()) as f64 * table.rows() as f64)?;
        let columns = names.iter().map(|name| table.numbers(name)).collect::<Result<Vec<_>>>()?;
        let families = self.related.as_deref().map(|name| self.filled(&table, name)).transpose()?;

        host.stage("Correlating");
        let mut pairs = Vec::new();
        for (group, rows) in &groups {
            let key = RngKey::new(common.seed).purpose("bootstrap");
            let mut correlator = Correlator::new(key).resamples(self.resamples);
            if let Some(families) = &families {
                correlator = correlator.families(rows.iter().map(|&row| families[row]));
            }
            let own = |column: usize| Vec::from_iter(rows.iter().map(|&row| columns[column][row]));
            for (x, y) in (0..names.len()).flat_map(|x| (x + 1..names.len()).map(move |y| (x, y))) {
                let found = correlator.correlate(&own(x), &own(y))?;
                pairs.push(Pair { group: *group, columns: [names[x], names[y]], found });
                host.progress(pairs.len(), total);
            }
        }
        let mut lines = lines(&pairs, &adjusted(&pairs, 0));
        lines.extend(families.map(|_| {
            "The intervals allow for related rows. The p-values do not, and are too small.".into()
        }));
        let json = json!({"rows": table.rows(), "columns": names, "pairs": pairs_json(&pairs)});
        Ok(Report::new(lines, json))
    }

    fn names<'t>(&self, table: &'t Table) -> Result<Vec<&'t str>> {
        let own = |name: &String| table.heading(name);
        let keys = self.by.iter().chain(&self.related).map(own).collect::<Result<Vec<_>>>()?;
        let mut names = self.columns.iter().map(own).collect::<Result<Vec<_>>>()?;
        if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            return Err(advice!("{} is given twice", columns = names[twice]).error());
        }
        if names.is_empty() {
            names =
                table.numeric_columns().into_iter().filter(|name| !keys.contains(name)).collect();
        }
        if names.len() < 2 || table.rows() < 3 {
            let found = format!(
                "has {} row(s) and {} column(s) of numbers to use",
                table.rows(),
                names.len()
            );
            return Err(Error::file(
                &self.table,
                found + "; a correlation needs 3 rows and 2 columns",
            ));
        }
        Ok(names)
    }

    /// In the order of the table.
    fn groups<'t>(&self, table: &'t Table) -> Result<Vec<Group<'t>>> {
        let Some(by) = &self.by else { return Ok(vec![(None, (0..table.rows()).collect())]) };
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for (row, name) in self.filled(table, by)?.into_iter().enumerate() {
            let position = *positions.entry(name).or_insert_with(|| {
                groups.push((Some(name), Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(row);
        }
        Ok(groups)
    }

    /// Merged cells are saved as one value and then blanks, which must not pass for a group.
    fn filled<'t>(&self, table: &'t Table, column: &str) -> Result<Vec<&'t str>> {
        let cells = table.texts(column)?;
        match cells.iter().position(|cell| cell.is_empty()) {
            Some(row) => Err(Error::file(
                &self.table,
                format!("row {} below the header has no `{column}`; fill it in", row + 1),
            )),
            None => Ok(cells),
        }
    }

    fn check_size(&self, pairs: usize, points: f64) -> Result<()> {
        let work = points * (self.resamples as f64 + 1.0);
        let over = if pairs > MOST_PAIRS {
            format!("{pairs} pairs, and the limit is {MOST_PAIRS}")
        } else if work > MOST_WORK || self.resamples > 1_000_000 {
            format!(
                "pairs x rows x resamples = {work:.1e}, and the limits are {MOST_WORK:e} and a million resamples"
            )
        } else {
            return Ok(());
        };
        Err(Error::file(&self.table, format!("comes to {over}")).advise(advice!(
            "give fewer {} or {}",
            columns,
            resamples
        )))
    }
}

fn warn_of_misspellings(groups: &[Group<'_>], host: &mut Host<'_>) {
    let mut spellings = HashMap::new();
    for name in groups.iter().filter_map(|(name, _)| *name) {
        if let Some(other) = spellings.insert(name.trim_end_matches('.').to_lowercase(), name) {
            host.warn([format!("`{other}` and `{name}` are taken for different groups.")]);
        }
    }
    let mut small = groups.iter().filter(|(_, rows)| rows.len() < 3).filter_map(|(name, _)| *name);
    if let Some(first) = small.next() {
        let count = 1 + small.count();
        host.warn([format!("{count} group(s), such as `{first}`, have under 3 rows and no correlations; check their spelling.")]);
    }
}

/// Holm's p-values for one of the three coefficients.
fn adjusted(pairs: &[Pair<'_>], kind: usize) -> Vec<Option<f64>> {
    holm(&Vec::from_iter(pairs.iter().map(|pair| Some(pair.coefficients()[kind]?.p))))
}

/// `pairs` as reports have them, with p-values corrected for their number.
pub fn pairs_json(pairs: &[Pair<'_>]) -> Value {
    let adjusted = [0, 1, 2].map(|kind| adjusted(pairs, kind));
    let each = pairs.iter().enumerate();
    each.map(|(at, pair)| to_json(pair, adjusted.each_ref().map(|all| all[at]))).collect()
}

fn to_json(pair: &Pair<'_>, adjusted: [Option<f64>; 3]) -> Value {
    let [x, y] = pair.columns;
    let mut json = json!({"group": pair.group, "x": x, "y": y, "n": pair.found.rows});
    for ((name, found), adjusted) in
        ["kendall", "spearman", "pearson"].into_iter().zip(pair.coefficients()).zip(adjusted)
    {
        json[name] = json!(found.map(|found| found.value));
        json[format!("{name}_p")] = json!(found.map(|found| found.p));
        json[format!("{name}_p_holm")] = json!(adjusted);
        json[format!("{name}_interval")] = json!(found.and_then(|found| found.interval));
    }
    json
}

fn lines(pairs: &[Pair<'_>], adjusted: &[Option<f64>]) -> Vec<String> {
    let headings = ["pair", "n", "Kendall", "95% interval", "p", "Holm p", "Spearman", "Pearson"];
    let mut rows = vec![headings.map(String::from).into()];
    let chance = |p: Option<f64>| {
        p.map_or(String::new(), |p| if p < 0.001 { format!("{p:.0e}") } else { format!("{p:.3}") })
    };
    for (pair, &adjusted) in pairs.iter().zip(adjusted) {
        let [kendall, spearman, pearson] = pair
            .coefficients()
            .map(|found| found.map_or("undefined".into(), |found| format!("{:.3}", found.value)));
        let interval = pair.found.kendall.and_then(|tau| tau.interval);
        let group = pair.group.map_or(String::new(), |group| format!("{group}: "));
        rows.push(vec![
            group + &pair.columns.join(" ~ "),
            pair.found.rows.to_string(),
            kendall,
            interval.map_or(String::new(), |[low, high]| format!("{low:.2} to {high:.2}")),
            chance(pair.found.kendall.map(|tau| tau.p)),
            chance(adjusted),
            spearman,
            pearson,
        ]);
    }
    let mut lines = table(&rows);
    lines.push(format!(
        "The interval and p-values are Kendall's, and Holm's corrects for {} tests; --json has the others'.",
        adjusted.iter().flatten().count()
    ));
    lines
}
