//! What a data set says about its contents and its files.

use cagfuzz_data::{Reader, Resize};

use crate::support::*;

#[test]
fn contents_follow_the_pixels_and_not_the_place() {
    let (scratch, moved) =
        (Scratch::with_images(&["a.png", "b.png"]), Scratch::with_images(&["a.png", "b.png"]));
    let list = scratch.file("list", "a.png\nb.png\n");
    let contents = |reader: Reader| reader.open(&list).unwrap().contents().unwrap();
    let first = contents(Reader::new());
    assert_eq!(first, open(moved.path("")).contents().unwrap());
    for reader in [
        Reader::new().shape(shape(3, 2, 2)),
        Reader::new().resize(Resize::stretch()),
        Reader::new().bit_depth(12),
        Reader::new().limit(1),
    ] {
        assert_ne!(contents(reader), first);
    }
    scratch.file("b.png", plain_png(9));
    let altered = contents(Reader::new());
    std::fs::remove_file(scratch.path("b.png")).unwrap();
    assert!(altered != first && ![first, altered].contains(&contents(Reader::new())));

    let of_idx = |last| open(scratch.file("digits", idx(&[2, 1, 1], &[0, last]))).contents();
    assert_ne!(of_idx(1).unwrap(), of_idx(2).unwrap());
}

#[test]
fn paths_are_all_that_is_read_but_not_the_folders_around_a_table() {
    let scratch = Scratch::with_images(&["a.png", "lists/b.png", "img/c.png", "img/d.png"]);
    assert_eq!(open(scratch.path("img")).paths(), [scratch.path("img")]);
    let table = scratch.file("lists/all.csv", "../a.png\nb.png\n../img/c.png\n../img/d.png\n");
    assert_eq!(open(&table).paths(), [table, scratch.path("lists/../img")]);

    let pair = [("images", idx(&[1, 1, 1], &[0])), ("labels", idx(&[1], &[0]))];
    let pair = pair.map(|(name, bytes)| scratch.file(name, bytes));
    assert_eq!(open(&pair[0]).paths(), pair);
    let first = scratch.file("cifar/batch_1.bin", [0; 3073]);
    let names = scratch.file("cifar/batches.meta.txt", "cat\ndog\n");
    let second = scratch.file("cifar/batch_2.bin", [1; 3073]);
    assert_eq!(open(scratch.path("cifar")).paths(), [first, names, second]);
}
