//! `.pt2` archives with one thing changed.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{Model, Result};
use cagfuzz_torch::{Loader, Network};
use serde_json::{Value, json};
use zip::CompressionMethod;

use crate::support::{assert_refused, fixture, noise};
use crate::writers::{edited, unzipped, zipped};

fn plain() -> Vec<u8> {
    std::fs::read(fixture("plain/dynamic.pt2")).unwrap()
}

fn load_edited(entry: &str, edit: impl FnOnce(&mut Value)) -> Result<Network> {
    Loader::new().parse("net.pt2", &edited(&plain(), entry, edit))
}

/// Edits conv2d, batch_norm, relu, max_pool2d, flatten, dropout and linear, in that order.
fn with_nodes(edit: impl FnOnce(&mut Vec<Value>)) -> Result<Network> {
    let nodes = "/graph_module/graph/nodes";
    load_edited("model.json", |all| edit(all.pointer_mut(nodes).unwrap().as_array_mut().unwrap()))
}

fn node(target: &str, input: &str, output: &str) -> Value {
    json!({
        "target": format!("torch.ops.aten.{target}.default"),
        "inputs": [{"name": "self", "arg": {"as_tensor": {"name": input}}}],
        "outputs": [{"as_tensor": {"name": output}}],
    })
}

fn tensor(name: &str) -> Value {
    json!({"as_tensor": {"name": name}})
}

/// A `no_grad` block from `input` to `output`, whose `nodes` know those as `conv2d` and `linear`.
fn block(input: &str, nodes: &[Value], output: &str) -> Value {
    let (inputs, outputs) = ([tensor("conv2d")], [tensor("linear")]);
    let graph = json!({"inputs": inputs, "outputs": outputs, "nodes": nodes, "tensor_values": {}});
    let args = [json!({"as_bool": false}), json!({"as_graph": {"graph": graph}}), tensor(input)];
    json!({
        "target": "torch.ops.higher_order.wrap_with_set_grad_enabled",
        "inputs": args.map(|arg| json!({"name": "", "arg": arg})),
        "outputs": [tensor(output)],
    })
}

#[test]
fn blocks_nest_up_to_a_limit_and_keep_their_names_apart() {
    let nested = |depth: usize| {
        let relu = node("relu", "conv2d", "linear");
        let inner = (1..depth).fold(relu, |inner, _| block("conv2d", &[inner], "linear"));
        with_nodes(|nodes| nodes[2] = block("batch_norm", &[inner], "relu"))
    };
    let [a, b] = [nested(8), with_nodes(|_| {})].map(Result::unwrap);
    let [a, b] = [a, b].map(|net| net.logits(&noise(net.input_shape(), 2)).unwrap());
    assert_abs_diff_eq!(a.values(), b.values());
    assert_refused(nested(9), &["limit of 8 nested"]);
}

#[test]
fn a_block_is_checked_like_the_graph_around_it() {
    let holding =
        |inner: &[Value]| with_nodes(|nodes| nodes[2] = block("batch_norm", inner, "relu"));
    assert_refused(holding(&[node("sin", "conv2d", "linear")]), &["aten.sin"]);
    assert_refused(holding(&[node("relu", "batch_norm", "linear")]), &["damaged"]);
    assert_refused(holding(&[node("relu", "conv2d", "1/linear")]), &["`1/linear`"]);
    let stale = [node("tanh_", "conv2d", "unread"), node("relu", "conv2d", "linear")];
    assert_refused(holding(&stale), &["aten.tanh_", "overwrites"]);
    let bare = json!({"target": "", "inputs": [], "outputs": []});
    let mut many = vec![bare; 100_000];
    many.push(node("relu", "conv2d", "linear"));
    assert_refused(holding(&many), &["limit of 100000 operators"]);
}

#[test]
fn an_unknown_schema_is_named() {
    let future = |all: &mut Value| *all = json!({"schema_version": {"major": 9, "minor": 1}});
    assert_refused(load_edited("model.json", future), &["schema 9.1", "8.x"]);
}

#[test]
fn every_unsupported_operator_is_named_at_once() {
    let changed = with_nodes(|nodes| {
        nodes[2]["target"] = json!("torch.ops.aten.sin.default");
        nodes[5]["target"] = json!("torch.ops.aten.bernoulli.p");
    });
    assert_refused(changed, &["aten.bernoulli, aten.sin.", "model.eval()"]);
}

