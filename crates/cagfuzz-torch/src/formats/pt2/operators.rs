//! The aten operators that are supported. Overloads share an entry, as their arguments are named.

use super::{layers, tensors};
use crate::import::common::{self, binary, identity, tuned, unary};
use crate::import::{Effect, Lower};
use crate::ops::{Binary, Op, Pool, Reduction, Unary};

/// Those whose outputs are new tensors. With `_` after its name, one works in place.
const COMPUTING: &[(&str, Lower)] = &[
    ("conv2d", layers::conv),
    ("convolution", layers::conv),
    ("linear", layers::linear),
    ("addmm", layers::addmm),
    ("matmul", |call| common::matmul(call, "other")),
    ("mm", |call| common::matmul(call, "mat2")),
    ("bmm", |call| common::matmul(call, "mat2")),
    ("scaled_dot_product_attention", layers::attention),
    ("batch_norm", layers::batch_norm),
    ("_native_batch_norm_legit", layers::batch_norm),
    ("_native_batch_norm_legit_functional", layers::batch_norm),
    ("_native_batch_norm_legit_no_training", layers::batch_norm),
    ("layer_norm", layers::layer_norm),
    ("native_layer_norm", layers::layer_norm),
    ("group_norm", |call| layers::group_norm(call, "num_groups")),
    ("native_group_norm", |call| layers::group_norm(call, "group")),
    ("instance_norm", layers::instance_norm),
    ("max_pool2d", layers::max_pool),
    ("max_pool2d_with_indices", layers::max_pool),
    ("avg_pool2d", layers::average_pool),
    ("adaptive_avg_pool2d", |call| layers::adaptive_pool(call, Pool::AdaptiveAverage)),
    ("_adaptive_avg_pool2d", |call| layers::adaptive_pool(call, Pool::AdaptiveAverage)),
    ("adaptive_max_pool2d", |call| layers::adaptive_pool(call, Pool::AdaptiveMax)),
    ("native_dropout", layers::dropout),
    ("softmax", |call| layers::softmax(call, Op::Softmax)),
    ("_softmax", |call| layers::softmax(call, Op::Softmax)),
    ("log_softmax", |call| layers::softmax(call, Op::LogSoftmax)),
    ("_log_softmax", |call| layers::softmax(call, Op::LogSoftmax)),
    ("relu", |call| unary(call, Unary::Relu)),
    ("relu6", |call| unary(call, Unary::Clamp(0.0, 6.0))),
    ("leaky_relu", |call| tuned(call, ("negative_slope", 0.01), Unary::LeakyRelu)),
    ("prelu", layers::prelu),
    ("elu", layers::elu),
    ("selu", common::selu),
    ("gelu", common::gelu),
    ("silu", |call| unary(call, Unary::Silu)),
    ("mish", |call| unary(call, Unary::Mish)),
    ("softplus", layers::softplus),
    ("log_sigmoid", layers::log_sigmoid),
    ("sigmoid", |call| unary(call, Unary::Sigmoid)),
    ("tanh", |call| unary(call, Unary::Tanh)),
    ("hardtanh", layers::hardtanh),
    ("hardsigmoid", |call| unary(call, Unary::HardSigmoid { slope: 1.0 / 6.0, offset: 0.5 })),
    ("hardswish", |call| unary(call, Unary::HardSwish)),
    ("clamp", common::clamp),
    ("clamp_min", common::clamp),
    ("clamp_max", common::clamp),
    ("clip", common::clamp),
    ("abs", |call| unary(call, Unary::Abs)),
    ("neg", |call| unary(call, Unary::Neg)),
    ("erf", |call| unary(call, Unary::Erf)),
    ("exp", |call| unary(call, Unary::Exp)),
    ("log", |call| unary(call, Unary::Log)),
    ("log1p", tensors::log1p),
    ("sqrt", |call| unary(call, Unary::Power(0.5))),
    ("rsqrt", |call| unary(call, Unary::Power(-0.5))),
    ("square", |call| unary(call, Unary::Power(2.0))),
    ("reciprocal", |call| unary(call, Unary::Power(-1.0))),
    ("pow", common::power),
    ("add", |call| tensors::weighted(call, Binary::Add, ["self", "other"])),
    ("sub", |call| tensors::weighted(call, Binary::Sub, ["self", "other"])),
    ("rsub", |call| tensors::weighted(call, Binary::Sub, ["other", "self"])),
    ("mul", |call| binary(call, Binary::Mul)),
    ("div", |call| binary(call, Binary::Div)),
    ("addcmul", tensors::addcmul),
    ("maximum", |call| binary(call, Binary::Max)),
    ("minimum", |call| binary(call, Binary::Min)),
    ("eq", |call| binary(call, Binary::Equal)),
    ("gt", |call| binary(call, Binary::Greater)),
    ("lt", common::less),
    ("logical_not", common::not),
    ("where", common::select_where),
    ("mean", |call| tensors::reduce(call, Reduction::Mean)),
    ("sum", |call| tensors::reduce(call, Reduction::Sum)),
    ("amax", |call| tensors::reduce(call, Reduction::Max)),
    ("any", tensors::any),
    ("linalg_vector_norm", tensors::vector_norm),
    ("cat", tensors::cat),
    ("concat", tensors::cat),
    ("stack", tensors::stack),
    ("repeat", tensors::repeat),
    ("index", tensors::index),
    ("pad", tensors::pad),
    ("constant_pad_nd", tensors::pad),
    ("clone", identity),
    ("lift_fresh_copy", identity),
    ("_to_copy", tensors::convert),
    ("full_like", tensors::full_like),
    ("arange", common::range),
    ("sym_size", tensors::size),
];

