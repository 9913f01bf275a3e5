//! The files that models come in.

pub(crate) mod safetensors;
