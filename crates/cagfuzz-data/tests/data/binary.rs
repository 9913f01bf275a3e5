//! IDX files, CIFAR batches, and files in no known form.

use cagfuzz_data::Reader;

use crate::support::*;

const PIXELS: [u8; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

#[test]
fn idx_finds_its_own_labels_zipped_or_not() {
    let scratch = Scratch::new();
    let images = scratch.file("t10k-images.idx3-ubyte", gzip(&idx(&[2, 2, 3], &PIXELS)));
    scratch.file("t10k-labels-idx1-ubyte.gz", idx(&[2], &[7, 2]));
    scratch.file("train-labels-idx1-ubyte", idx(&[2], &[0, 0]));
    for path in [&images, &scratch.path("")] {
        let data = open(path);
        assert_eq!(data.shape(), shape(1, 2, 3));
        assert_eq!((pixels(&*data), labels(&*data)), (PIXELS.to_vec(), vec![7, 2]));
    }
    assert_eq!(pixels(&*Reader::new().limit(1).open(&images).unwrap()), PIXELS[..6]);
}

#[test]
fn idx_is_unlabelled_only_if_nothing_suggests_labels() {
    let scratch = Scratch::new();
    let images = idx(&[2, 2, 3], &PIXELS);
    assert_eq!(open(scratch.file("digits", &images)).label(0), None);
    refused(scratch.file("a-images-idx3-ubyte", &images), "`a-labels-idx1-ubyte`");
    refused(scratch.file("a-labels-idx1-ubyte", idx(&[3], &[1, 2, 3])), "pass the images file");
    refused(scratch.path("a-images-idx3-ubyte"), "3 labels for 2 images");
    refused(scratch.path("digits"), "may not be its own");
}

#[test]
fn idx_headers_are_not_trusted() {
    let scratch = Scratch::new();
    let mut floats = idx(&[1, 1, 3], &PIXELS);
    floats[2] = 0x0D;
    for (bytes, words) in [
        (idx(&[u32::MAX, 4096, 4096], &PIXELS), "cut short"),
        (idx(&[1, u32::MAX, u32::MAX], &PIXELS), "damaged IDX header"),
        (idx(&[1, 2, 3], &PIXELS), "more follows"),
        (idx(&[0, 2, 3], &[]), "holds no images"),
        (idx(&[(1 << 24) + 1, 1, 1], &vec![0; (1 << 24) + 1]), "the limit is 16777216"),
        (floats, "type 0x0d"),
    ] {
        refused(scratch.file("digits", bytes), words);
    }
}

/// A record that is blue, but for a red value at row 1, column 2.
fn cifar_record(labels: &[u8]) -> Vec<u8> {
    let mut planes = [[40; 1024], [50; 1024], [200; 1024]];
    planes[0][32 + 2] = 255;
    [labels, planes.as_flattened()].concat()
}

#[test]
fn cifar_planes_are_interleaved_and_the_fine_label_is_used() {
    let scratch = Scratch::new();
    let mut expected = [40, 50, 200].repeat(1024);
    expected[(32 + 2) * 3] = 255;
    for (label_bytes, label) in [(&[9][..], 9), (&[19, 99], 99)] {
        let data = open(scratch.file("batch", cifar_record(label_bytes).repeat(2)));
        assert_eq!((pixels(&*data), labels(&*data)), (expected.repeat(2), vec![label; 2]));
    }
    refused(scratch.file("a.bin", &cifar_record(&[1])[..3000]), "cut short");
    refused(scratch.file("a.bin", [cifar_record(&[1]), cifar_record(&[10])].concat()), "record 1");
}

#[test]
fn batches_join_in_numeric_order_but_never_with_another_split() {
    let scratch = Scratch::new();
    scratch.file("data_batch_10.bin", cifar_record(&[0]));
    scratch.file("data_batch_2.bin", cifar_record(&[1]).repeat(2));
    scratch.file("batches.meta.txt", "airplane\nautomobile\n\n");
    assert_eq!(labels(&*open(scratch.path(""))), [1, 1, 0]);

    scratch.file("test_batch.bin", cifar_record(&[1]));
    refused(scratch.path(""), "several data files");
    refused(scratch.path("val*"), "matches no file");
    let pattern = scratch.path("data_batch_*.bin");
    let data = open(&pattern);
    assert_eq!((labels(&*data), data.class_name(1)), (vec![1, 1, 0], Some("automobile")));
    assert_eq!(data.load(&[2, 0, 2]).unwrap().indices(), [2, 0, 2]);
    assert_eq!(load_all(&*Reader::new().limit(1).open(&pattern).unwrap()).indices(), [0]);
}

#[test]
fn near_misses_are_named() {
    let scratch = Scratch::new();
    for (bytes, words) in [
        (plain_png(0), "is one image"),
        (gzip(b"some archive"), "unpack"),
        (npy("|u1", "(1,)", &[0]), "pass the array of images"),
        (b"\x80\x02}q".to_vec(), "pickle"),
        (b"version https://git-lfs".to_vec(), "git lfs pull"),
        (vec![1, 2, 3], "no known form"),
        (Vec::new(), "is empty"),
    ] {
        refused(scratch.file("data", bytes), words);
    }
}
