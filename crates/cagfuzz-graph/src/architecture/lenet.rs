//! LeCun et al.'s networks, with ReLU and max pooling as the coverage literature uses them.

use cagfuzz_core::Result;

use super::Blueprint;
use crate::graph::{Graph, Id};
use crate::ops::Window;

pub(super) fn build(net: &mut Blueprint, hidden: &[i64]) -> Result<Id> {
    let convolutions = match hidden {
        [] => [("conv1", 4, 0), ("conv2", 12, 0)],
        _ => [("conv1", 6, 2), ("conv2", 16, 0)],
    };
    let mut x = Graph::INPUT;
    for (name, filters, padding) in convolutions {
        x = net.conv([name, name], x, filters, Window::square(5, 1, padding), true)?;
        x = net.relu(x)?;
        x = net.max_pool(x, Window::square(2, 2, 0))?;
    }
    for (number, &units) in (1..).zip(hidden) {
        let name = format!("fc{number}");
        x = net.dense(&name, &name, x, units)?;
        x = net.relu(x)?;
    }
    Ok(x)
}
