//! Which images a limit keeps.

use cagfuzz_data::Reader;

use crate::support::*;

/// The positions that `limit` keeps of images with these labels.
fn kept(classes: &[u8], limit: usize) -> Vec<usize> {
    let (scratch, count) = (Scratch::new(), classes.len() as u32);
    scratch.file("labels", idx(&[count], classes));
    let path = scratch.file("images", idx(&[count, 1, 1], classes));
    let data = Reader::new().limit(limit).open(path).unwrap();
    assert_eq!(labels(&*data), Vec::from_iter(shades(&*data).into_iter().map(usize::from)));
    (0..data.len()).map(|index| data.position(index)).collect()
}

/// `count` labels below `classes`, in no order.
fn shuffled(seed: u64, count: usize, classes: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let states = std::iter::successors(Some(seed), next).skip(2).take(count);
    states.map(|state| ((state >> 33) % classes) as u8).collect()
}

#[test]
fn sorted_data_gives_every_class_its_share() {
    assert_eq!(kept(&[0, 0, 0, 0, 2, 1, 1, 1], 5), [0, 1, 4, 5, 6]);
    assert_eq!(kept(&[0, 0, 1, 1, 2, 2, 3, 3], 2), [0, 4]);
    let sorted = Vec::from_iter((0..200).map(|at| at / 20));
    let mut nearly = sorted.clone();
    (0..200).step_by(9).for_each(|at| nearly.swap(at, (at * 7 + 50) % 200));
    let pairs = Vec::from_iter((0..200).map(|at| at / 2 % 10));
    let sorted_then_not = [sorted.clone(), shuffled(1, 2000, 10)].concat();
    for (classes, limit) in
        [(sorted.repeat(3), 30), (nearly, 30), (pairs, 10), (sorted_then_not, 30)]
    {
        let mut sizes = [0; 10];
        kept(&classes, limit).into_iter().for_each(|at| sizes[usize::from(classes[at])] += 1);
        assert_eq!(sizes, [limit / 10; 10]);
    }
    let appended = [shuffled(2, 800, 9), vec![9; 100]].concat();
    assert!(kept(&appended, 100).contains(&800));
}

#[test]
fn other_data_gives_its_first_images() {
    for seed in 0..20 {
        let rare = Vec::from_iter(shuffled(seed, 1000, 50).iter().map(|&n| u8::from(n == 0)));
        let cycling = Vec::from_iter((0..200).map(|at| at % 10));
        for classes in [shuffled(seed, 1000, 10), shuffled(seed, 150, 100), rare, cycling] {
            for limit in [2, 8, 100] {
                assert_eq!(kept(&classes, limit), Vec::from_iter(0..limit), "{seed}");
            }
        }
    }
}

#[test]
fn every_form_keeps_the_same_images_with_or_without_labels() {
    let files = ["0/a.png", "0/b.png", "0/c.png", "1/a.png", "1/b.png", "2/a.png"];
    let (folder, scratch, classes) =
        (Scratch::with_images(&files), Scratch::new(), [0, 0, 0, 1, 1, 2]);
    let rows = files.map(|file| format!("{file},{}\n", &file[..1]));
    let record = |shade: u8| [&[classes[usize::from(shade)]][..], &[shade; 3072]].concat();
    scratch.file("batch_1.bin", [0, 1].map(record).concat());
    scratch.file("batch_2.bin", [2, 3, 4, 5].map(record).concat());
    let archive =
        |name, x| scratch.file(name, npz(&[("x", x), ("y", npy("|u1", "(6,)", &classes))]));
    let values = [0, 1, 2, 3, 4, 5];
    for path in [
        folder.path(""),
        folder.file("list.csv", rows.concat()),
        scratch.path("batch_*.bin"),
        archive("c", npy("|u1", "(6, 70, 70)", values.map(|shade| [shade; 4900]).as_flattened())),
        archive("f", npy_ordered("|u1", "True", "(6, 2, 2)", &values.repeat(4))),
    ] {
        for reader in [Reader::new(), Reader::new().unlabelled()] {
            let data = reader.limit(4).open(&path).unwrap();
            let expected = [0, 1, 3, 5].map(|shade| vec![shade; data.shape().values()]);
            assert_eq!(pixels(&*data), expected.concat(), "{path:?}");
        }
    }
}
