//! Chooses the images that a limit keeps.

/// How unlikely an order must be in shuffled data to count as sorted: -ln of about 1 in 1,000.
const SURPRISE: f64 = 7.0;

/// The ascending positions of `limit` of `count` images, whose classes are `groups`.
///
/// They are the first ones, unless the data is sorted by class.
pub(crate) fn choose(count: usize, limit: usize, groups: &[Option<usize>]) -> Vec<usize> {
    if limit >= count || !is_sorted(groups, limit) {
        return (0..count.min(limit)).collect();
    }
    // Each round takes the next image of every class. Unlabelled images come after all rounds.
    let mut taken = vec![0; count];
    let mut round_of = |group: usize| {
        taken[group] += 1;
        taken[group]
    };
    let rounds: Vec<usize> =
        groups.iter().map(|group| group.map_or(count, &mut round_of)).collect();
    let last = *rounds.clone().select_nth_unstable(limit - 1).1;
    let mut chosen: Vec<usize> = (0..count).filter(|&at| rounds[at] < last).collect();
    let in_last: Vec<usize> = (0..count).filter(|&at| rounds[at] == last).collect();
    chosen.extend(spread(in_last.len(), limit - chosen.len()).map(|at| in_last[at]));
    chosen.sort_unstable();
    chosen
}

/// Up to `wanted` evenly spaced numbers below `count`.
pub(crate) fn spread(count: usize, wanted: usize) -> impl Iterator<Item = usize> {
    let wanted = wanted.min(count);
    (0..wanted).map(move |at| (at as u64 * count as u64 / wanted as u64) as usize)
}

/// Whether the classes come in runs, or the first `limit` images lack one by more than chance.
fn is_sorted(groups: &[Option<usize>], limit: usize) -> bool {
    let all: Vec<usize> = groups.iter().flatten().copied().collect();
    let first = &all[..groups.iter().take(limit).flatten().count()];
    let classes = all.iter().max().map_or(0, |highest| highest + 1);
    if classes < 2 || classes == all.len() {
        return false;
    }
    let mut sizes = vec![0.0; classes];
    all.iter().for_each(|&class| sizes[class] += 1.0);
    let images = all.len() as f64;
    let alike: f64 = sizes.iter().map(|size| size * (size - 1.0)).sum();
    let by_chance = 1.0 - alike / (images * (images - 1.0));

    // Classes are numbered as they appear, so those that the first images lack are the last.
    let seen = first.iter().max().map_or(0, |highest| highest + 1);
    let is_missed = |size: &f64| {
        -(1.0 - size / groups.len() as f64).ln() * limit as f64 > SURPRISE + (classes as f64).ln()
    };
    all.is_sorted()
        || surprise_at_runs(&all, by_chance) > SURPRISE
        // A part varies more than the whole, whose class sizes are known.
        || surprise_at_runs(first, by_chance) > 2.0 * SURPRISE
        || sizes[seen..].iter().any(is_missed)
}

/// Chernoff's bound on so few changes of class, if neighbours differ with the chance `by_chance`.
fn surprise_at_runs(classes: &[usize], by_chance: f64) -> f64 {
    /// In a large set, a slight tendency to repeat is significant, and yet it is no order.
    const CLEARLY_FEWER: f64 = 0.75;

    let pairs = classes.len().saturating_sub(1) as f64;
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64;
    if changes >= CLEARLY_FEWER * by_chance * pairs {
        return 0.0;
    }
    let term = |seen: f64, chance: f64| seen * (seen.max(1.0) / (chance * pairs)).ln();
    term(changes, by_chance) + term(pairs - changes, 1.0 - by_chance)
}
