//! Class orders, offsets, and lists that pair ids with words.

use cagfuzz_core::Dataset;
use cagfuzz_data::{ClassOrder, Reader, read_class_names};

use crate::support::*;

fn folders(classes: &[&str]) -> Scratch {
    let names = Vec::from_iter(classes.iter().map(|class| format!("{class}/a.png")));
    Scratch::with_images(&Vec::from_iter(names.iter().map(String::as_str)))
}

fn names(data: &dyn Dataset) -> Vec<String> {
    (0..).map_while(|class| data.class_name(class)).map(str::to_owned).collect()
}

#[test]
fn sparse_numbers_are_counted_from_0_by_value_or_as_they_are_spelled() {
    for (classes, order, expected) in [
        (["0", "180", "90"], ClassOrder::Numeric, [0, 2, 1]),
        (["0", "180", "90"], ClassOrder::Text, [0, 1, 2]),
        (["02", "09", "10"], ClassOrder::Text, [0, 1, 2]),
        (["-10", "-90", "5"], ClassOrder::Numeric, [1, 0, 2]),
    ] {
        let scratch = folders(&classes);
        let rows = classes.map(|class| format!("{class}/a.png,{class}\n"));
        for path in [scratch.path(""), scratch.file("list.csv", rows.concat())] {
            let data = Reader::new().class_order(order).open(path).unwrap();
            assert_eq!(labels(&*data), expected, "{classes:?}");
            assert_eq!(expected.map(|class| data.stored_label(class)), classes);
        }
    }
    let numeric = Reader::new().class_order("numeric".parse().unwrap());
    assert_refused(numeric.open(folders(&["cat", "dog"]).path("")), "`cat` is not a number");
    let named = with_classes(&["up", "left", "down"]).class_order(ClassOrder::Numeric);
    assert_refused(named.open(folders(&["0", "180"]).path("")), "cannot tell which are missing");
}

#[test]
fn an_offset_comes_last_and_names_move_with_their_classes() {
    let (named, numbered) = (folders(&["cat", "dog"]), folders(&["1", "2"]));
    for (reader, scratch, offset, expected, name, stored) in [
        (Reader::new(), &named, 1, [1, 2], Some("cat"), "cat"),
        (with_classes(&["dog", "cat"]), &named, 1, [2, 1], Some("cat"), "cat"),
        (with_classes(&["none", "cat", "dog"]), &named, -1, [0, 1], Some("cat"), "cat"),
        (Reader::new(), &numbered, -1, [0, 1], None, "1"),
        (with_classes(&["cat", "dog"]), &numbered, -1, [0, 1], Some("cat"), "1"),
        (with_classes(&["0", "1"]), &numbered, -1, [0, 1], Some("0"), "1"),
        (with_classes(&["ant", "cat", "dog"]), &numbered, 1, [2, 3], Some("cat"), "1"),
        (with_classes(&["none", "ant", "cat", "dog"]), &numbered, 1, [2, 3], Some("cat"), "1"),
    ] {
        let data = reader.label_offset(offset).open(scratch.path("")).unwrap();
        assert_eq!(labels(&*data), expected);
        assert_eq!(
            (data.class_name(expected[0]), &*data.stored_label(expected[0])),
            (name, stored)
        );
    }
    for (offset, words) in [(-2, "below 0"), (isize::MIN, "below 0"), (isize::MAX, "too high")] {
        assert_refused(Reader::new().label_offset(offset).open(numbered.path("")), words);
    }
}

#[test]
fn test_data_that_is_given_the_training_names_gets_the_training_numbers() {
    let by = |order| Reader::new().class_order(order);
    for (reader, classes) in [
        (by(ClassOrder::Numeric), ["0", "180", "90"]),
        (by(ClassOrder::Text), ["0", "180", "90"]),
        (by(ClassOrder::Numeric).label_offset(2), ["0", "1", "5"]),
        (Reader::new().label_offset(1), ["ant", "cat", "dog"]),
    ] {
        let (train, test) = (folders(&classes), folders(&classes[1..]));
        let of_train = reader.open(train.path("")).unwrap();
        let of_test = reader.class_names(names(&*of_train)).open(test.path("")).unwrap();
        assert_eq!(labels(&*of_test), labels(&*of_train)[1..], "{classes:?}");
        assert_eq!(names(&*of_test), names(&*of_train));
    }
    let scratch = Scratch::with_images(&["a.png"]);
    let table = scratch.file("list.csv", "path,nothing,cat,dog\na.png,0,0,1\n");
    let reader = Reader::new().label_offset(-1);
    let again = reader.clone().class_names(names(&*reader.open(&table).unwrap())).open(&table);
    assert_eq!(
        again.map(|data| (labels(&*data), names(&*data).concat())).unwrap(),
        (vec![1], "catdog".into())
    );
}

#[test]
fn imagenets_list_answers_to_ids_and_to_words() {
    let list = "n01440764 tench, Tinca tinca\nn01443537 goldfish\nn01514859 hen\n";
    for list in
        [list.to_owned(), list.replace("4 ", "4\t").replace("7 ", "7\t").replace("9 ", "9\t")]
    {
        for classes in [["n01440764", "n01514859"], ["0", "2"]] {
            let scratch = folders(&classes);
            let names = read_class_names(scratch.file("synset.txt", &list)).unwrap();
            let reader = Reader::new().class_names(names);
            let data = reader.open(scratch.path("")).unwrap();
            assert_eq!((labels(&*data), &*data.stored_label(2)), (vec![0, 2], classes[1]));
            assert!(data.class_name(2).unwrap().ends_with("hen"));
            let by_words = reader.open(folders(&["hen", "tench, Tinca tinca"]).path("")).unwrap();
            assert_eq!(labels(&*by_words), [2, 0]);
        }
    }
    let reader = with_classes(&["tiger shark", "sea lion"]);
    assert_refused(reader.open(folders(&["sea", "tiger"]).path("")), "not in the list of classes");
}