#[test]
fn an_argument_that_is_not_implemented_is_refused() {
    let extra = json!({"name": "transposed", "arg": {"as_bool": true}});
    let add_to = |at: usize| {
        with_nodes(|nodes| nodes[at]["inputs"].as_array_mut().unwrap().push(extra.clone()))
    };
    assert_refused(add_to(0), &["aten.conv2d in `0`", "`transposed` = 1"]);
    assert_refused(add_to(2), &["aten.relu", "`transposed` is not supported"]);
}

#[test]
fn a_write_through_a_view_is_refused_rather_than_lost() {
    let through_view = [node("alias", "relu", "view"), node("tanh_", "view", "unread")];
    let changed = with_nodes(|nodes| drop(nodes.splice(3..3, through_view)));
    assert_refused(changed, &["aten.tanh_", "overwrites"]);
}

#[test]
fn as_strided_is_refused_unless_it_changes_nothing() {
    let archive = std::fs::read(fixture("strided/core-batch-3.pt2")).unwrap();
    let with = |size: [i64; 4], stride: [i64; 4], offset: i64| {
        let edit = |all: &mut Value| {
            let nodes = all["graph_module"]["graph"]["nodes"].as_array_mut().unwrap();
            let target = "torch.ops.aten.as_strided.default";
            let node = nodes.iter_mut().find(|node| node["target"] == target).unwrap();
            node["inputs"] = json!([
                node["inputs"][0],
                {"name": "size", "arg": {"as_ints": size}},
                {"name": "stride", "arg": {"as_ints": stride}},
                {"name": "storage_offset", "arg": {"as_int": offset}},
            ]);
        };
        Loader::new().parse("net.pt2", &edited(&archive, "model.json", edit))
    };
    with([3, 4, 1, 1], [4, 1, 7, 9], 0).unwrap();
    assert_refused(with([3, 4, 1, 1], [1, 3, 4, 4], 0), &["aten.as_strided"]);
    assert_refused(with([3, 4, 1, 1], [0, 1, 4, 4], 0), &["aten.as_strided"]);
    assert_refused(with([3, 4, 1, 1], [4, 1, 4, 4], 1), &["aten.as_strided"]);
    assert_refused(with([3, 2, 2, 1], [4, 1, 4, 4], 0), &["aten.as_strided", "`size`"]);
}

#[test]
fn weights_are_read_by_their_strides_and_never_past_their_data() {
    let with_strides = |strides: [i64; 4]| {
        load_edited("weights_config.json", |all| {
            let strides = strides.map(|stride| json!({"as_int": stride}));
            all["config"]["0.weight"]["tensor_meta"]["strides"] = json!(strides);
        })
    };
    assert_refused(with_strides([10, 9, 3, 1]), &["`0.weight`", "do not fit"]);
    assert_refused(with_strides([-9, 9, 3, 1]), &["`0.weight`", "do not fit"]);

    // A transposed kernel makes of a transposed image what the kernel makes of the image.
    let [usual, transposed] = [[9, 9, 3, 1], [9, 9, 1, 3]].map(|by| with_strides(by).unwrap());
    let image = noise(usual.input_shape(), 1);
    let mirrored = (0..64).map(|at| image.bytes()[at % 8 * 8 + at / 8]).collect();
    let mirrored = cagfuzz_core::ImageBatch::new(image.shape(), mirrored).unwrap();
    let (a, b) = (usual.features(&image, Some("0")), transposed.features(&mirrored, Some("0")));
    assert_abs_diff_eq!(a.unwrap().values(), b.unwrap().values(), epsilon = 1e-5);
}

/// PyTorch puts 76 bytes of zip64 records before the last 22. With a name of 8 letters, the first
/// entry's header takes 76 bytes too.
#[test]
fn an_archive_with_a_name_of_eight_letters_is_read() {
    let mut entries = unzipped(&plain());
    entries.iter_mut().for_each(|(name, _)| *name = name.replacen("dynamic", "resnet18", 1));
    assert_eq!(entries[0].0, "resnet18/data/weights/weight_0");
    let archive = zipped(&entries, CompressionMethod::Stored);
    let (front, end) = archive.split_at(archive.len() - 22);
    let network = Loader::new().parse("resnet18.pt2", &[front, &[0; 76], end].concat());
    assert_eq!(network.unwrap().classes(), 4);
}

