//! Every way of giving scores, against the twin that gives plain logits.

use approx::assert_abs_diff_eq;
use cagfuzz_core::{ImageBatch, Matrix, Model, Result, RngKey, predicted_class};
use cagfuzz_torch::{Loader, Network, Scores, Tuner};
use tch::{Tensor, nn};

use crate::support::{assert_refused, assert_warned, noise, shape};
use crate::writers::Onnx;

use Scores::{LogProbabilities, Logits, Probabilities, Sigmoids};

const SOFTMAX: &str = "p = Softmax z";
const SPELLED: &str = "e = Exp z; t = ReduceSum e second; y = Div e t";
const SIGMOID: &str = "p = Sigmoid z";

/// Each has its classes, the steps from logits `z` to `y`, those of its twin, and what it gives.
const FORMS: &[(i64, &[&str], &str, Scores)] = &[
    (3, &["y = Softmax z"], "", Probabilities),
    (3, &[SPELLED], "", Probabilities),
    (3, &["l = LogSoftmax z; y = Exp l"], "", Probabilities),
    (3, &[SOFTMAX, "q = Softmax z; s = Add p q; y = Mul s half"], "", Probabilities),
    (3, &[SOFTMAX, "y = Clip p low high"], "", Probabilities),
    (3, &["y = LogSoftmax z"], "", LogProbabilities),
    (3, &[SOFTMAX, "y = Log p"], "", LogProbabilities),
    (3, &[SOFTMAX, "c = Clip p low high; y = Log c"], "", LogProbabilities),
    (3, &["y = Sigmoid z"], "", Sigmoids),
    (2, &["y = Sigmoid z"], "", Sigmoids),
    (2, &[SOFTMAX, "y = Gather p second"], "", Probabilities),
    (1, &["y = Sigmoid z"], "", Probabilities),
    (1, &[SIGMOID, "y = Sub one p"], "y = Neg z", Probabilities),
    (1, &[SIGMOID, "q = Sigmoid z; s = Add p q; y = Mul s half"], "", Probabilities),
    (1, &[SIGMOID, "y = Clip p low high"], "", Probabilities),
    (1, &[SIGMOID, "q = Sub one p; y = Concat q p"], "", Probabilities),
    (1, &[SIGMOID, "y = Log p"], "", LogProbabilities),
];

/// Rows that sum to 0, so that noise falls in every class.
fn weights(classes: i64, gain: f32, seed: u64) -> Vec<f32> {
    let mut rng = RngKey::new(seed).rng();
    let half = Vec::from_iter((0..8 * classes).map(|_| gain * rng.normal()));
    half.iter().copied().chain(half.iter().map(|weight| -weight)).collect()
}

/// Two dense heads `z` and `other` on 1x4x4 images, and then `steps`.
fn file(classes: i64, gain: f32, steps: &str) -> Vec<u8> {
    let mut graph = Onnx::taking(&[0, 1, 4, 4])
        .floats("w", &[16, classes], &weights(classes, gain, 1))
        .floats("v", &[16, classes], &weights(classes, gain, 2))
        .integers("second", &[1]);
    for (name, value) in
        [("half", 0.5), ("one", 1.0), ("low", 0.01), ("high", 0.99), ("tiny", 1e-6)]
    {
        graph = graph.floats(name, &[], &[value]);
    }
    let steps = if steps.is_empty() { "y = Identity z" } else { steps };
    for step in
        format!("flat = Flatten x; z = MatMul flat w; other = MatMul flat v; {steps}").split("; ")
    {
        let on_axis = step.contains("Gather") || step.contains("Concat");
        graph = graph.node(step, if on_axis { &[("axis", &[1])] } else { &[] });
    }
    graph.giving("y", &[]).file(17)
}

fn images() -> ImageBatch {
    noise(shape(1, 4, 4), 40)
}

fn graph(classes: i64, gain: f32, steps: &str) -> Network {
    let loaded = Loader::new().parse("net", &file(classes, gain, steps)).unwrap();
    let read = loaded.with_scores_read_from(&images()).unwrap();
    assert_eq!(read.fingerprint(), loaded.fingerprint(), "{steps}");
    read
}

