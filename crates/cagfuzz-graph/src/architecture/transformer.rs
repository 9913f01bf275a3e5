//! ViT (Dosovitskiy et al.) and DINOv2 (Oquab et al.), under the names that transformers gives their weights.

use std::fmt;

use cagfuzz_core::{Error, Result};

use super::blueprint::{Blueprint, Start};
use crate::graph::{Graph, Id};
use crate::limits;
use crate::ops::{Binary, Filter, Norm, Op, Reduction, Resize, Slice, Unary, Window};

/// The sizes of a vision transformer, written as in `width=384,depth=12,heads=6`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Transformer {
    width: i64,
    depth: i64,
    heads: i64,
    /// The width inside each block's two dense layers.
    hidden: i64,
    patch: i64,
    /// The side of the images that its position embedding was learnt for.
    pub(super) image: i64,
    /// LayerNorm's, as the bits of a float, so that sizes can be compared.
    epsilon: u64,
}

impl Transformer {
    pub(super) const VIT_BASE: Self = Self {
        width: 768,
        depth: 12,
        heads: 12,
        hidden: 3072,
        patch: 16,
        image: 224,
        epsilon: 1e-12f64.to_bits(),
    };
    pub(super) const DINOV2_BASE: Self =
        Self { patch: 14, image: 518, epsilon: 1e-6f64.to_bits(), ..Self::VIT_BASE };

    pub(super) fn with(mut self, changes: &str) -> Result<Self> {
        for change in changes.split_terminator(',') {
            let refused = || {
                Error::invalid(format!(
                    "`{change}` is no size of a transformer; they are as in {self}"
                ))
            };
            let (name, value) = change.split_once('=').ok_or_else(refused)?;
            let size = value.parse().ok().filter(|size| (1..=4 * limits::WINDOW).contains(size));
            match (name, size, value.parse::<f64>()) {
                ("width", Some(size), _) => self.width = size,
                ("depth", Some(size), _) => self.depth = size,
                ("heads", Some(size), _) => self.heads = size,
                ("hidden", Some(size), _) => self.hidden = size,
                ("patch", Some(size), _) => self.patch = size,
                ("image", Some(size), _) => self.image = size,
                ("epsilon", _, Ok(epsilon @ 0.0..1.0)) => self.epsilon = epsilon.to_bits(),
                _ => return Err(refused()),
            }
        }
        Ok(self)
    }
}

impl fmt::Display for Transformer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { width, depth, heads, hidden, patch, image, epsilon } = *self;
        let epsilon = f64::from_bits(epsilon);
        write!(
            f,
            "width={width},depth={depth},heads={heads},hidden={hidden},patch={patch},image={image},epsilon={epsilon:e}"
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Vit,
    Dinov2,
}

impl Kind {
    fn prefix(self) -> &'static str {
        if self == Self::Vit { "vit." } else { "dinov2." }
    }

    /// A file with no head has no prefix either.
    pub(super) fn weight_name(self, stored: &str) -> Option<String> {
        match stored.trim_start_matches(self.prefix()) {
            "embeddings.mask_token" | "pooler.dense.weight" | "pooler.dense.bias" => None,
            head if head.starts_with("classifier.") => Some(head.into()),
            name => Some(format!("{}{name}", self.prefix())),
        }
    }
}

struct Builder<'a> {
    net: &'a mut Blueprint,
    kind: Kind,
    sizes: Transformer,
}

/// Returns the class token. For a head, DINOv2 puts the mean of the other tokens beside it.
pub(super) fn build(
    net: &mut Blueprint,
    kind: Kind,
    sizes: Transformer,
    for_head: bool,
) -> Result<Id> {
    let mut own = Builder { net, kind, sizes };
    let mut x = own.embedding()?;
    for block in 0..sizes.depth {
        x = own.block(&format!("encoder.layer.{block}"), x)?;
    }
    let x = own.norm("layernorm", x)?;
    let (class, patches) = own.split(x)?;
    if kind == Kind::Vit || !for_head {
        return own.add(Op::Reshape(vec![1, sizes.width]), &[class]);
    }
    let mean = own.add(Op::Reduce(Reduction::Mean, vec![1]), &[patches])?;
    own.add(Op::Concat(2), &[class, mean])
}

