use cagfuzz_data::Reader;

use crate::support::*;

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Two colour images of 2 by 5.
fn images() -> Vec<u8> {
    npy("|u1", "(2, 2, 5, 3)", &(0..60).collect::<Vec<_>>())
}

#[test]
fn every_axis_order_and_value_range_gives_the_same_pixels() {
    let scratch = Scratch::new();
    let expected: Vec<u8> = (0..60).collect();
    // The same pixels, ordered by image, channel, row and column.
    let planar: Vec<u8> = (0..60).map(|at| at / 30 * 30 + at % 10 * 3 + at / 10 % 3).collect();
    let fortran: Vec<u8> =
        (0..60).map(|at| at % 2 * 30 + at / 2 % 2 * 15 + at / 4 % 5 * 3 + at / 20).collect();
    let with_alpha: Vec<u8> = expected.chunks(3).flat_map(|rgb| [rgb, &[9]].concat()).collect();
    let each = |convert: fn(u8) -> Vec<u8>, descr| {
        npy(descr, "(2, 2, 5, 3)", &(0..60).flat_map(convert).collect::<Vec<_>>())
    };
    for (case, array) in [
        images(),
        npy("|u1", "(2, 3, 2, 5)", &planar),
        npy_ordered("|u1", "True", "(2L, 2L, 5L, 3L)", &fortran),
        npy("|u1", "(2, 2, 5, 4)", &with_alpha),
        each(|value| (f32::from(value) / 255.0).to_le_bytes().into(), "<f4"),
        each(|value| (f64::from(value) + 0.2).to_be_bytes().into(), ">f8"),
        each(|value| i64::from(value).to_le_bytes().into(), "<i8"),
        each(|value| (u16::from(value) * 257).to_le_bytes().into(), "<u2"),
    ]
    .into_iter()
    .enumerate()
    {
        let path = scratch.file("data", npz(&[("x", array)]));
        let data = open(&path);
        assert_eq!((data.shape(), data.label(0)), (shape(3, 2, 5), None), "case {case}");
        assert_eq!(pixels(&*data), expected, "case {case}");
        assert_eq!(pixels(&*Reader::new().limit(1).open(&path).unwrap()), expected[..30]);
    }
}

#[test]
fn labels_may_be_numbers_one_hot_rows_or_names() {
    let scratch = Scratch::new();
    for array in [
        npy(">i2", "(2, 1)", &[0, 1, 0, 0]),
        npy("<f4", "(2,)", &floats(&[1.0, 0.0])),
        npy("<f4", "(2, 3)", &floats(&[0.05, 0.9, 0.05, 1.0, 0.0, 0.0])),
        npy_ordered("|b1", "True", "(2, 3)", &[0, 1, 1, 0, 0, 0]),
        npy("<U2", "(2,)", b"o\0\0\0x\0\0\0a\0\0\0\0\0\0\0"),
    ] {
        let data = open(scratch.file("data", npz(&[("arr_0", images()), ("arr_1", array)])));
        assert_eq!(labels(&*data), [1, 0]);
    }
}

#[test]
fn an_archive_of_several_splits_needs_one_chosen() {
    let scratch = Scratch::new();
    let y = |label| npy("|u1", "(2,)", &[label; 2]);
    let arrays = [("x_train", images()), ("y_train", y(1)), ("X_test", images()), ("y_test", y(2))];
    refused(scratch.file("all.npz", npz(&arrays)), "FILE.npz:x_train");
    assert_eq!(labels(&*open(scratch.path("all.npz:X_test"))), [2, 2]);
    refused(scratch.path("all.npz:val"), "has no array `val`");
}

#[test]
fn doubtful_arrays_are_refused() {
    let scratch = Scratch::new();
    for (array, words) in [
        (npy("<f4", "(1, 1, 2)", &floats(&[-0.4, 2.8])), "normalised"),
        (npy("<f4", "(1, 1, 2)", &floats(&[0.0, 2.8])), "normalised"),
        (npy("<f4", "(1, 1, 2)", &floats(&[0.0, f32::NAN])), "NaN"),
        (npy("|u1", "(2, 4)", &[0; 8]), "reshape"),
        (npy("|u1", "(1, 3, 2, 3)", &[0; 18]), "first or last"),
        (npy("|O", "(2,)", &[]), "pickled"),
        (npy("|u1", "(1000000, 4096, 4096)", &[0]), "does not fit shape"),
        (npy("|u1", "(4294967296, 4294967296, 2)", &[]), "header cannot be read"),
    ] {
        refused(scratch.file("data", npz(&[("images", array)])), words);
    }
    for (array, words) in [
        (npy("|u1", "(3,)", &[0; 3]), "3 labels for 2 images"),
        (npy("|i1", "(2,)", &[1, 255]), "-1 in row 1"),
        (npy("|u1", "(2, 2)", &[0, 1, 1, 1]), "not one-hot in row 1"),
    ] {
        refused(scratch.file("data", npz(&[("images", images()), ("labels", array)])), words);
    }
}

#[test]
fn an_npy_file_finds_the_labels_of_its_own_split() {
    let scratch = Scratch::new();
    let y = |label| npy("|u1", "(2,)", &[label; 2]);
    let test = scratch.file("X_test.npy", images());
    scratch.file("mean.npy", npy("|u1", "(3,)", &[0; 3]));
    assert_eq!(open(&test).label(0), None);
    let own_labels = scratch.file("y_test.npy", y(2));
    assert_eq!(labels(&*open(scratch.path(""))), [2, 2]);

    scratch.file("x_train.npy", images());
    scratch.file("y_train.npy", y(1));
    refused(scratch.path(""), "several data files");
    let data = open(&test);
    assert_eq!((labels(&*data), pixels(&*data)), (vec![2, 2], (0..60).collect()));
    assert_eq!(data.paths(), [test.clone(), own_labels]);
    scratch.file("y_test.npy", npy("|u1", "(3,)", &[0; 3]));
    refused(test, "3 labels for 2 images");
}

#[test]
fn arrays_are_chosen_as_columns_are() {
    let scratch = Scratch::new();
    let archive = |names: &[&str]| {
        let others = (0..).zip(names).map(|(at, &name)| (name, npy("|u1", "(2,)", &[at + 2; 2])));
        scratch.file("data", npz(&Vec::from_iter(others.chain([("images", images())]))))
    };
    assert_eq!(open(archive(&["camera"])).label(0), None);
    refused(archive(&["weather"]), r#"label_column = "weather""#);
    let both = archive(&["target", "label"]);
    assert_eq!(labels(&*open(&both)), [3, 3]);
    assert_eq!(labels(&*Reader::new().label_column("target").open(&both).unwrap()), [2, 2]);
}