#[test]
fn an_extra_file_says_how_to_resize() {
    let mut entries = unzipped(&plain());
    entries.push(("dynamic/extra/resize".into(), b"crop=0.875".into()));
    let resize =
        |bytes: &[u8]| Loader::new().parse("net.pt2", bytes).unwrap().resize().map(String::from);
    assert_eq!(resize(&zipped(&entries, CompressionMethod::Stored)).unwrap(), "crop=0.875");
    assert_eq!(resize(&plain()), None);
}

#[test]
fn an_archive_that_swells_is_refused() {
    let entries = [("net/archive_format".into(), vec![0; 65 << 20])];
    let swelling = zipped(&entries, CompressionMethod::Deflated);
    assert_refused(Loader::new().parse("net", &swelling), &["unpacks to", "limit"]);
}

#[test]
fn other_archives_from_pytorch_are_explained() {
    let holding = |name: &str| {
        let entries = [(format!("net/{name}"), Vec::new())];
        Loader::new().parse("net", &zipped(&entries, CompressionMethod::Stored))
    };
    assert_refused(holding("data.pkl"), &["state dict", "torch.export.save"]);
    assert_refused(holding("serialized_exported_program.json"), &["PyTorch 2.9 or later"]);
    assert_refused(holding("archive_format"), &["no program"]);
    assert_refused(holding("constants.pkl"), &["cannot be loaded as TorchScript"]);
}

#[test]
fn the_logits_are_found_by_their_name_in_any_container() {
    let leaf = json!({"type": null, "context": null, "children_spec": []});
    let nest = |kind: &str, context: Value, children: &[&Value]| json!({"type": kind, "context": context, "children_spec": children});
    let dict =
        |keys: Value, children: &[&Value]| nest("builtins.dict", keys.to_string().into(), children);
    // It returns `None`, the negated logits, and the logits.
    let load = |loader: Loader, tree: &Value| {
        let archive = edited(&plain(), "model.json", |all| {
            let module = &mut all["graph_module"];
            module["graph"]["nodes"].as_array_mut().unwrap().push(node("neg", "linear", "neg"));
            module["graph"]["tensor_values"]["neg"] =
                module["graph"]["tensor_values"]["linear"].clone();
            let returned = [json!({"as_none": true}), tensor("neg"), tensor("linear")];
            module["signature"]["output_specs"] =
                json!(returned.map(|arg| json!({"user_output": {"arg": arg}})));
            module["module_call_graph"][0]["signature"]["out_spec"] =
                json!([1, tree]).to_string().into();
            module["treespec_namedtuple_fields"] =
                json!({"net.Out": {"field_names": ["loss", "side", "logits"]}});
        });
        loader.parse("net.pt2", &archive)
    };
    let (three, keys) = ([&leaf; 3], json!(["loss", "side", "logits"]));
    let inner = dict(json!(["logits"]), &[&leaf]);
    let pair = nest("builtins.tuple", "null".into(), &[&leaf; 2]);
    let expected = with_nodes(|_| {}).unwrap().fingerprint();
    for tree in [
        dict(keys.clone(), &three),
        nest(
            "transformers.modeling_outputs.ImageClassifierOutput",
            keys.to_string().into(),
            &three,
        ),
        nest("net.DataClass", json!([keys, ["unset"]]).to_string().into(), &three),
        nest("collections.defaultdict", json!({"dict_context": keys}), &three),
        nest("collections.namedtuple", "net.Out".into(), &three),
        nest("builtins.list", "null".into(), &[&pair, &inner]),
        dict(keys.clone(), &[&leaf, &inner, &leaf]),
        dict(json!(["loss", "aux", "main"]), &[&leaf, &inner, &inner]),
        dict(json!(["loss", "aux_logits", "out"]), &three),
    ] {
        assert_eq!(load(Loader::new(), &tree).unwrap().fingerprint(), expected, "{tree}");
    }
    let unnamed = load(Loader::new(), &nest("builtins.tuple", "null".into(), &three));
    assert_ne!(unnamed.unwrap().fingerprint(), expected);
    assert_refused(load(Loader::new(), &pair), &["names cannot be read", "`output = "]);
    assert_eq!(load(Loader::new().output(2), &pair).unwrap().fingerprint(), expected);
}
