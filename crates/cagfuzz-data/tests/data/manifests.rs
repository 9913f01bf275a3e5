use crate::support::*;

fn images() -> Scratch {
    Scratch::with_images(&["img/a.png", "img/é.png"])
}

#[test]
fn one_table_reads_the_same_however_it_was_saved() {
    let scratch = images();
    let clean = "path,label\nimg/a.png,7\nimg/é.png,2\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let mut forms = vec![
        utf16(&format!("\u{feff}{clean}")),
        clean.chars().map(|latin1| latin1 as u8).collect(),
        clean.replace('\n', "\r").into(),
        clean.replace('/', "\\").into(),
        clean.replace("img", scratch.path("img").to_str().unwrap()).into(),
    ];
    forms.extend(
        [
            "\u{feff}File name;Class\r\nimg/a.png;7,0\r\nimg/é.png;2,0\r\n;\r\n",
            "img/a.png\t7\nimg/é.png\t2",
            "img/a.png 7\nimg/é.png 2",
            "7, \"img/a.png\"\n2, \"img/é.png\"\n",
            ",label,image\n0,7.0,img/a.png\n1,2.0,img/é.png\n",
            "Images, for review\n\npath,label\nimg/a.png,07\n\n# checked\nimg/é.png,2e+00\n",
            "For review\nimg/a.png,7\nimg/é.png,2\n",
            "path,label\nimg/a.png,7\npath,label\nimg/é.png,2\n",
            "photo,split,digit\nimg/a.png,test,7\nimg/é.png,test,2\n",
            "mask,image,class,class_id\nimg/é.png,img/a.png,seven,7\nimg/a.png,img/é.png,two,2\n",
        ]
        .map(Vec::from),
    );
    for form in forms {
        let data = open(scratch.file("list", &form));
        let text = String::from_utf8_lossy(&form);
        assert_eq!((shades(&*data), labels(&*data)), (vec![0, 1], vec![7, 2]), "{text}");
    }
}

#[test]
fn text_labels_sort_unless_the_classes_order_them() {
    let scratch = images();
    let list = scratch.file("list.csv", "path,label\nimg/a.png,dog\nimg/é.png,\"cat, big\"\n");
    assert_eq!(labels(&*open(&list)), [1, 0]);
    assert_eq!(labels(&*with_classes(&["dog", "eel", "cat, big"]).open(&list).unwrap()), [0, 2]);
}

#[test]
fn an_accent_is_one_letter_however_it_is_stored() {
    let scratch = images();
    let list = scratch.file("list", "img/a.png,café\nimg/a.png,cafe\u{301}\nimg/é.png,tea\n");
    assert_eq!(labels(&*open(list)), [0, 0, 1]);
}

#[test]
fn labels_may_be_absent_and_a_missing_file_is_skipped() {
    let scratch = images();
    assert_eq!(open(scratch.file("list", "img/a.png\nimg/é.png\n")).label(0), None);
    let data = open(scratch.file("list", "path,label\ngone.png,1\nimg/a.png,\n"));
    assert_eq!((data.label(0), data.label(1)), (Some(1), None));
    let loaded = load_all(&*data);
    assert_eq!(loaded.indices(), [1]);
    assert!(loaded.skipped()[0].reason.contains("gone.png"));
}

#[test]
fn findings_keep_their_class_numbers_under_any_class_list() {
    let scratch = images();
    let header = "file,seed_index,label,predicted,generator,similarity,recipe\n";
    refused(scratch.file("findings.csv", header), "lists no images");
    let row = "img/a.png,40,2,1,aeg,0.93,\"{\"\"turn\"\": [1, 2]}\"\n";
    let findings = scratch.file("findings.csv", [header, row].concat());
    assert_eq!(labels(&*open(&findings)), [2]);
    assert_eq!(labels(&*with_classes(&["0", "1", "10", "2"]).open(&findings).unwrap()), [2]);
}

#[test]
fn doubtful_tables_are_refused_with_their_line() {
    let scratch = images();
    for (text, words) in [
        ("path,label\nimg/a.png,1\n\nimg/é.png,n/a\n", "line 4: label `n/a`"),
        ("path,label\nimg/a.png,0.5\nimg/é.png,0.7\n", "line 2: label `0.5`"),
        ("path,label\nimg/a.png,-1\nimg/é.png,1\n", "line 2: label `-1`"),
        ("path,label\nimg/a.png,cat\nimg/é.png,Cat\n", "line 3: label `Cat` is nearly `cat`"),
        ("path,label\nimg/a.png,cat\nimg/é.png,NaN\n", "missing value"),
        ("path,label\nimg/a.png,1\nimg/é.png\n", "line 3: `img/é.png` has no label"),
        ("path,label\nimg/a.png,1,2\n", "line 2: has 3 cells"),
        ("path,label,note\nimg/a.png,1,\"a\nimg/é.png,2,b\n", "line 2: a quotation mark"),
        ("path,label\nimg/a.png,1\nTotal,1\n", "line 3: `Total`"),
        ("path,kind,colour\nimg/a.png,1,2\n", "`kind`, `colour`"),
        ("0,img/a.png,1\n", "no header"),
        ("img/a.png,img/é.png\n", "several columns of paths"),
        ("path,label\nother/a.png,1\n", "none of the files"),
        ("label,pixel0\n1,255\n", "lists no images"),
    ] {
        refused(scratch.file("list.csv", text), words);
    }
}
