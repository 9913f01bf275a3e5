//! Small ONNX graphs whose answers can be worked out by hand.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{ImageBatch, Model, Result};
use cagfuzz_torch::{Loader, Network};

use crate::support::{assert_refused, assert_warned, shape};
use crate::writers::{Onnx, record};

fn load(graph: &Onnx) -> Result<Network> {
    Loader::new().parse("net.onnx", &graph.file(17))
}

/// A graph of 1x2x2 images that has flattened them into `flat`.
fn flattened(batch: i64) -> Onnx {
    Onnx::taking(&[batch, 1, 2, 2]).node("flat = Flatten x", &[])
}

/// Checks the logits of an image whose bytes are 51, 102, 153 and so on, in fifths of white.
#[track_caller]
fn assert_logits(network: &Network, fifths: &[f32]) {
    let bytes = (1..=5).cycle().take(network.input_shape().values()).map(|n| 51 * n).collect();
    let logits = network.logits(&ImageBatch::new(network.input_shape(), bytes).unwrap()).unwrap();
    let expected: Vec<f32> = fifths.iter().map(|count| count / 5.0).collect();
    assert_abs_diff_eq!(logits.values(), &expected[..], epsilon = 1e-6);
}

#[test]
fn each_arrangement_of_the_input_gets_its_own_order_of_values() {
    let flat = |sides: &[i64]| Onnx::taking(sides).node("y = Flatten x", &[]).giving("y", &[]);
    let interleaved = [1., 2., 3., 4., 5., 1., 2., 3., 4., 5., 1., 2.];
    let planar = [1., 4., 2., 5., 2., 5., 3., 1., 3., 1., 4., 2.];
    assert_logits(&load(&flat(&[0, 2, 2, 3])).unwrap(), &interleaved);
    assert_logits(&load(&flat(&[0, 3, 2, 2])).unwrap(), &planar);
    assert_logits(&load(&flat(&[1, 12, 1])).unwrap(), &planar);
    assert_logits(&load(&flat(&[0, 2, 2])).unwrap(), &interleaved[..4]);
    assert_warned(&load(&flat(&[0, 12])).unwrap(), "flat input");

    for open in [flat(&[0, 3, 0, 0]), flat(&[0, 6])] {
        assert_refused(load(&open), &["input_shape"]);
        let told = Loader::new().input_shape(shape(3, 1, 2)).parse("net", &open.file(17));
        assert_logits(&told.unwrap(), &[1., 4., 2., 5., 3., 1.]);
    }
}

#[test]
fn a_final_softmax_is_taken_off() {
    let network = load(&flattened(0).node("y = Softmax flat", &[]).giving("y", &[])).unwrap();
    assert_logits(&network, &[1., 2., 3., 4.]);
    assert_warned(&network, "softmax");
}

#[test]
fn one_score_becomes_two_logits() {
    let score = flattened(1).floats("w", &[4], &[1., 1., 1., -1.]).node("z = MatMul flat w", &[]);
    let squashed = score.clone().node("y = Sigmoid z", &[]).giving("y", &[]);
    for graph in [score.giving("z", &[]), squashed] {
        let network = load(&graph).unwrap();
        assert_logits(&network, &[0., 2.]);
        assert_warned(&network, "one score");
    }
}

#[test]
fn the_logits_are_found_among_several_outputs() {
    let graph = flattened(0)
        .floats("w", &[4, 2], &[1., 0., 1., 0., 0., 1., 0., 1.])
        .node("scores = MatMul flat w", &[])
        .node("best = ArgMax scores", &[])
        .giving("x", &[0, 1, 2, 2])
        .giving("flat", &[0, 4])
        .giving("scores", &[0, 2])
        .giving("best", &[0, 2, 2]);
    let network = load(&graph).unwrap();
    assert_logits(&network, &[3., 7.]);
    assert_warned(&network, "Number 3 (`scores`)");
    let map = Loader::new().output(1).parse("net", &graph.file(17));
    assert_refused(
        map,
        &["output 1 is not one row", "1 (`x`) is [?, 1, 2, 2], 2 (`flat`) is [?, 4]"],
    );
}

