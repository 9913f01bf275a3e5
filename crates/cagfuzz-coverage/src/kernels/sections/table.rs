use super::block::Block;

/// Each neuron's range, cut into `k` equal sections. Cell `neuron * k + section`.
#[derive(Debug, Clone)]
pub(crate) struct Sections {
    pub(super) k: usize,
    pub(super) blocks: Vec<Block>,
}
