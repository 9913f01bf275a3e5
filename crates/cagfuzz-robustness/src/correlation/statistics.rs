//! The three coefficients and their two-sided p-values.

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;

/// Kendall's tau-b, Spearman's rho and Pearson's r of some points.
pub(super) struct Statistics {
    pub(super) values: [f64; 3],
    count: f64,
    /// Concordant pairs minus discordant ones.
    surplus: f64,
    ties: [Ties; 2],
}

/// Sums over the sizes `t` of the groups of equal values.
#[derive(Default)]
struct Ties {
    /// Of `t (t - 1) / 2`.
    pairs: f64,
    /// Of `t (t - 1) (t - 2)`.
    triples: f64,
    /// Of `t (t - 1) (2 t + 5)`.
    spread: f64,
}

impl Ties {
    fn add(&mut self, size: usize) {
        let t = size as f64;
        self.pairs += t * (t - 1.0) / 2.0;
        self.triples += t * (t - 1.0) * (t - 2.0);
        self.spread += t * (t - 1.0) * (2.0 * t + 5.0);
    }
}

/// One column in rising order.
struct Ranking {
    order: Vec<usize>,
    /// From 0; equal values share the mean of their ranks.
    ranks: Vec<f64>,
    ties: Ties,
}

impl Ranking {
    fn of(values: &[f64]) -> Self {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let (mut ranks, mut ties, mut below) = (vec![0.0; values.len()], Ties::default(), 0);
        for equals in order.chunk_by(|&a, &b| values[a] == values[b]) {
            let rank = below as f64 + (equals.len() - 1) as f64 / 2.0;
            equals.iter().for_each(|&row| ranks[row] = rank);
            ties.add(equals.len());
            below += equals.len();
        }
        Self { order, ranks, ties }
    }
}

impl Statistics {
    /// `None` with fewer than three points, or if either side is constant. Values are finite.
    pub(super) fn of(xs: &[f64], ys: &[f64]) -> Option<Self> {
        let is_constant = |values: &[f64]| values.iter().all(|&value| value == values[0]);
        if xs.len() < 3 || is_constant(xs) || is_constant(ys) {
            return None;
        }
        let (x, y, count) = (Ranking::of(xs), Ranking::of(ys), xs.len() as f64);
        let (surplus, pairs) = (concordant_surplus(&x, &y), count * (count - 1.0) / 2.0);
        let tau = surplus / ((pairs - x.ties.pairs) * (pairs - y.ties.pairs)).sqrt();
        let values =
            [tau, pearson(&x.ranks, &y.ranks), pearson(xs, ys)].map(|r| r.clamp(-1.0, 1.0));
        Some(Self { values, count, surplus, ties: [x.ties, y.ties] })
    }

    /// Kendall's from the normal approximation, corrected for ties; the others from Student's t.
    pub(super) fn p_values(&self) -> [f64; 3] {
        let (n, [x, y]) = (self.count, &self.ties);
        let ordered = n * (n - 1.0);
        let variance = (ordered * (2.0 * n + 5.0) - x.spread - y.spread) / 18.0
            + 2.0 * x.pairs * y.pairs / ordered
            + x.triples * y.triples / (9.0 * ordered * (n - 2.0));
        let student = |r: f64| beta_reg((n - 2.0) / 2.0, 0.5, (1.0 - r) * (1.0 + r));
        let kendall = erfc(self.surplus.abs() / (2.0 * variance).sqrt());
        [kendall, student(self.values[1]), student(self.values[2])]
    }
}

/// Goes through the points by x, with the y ranks seen so far counted in a Fenwick tree.
fn concordant_surplus(x: &Ranking, y: &Ranking) -> f64 {
    let mut tree = vec![0i64; x.order.len() + 1];
    let below = |tree: &[i64], end: usize| -> i64 {
        let nodes = std::iter::successors(Some(end), |&node| (node > 0).then(|| node & (node - 1)));
        nodes.map(|node| tree[node]).sum()
    };
    let (mut surplus, mut seen) = (0, 0);
    for equals in x.order.chunk_by(|&a, &b| x.ranks[a] == x.ranks[b]) {
        let ranks = || equals.iter().map(|&row| y.ranks[row] as usize);
        surplus +=
            ranks().map(|rank| below(&tree, rank) - (seen - below(&tree, rank + 1))).sum::<i64>();
        for rank in ranks() {
            let mut node = rank + 1;
            while node < tree.len() {
                tree[node] += 1;
                node += node & node.wrapping_neg();
            }
            seen += 1;
        }
    }
    surplus as f64
}

fn pearson(xs: &[f64], ys: &[f64]) -> f64 {
    let [xs, ys] = [xs, ys].map(|values| {
        // Squares of Lipschitz bounds would overflow. A power of two scales without rounding.
        let largest = values.iter().fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let scale = largest.log2().floor().min(1023.0).exp2();
        let mean = values.iter().map(|value| value / scale).sum::<f64>() / values.len() as f64;
        values.iter().map(|value| value / scale - mean).collect::<Vec<_>>()
    });
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(&xs, &ys) / (dot(&xs, &xs) * dot(&ys, &ys)).sqrt()
}