#[test]
fn of_two_heads_the_first_is_taken_only_if_they_are_as_wide() {
    let heads = |last: &str, width: i64| {
        let graph = flattened(0)
            .floats("w", &[4, 2], &[1., 0., 1., 0., 0., 1., 0., 1.])
            .floats("v", &[4, width], &vec![1.; 4 * width as usize])
            .floats("bias", &[2], &[0., 0.])
            .node("product = MatMul flat w", &[])
            .node(last, &[])
            .node("other = MatMul flat v", &[]);
        load(&graph.giving("main", &[0, 2]).giving("other", &[0, width]))
    };
    for last in ["main = Add product bias", "main = Relu product"] {
        assert_logits(&heads(last, 2).unwrap(), &[3., 7.]);
    }
    assert_refused(heads("main = Add product bias", 3), &["`output = ", "[?, 2]", "[?, 3]"]);
}

#[test]
fn each_result_has_the_type_that_onnx_gives_it() {
    let scaled = |steps: &str| {
        let mut graph = flattened(0).integers("ints", &[1, 2, 4, 8]).integers("none", &[]);
        for (name, value) in [("zero", 0.), ("half", 0.5), ("one", 1.), ("two", 2.), ("four", 4.)] {
            graph = graph.floats(name, &[], &[value]);
        }
        let graph = steps.split("; ").fold(graph, |graph, step| graph.node(step, &[]));
        load(&graph.node("y = Mul flat by", &[]).giving("y", &[])).unwrap()
    };
    let ramp = "r = Range zero four one; top = ReduceMax r; by = Div r top";
    assert_logits(&scaled(ramp), &[0., 2. / 3., 2., 4.]);
    assert_logits(&scaled("r = Range zero four one; by = CastLike half r"), &[0.5, 1., 1.5, 2.]);
    assert_logits(&scaled("down = Neg half; by = Range two zero down"), &[2., 3., 3., 2.]);
    let as_floats = |steps: &str| scaled(&format!("{steps}; by = CastLike n flat"));
    assert_logits(&as_floats("n = Pow ints half"), &[1., 2., 6., 8.]);
    assert_logits(
        &as_floats("m = ReduceMean ints; s = Add m m; n = Div s ints"),
        &[6., 6., 3., 0.],
    );
    assert_logits(&as_floats("b = Greater one two; n = CastLike ints b"), &[1., 2., 3., 4.]);
    assert_logits(&as_floats("s = Add one half; n = CastLike s none"), &[1., 2., 3., 4.]);
}

#[test]
fn an_output_that_is_a_map_is_refused() {
    let graph = Onnx::taking(&[0, 1, 2, 2]).node("y = Relu x", &[]).giving("y", &[]);
    assert_refused(load(&graph), &["[1, 1, 2, 2]", "one row of scores"]);
}

#[test]
fn a_fixed_batch_runs_any_number_of_images_unless_it_mixes_them() {
    let add = |rows: &[f32]| {
        flattened(2).floats("b", &[2, 1], rows).node("y = Add flat b", &[]).giving("y", &[])
    };
    assert_logits(&load(&add(&[1., 1.])).unwrap(), &[6., 7., 8., 9.]);
    assert_refused(load(&add(&[1., 2.])), &["each image", "batch of 1"]);
    let across = flattened(2).node("y = Softmax flat", &[("axis", &[0])]).giving("y", &[]);
    assert_refused(load(&across), &["each image"]);
}

#[test]
fn every_unsupported_operator_is_named_at_once() {
    let graph = flattened(0).node("a = Sin flat", &[]).node("b = Relu a", &[]);
    let graph = graph.node("c = Cos b", &[]).node("y = Sin c", &[]).giving("y", &[]);
    assert_refused(load(&graph), &["net.onnx: ", "not supported: Cos, Sin."]);
}