fn module(loader: Loader, classes: i64, gain: f32, last: fn(Tensor) -> Tensor) -> Result<Network> {
    let matrix = Tensor::from_slice(&weights(classes, gain, 1)).view([16, classes]);
    let forward = nn::func(move |x| last(x.flatten(1, -1).matmul(&matrix)));
    loader.input_shape(shape(1, 4, 4)).module(forward, &nn::VarStore::new(tch::Device::Cpu))
}

/// Each logit less the first, and the gradient of the last of those: all that attacks and CLEVER read.
fn margins(network: &Network) -> [Vec<f32>; 2] {
    let (classes, logits) = (network.classes(), network.logits(&images()).unwrap());
    let mut slopes = vec![0.0; classes];
    (slopes[0], slopes[classes - 1]) = (-1.0, 1.0);
    let mut lead = |all: &Matrix| Matrix::new(classes, slopes.repeat(all.rows()));
    let gradient = network.gradient(&images().to_pixels(), &mut lead).unwrap();
    let leads = logits.iter().flat_map(|row| row.iter().map(|logit| logit - row[0]));
    [leads.collect(), gradient.into_values()]
}

#[track_caller]
fn assert_twins(found: &Network, twin: &Network, epsilon: f32) {
    for (found, expected) in margins(found).iter().zip(&margins(twin)) {
        assert_abs_diff_eq!(&found[..], &expected[..], epsilon = epsilon);
    }
}

fn answers(network: &Network) -> Vec<usize> {
    network.logits(&images()).unwrap().iter().map(predicted_class).collect()
}

#[test]
fn a_graph_gives_its_twins_margins_and_gradients_however_confident_it_is() {
    for &(classes, steps, twin, scores) in FORMS {
        let steps = steps.join("; ");
        println!("{steps}");
        for gain in [0.0, 0.01, 1.0, 300.0] {
            let (found, twin) = (graph(classes, gain, &steps), graph(classes, gain, twin));
            assert_eq!((found.scores(), twin.scores()), (scores, Logits));
            assert_warned(&found, "probabilities");
            // A few roundings of a sum of 16 products.
            assert_twins(&found, &twin, 1e-6 + 1e-5 * gain);
            assert_eq!(found.layout().unwrap().neurons(), classes as usize);
            assert!(gain == 0.0 || found.log10_lipschitz_bound().unwrap().is_finite());
        }
    }
}

#[test]
fn an_ensemble_gives_the_logits_of_its_mean_past_where_floats_saturate() {
    let even = "s = Add p q; y = Mul s half";
    let weighted = "a = Mul p high; b = Mul q low; y = Add a b";
    for (classes, squash) in [(3, "Softmax"), (1, "Sigmoid")] {
        for (mean, share) in [(even, 0.5), (weighted, 0.99)] {
            let steps = format!("p = {squash} z; q = {squash} other; {mean}");
            let [first, second] = ["", "y = Identity other"].map(|steps| {
                let logits = graph(classes, 60.0, steps).logits(&images()).unwrap();
                let doubles = Tensor::from_slice(logits.values()).to_kind(tch::Kind::Double);
                doubles.view([40, -1]).softmax(1, None)
            });
            let logs = (first * share + second * (1.0 - share)).log();
            let expected = Vec::<f32>::try_from((&logs - logs.narrow(1, 0, 1)).view([-1])).unwrap();
            assert!(expected.iter().any(|lead| lead.abs() > 100.0));
            let [found, _] = margins(&graph(classes, 60.0, &steps));
            assert_abs_diff_eq!(&found[..], &expected[..], epsilon = 1e-3);
        }
    }
}

#[test]
fn probabilities_that_pass_through_a_layer_are_inverted() {
    let graph = Onnx::taking(&[0, 1, 4, 4])
        .floats("w", &[16, 2], &weights(2, 1.0, 1))
        .floats("pick", &[2, 1], &[0.0, 1.0])
        .node("flat = Flatten x", &[])
        .node("z = MatMul flat w", &[])
        .node(SOFTMAX, &[])
        .node("y = MatMul p pick", &[]);
    let found = Loader::new().parse("net", &graph.giving("y", &[]).file(17)).unwrap();
    assert_warned(&found, "gradients vanish");
    assert_twins(&found, &self::graph(2, 1.0, ""), 1e-3);
}

