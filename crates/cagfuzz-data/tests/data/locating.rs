//! Which files the rows of a table stand for.

use cagfuzz_data::Reader;

use crate::support::*;

#[test]
fn ids_need_no_extension_even_if_they_hold_dots_or_look_like_labels() {
    let scratch = Scratch::with_images(&["1.2.840.png", "scan.v2.JPG", "0.png", "1.png"]);
    scratch.file("scan.v2.json", "{}");
    for (text, expected) in [
        ("id,label\n1.2.840,1\nscan.v2,0\n", [0, 1]),
        ("1.2.840,cat\nscan.v2,ant\n", [0, 1]),
        (",id,label\n0,1,1\n1,0,0\n", [3, 2]),
        ("{\"label\": 1, \"id\": 1}\n{\"id\": 0, \"label\": 0}\n", [3, 2]),
    ] {
        let data = open(scratch.file("list", text));
        assert_eq!((shades(&*data), labels(&*data)), (expected.into(), vec![1, 0]), "{text}");
    }
    let data = open(scratch.file("list", "id,label\n9,1\n0,0\n"));
    assert_eq!((data.len(), load_all(&*data).indices()), (2, &[1][..]));
    refused(scratch.file("list", "id,label\n0,1\nTotal,1\n"), "line 3: `Total`");
    refused(scratch.file("list", "id,label,note\n0,1,\"a\n1,0,b\n"), "a quotation mark");
    scratch.file("0.jpg", plain_png(9));
    refused(scratch.file("list", "id,label\n0,1\n"), "could be any of `0.jpg`, `0.png`");
}

#[test]
fn images_may_lie_in_the_one_folder_beside_the_table_that_holds_them() {
    let names = ["photos/a.png", "photos/b.png", "photos/c.png", "runs/a.png", "runs/1/b.png"];
    let scratch = Scratch::with_images(&names);
    for text in ["image,label\na.png,1\nb.png,0\nc.png,0\n", "id,label\na,1\nb,0\nc,0\n"] {
        let table = scratch.file("list.csv", text);
        let data = open(&table);
        assert_eq!(shades(&*data), [0, 1, 2]);
        assert!(data.notes()[0].contains("photos"));
        assert_eq!(data.paths(), [table, scratch.path("photos")]);
    }
}

#[test]
fn two_folders_with_the_same_names_need_a_namesake_or_the_flag() {
    let scratch = Scratch::with_images(&["test/a.png", "train/a.png", "far/away/a.png"]);
    let text = "id,label\na,1\n";
    assert_eq!(shades(&*open(scratch.file("train.csv", text))), [1]);
    let table = scratch.file("labels.csv", text);
    refused(&table, "image_folder");
    let from = |folder| Reader::new().image_folder(folder).open(&table);
    assert_eq!(shades(&*from(scratch.path("test")).unwrap()), [0]);
    assert_eq!(shades(&*from("far/away".into()).unwrap()), [2]);
    assert_refused(from("far".into()), "none of the files");
    assert_refused(from("typo".into()), "is not a folder");
}

#[test]
fn a_folder_is_read_through_its_metadata_if_that_has_labels() {
    let scratch = Scratch::with_images(&["north/a.png", "south/a.png"]);
    let write = |key: &str| {
        let line = |file, value| format!("{{\"file_name\": \"{file}/a.png\", \"{key}\": {value}}}");
        scratch.file("metadata.jsonl", [line("north", 7), line("south", 2)].join("\r\n\r\n"))
    };
    for path in [write("label"), scratch.path("")] {
        assert_eq!(labels(&*open(path)), [7, 2]);
    }
    write("text");
    assert_eq!(labels(&*open(scratch.path(""))), [0, 1]);
    write("mood");
    refused(scratch.path(""), "metadata.jsonl: its column `mood`");
    refused(
        scratch.file("metadata.jsonl", "{\"a\": 1}\n{\"a\": \n"),
        "line 2: is not a JSON object",
    );
}
