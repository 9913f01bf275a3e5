//! Szegedy et al.'s network with torchvision's inception blocks, behind one 3x3 convolution.
//!
//! The ImageNet stem would leave a 32-pixel image 4 pixels wide before the first block.

use cagfuzz_core::Result;

use super::Blueprint;
use crate::graph::{Graph, Id};
use crate::ops::{Op, Window};

/// Each block's filters: 1x1; reduction and 3x3; a second reduction and 3x3; after the pool.
const BLOCKS: [(&str, [i64; 6]); 9] = [
    ("3a", [64, 96, 128, 16, 32, 32]),
    ("3b", [128, 128, 192, 32, 96, 64]),
    ("4a", [192, 96, 208, 16, 48, 64]),
    ("4b", [160, 112, 224, 24, 64, 64]),
    ("4c", [128, 128, 256, 24, 64, 64]),
    ("4d", [112, 144, 288, 32, 64, 64]),
    ("4e", [256, 160, 320, 32, 128, 128]),
    ("5a", [256, 160, 320, 32, 128, 128]),
    ("5b", [384, 192, 384, 48, 128, 128]),
];

pub(super) fn build(net: &mut Blueprint, blocks: usize) -> Result<Id> {
    net.epsilon = 1e-3;
    let mut x = unit(net, "conv1", Graph::INPUT, 192, 3)?;
    for (name, filters) in BLOCKS.into_iter().take(blocks) {
        if matches!(name, "4a" | "5a") {
            x = net.max_pool(x, Window::square(3, 2, 1))?;
        }
        x = inception(net, &format!("inception{name}"), x, filters)?;
    }
    net.global_average(x)
}

fn inception(net: &mut Blueprint, name: &str, x: Id, filters: [i64; 6]) -> Result<Id> {
    let mut branches = vec![unit(net, &format!("{name}.branch1"), x, filters[0], 1)?];
    for (branch, reduced, wide) in [(2, filters[1], filters[2]), (3, filters[3], filters[4])] {
        let narrow = unit(net, &format!("{name}.branch{branch}.0"), x, reduced, 1)?;
        branches.push(unit(net, &format!("{name}.branch{branch}.1"), narrow, wide, 3)?);
    }
    let pooled = net.max_pool(x, Window::square(3, 1, 1))?;
    branches.push(unit(net, &format!("{name}.branch4.1"), pooled, filters[5], 1)?);
    net.graph.add(Op::Concat(1), &branches)
}

fn unit(net: &mut Blueprint, name: &str, x: Id, filters: i64, kernel: i64) -> Result<Id> {
    let (conv, norm) = (format!("{name}.conv"), format!("{name}.bn"));
    let x = net.conv_norm([&conv, &norm], x, filters, Window::square(kernel, 1, kernel / 2))?;
    net.relu(x)
}
