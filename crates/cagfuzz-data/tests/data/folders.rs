use cagfuzz_data::Reader;
use image::{ImageFormat, Rgb, RgbImage};

use crate::support::*;

#[test]
fn named_folders_and_their_files_sort_as_python_sorts_them() {
    let names = ["Zebra/a.png", "ant/10.png", "ant/9.png", "ant/0/deep.png", "cat/a.png"];
    let scratch = Scratch::with_images(&names);
    std::fs::create_dir(scratch.path("bee")).unwrap();
    let data = open(scratch.path(""));
    assert_eq!(shades(&*data), [0, 1, 2, 3, 4]);
    assert_eq!(labels(&*data), [0, 1, 1, 1, 3]);
    assert_eq!(data.class_name(2), Some("bee"));
}

#[test]
fn numeric_folders_are_class_numbers_unless_the_classes_list_them() {
    let scratch = Scratch::with_images(&["00/a.png", "10/a.png", "2/a.png"]);
    let read = |names| with_classes(names).open(scratch.path(""));
    assert_eq!(labels(&*open(scratch.path(""))), [0, 10, 2]);
    assert_eq!(labels(&*read(&["0", "1", "10", "2"]).unwrap()), [0, 2, 3]);
    assert_eq!(labels(&*read(&["name"; 11]).unwrap()), [0, 10, 2]);
    assert_refused(read(&["0", "1", "2"]), "`10` is not in the list of classes");
    assert_refused(read(&["a", "b", "c"]), "only 3 classes");
}

#[test]
fn classes_reorder_names_whichever_way_an_accent_is_stored() {
    let scratch = Scratch::with_images(&["cafe\u{301}/a.png", "dog/a.png"]);
    let read = |names| with_classes(names).open(scratch.path(""));
    assert_eq!(labels(&*read(&["dog", "crane", "crane", "café"]).unwrap()), [3, 0]);
    assert_refused(read(&["café", "Dog"]), "`dog` is not in the list of classes");
    assert_refused(read(&["café", "dog", "dog"]), "twice");
}

#[test]
fn a_limit_keeps_all_class_names() {
    let scratch = Scratch::with_images(&["a/1.png", "a/2.png", "b/1.png"]);
    let data = Reader::new().limit(1).open(scratch.path("")).unwrap();
    assert_eq!((shades(&*data), data.label(1), data.class_name(1)), (vec![0], None, Some("b")));
    assert_refused(data.load(&[1]), "no image 1");
    assert_refused(Reader::new().limit(0).open(scratch.path("")), "limit = 0");
}

#[test]
fn stray_files_are_passed_over_and_content_outranks_names() {
    let names = ["0/a.JPG", "1/no-extension", "preview.png", ".cache/a.png", "__MACOSX/0/a.png"];
    let scratch = Scratch::with_images(&names);
    for stray in ["0/._a.JPG", "0/Thumbs.db", "1/notes.txt"] {
        scratch.file(stray, "BMI of patients");
    }
    let data = open(scratch.path(""));
    assert_eq!((shades(&*data), labels(&*data)), (vec![0, 1], vec![0, 1]));
}

#[test]
fn a_folder_of_other_files_never_shifts_class_numbers() {
    let numbered = Scratch::with_images(&["10/a.png", "2/a.png"]);
    numbered.file("docs/notes.txt", "notes");
    assert_eq!(labels(&*open(numbered.path(""))), [10, 2]);

    let named = Scratch::with_images(&["bullet_train/a.png", "freight_train/a.png"]);
    named.file("docs/notes.txt", "notes");
    refused(named.path(""), "`docs` holds no images");
    let reader = with_classes(&["bullet_train", "freight_train"]);
    assert_eq!(labels(&*reader.open(named.path("")).unwrap()), [0, 1]);
}

#[test]
fn a_flat_folder_is_unlabelled_and_read_only_when_asked() {
    let scratch = Scratch::with_images(&["a.png", "b.png"]);
    let data = open(scratch.path(""));
    scratch.file("b.png", plain_png(9));
    assert_eq!(data.label(0), None);
    assert_eq!(data.load(&[1, 0, 1]).unwrap().images().bytes(), [[9; 4], [0; 4], [9; 4]].concat());
}

#[test]
fn one_colour_image_makes_the_whole_folder_colour() {
    let scratch = Scratch::with_images(&["b.png"]);
    scratch.file("a.png", "");
    assert_eq!(open(scratch.path("")).shape(), shape(1, 2, 2));
    scratch.file("c.png", encoded(RgbImage::from_pixel(5, 7, Rgb([1, 2, 3])), ImageFormat::Png));
    let data = open(scratch.path(""));
    assert_eq!(data.shape(), shape(3, 2, 2));
    assert_eq!(load_all(&*data).images().image(1), [1, 2, 3].repeat(4));
}

#[test]
fn layouts_that_would_give_wrong_labels_are_refused() {
    for (names, words) in [
        (&["train/cat/a.png", "test/cat/a.png"][..], "holds splits"),
        (&["images/a.png"], "the one class `images`"),
        (&["a.png", "b.png", "thumbs/a.png"], "2 images of its own"),
        (&["seg_train/cat/a.png", "seg_test/cat/a.png"], "holds splits"),
        (&["20240101/a.png", "20240102/a.png"], "too high"),
        (&[], "holds no images"),
    ] {
        refused(Scratch::with_images(names).path(""), words);
    }
    refused(Scratch::new().path("typo"), "typo: does not exist");
}

#[test]
fn splits_are_never_classes_whatever_they_are_called() {
    for (first, second) in [("trainset", "testset"), ("train2017", "dev"), ("fold_0", "fold_1")] {
        let names = [format!("{first}/a.png"), format!("{second}/a.png")];
        refused(Scratch::with_images(&[&names[0], &names[1]]).path(""), "holds splits");
    }
    for [first, second] in [["north", "south"], ["1", "2"]] {
        for shape in ["#/cat/a.png #/dog/a.png", "#/images/cat/1/a.png #/images/dog/2/a.png"] {
            let names = [first, second].map(|outer| shape.replace('#', outer)).join(" ");
            let scratch = Scratch::with_images(&Vec::from_iter(names.split(' ')));
            refused(scratch.path(""), "look like splits");
            assert_refused(with_classes(&["cat", "dog", "fox"]).open(scratch.path("")), "splits");
            let outer = with_classes(&[first, second]).open(scratch.path("")).unwrap();
            assert_eq!(labels(&*outer), [0, 0, 1, 1]);
        }
    }
    let tiny_imagenet = Scratch::with_images(&["n01/images/a.png", "n02/images/a.png"]);
    assert_eq!(labels(&*open(tiny_imagenet.path(""))), [0, 1]);
    let multi_label = Scratch::with_images(&["cat/a.png", "cat+dog/a.png", "dog/a.png"]);
    refused(multi_label.path(""), "multi-label");
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_in_circles() {
    use std::os::unix::fs::symlink;
    let scratch = Scratch::with_images(&["data/a/1.png", "elsewhere/1.png"]);
    symlink(scratch.path("elsewhere"), scratch.path("data/b")).unwrap();
    symlink(scratch.path("data"), scratch.path("data/a/up")).unwrap();
    symlink(scratch.path("data/a"), scratch.path("data/a/again")).unwrap();
    assert_eq!(shades(&*open(scratch.path("data"))), [0, 1]);
}
