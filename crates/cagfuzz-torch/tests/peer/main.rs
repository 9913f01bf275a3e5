//! Compares every export that `export.py` has written to `CAGFUZZ_PEER` with its own framework.
#![allow(clippy::unwrap_used)]

mod compare;

#[test]
fn every_export_gives_its_frameworks_answers() {
    let folder = std::env::var_os("CAGFUZZ_PEER").expect("set CAGFUZZ_PEER to export.py's folder");
    let reports = compare::assert_all_agree(folder.as_ref());
    println!("{}\n{} exports agree", reports.join("\n"), reports.len());
}