#[test]
fn what_is_not_implemented_is_refused() {
    let with = |call, attributes| load(&flattened(0).node(call, attributes).giving("y", &[]));
    assert_refused(with("y = Relu flat", &[("slope", &[2])]), &["Relu in `y`", "`slope`"]);
    assert_refused(with("y = Relu flat flat", &[]), &["`input 1`"]);
    assert_refused(with("y = Mod flat flat", &[("fmod", &[1])]), &["`fmod` = 1"]);
    assert_refused(with("y = Reshape flat flat", &[]), &["`shape` depends on the image"]);
    assert_refused(with("y = Relu nothing", &[]), &["`nothing`"]);
    let zero_stride = [("kernel_shape", &[1, 1][..]), ("strides", &[0, 1])];
    assert_refused(with("y = MaxPool x", &zero_stride), &["stride [0, 1]"]);
    let future = flattened(0).giving("flat", &[]).file(99);
    assert_refused(Loader::new().parse("net", &future), &["opset 99"]);
}

#[test]
fn weights_that_cannot_be_right_are_refused() {
    let add = |values: &[f32]| {
        load(&flattened(0).floats("b", &[4], values).node("y = Add flat b", &[]).giving("y", &[]))
    };
    assert_refused(add(&[0.0; 3]), &["`b`", "16 bytes, not 12"]);
    assert_refused(add(&[f32::NAN; 4]), &["NaN"]);
}

#[test]
fn sizes_over_the_limits_are_refused_before_they_are_allocated() {
    let expand = |sides: &[i64]| flattened(0).integers("s", sides).node("big = Expand flat s", &[]);
    assert_refused(load(&expand(&[1 << 40, 4]).giving("big", &[])), &["limit"]);
    let many = expand(&[1 << 26, 4]).node("y = Sum big big big big big big", &[]).giving("y", &[]);
    assert_refused(load(&many), &["limit", "computed values"]);
    let heavy = expand(&[1 << 26, 4]).integers("square", &[1 << 14, 1 << 14]);
    let heavy = heavy.node("m = Reshape big square", &[]).node("y = MatMul m m", &[]);
    assert_refused(load(&heavy.giving("y", &[])), &["limit", "multiplications"]);
    let weight = flattened(0).floats("b", &[1 << 30, 4], &[0.0]).node("y = Add flat b", &[]);
    assert_refused(load(&weight.giving("y", &[])), &["limit"]);
    assert_refused(load(&Onnx(record(1, []).repeat(3_000_000))), &["limit", "records"]);
}

#[test]
fn side_files_are_read_from_the_models_folder_only() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, elsewhere) = (outer.path().join("model"), outer.path().join("elsewhere"));
    std::fs::create_dir(&folder).unwrap();
    for file in [&folder.join("beside"), &elsewhere] {
        std::fs::write(file, 1f32.to_le_bytes().repeat(4)).unwrap();
    }
    std::fs::write(folder.join("short"), [0; 15]).unwrap();
    let path = folder.join("net.onnx");
    let open = |location: &str| {
        let graph = flattened(0).external("b", &[4], location).node("y = Add flat b", &[]);
        std::fs::write(&path, graph.giving("y", &[]).file(17)).unwrap();
        Loader::new().open(&path)
    };
    assert_logits(&open("beside").unwrap(), &[6., 7., 8., 9.]);
    assert_refused(Loader::new().parse(&path, &std::fs::read(&path).unwrap()), &["by path"]);
    assert_refused(open("absent"), &["`absent` must lie beside the model"]);
    assert_refused(open("short"), &["too short"]);
    assert_refused(open("../elsewhere"), &["model's folder"]);
    assert_refused(open(elsewhere.to_str().unwrap()), &["model's folder"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&elsewhere, folder.join("link")).unwrap();
        assert_refused(open("link"), &["model's folder"]);
    }
}
