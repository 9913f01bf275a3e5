//! The usual reasons for a model to do badly on its own kind of data, and a search among them.

use std::collections::BTreeMap;
use std::fmt;

use cagfuzz_core::{Dataset, ImageBatch, Model, Result, predicted_class};
use cagfuzz_torch::{Network, Normalization};

/// Images that every preprocessing is tried on; only the best few go on to the whole sample.
const HEAT_IMAGES: usize = 32;
const FINALISTS: usize = 3;
/// How many standard errors a remedy must gain by (McNemar's test), since many are tried.
const CERTAINTY: f64 = 2.8;

/// What it is called, its mean and its standard deviation, on pixels in `[0, 1]`.
const USUAL: [(&str, &[f32], &[f32]); 7] = [
    ("pixels from 0 to 1", &[0.0], &[1.0]),
    ("ImageNet's normalisation", &[0.485, 0.456, 0.406], &[0.229, 0.224, 0.225]),
    ("CIFAR-10's normalisation", &[0.4914, 0.4822, 0.4465], &[0.247, 0.2435, 0.2616]),
    ("MNIST's normalisation", &[0.1307], &[0.3081]),
    ("pixels from -1 to 1", &[0.5], &[0.5]),
    ("pixels from 0 to 255", &[0.0], &[0.00392157]),
    ("pixels from 0 to 255 less ImageNet's mean", &[0.4076, 0.458, 0.485], &[0.00392157]),
];

/// Flags under which the model does clearly better.
pub(super) struct Remedy {
    pub(super) flags: String,
    causes: String,
    images: usize,
    before: usize,
    after: usize,
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { flags, causes, images, before, after } = self;
        write!(
            f,
            "The model seems to expect {causes}: with `{flags}` it gets {after} of {images} right, not {before}."
        )
    }
}

/// One thing to change, in words and as flags. Both are empty for no change.
#[derive(Default)]
struct Change<T> {
    cause: String,
    flags: String,
    value: T,
}

/// From the data's class numbers to the model's; a class that is absent keeps its number.
type Renumbering = BTreeMap<usize, usize>;

/// Tries every usual preprocessing with every usual class order, on the first of `indices`.
pub(super) fn search(
    network: &Network,
    data: &dyn Dataset,
    indices: &[usize],
) -> Result<Option<Remedy>> {
    let labelled = indices.iter().copied().filter(|&index| data.label(index).is_some());
    let sample = data.load(&labelled.take(2 * data.shape().batch_len()).collect::<Vec<_>>())?;
    let labels: Vec<_> = sample.indices().iter().filter_map(|&index| data.label(index)).collect();
    let orders = class_orders(data, network.classes());
    // The class order that suits a network best, and which images it then gets right.
    let score = |network: &Network,
                 images: &ImageBatch,
                 orders: &[Change<Renumbering>]|
     -> Result<(usize, Vec<bool>)> {
        let predicted: Vec<_> = network.logits(images)?.iter().map(predicted_class).collect();
        let right = |order: &Change<Renumbering>| {
            let wanted = labels.iter().map(|label| order.value.get(label).unwrap_or(label));
            wanted
                .zip(&predicted)
                .map(|(wanted, predicted)| wanted == predicted)
                .collect::<Vec<_>>()
        };
        // Reversed, so that a tie goes to no change.
        Ok(orders
            .iter()
            .map(right)
            .enumerate()
            .rev()
            .max_by_key(|(_, right)| count(right))
            .unwrap_or_default())
    };

    let heat = sample.images().slice(0..labels.len().min(HEAT_IMAGES));
    let mut entrants = Vec::new();
    for change in preprocessings(network)? {
        entrants.push((count(&score(&change.value, &heat, &orders)?.1), change));
    }
    entrants.sort_by_key(|(right, _)| std::cmp::Reverse(*right));
    let unchanged = Change { cause: String::new(), flags: String::new(), value: network.clone() };
    let finalists = entrants.into_iter().take(FINALISTS).map(|(_, change)| change);

    let before = score(network, sample.images(), &orders[..1])?.1;
    let mut best = (before.clone(), None);
    for change in std::iter::once(unchanged).chain(finalists) {
        let (order, after) = score(&change.value, sample.images(), &orders)?;
        let replaces_no_change = best
            .1
            .as_ref()
            .is_none_or(|(held, _): &(Change<Network>, usize)| held.flags.is_empty());
        let better = if replaces_no_change {
            clearly_better(&best.0, &after)
        } else {
            count(&after) > count(&best.0)
        };
        if better {
            best = (after, Some((change, order)));
        }
    }
    let (after, Some((preprocessing, order))) = best else {
        return Ok(None);
    };
    let join = |parts: [&str; 2], with| {
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(with)
    };
    Ok(Some(Remedy {
        flags: join([&preprocessing.flags, &orders[order].flags], " "),
        causes: join([&preprocessing.cause, &orders[order].cause], ", and "),
        images: labels.len(),
        before: count(&before),
        after: count(&after),
    }))
}

fn count(right: &[bool]) -> usize {
    right.iter().filter(|&&right| right).count()
}

fn clearly_better(before: &[bool], after: &[bool]) -> bool {
    let changed = before.iter().zip(after).filter(|(before, after)| before != after).count();
    count(after) as f64 - count(before) as f64 > CERTAINTY * (changed as f64).sqrt()
}

fn preprocessings(network: &Network) -> Result<Vec<Change<Network>>> {
    let channels = network.input_shape().channels();
    let list = |values: &[f32]| values.iter().map(f32::to_string).collect::<Vec<_>>().join(",");
    let mut changes = Vec::new();
    for (cause, mean, std) in USUAL.into_iter().filter(|(_, mean, _)| mean.len() <= channels) {
        let normalization = Normalization::new(mean, std)?;
        let flags = format!("--mean {} --std {}", list(mean), list(std));
        changes.push(Change {
            cause: cause.into(),
            flags: flags.clone(),
            value: network.with_normalization(normalization.clone())?,
        });
        if channels == 3 {
            let value = network.with_normalization(normalization.bgr())?;
            changes.push(Change {
                cause: format!("{cause} in BGR order"),
                flags: format!("{flags} --bgr"),
                value,
            });
        }
    }
    Ok(changes)
}

/// No change and, where classes are named by numerals, their order as text: 0, 1, 10, 11, 2.
fn class_orders(data: &dyn Dataset, outputs: usize) -> Vec<Change<Renumbering>> {
    let name =
        |class: usize| data.class_name(class).map_or_else(|| class.to_string(), str::to_owned);
    let as_text: BTreeMap<String, usize> = (0..outputs).map(|class| (name(class), class)).collect();
    let mut orders = vec![Change::default()];
    if as_text.len() == outputs && as_text.keys().all(|name| name.parse::<u64>().is_ok()) {
        orders.push(Change {
            cause: "class folders sorted as text, as torchvision sorts them".into(),
            flags: format!("--classes {}", as_text.keys().cloned().collect::<Vec<_>>().join(",")),
            value: as_text
                .values()
                .enumerate()
                .map(|(position, &class)| (class, position))
                .collect(),
        });
    }
    orders
}
