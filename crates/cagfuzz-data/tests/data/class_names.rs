use cagfuzz_data::read_class_names;

use crate::support::*;

#[test]
fn the_usual_lists_read_alike() {
    let scratch = Scratch::new();
    for text in [
        "\u{feff}big cat \r\ndog\r\n\r\n",
        "# classes\nbig cat\ndog",
        "big cat, dog\n",
        "0 big cat\n1 dog\n",
        "1: 'dog'\n0: 'big cat'\n",
        "id,name\n0.0,big cat\n1.0,dog\n",
        "seen;name;id\nyes;dog;1\nno;big cat;0\n",
        r#"["big cat", "dog"]"#,
        r#"{"dog": 1, "big cat": 0}"#,
        r#"{"id2label": {"0": "big cat", "1": "dog"}}"#,
    ] {
        let names = read_class_names(scratch.file("names", text)).unwrap();
        assert_eq!(names, ["big cat", "dog"], "{text}");
    }
}

#[test]
fn commas_and_numbers_may_belong_to_names() {
    let scratch = Scratch::new();
    for names in [["tench, Tinca tinca", "hen"], ["30 km/h", "50 km/h"], ["0", "10"]] {
        assert_eq!(read_class_names(scratch.file("names", names.join("\n"))).unwrap(), names);
    }
}

#[test]
fn what_would_shift_class_numbers_is_refused() {
    let scratch = Scratch::new();
    for (text, words) in [
        ("cat\n\ndog\n", "line 2 is empty"),
        ("Class name\ncat\ndog\n", "heading"),
        ("0 cat\n2 dog\n", "number 2 where 1 is due"),
        ("id,name\n1,cat\n2,dog\n", "number 1 where 0 is due"),
        ("cat,,dog", "class 1 has no name"),
        ("[\"cat\",", "not valid JSON"),
        ("\n", "names no classes"),
    ] {
        assert_refused(read_class_names(scratch.file("names", text)), words);
    }
}
