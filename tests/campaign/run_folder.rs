use std::fs;
use std::path::Path;

use cagfuzz::data::Reader;
use cagfuzz::{Feedback, Result, Results, RunFolder, Setup, Trials, replay};

use crate::parts::{Brighter, Drift, campaign, data};

const HOSTILE: &str = "=1+1 </script><img src=x> & \"\u{1}";

/// Drifts the seed (100, 50), which first fails at (100, 110), with a cosine of 0.932.
fn drift(path: &Path, threshold: f32) -> Result<Results> {
    let (model, data) =
        (Brighter::default(), data(&[([100, 50], 0)])?.with_class_names([HOSTILE, "other"]));
    let folder = RunFolder::create_or_resume(
        path,
        Setup::new().command(HOSTILE).warning(HOSTILE).setting(HOSTILE, HOSTILE),
    )?;
    campaign(&model, &data, threshold)?
        .generator(Drift(HOSTILE))
        .queries(60)
        .run_in(&folder, &mut |_| {})
}

#[test]
fn the_table_is_a_data_set_of_the_very_same_pixels_and_its_text_is_no_formula() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let run = temporary.path().join("new/run");
    drift(&run, 0.9)?;

    let table = run.join("findings/findings.csv");
    let mut rows = csv::Reader::from_path(&table).unwrap();
    let columns = [
        "file",
        "seed_index",
        "label",
        "predicted",
        "generator",
        "similarity",
        "recipe",
        "cause",
        "l2",
        "others",
        "parameters",
        "severity",
        "witness",
        "marked",
        "source",
    ];
    assert_eq!(rows.headers().unwrap(), &columns[..]);
    let (row, quoted) = (rows.records().next().unwrap().unwrap(), format!("'{HOSTILE}"));
    assert_eq!(
        [&row[1], &row[3], &row[4], &row[6], &row[7]],
        ["0", "1", &quoted.replace('\u{1}', " "), "'+60, \"right\"", &row[4]]
    );
    let data = Reader::new().open(table)?;
    assert_eq!((data.len(), data.label(0)), (1, Some(0)));
    assert_eq!(data.load(&[0])?.images().bytes(), [100, 110]);
    assert!(run.join("contact-sheet.png").is_file());
    Ok(())
}

#[test]
fn names_stay_text_in_html_and_xml() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let results = drift(temporary.path(), 0.9)?;

    let html = fs::read_to_string(temporary.path().join("report.html")).unwrap();
    assert_eq!((html.matches("</script>").count(), html.matches("<img").count()), (2, 0));
    assert!(html.contains("&lt;img src=x&gt;") && html.contains(r"\u003cimg src=x>"));

    let xml = replay(&results, &Brighter::default())?.junit(&results);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let case = document.descendants().find(|node| node.has_tag_name("testcase")).unwrap();
    assert_eq!(case.attribute("classname").unwrap(), HOSTILE.replace('\u{1}', "\u{fffd}"));
    assert_eq!(
        case.first_element_child().and_then(|failure| failure.text()),
        Some("+60, \"right\"")
    );
    Ok(())
}

#[test]
fn a_run_with_no_findings_is_still_written_and_never_overwritten() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    drift(temporary.path(), 0.99)?;

    let refusal = drift(temporary.path(), 0.9).unwrap_err().to_string();
    assert!(refusal.contains("similarity threshold: 0.99, not 0.9"), "{refusal}");
    let read = |name| fs::read_to_string(temporary.path().join(name)).unwrap();
    assert_eq!(read("findings/findings.csv").lines().count(), 1);
    assert!(read("report.html").contains("0 of 1 seeds broke"));
    let summary: serde_json::Value = serde_json::from_str(&read("summary.json")).unwrap();
    assert_eq!((&summary["format"], &summary["findings"]), (&1.into(), &0.into()));
    Ok(())
}

#[test]
fn a_database_whose_findings_were_altered_is_called_damaged() -> Result<()> {
    for damage in [
        "DELETE FROM findings",
        "UPDATE findings SET pixels = x'0102'",
        "UPDATE seeds SET pixels = x'01'",
        "UPDATE findings SET details = x'ff'",
        "UPDATE seeds SET pixels = x'0102'",
        "UPDATE findings SET similarity = 0.5",
        "DELETE FROM facts",
    ] {
        let temporary = tempfile::tempdir().unwrap();
        drift(temporary.path(), 0.9)?;
        rusqlite::Connection::open(temporary.path().join("run.sqlite"))
            .unwrap()
            .execute_batch(damage)
            .unwrap();
        assert!(
            RunFolder::read(temporary.path()).unwrap_err().to_string().contains("is damaged"),
            "{damage}"
        );
    }
    Ok(())
}

#[test]
fn an_emptied_database_is_not_taken_for_a_new_run() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    drift(temporary.path(), 0.9)?;
    fs::write(temporary.path().join("run.sqlite"), "").unwrap();
    assert!(drift(temporary.path(), 0.9).unwrap_err().to_string().contains("it is empty"));
    Ok(())
}

struct Forgetful;

impl Feedback for Forgetful {
    fn name(&self) -> String {
        "forgetful".into()
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        Ok(vec![0.0; trials.rows().len()])
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        self.gains(trials)
    }
}

#[test]
fn a_guide_that_cannot_be_saved_is_refused_and_not_resumed_without_its_state() -> Result<()> {
    let (model, data, temporary) =
        (Brighter::default(), data(&[([100, 50], 0)])?, tempfile::tempdir().unwrap());
    let campaign = campaign(&model, &data, 0.9)?.generator(Drift("drift")).guide(Forgetful);
    let refusal = campaign
        .run_in(&RunFolder::create_or_resume(temporary.path(), Setup::new())?, &mut |_| {})
        .unwrap_err();
    assert!(refusal.to_string().contains("`forgetful` cannot be checkpointed"), "{refusal}");
    assert!(RunFolder::read(temporary.path()).unwrap_err().to_string().contains("no results yet"));
    Ok(())
}