/// Those whose outputs may share memory with their first argument.
const VIEWING: &[(&str, Lower)] = &[
    ("view", |call| tensors::reshape(call, "size")),
    ("_unsafe_view", |call| tensors::reshape(call, "size")),
    ("reshape", |call| tensors::reshape(call, "shape")),
    ("flatten", tensors::flatten),
    ("unflatten", tensors::unflatten),
    ("squeeze", tensors::squeeze),
    ("unsqueeze", tensors::unsqueeze),
    ("permute", tensors::permute),
    ("transpose", tensors::transpose),
    ("t", tensors::transpose),
    ("expand", tensors::expand),
    ("expand_as", tensors::expand_as),
    ("slice", tensors::slice),
    ("select", tensors::select),
    ("split", tensors::split),
    ("split_with_sizes", tensors::split_with_sizes),
    ("chunk", tensors::chunk),
    ("unbind", tensors::unbind),
    ("dropout", layers::dropout),
    ("feature_dropout", layers::dropout),
    ("to", tensors::convert),
    ("contiguous", identity),
    ("alias", identity),
    ("detach", identity),
];

/// Python's own arithmetic, which exports with dynamic sizes do on those sizes.
const ON_SIZES: &[(&str, Lower)] = &[
    ("_operator.add", |call| binary(call, Binary::Add)),
    ("_operator.sub", |call| binary(call, Binary::Sub)),
    ("_operator.mul", |call| binary(call, Binary::Mul)),
    ("_operator.mod", |call| binary(call, Binary::Remainder)),
    ("_operator.floordiv", tensors::floor_divide),
];

/// The name to show for `target`, how to lower it, and what it does to its first argument.
pub(super) fn find(target: &str) -> (String, Option<Lower>, Effect) {
    let within = |table: &[(&str, Lower)], name: &str| {
        table.iter().find(|(known, _)| *known == name).map(|(_, lower)| *lower)
    };
    let Some(overload) = target.strip_prefix("torch.ops.aten.") else {
        return (target.to_owned(), within(ON_SIZES, target), Effect::None);
    };
    let name = overload.split('.').next().unwrap_or_default();
    let plain = name.strip_suffix('_').unwrap_or(name);
    let (lower, effect) = match within(VIEWING, plain) {
        Some(lower) => (Some(lower), Effect::Views),
        None if plain != name => (within(COMPUTING, plain), Effect::Overwrites),
        // An unknown operator may be a view through which something is overwritten.
        None => within(COMPUTING, name).map_or((None, Effect::Views), |f| (Some(f), Effect::None)),
    };
    (format!("aten.{name}"), lower, effect)
}
