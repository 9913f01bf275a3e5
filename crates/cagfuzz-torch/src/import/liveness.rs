//! Which steps the logits depend on.

use std::collections::{HashMap, HashSet};

use super::call::{Effect, Step};

/// The steps that `output` needs, in order, and one among them whose write would be lost.
///
/// The graph has no notion of memory. An operator that works in place is therefore taken as making
/// a new value, which is right unless an older view of the same memory is read afterwards.
pub(super) fn needed<'a>(steps: &'a [Step], output: &str) -> (Vec<&'a Step>, Option<&'a Step>) {
    let mut owners: HashMap<&str, &str> = HashMap::new();
    for step in steps.iter().filter(|step| step.effect != Effect::None) {
        if let Some(first) = step.reads().next() {
            let owner = owners.get(first).copied().unwrap_or(first);
            owners.extend(step.outputs.iter().map(|name| (name.as_str(), owner)));
        }
    }
    let owner = |name| owners.get(name).copied().unwrap_or(name);

    // The values still to be produced, grouped by the owner of their memory.
    let mut wanted = HashMap::from([(owner(output), HashSet::from([output]))]);
    let (mut needed, mut lost_write) = (Vec::new(), None);
    for step in steps.iter().rev() {
        let mut live = false;
        for name in &step.outputs {
            live |= wanted.get_mut(owner(name)).is_some_and(|names| names.remove(name.as_str()));
        }
        if step.effect == Effect::Overwrites
            && let Some(target) = step.reads().next()
            && wanted.get(owner(target)).is_some_and(|stale| !stale.is_empty())
        {
            (live, lost_write) = (true, Some(step));
        }
        if live {
            for name in step.reads() {
                wanted.entry(owner(name)).or_default().insert(name);
            }
            needed.push(step);
        }
    }
    needed.reverse();
    (needed, lost_write)
}
