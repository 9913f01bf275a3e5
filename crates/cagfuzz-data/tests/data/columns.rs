//! Which column of a table holds the labels, and what is never a class.

use std::path::PathBuf;

use cagfuzz_data::Reader;
use serde_json::json;

use crate::support::*;

/// The same table as CSV, TSV and JSON Lines. `rows` are cells between `:`, after a path each.
fn tables(scratch: &Scratch, header: &str, rows: &[&str]) -> [PathBuf; 3] {
    let header = format!("file_name:{header}");
    let rows = Vec::from_iter((0..).zip(rows).map(|(shade, row)| {
        scratch.file(&format!("{shade}.png"), plain_png(shade));
        format!("{shade}.png:{row}")
    }));
    let delimited = |delimiter: &str| {
        let line =
            |row: &String| format!("\"{}\"\n", row.replace(':', &format!("\"{delimiter}\"")));
        [&header].into_iter().chain(&rows).map(line).collect::<String>()
    };
    let object = |row: &String| {
        let value = |cell: &str| serde_json::from_str(cell).unwrap_or_else(|_| json!(cell));
        let pairs = header.split(':').zip(row.split(':'));
        let pairs = pairs.map(|(key, cell)| format!("\"{key}\": {}", value(cell)));
        format!("{{{}}}\n", Vec::from_iter(pairs).join(", "))
    };
    [
        scratch.file("t.csv", delimited(",")),
        scratch.file("t.tsv", delimited("\t")),
        scratch.file("t.jsonl", rows.iter().map(object).collect::<String>()),
    ]
}

#[test]
fn the_column_called_label_wins_and_a_flag_overrules_it() {
    for other in ["label_id", "class_id", "category", "labels", "species"] {
        let scratch = Scratch::new();
        for table in tables(&scratch, &format!("{other}:Label"), &["5:1", "6:0"]) {
            let data = open(&table);
            assert_eq!(labels(&*data), [1, 0]);
            assert!(data.notes()[0].contains(&format!("`Label`, not from `{other}`")));
            let with = |column| Reader::new().label_column(column).open(&table);
            assert_eq!(labels(&*with(other).unwrap()), [5, 6]);
            assert_eq!(with("none").unwrap().label(0), None);
            assert_refused(with("typo"), "has no column `typo`");
        }
    }
}

#[test]
fn class_numbers_win_over_any_names_but_the_label() {
    for (header, expected) in [("class:class_id", [0, 1, 2]), ("label:class_id", [2, 1, 0])] {
        for table in tables(&Scratch::new(), header, &["dog:0", "cat:1", "ant:2"]) {
            assert_eq!(labels(&*open(table)), expected);
        }
    }
}

#[test]
fn metadata_and_unknown_columns_are_labels_only_on_request() {
    let scratch = Scratch::new();
    for heading in ["camera", "Site ID", "img_width", "captureDate", "source", "fold", "pred_label"]
    {
        for table in tables(&scratch, heading, &["1", "0"]) {
            let data = open(&table);
            assert_eq!(data.label(0), None, "{heading}");
            assert!(data.notes()[0].contains(heading));
            assert_eq!(labels(&*Reader::new().label_column(heading).open(table).unwrap()), [1, 0]);
        }
    }
    for table in tables(&scratch, "time of day:weather", &["1:rain", "2:sun"]) {
        refused(&table, r#"label_column = "weather""#);
        assert_eq!(Reader::new().unlabelled().open(table).unwrap().len(), 2);
    }
    for table in tables(&scratch, "x:y", &["3:4", "5:6"]) {
        refused(table, r#"label_column = "NAME""#);
    }
}

#[test]
fn one_hot_columns_are_classes_in_their_own_order() {
    let scratch = Scratch::new();
    for (header, rows, expected) in [
        ("fox:cat:ant", ["0:0:1", "1:0:0"], [2, 0]),
        ("fold:fox:cat:width", ["0:0.0:1.0:28", "0:1.0:0.0:28"], [1, 0]),
        ("fox:camera:ant", ["false:false:true", "true:false:false"], [2, 0]),
        ("fox:ant:camera", ["0:0:1", "0:1:0"], [2, 1]),
        ("decoy:clutter:target", ["0:0:1", "0:1:0"], [2, 1]),
        ("fox:cat:ant", ["::1", "1::"], [2, 0]),
        ("10:2", ["1:0", "0:1"], [10, 2]),
    ] {
        for table in tables(&scratch, header, &rows) {
            assert_eq!(labels(&*open(table)), expected, "{header}");
        }
    }
    for table in tables(&scratch, "coat:fox:cat", &["red:0:1", "grey:1:0"]) {
        refused(&table, "FIRST..LAST");
        let data = Reader::new().label_column("fox..cat").open(&table).unwrap();
        assert_eq!((labels(&*data), data.class_name(0)), (vec![1, 0], Some("fox")));
    }
    for row in ["1:1", "0:0"] {
        for table in tables(&scratch, "fox:cat", &["0:1", row]) {
            refused(table, "multi-label");
        }
    }
}

#[test]
fn a_cell_of_several_classes_is_never_a_class() {
    let scratch = Scratch::new();
    for rows in [
        &["cat", "dog|fox"][..],
        &["cat", "dog; fox"],
        &["cat", "dog", "cat, dog"],
        &["cat", "dog", "cat dog"],
        &["cat", "dog", "cat/fox", "dog/fox"],
        &["[0]", "[0, 1]"],
        &["0", "1", "1,0"],
        &["0", "1", "0 1"],
        &["a b", "a b c", "a b d", "a b c d", "a c d"],
    ] {
        for table in tables(&scratch, "label", rows) {
            refused(&table, "multi-label");
            assert_refused(with_classes(&["cat", "dog", "fox"]).open(&table), "multi-label");
        }
    }
    refused(scratch.file("long.csv", "path,label\n0.png,1\n1.png,1\n0.png,2\n"), "multi-label");
    let [table, ..] = tables(&scratch, "label", &["cat", "dog|fox"]);
    assert_eq!(labels(&*with_classes(&["dog|fox", "cat"]).open(table).unwrap()), [1, 0]);
}

#[test]
fn long_names_are_single_classes() {
    let scratch = Scratch::new();
    for rows in [
        &["missile", "projectile, missile", "tench, Tinca tinca"][..],
        &["Shirt", "T-shirt/top", "top"],
        &["Apple, healthy", "Apple, scab", "Pear, healthy", "Pear, scab"],
        &["dog", "hot dog", "hot pot"],
    ] {
        for table in tables(&scratch, "label", rows) {
            assert_eq!(labels(&*open(table)), Vec::from_iter(0..rows.len()), "{rows:?}");
        }
    }
}

#[test]
fn no_flag_and_no_added_column_changes_findings() {
    let scratch = Scratch::with_images(&["0.png", "1.png", "elsewhere/0.png"]);
    let text = "file,seed_index,label,predicted,class_id,path\n0.png,1,2,1,7,1.png\n";
    let reader = Reader::new().label_column("species").label_offset(1);
    let reader = reader.image_folder(scratch.path("elsewhere"));
    let data = reader.open(scratch.file("findings.csv", text)).unwrap();
    assert_eq!((labels(&*data), shades(&*data), data.notes()), (vec![2], vec![0], &[][..]));
    assert!(data.holds_findings());
}