#[test]
fn a_black_box_is_inverted_and_stays_finite_where_it_saturates() {
    type Last = fn(Tensor) -> Tensor;
    let forms: [(i64, Last, Scores); 9] = [
        (3, |z| z.softmax(1, None), Probabilities),
        (3, |z| z.softmax(1, None).clamp(1e-4, 0.9999), Probabilities),
        (3, |z| z.log_softmax(1, None), LogProbabilities),
        (3, |z| z.softmax(1, None).log(), LogProbabilities),
        (3, |z| z.sigmoid(), Sigmoids),
        (2, |z| z.softmax(1, None).select(1, 1), Probabilities),
        (1, |z| 1.0 - (-z).sigmoid(), Probabilities),
        (1, |z| z.sigmoid().clamp(0.001, 0.999), Probabilities),
        (1, |z| z.log_sigmoid(), LogProbabilities),
    ];
    for (number, (classes, last, scores)) in forms.into_iter().enumerate() {
        for gain in [0.5, 300.0] {
            let loaded = module(Loader::new(), classes, gain, last).unwrap();
            let found = loaded.with_scores_read_from(&images()).unwrap();
            assert_eq!([loaded.scores(), found.scores()], [scores; 2], "{number} at {gain}");
            assert_warned(&found, "probabilities");
            let twin = module(Loader::new(), classes, gain, |z| z).unwrap();
            assert_eq!(twin.scores(), Logits);
            if gain < 1.0 {
                // Logits are within 3, and there 1 - p has lost a factor of 20 in precision.
                assert_twins(&found, &twin, 1e-4);
            } else {
                assert!(margins(&found).concat().iter().all(|x| x.is_finite()), "{number}");
                // Sigmoids that have all rounded to 0 or 1 tie.
                assert!(scores == Sigmoids || answers(&found) == answers(&twin), "{number}");
            }
        }
    }
}

#[test]
fn logits_that_happen_to_look_like_probabilities_stay_logits() {
    for classes in [1, 2, 3] {
        let bounded = "t = Tanh z; s = Mul t low; y = Add s half";
        for (gain, steps) in [(0.0, "y = Add z half"), (1e-9, "y = Add z half"), (1.0, bounded)] {
            let network = graph(classes, gain, steps);
            assert_eq!(network.scores(), Logits, "{classes} {gain} {steps}");
            assert!(!network.warnings().concat().contains("probabilit"));
        }
        assert_eq!(graph(classes, 1.0, "s = Mul z tiny; y = Add s half").scores(), Logits);
        for gain in [0.0, 1e-3] {
            let network = module(Loader::new(), classes, gain, |z| z + 0.25).unwrap();
            assert_eq!(network.with_scores_read_from(&images()).unwrap().scores(), Logits);
        }
    }
}