impl Builder<'_> {
    fn add(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        self.net.graph.add(op, inputs)
    }

    fn stored(&self, layer: &str) -> String {
        format!("{}{layer}", self.kind.prefix())
    }

    fn weight(&mut self, layer: &str, part: &str, shape: &[i64], start: Start) -> Result<Id> {
        self.net.weight(&self.stored(layer), part, shape, start)
    }

    /// The first token, and the rest.
    fn split(&mut self, x: Id) -> Result<(Id, Id)> {
        let tokens = self.net.graph.shape(x)[1];
        let mut part =
            |start, end| self.add(Op::Slice(Slice { axis: 1, start, end, step: 1 }), &[x]);
        Ok((part(0, 1)?, part(1, tokens)?))
    }

    fn embedding(&mut self) -> Result<Id> {
        let Transformer { width, patch, image, .. } = self.sizes;
        let (name, window) =
            ("embeddings.patch_embeddings.projection", Window::square(patch, patch, 0));
        let x = self.net.conv([name, &self.stored(name)], Graph::INPUT, width, window, true)?;
        let grid = [2, 3].map(|axis| self.net.graph.shape(x)[axis]);
        let x = self.add(Op::Reshape(vec![1, width, grid[0] * grid[1]]), &[x])?;
        let x = self.add(Op::Permute(vec![0, 2, 1]), &[x])?;
        let (side, start) = (image / patch, Start::Random(0.035));
        let class = self.weight("embeddings", "cls_token", &[1, 1, width], start)?;
        let x = self.add(Op::Concat(1), &[class, x])?;

        let mut positions =
            self.weight("embeddings", "position_embeddings", &[1, 1 + side * side, width], start)?;
        if grid != [side; 2] {
            let (class, patches) = self.split(positions)?;
            let mut patches = self.add(Op::Reshape(vec![side, side, width]), &[patches])?;
            for (axis, size) in grid.into_iter().enumerate() {
                let resize =
                    Resize::centred(axis, size, side as f64 / size as f64, Filter::Cubic(-0.75));
                patches = self.add(Op::Resize(resize), &[patches])?;
            }
            let patches = self.add(Op::Reshape(vec![1, grid[0] * grid[1], width]), &[patches])?;
            positions = self.add(Op::Concat(1), &[class, patches])?;
        }
        self.add(Op::Binary(Binary::Add), &[x, positions])
    }

    fn block(&mut self, block: &str, x: Id) -> Result<Id> {
        let [before, after, widen, narrow] = match self.kind {
            Kind::Vit => {
                ["layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"]
            }
            Kind::Dinov2 => ["norm1", "norm2", "mlp.fc1", "mlp.fc2"],
        }
        .map(|layer| format!("{block}.{layer}"));
        let y = self.norm(&before, x)?;
        let y = self.attention(&format!("{block}.attention"), y)?;
        let x = self.join(&format!("{block}.layer_scale1"), x, y)?;
        let y = self.norm(&after, x)?;
        let y = self.dense(&widen, y, self.sizes.hidden)?;
        let y = self.add(Op::Unary(Unary::Gelu), &[y])?;
        let y = self.dense(&narrow, y, self.sizes.width)?;
        self.join(&format!("{block}.layer_scale2"), x, y)
    }

    fn attention(&mut self, layer: &str, x: Id) -> Result<Id> {
        let (Transformer { width, heads, .. }, tokens) = (self.sizes, self.net.graph.shape(x)[1]);
        let mut parts = Vec::new();
        for part in ["query", "key", "value"] {
            let y = self.dense(&format!("{layer}.attention.{part}"), x, width)?;
            let y = self.add(Op::Reshape(vec![1, tokens, heads, width / heads]), &[y])?;
            parts.push(self.add(Op::Permute(vec![0, 2, 1, 3]), &[y])?);
        }
        let y = self.add(Op::Attention(((width / heads) as f64).powf(-0.5)), &parts)?;
        let y = self.add(Op::Permute(vec![0, 2, 1, 3]), &[y])?;
        let y = self.add(Op::Reshape(vec![1, tokens, width]), &[y])?;
        self.dense(&format!("{layer}.output.dense"), y, width)
    }

    /// Adds a `branch` to `x`. DINOv2 scales it first.
    fn join(&mut self, layer: &str, x: Id, mut branch: Id) -> Result<Id> {
        if self.kind == Kind::Dinov2 {
            let scale = self.weight(layer, "lambda1", &[self.sizes.width], Start::Constant(1.0))?;
            let scale = self.add(Op::Reshape(vec![1, 1, self.sizes.width]), &[scale])?;
            branch = self.add(Op::Binary(Binary::Mul), &[branch, scale])?;
        }
        self.add(Op::Binary(Binary::Add), &[branch, x])
    }

    fn dense(&mut self, layer: &str, x: Id, units: i64) -> Result<Id> {
        let shape = [units, self.net.graph.shape(x)[2]];
        let inputs = [vec![x], self.net.layer_weights(&self.stored(layer), &shape, true)?].concat();
        self.net.graph.add_named(layer, Op::Dense, &inputs)
    }

    fn norm(&mut self, layer: &str, x: Id) -> Result<Id> {
        let scale = self.weight(layer, "weight", &[self.sizes.width], Start::Constant(1.0))?;
        let shift = self.weight(layer, "bias", &[self.sizes.width], Start::Constant(0.0))?;
        self.add(
            Op::Norm(Norm::Layer { epsilon: f64::from_bits(self.sizes.epsilon) }),
            &[x, scale, shift],
        )
    }
}
