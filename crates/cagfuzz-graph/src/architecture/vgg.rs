//! Simonyan and Zisserman's networks. The hidden dense layers keep the paper's names, `fc1` and `fc2`.

use cagfuzz_core::Result;

use super::Blueprint;
use crate::graph::{Graph, Id};
use crate::ops::{Op, Pool, Window};

/// The last layer's name in timm's weights, whose dense layers differ from torchvision's.
pub(super) const TIMM_HEAD: &str = "head.fc";

const WIDTHS: [i64; 5] = [64, 128, 256, 512, 512];
const HIDDEN: i64 = 4096;

/// The ImageNet form.
pub(super) fn build(net: &mut Blueprint, depths: [usize; 5], head: &str) -> Result<Id> {
    let mut x = Graph::INPUT;
    // PyTorch numbers the activations and pools too.
    let mut position = 0;
    for (depth, filters) in depths.into_iter().zip(WIDTHS) {
        for _ in 0..depth {
            let name = format!("features.{position}");
            x = net.conv([&name, &name], x, filters, Window::square(3, 1, 1), true)?;
            x = net.relu(x)?;
            position += 2;
        }
        x = net.max_pool(x, Window::square(2, 2, 0))?;
        position += 1;
    }
    if head == TIMM_HEAD { convolutional_hidden(net, x) } else { dense_hidden(net, x) }
}

fn dense_hidden(net: &mut Blueprint, x: Id) -> Result<Id> {
    let mut x = net.graph.add(Op::Pool(Pool::AdaptiveAverage([7, 7])), &[x])?;
    for (name, stored) in [("fc1", "classifier.0"), ("fc2", "classifier.3")] {
        x = net.dense(name, stored, x, HIDDEN)?;
        x = net.relu(x)?;
        x = net.graph.add(Op::Dropout(0.5), &[x])?;
    }
    Ok(x)
}

fn convolutional_hidden(net: &mut Blueprint, x: Id) -> Result<Id> {
    let at_least_seven = [2, 3].map(|axis| net.graph.shape(x)[axis].max(7));
    let mut x = net.graph.add(Op::Pool(Pool::AdaptiveAverage(at_least_seven)), &[x])?;
    for (names, kernel) in [(["fc1", "pre_logits.fc1"], 7), (["fc2", "pre_logits.fc2"], 1)] {
        x = net.conv(names, x, HIDDEN, Window::square(kernel, 1, 0), true)?;
        x = net.relu(x)?;
    }
    net.global_average(x)
}

/// The form for small images. Its pools round up, so that 28 pixels last through all five.
pub(super) fn build_small(net: &mut Blueprint, depths: [usize; 5], thinning: i64) -> Result<Id> {
    let mut x = Graph::INPUT;
    let mut position = 0;
    for (depth, filters) in depths.into_iter().zip(WIDTHS) {
        for _ in 0..depth {
            let [conv, norm] = [position, position + 1].map(|at| format!("features.{at}"));
            x = net.conv_norm([&conv, &norm], x, filters / thinning, Window::square(3, 1, 1))?;
            x = net.relu(x)?;
            position += 3;
        }
        x = net.max_pool(x, Window { ceil: true, ..Window::square(2, 2, 0) })?;
        position += 1;
    }
    net.global_average(x)
}
