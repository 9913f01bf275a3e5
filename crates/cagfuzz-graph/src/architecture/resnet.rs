//! He et al.'s residual networks.

use cagfuzz_core::Result;

use super::Blueprint;
use crate::graph::{Graph, Id};
use crate::ops::{Binary, Op, Pad, PadMode, Slice, Window};

#[derive(Clone, Copy)]
pub(super) enum Block {
    Basic,
    Bottleneck,
}

/// Brings a block's input to the filters and stride of its output.
type Shortcut = fn(&mut Blueprint, &str, Id, i64, i64) -> Result<Id>;

/// The ImageNet form.
pub(super) fn build(net: &mut Blueprint, block: Block, depths: [usize; 4]) -> Result<Id> {
    let x = net.conv_norm(["conv1", "bn1"], Graph::INPUT, 64, Window::square(7, 2, 3))?;
    let x = net.relu(x)?;
    let x = net.max_pool(x, Window::square(3, 2, 1))?;
    stages(net, x, block, &depths, projection)
}

/// The CIFAR form, of 2 layers and 6 for each of `blocks`.
pub(super) fn build_small(net: &mut Blueprint, blocks: usize) -> Result<Id> {
    let x = net.conv_norm(["conv1", "bn1"], Graph::INPUT, 16, Window::square(3, 1, 1))?;
    let x = net.relu(x)?;
    stages(net, x, Block::Basic, &[blocks; 3], subsampling)
}

fn stages(
    net: &mut Blueprint,
    mut x: Id,
    block: Block,
    depths: &[usize],
    shortcut: Shortcut,
) -> Result<Id> {
    let first_width = net.channels(x);
    for (stage, &depth) in depths.iter().enumerate() {
        for index in 0..depth {
            let name = format!("layer{}.{index}", stage + 1);
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            let residual = branch(net, &name, x, block, first_width << stage, stride)?;
            let filters = net.channels(residual);
            if filters != net.channels(x) {
                x = shortcut(net, &name, x, filters, stride)?;
            }
            x = net.graph.add(Op::Binary(Binary::Add), &[residual, x])?;
            x = net.relu(x)?;
        }
    }
    net.global_average(x)
}

fn branch(
    net: &mut Blueprint,
    name: &str,
    mut x: Id,
    block: Block,
    width: i64,
    stride: i64,
) -> Result<Id> {
    let layers: &[_] = match block {
        Block::Basic => &[(width, 3, stride), (width, 3, 1)],
        Block::Bottleneck => &[(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)],
    };
    for (number, &(filters, kernel, stride)) in (1..).zip(layers) {
        let (conv, norm) = (format!("{name}.conv{number}"), format!("{name}.bn{number}"));
        x =
            net.conv_norm([&conv, &norm], x, filters, Window::square(kernel, stride, kernel / 2))?;
        if number < layers.len() {
            x = net.relu(x)?;
        }
    }
    Ok(x)
}

fn projection(net: &mut Blueprint, name: &str, x: Id, filters: i64, stride: i64) -> Result<Id> {
    let (conv, norm) = (format!("{name}.downsample.0"), format!("{name}.downsample.1"));
    net.conv_norm([&conv, &norm], x, filters, Window::square(1, stride, 0))
}

/// The paper's shortcut without weights: skip pixels, and add channels of zeros.
fn subsampling(net: &mut Blueprint, _: &str, mut x: Id, filters: i64, step: i64) -> Result<Id> {
    for axis in [2, 3] {
        let end = net.graph.shape(x)[axis];
        x = net.graph.add(Op::Slice(Slice { axis, start: 0, end, step }), &[x])?;
    }
    let amounts = vec![[0; 2], [(filters - net.channels(x)) / 2; 2], [0; 2], [0; 2]];
    net.graph.add(Op::Pad(Pad { amounts, mode: PadMode::Constant(0.0) }), &[x])
}

/// transformers holds the same network under other names.
pub(super) fn torchvision_name(stored: &str) -> String {
    let parts = Vec::from_iter(stored.trim_start_matches("resnet.").split('.'));
    let next = |number: &str| number.parse::<u8>().map_or(0, |number| u16::from(number) + 1);
    let kind = |layer: &str| if layer == "convolution" { ("conv", 0) } else { ("bn", 1) };
    match parts[..] {
        ["embedder", "embedder", layer, part] => format!("{}1.{part}", kind(layer).0),
        ["encoder", "stages", stage, "layers", block, "layer", number, layer, part] => {
            format!("layer{}.{block}.{}{}.{part}", next(stage), kind(layer).0, next(number))
        }
        ["encoder", "stages", stage, "layers", block, "shortcut", layer, part] => {
            format!("layer{}.{block}.downsample.{}.{part}", next(stage), kind(layer).1)
        }
        ["classifier", "1", part] => format!("fc.{part}"),
        _ => stored.into(),
    }
}
