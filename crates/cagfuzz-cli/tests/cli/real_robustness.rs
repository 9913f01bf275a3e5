//! Attacks and correlations against verifiers, foolbox and SciPy, on the data in `CAGFUZZ_TEST_DATA`.

use std::collections::HashMap;

use approx::assert_relative_eq;
use cagfuzz::data::Reader;
use cagfuzz::robustness::{Attack, AttackOutcome, Method, Norm};
use cagfuzz::torch::Loader;
use cagfuzz::{Model, RngKey};

use crate::real_data::{FASHION, sandbox};
use crate::robustness::number;
use crate::sandbox::{Sandbox, count};

type Record = HashMap<String, String>;

fn records(sandbox: &Sandbox, file: &str) -> Vec<Record> {
    csv::Reader::from_path(sandbox.path(file)).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn no_attack_breaks_what_verifiers_proved_and_auto_breaks_what_they_refuted() {
    let sandbox = sandbox();
    let mut tasks = HashMap::<_, Vec<Record>>::new();
    for case in records(&sandbox, "real/models/verdicts.csv") {
        tasks.entry((case["model"].clone(), case["linf_radius"].clone())).or_default().push(case);
    }
    let (mut violated, mut found) = (0, 0);
    for ((model, radius), cases) in tasks {
        let model = Loader::new().open(sandbox.path(&format!("real/models/{model}"))).unwrap();
        let data = Reader::new()
            .shape(model.input_shape())
            .open(sandbox.path("real/mnist/t10k-images-idx3-ubyte.gz"));
        let column = |name: &str| {
            Vec::from_iter(cases.iter().map(|case| case[name].parse::<usize>().unwrap()))
        };
        let loaded = data.unwrap().load(&column("mnist_test_index")).unwrap();
        for &method in Method::ALL.iter().filter(|&&method| method != Method::CarliniWagner) {
            let attack = Attack::new(method, Norm::Linf, radius.parse().unwrap()).unwrap();
            let attack = if method == Method::Auto { attack } else { attack.steps(20) };
            let attacked =
                attack.run(&model, loaded.images(), &column("label"), RngKey::new(0)).unwrap();
            for (row, case) in cases.iter().enumerate() {
                let outcomes = [attacked.outcomes()[row], attacked.rounded_outcomes()[row]];
                if case["verdict"] == "holds" {
                    assert_eq!(outcomes, [AttackOutcome::Robust; 2], "{method}: {case:?}");
                } else if method == Method::Auto {
                    violated += 1;
                    found += usize::from(outcomes[0] == AttackOutcome::Broken);
                }
            }
        }
    }
    assert!(violated == 18 && found >= 17, "{found} of {violated}");
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn fgsm_matches_foolbox_and_auto_is_as_strong_as_torchattacks() {
    let sandbox = sandbox();
    let attack = |model: &str, method: &str| {
        sandbox.json(&format!(
            "attack --model real/models/{model} --data {FASHION} --limit 500 --attack {method} --eps 8/255"
        ))
    };
    let (fgsm, auto) = (attack("fashion-lenet5.pt2", "fgsm"), attack("fashion-lenet5.pt2", "auto"));
    assert_eq!(count(&fgsm, "correct"), 454);
    assert!(count(&fgsm, "robust").abs_diff(277) <= 1, "{}", fgsm["robust"]);
    assert!(count(&auto, "robust") <= 193, "{}", auto["robust"]);
    assert_eq!(auto["warnings"], serde_json::json!([]));
    assert_eq!(attack("awkward/ends-in-softmax.onnx", "fgsm")["broken"], fgsm["broken"]);
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn dong_et_als_table_gives_scipys_correlations() {
    let sandbox = sandbox();
    let found = sandbox.json("correlate real/reference/dong2019_models.csv --by dataset");
    let expected = records(&sandbox, "real/reference/dong2019_correlations.csv");
    assert_eq!(expected.len(), 64);
    for row in expected {
        let mut pairs = found["pairs"].as_array().unwrap().iter();
        let pair = pairs.find(|pair| {
            pair["group"] == row["dataset"] && pair["x"] == row["x"] && pair["y"] == row["y"]
        });
        for (ours, theirs) in [
            ("n", "n"),
            ("kendall", "kendall_tau_b"),
            ("kendall_p", "kendall_p_asymptotic"),
            ("spearman", "spearman_rho"),
            ("spearman_p", "spearman_p"),
        ] {
            match (&pair.unwrap()[ours], row[theirs].parse::<f64>().unwrap()) {
                // TKNP is the same for every CIFAR-10 model.
                (ours, theirs) if theirs.is_nan() => assert!(ours.is_null()),
                (ours, theirs) => assert_relative_eq!(number(ours), theirs, max_relative = 1e-8),
            }
        }
    }
}
