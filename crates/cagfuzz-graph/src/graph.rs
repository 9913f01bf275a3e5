//! The one graph that built-in architectures and imported models all become.

use cagfuzz_core::{Error, ImageShape, Result};
use serde::Serialize;

use crate::limits;
use crate::ops::{Op, Shape};

/// The position of a node, which also stands for its one output.
pub type Id = usize;

/// One step of a model. What is serialised is what it computes, for the fingerprint.
#[derive(Debug, Clone, Serialize)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<Id>,
    /// The name of the layer, or of the weight as its file spells it. Most nodes have none.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub shape: Shape,
    /// Whether it depends on the image.
    #[serde(skip)]
    pub varies: bool,
    /// How many times other nodes take it as an input.
    #[serde(skip)]
    pub reads: usize,
}

/// Nodes in an order that they can run in. The first is the image and the last gives the logits.
///
/// The tensors behind its weights are kept apart, so that one graph serves many threads.
#[derive(Debug, Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    cost: Cost,
}

/// What one image takes.
#[derive(Debug, Clone, Copy, Default)]
struct Cost {
    weights: i64,
    outputs: i64,
    products: f64,
}

impl Graph {
    pub const INPUT: Id = 0;

    /// A graph that has only its input.
    pub fn new(image: ImageShape) -> Result<Self> {
        let [channels, height, width] = <[usize; 3]>::from(image).map(|side| side as i64);
        Self::with_input(vec![1, channels, height, width])
    }

    /// A graph of NCHW images. With a batch above 1 it must be turned into one for a single image to run.
    pub fn with_input(shape: Shape) -> Result<Self> {
        let mut graph = Self { nodes: Vec::new(), cost: Cost::default() };
        graph.add(Op::Input(shape), &[])?;
        Ok(graph)
    }

    /// Appends a node, if its inputs suit it and the graph stays within the limits.
    pub fn add(&mut self, op: Op, inputs: &[Id]) -> Result<Id> {
        let shapes: Vec<&[i64]> = inputs.iter().map(|&input| self.shape(input)).collect();
        let shape = op.shape(&shapes)?;
        if op.takes_weights() && inputs[1..].iter().any(|&input| self.varies(input)) {
            return Err(Error::Unsupported(
                "weights that depend on the image are not supported".into(),
            ));
        }
        let count = limits::count(&shape)?;
        let varies = matches!(op, Op::Input(_)) || inputs.iter().any(|&input| self.varies(input));
        let batch = self.nodes.first().filter(|_| varies).map_or(1, |input| input.shape[0]);
        self.cost.products += (count / batch) as f64 * op.products(&shapes) as f64;
        match op {
            Op::Weight(..) => self.cost.weights += count,
            // These share their input's memory, as a rule.
            Op::Permute(_) | Op::Dropout(_) => {}
            Op::Reshape(_) if varies => {}
            _ => self.cost.outputs += count / batch,
        }
        self.check_limits()?;
        inputs.iter().for_each(|&input| self.nodes[input].reads += 1);
        let (inputs, name) = (inputs.to_vec(), String::new());
        self.nodes.push(Node { op, inputs, name, shape, varies, reads: 0 });
        Ok(self.nodes.len() - 1)
    }

    /// Appends a node that users know by `name`.
    pub fn add_named(&mut self, name: &str, op: Op, inputs: &[Id]) -> Result<Id> {
        let id = self.add(op, inputs)?;
        name.clone_into(&mut self.nodes[id].name);
        Ok(id)
    }

    /// Makes two logits of a binary classifier's one, whose shape is `[1, 1]`.
    pub fn against_zero(&mut self, logit: Id) -> Result<Id> {
        let zero = self.add(Op::Fill(0.0, vec![1, 1]), &[])?;
        self.add(Op::Concat(1), &[zero, logit])
    }

    fn check_limits(&self) -> Result<()> {
        let over = if self.nodes.len() >= limits::NODES {
            format!("{} operators and weights", limits::NODES)
        } else if self.cost.weights > limits::TOTAL_VALUES {
            format!("{} weights", limits::TOTAL_VALUES)
        } else if self.cost.outputs > limits::TOTAL_VALUES {
            format!("{} computed values an image", limits::TOTAL_VALUES)
        } else if self.cost.products > limits::PRODUCTS {
            format!("{:e} multiplications an image", limits::PRODUCTS)
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the model is over the limit of {over}")))
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn shape(&self, id: Id) -> &[i64] {
        &self.nodes[id].shape
    }

    /// How many values a node has.
    pub fn count(&self, id: Id) -> i64 {
        self.shape(id).iter().product()
    }

    pub fn input_shape(&self) -> Result<ImageShape> {
        [1, 2, 3].map(|axis| self.shape(Self::INPUT)[axis] as usize).try_into()
    }

    pub fn varies(&self, id: Id) -> bool {
        self.nodes[id].varies
    }

    pub fn output(&self) -> Id {
        self.nodes.len() - 1
    }

    /// The node whose values the output holds, before any reshaping or dropout.
    pub fn last_computed(&self) -> Id {
        let mut id = self.output();
        while let Op::Reshape(_) | Op::Dropout(_) = self.nodes[id].op {
            id = self.nodes[id].inputs[0];
        }
        id
    }

    /// How many values a pass computes for one image.
    pub fn values_per_image(&self) -> usize {
        self.cost.outputs as usize
    }

    /// About how many multiplications a pass takes for one image.
    pub fn products(&self) -> f64 {
        self.cost.products
    }

    /// The name and tensor number of each weight.
    pub fn weights(&self) -> impl Iterator<Item = (&str, usize)> {
        self.nodes.iter().filter_map(|node| match node.op {
            Op::Weight(index, _) => Some((node.name.as_str(), index)),
            _ => None,
        })
    }

    /// For each node, those that read it, once for each time that they do.
    pub fn readers(&self) -> Vec<Vec<Id>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| readers[input].push(id));
        }
        readers
    }

    /// The part of the graph that `output` depends on, with `output` last.
    pub fn ending_at(&self, output: Id) -> Result<Self> {
        let mut needed = vec![false; output + 1];
        needed[output] = true;
        for id in (0..=output).rev() {
            if needed[id] {
                self.nodes[id].inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        let mut part = Self::with_input(self.shape(Self::INPUT).to_vec())?;
        let mut moved = vec![Self::INPUT; output + 1];
        for id in (1..=output).filter(|&id| needed[id]) {
            let node = &self.nodes[id];
            let inputs: Vec<Id> = node.inputs.iter().map(|&input| moved[input]).collect();
            moved[id] = part.add_named(&node.name, node.op.clone(), &inputs)?;
        }
        Ok(part)
    }
}
