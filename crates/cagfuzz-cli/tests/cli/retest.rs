//! A run's findings as a regression suite, and on other models.

use std::fs;

use crate::sandbox::{QUICK_GATE, SAMPLE, Sandbox, count};

#[test]
fn every_finding_fails_again_on_its_model_and_fewer_on_another() {
    let sandbox = Sandbox::new();
    // With a normalisation of its own, which a replay must remember.
    let line = format!(
        "fuzz {SAMPLE} --mean=-0.02 --std 0.9 {QUICK_GATE} --aeg aeg --seeds 40 --queries 800 --out run"
    );
    let run = sandbox.json_exiting(1, &format!("{line} --fail-above 10%"));
    let rate = count(&run, "broken_seeds") as f64 / 40.0;
    assert_eq!(sandbox.json(&format!("{line} --fail-above {rate}"))["passed"], true);

    let again = sandbox.json_exiting(1, "replay run --junit reports/replay.xml");
    assert_eq!(
        (&again["findings"], &again["still_failing"], &again["same_model"]),
        (&run["findings"], &run["findings"], &true.into())
    );
    let xml = fs::read_to_string(sandbox.path("reports/replay.xml")).unwrap();
    assert_eq!(xml.matches("<failure ").count() as u64, count(&run, "findings"));
    sandbox.refuses("replay run --junit lenet5", "is an input");

    fs::rename(sandbox.path("lenet5"), sandbox.path("moved")).unwrap();
    sandbox.refuses("replay run", "give --model where it is now");
    assert_eq!(
        sandbox.json_exiting(1, "replay run --model moved --junit reports/replay.xml")["same_model"],
        true
    );
    let other = sandbox.json_exiting(1, "replay run --model moved --mean 0 --std 1");
    assert!(
        count(&other, "still_failing") < count(&run, "findings") && other["same_model"] == false
    );
    sandbox.refuses("replay run --model moved --mean 5 --std 1", "hardly better than chance");

    let transfer = sandbox.json("transfer run --model moved 'moved --mean 0 --std 1'");
    let [same, differing] = [0, 1].map(|model| &transfer["models"][model]);
    assert_eq!((&same["fooled"], &same["fooled_unshrunk"]), (&run["findings"], &run["findings"]));
    assert_eq!(
        count(differing, "eligible") + count(&other, "wrong_seeds"),
        count(&run, "findings")
    );
    assert!(count(differing, "fooled") < count(differing, "fooled_unshrunk"));
}

#[test]
fn a_run_with_no_findings_passes_only_if_it_tested_something() {
    let sandbox = Sandbox::new();
    let line = format!("fuzz {SAMPLE} {QUICK_GATE} --generator transforms --seeds 5 --pick first");
    let mild = format!("{line} --transforms brightness=0.01");
    sandbox.json(&format!("{mild} --queries 50 --out run --fail-above 0"));
    sandbox.json_exiting(1, &format!("{mild} --queries 2 --out hasty --fail-above 50%"));
    sandbox.json_exiting(
        1,
        &format!("{line} --transforms rotate=0.001 --queries 50 --out same --fail-above 50%"),
    );
    assert_eq!(sandbox.json("replay run --junit none.xml")["still_failing"], 0);
    assert!(fs::read_to_string(sandbox.path("none.xml")).unwrap().contains("<testcase "));
    assert!(sandbox.json("transfer run --model lenet5")["models"][0]["rate"].is_null());
}
