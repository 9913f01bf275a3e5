use std::fs;

use cagfuzz::data::Reader;
use cagfuzz::{Result, RunFolder};

use crate::search::drift;

#[test]
fn the_table_is_a_data_set_of_the_very_same_pixels_and_its_text_is_no_formula() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let folder = RunFolder::create(temporary.path().join("new/run"))?;
    folder.write(&drift("=1+1", 0.9)?)?;

    let data = Reader::new().open(folder.findings_csv())?;
    assert_eq!((data.len(), data.label(0)), (1, Some(0)));
    assert_eq!(data.load(&[0])?.images().bytes(), [100, 110]);
    let mut table = csv::Reader::from_path(folder.findings_csv()).unwrap();
    assert_eq!(
        table.headers().unwrap(),
        vec!["file", "seed_index", "label", "predicted", "generator", "similarity", "recipe"]
    );
    let row = table.records().next().unwrap().unwrap();
    assert_eq!([&row[1], &row[3], &row[4], &row[6]], ["0", "1", "'=1+1", "'+60, \"right\""]);
    assert!(folder.contact_sheet().is_file());
    Ok(())
}

#[test]
fn a_run_with_no_findings_is_still_written_and_never_overwritten() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let folder = RunFolder::create(temporary.path())?;
    folder.write(&drift("drift", 0.99)?)?;

    assert!(folder.write(&drift("drift", 0.9)?).is_err());
    assert!(
        RunFolder::create(temporary.path())
            .unwrap_err()
            .to_string()
            .contains("already holds files")
    );
    assert_eq!(fs::read_to_string(folder.findings_csv()).unwrap().lines().count(), 1);
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("summary.json")).unwrap()).unwrap();
    assert_eq!((&summary["format"], &summary["findings"]), (&1.into(), &0.into()));
    Ok(())
}
