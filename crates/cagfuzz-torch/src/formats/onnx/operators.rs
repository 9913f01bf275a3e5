//! The ONNX operators that are supported, each with names for its inputs.

use super::{layers, resize, tensors};
use crate::import::Lower;
use crate::import::common::{self, binary, tuned, unary};
use crate::ops::{Binary, Op, Reduction, Unary};

type Inputs = &'static [&'static str];

/// Stands for any number of inputs, which come as the list `inputs`.
pub(super) const ANY_NUMBER: Inputs = &["..."];
const ONE: Inputs = &["self"];
const TWO: Inputs = &["self", "other"];
const WEIGHTED: Inputs = &["self", "weight", "bias"];
const WITH_AXES: Inputs = &["self", "axes"];

const OPERATORS: &[(&str, Inputs, Lower)] = &[
    ("Conv", WEIGHTED, layers::conv),
    ("Gemm", WEIGHTED, layers::gemm),
    ("MatMul", TWO, |call| common::matmul(call, "other")),
    ("Attention", &["query", "key", "value", "attn_mask"], layers::attention),
    ("BatchNormalization", &["self", "weight", "bias", "mean", "var"], layers::batch_norm),
    ("LayerNormalization", WEIGHTED, layers::layer_norm),
    ("GroupNormalization", WEIGHTED, layers::group_norm),
    ("InstanceNormalization", WEIGHTED, layers::group_norm),
    ("LRN", ONE, layers::local_response_norm),
    ("Resize", &["self", "roi", "scales", "sizes"], resize::resize),
    ("Upsample", &["self", "scales"], resize::resize),
    ("MaxPool", ONE, layers::max_pool),
    ("AveragePool", ONE, layers::average_pool),
    ("GlobalAveragePool", ONE, |call| layers::global_pool(call, Reduction::Mean)),
    ("GlobalMaxPool", ONE, |call| layers::global_pool(call, Reduction::Max)),
    ("Dropout", &["self", "ratio", "training_mode"], layers::dropout),
    ("Softmax", ONE, |call| layers::softmax(call, Op::Softmax)),
    ("LogSoftmax", ONE, |call| layers::softmax(call, Op::LogSoftmax)),
    ("Relu", ONE, |call| unary(call, Unary::Relu)),
    ("LeakyRelu", ONE, |call| tuned(call, ("alpha", 0.01), Unary::LeakyRelu)),
    ("PRelu", TWO, |call| binary(call, Binary::Prelu)),
    ("Elu", ONE, |call| tuned(call, ("alpha", 1.0), Unary::Elu)),
    ("Selu", ONE, common::selu),
    ("Gelu", ONE, common::gelu),
    ("Swish", ONE, |call| call.only("alpha", 1.0).and_then(|()| unary(call, Unary::Silu))),
    ("Mish", ONE, |call| unary(call, Unary::Mish)),
    ("Softplus", ONE, |call| unary(call, Unary::Softplus)),
    ("Sigmoid", ONE, |call| unary(call, Unary::Sigmoid)),
    ("Tanh", ONE, |call| unary(call, Unary::Tanh)),
    ("HardSigmoid", ONE, layers::hard_sigmoid),
    ("HardSwish", ONE, |call| unary(call, Unary::HardSwish)),
    ("Clip", &["self", "min", "max"], common::clamp),
    ("Abs", ONE, |call| unary(call, Unary::Abs)),
    ("Neg", ONE, |call| unary(call, Unary::Neg)),
    ("Erf", ONE, |call| unary(call, Unary::Erf)),
    ("Exp", ONE, |call| unary(call, Unary::Exp)),
    ("Log", ONE, |call| unary(call, Unary::Log)),
    ("Sqrt", ONE, |call| unary(call, Unary::Power(0.5))),
    ("Reciprocal", ONE, |call| unary(call, Unary::Power(-1.0))),
    ("Floor", ONE, |call| unary(call, Unary::Floor)),
    ("Ceil", ONE, |call| unary(call, Unary::Ceil)),
    ("Pow", &["self", "exponent"], tensors::power),
    ("Add", TWO, |call| binary(call, Binary::Add)),
    ("Sub", TWO, |call| binary(call, Binary::Sub)),
    ("Mul", TWO, |call| binary(call, Binary::Mul)),
    ("Div", TWO, tensors::divide),
    ("Mod", TWO, |call| call.only("fmod", 0.0).and_then(|()| binary(call, Binary::Remainder))),
    ("Sum", ANY_NUMBER, |call| tensors::combine(call, Binary::Add)),
    ("Max", ANY_NUMBER, |call| tensors::combine(call, Binary::Max)),
    ("Min", ANY_NUMBER, |call| tensors::combine(call, Binary::Min)),
    ("Equal", TWO, |call| binary(call, Binary::Equal)),
    ("Greater", TWO, |call| binary(call, Binary::Greater)),
    ("GreaterOrEqual", TWO, |call| common::at_least(call, ["self", "other"])),
    ("Less", TWO, common::less),
    ("LessOrEqual", TWO, |call| common::at_least(call, ["other", "self"])),
    ("And", TWO, |call| binary(call, Binary::Min)),
    ("Or", TWO, |call| binary(call, Binary::Max)),
    ("Not", ONE, common::not),
    ("IsNaN", ONE, tensors::is_nan),
    ("Where", &["condition", "self", "other"], common::select_where),
    ("ReduceMean", WITH_AXES, |call| tensors::reduce(call, Reduction::Mean)),
    ("ReduceSum", WITH_AXES, |call| tensors::reduce(call, Reduction::Sum)),
    ("ReduceProd", WITH_AXES, |call| tensors::reduce(call, Reduction::Product)),
    ("ReduceMax", WITH_AXES, |call| tensors::reduce(call, Reduction::Max)),
    ("ReduceMin", WITH_AXES, |call| common::mirrored(call, tensors::reduce_value)),
    ("ReduceL2", WITH_AXES, |call| tensors::reduce(call, Reduction::Length)),
    ("Reshape", &["self", "shape"], tensors::reshape),
    ("Flatten", ONE, tensors::flatten),
    ("Squeeze", WITH_AXES, tensors::squeeze),
    ("Unsqueeze", WITH_AXES, tensors::unsqueeze),
    ("Transpose", ONE, tensors::transpose),
    ("Expand", &["self", "shape"], tensors::expand),
    ("Tile", &["self", "repeats"], tensors::tile),
    ("Slice", &["self", "starts", "ends", "axes", "steps"], tensors::slice),
    ("Gather", &["self", "indices"], tensors::gather),
    ("Split", &["self", "split"], tensors::split),
    ("Concat", ANY_NUMBER, tensors::concat),
    ("Pad", &["self", "pads", "value", "axes"], tensors::pad),
    ("Identity", ONE, common::identity),
    ("Cast", ONE, tensors::cast),
    ("CastLike", TWO, tensors::cast),
    ("Shape", ONE, tensors::shape),
    ("Constant", &[], tensors::constant),
    ("ConstantOfShape", &["shape"], tensors::constant_of_shape),
    ("Range", &["start", "end", "step"], common::range),
];

pub(super) fn find(operator: &str) -> Option<(Inputs, Lower)> {
    let entry = OPERATORS.iter().find(|(name, ..)| *name == operator);
    entry.map(|&(_, inputs, lower)| (inputs, lower))
}