#[test]
fn real_images_settle_what_probes_cannot_or_the_user_must() {
    // As an input check that gives NaN for anything but 8-bit pixels.
    let picky = nn::func(|x| {
        let levels = x.flatten(1, -1) * 255.0;
        let whole = (&levels - levels.round()).abs().amax(1, true).lt(1e-3);
        x.flatten(1, -1).softmax(1, None).where_scalarother(&whole, f64::NAN)
    });
    let loader = Loader::new().input_shape(shape(1, 4, 4));
    let loaded = loader.module(picky, &nn::VarStore::new(tch::Device::Cpu)).unwrap();
    let read = loaded.with_scores_read_from(&images()).unwrap();
    assert_eq!([loaded.scores(), read.scores()], [Logits, Probabilities]);
    assert_warned(&read, "probabilities");

    let narrow = |loader| module(loader, 1, 1.0, |z| z.tanh().sigmoid()).unwrap();
    let unsure = narrow(Loader::new());
    assert_refused(unsure.with_scores_read_from(&images()), &[r#"scores = "probabilities""#]);
    let [logits, probabilities] = [Logits, Probabilities].map(|scores| {
        narrow(Loader::new().scores(scores)).with_scores_read_from(&images()).unwrap()
    });
    assert_ne!(logits.fingerprint(), probabilities.fingerprint());
    assert_eq!(answers(&logits), [1; 40]);
    assert_twins(&probabilities, &module(Loader::new(), 1, 1.0, |z| z.tanh()).unwrap(), 1e-5);
}

#[test]
fn the_users_choice_overrules_and_has_a_name() {
    let told = Loader::new().scores(Logits).parse("net", &file(3, 1.0, "y = Softmax z")).unwrap();
    let sum: f32 = told.logits(&images()).unwrap().row(0).iter().sum();
    assert_abs_diff_eq!(sum, 1.0, epsilon = 1e-5);
    for &scores in Scores::ALL {
        assert_eq!(scores.to_string().parse::<Scores>().unwrap(), scores);
        assert_eq!(serde_json::to_value(scores).unwrap(), scores.to_string());
    }
    assert_refused("odds".parse::<Scores>(), &["`odds`", "log-probabilities, sigmoids"]);
}

#[test]
fn a_tuned_model_learns_as_its_twin_and_is_saved_in_its_own_form() {
    let (folder, labels) = (tempfile::tempdir().unwrap(), [0, 1].repeat(20));
    let [original, saved] = ["original", "saved"].map(|name| folder.path().join(name));
    let tune = |classes, steps: &str| {
        std::fs::write(&original, file(classes, 30.0, steps)).unwrap();
        let mut tuner = Tuner::new(&Loader::new().open(&original).unwrap(), 3).unwrap();
        let losses = [0; 3].map(|_| tuner.step(&images(), &labels, RngKey::new(0)).unwrap());
        let tuned = tuner.network().unwrap().with_scores_read_from(&images()).unwrap();
        tuned.save(&saved).unwrap();
        let written = Loader::new().open(&saved).unwrap();
        assert_eq!(written.fingerprint(), tuned.fingerprint());
        (written.scores(), losses)
    };
    for &(classes, steps, twin, scores) in FORMS {
        let (found, expected) = (tune(classes, &steps.join("; ")), tune(classes, twin));
        assert_eq!(found.0, scores);
        assert_abs_diff_eq!(&found.1[..], &expected.1[..], epsilon = 1e-3);
    }
}

#[test]
fn a_nan_on_some_images_passes_through() {
    let steps = "r = Log flat; n = Mul r flat; m = MatMul n w; y = Softmax m";
    let some_black = ImageBatch::new(shape(1, 4, 4), [[0; 16], [9; 16]].concat()).unwrap();
    let black_box = module(Loader::new(), 3, 1.0, |z| (&z * &z / &z).softmax(1, None)).unwrap();
    let pair = [images().bytes()[..16].to_vec(), vec![0; 16]].concat();
    let last_black = ImageBatch::new(shape(1, 4, 4), pair).unwrap().select(&[1, 0]);
    for (network, images) in [(graph(3, 1.0, steps), some_black), (black_box, last_black)] {
        let network = network.with_scores_read_from(&images).unwrap();
        let gradient = network.gradient(&images.to_pixels(), &mut |all| Ok(all.clone())).unwrap();
        for rows in [network.logits(&images).unwrap(), gradient] {
            assert!(
                rows.row(0).iter().all(|x| x.is_nan()) && rows.row(1).iter().all(|x| x.is_finite())
            );
        }
    }
}

#[test]
fn percentages_and_thresholded_decisions_are_refused() {
    let percent = module(Loader::new(), 3, 1.0, |z| z.softmax(1, None) * 100.0);
    assert_refused(percent.and_then(|own| own.with_scores_read_from(&images())), &["percentages"]);

    let loader = Loader::new().scores(Logits);
    let decision = module(loader, 3, 1.0, |z| z.gt(0.0).to_kind(tch::Kind::Float)).unwrap();
    let gradient = decision.gradient(&images().to_pixels(), &mut |all| Ok(all.clone()));
    assert_refused(gradient, &["no gradient"]);
}
