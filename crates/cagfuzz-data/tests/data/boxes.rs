//! COCO's and YOLO's files.

use std::fs;
use std::path::{Path, PathBuf};

use approx::assert_abs_diff_eq;
use cagfuzz_core::{Dataset, ImageShape, Rect, Window, data_fingerprint};
use cagfuzz_data::{Reader, write_png};
use serde_json::{Value, json};
use tempfile::TempDir;

const YAML: &str =
    "path: /on/another/machine\nval: ../images/val\nnames:\n  2: no\n  7: 'men''s hat'\n";

fn coco() -> Value {
    json!({
        "images": [{"id": 9, "file_name": "b.png", "width": 20, "height": 40}, {"id": 4, "file_name": "a.png", "camera": "north", "license": 1}],
        "annotations": [{"image_id": 4.0, "category_id": "7", "bbox": [10, 5, 20, 10], "area": 150}, {"image_id": 4, "category_id": 2, "bbox": [0, 0, 4, 2], "iscrowd": 1}],
        "categories": [{"id": 7, "name": "men's hat"}, {"id": 2, "name": "no"}],
    })
}

/// A wide image with objects and a tall one with none, as both formats lay them out.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, height, width) in [("a", 20, 40), ("b", 40, 20)] {
        write_png(
            folder.path().join(format!("images/val/{name}.png")),
            ImageShape::new(1, height, width).unwrap(),
            &[9; 800],
        )
        .unwrap();
    }
    put(&folder, "labels/val/a.txt", "7 0.5 0.5 0.5 0.5\r\n\r\n7.0 .5 .5 .5 .5");
    folder
}

fn put(folder: &TempDir, name: &str, text: impl ToString) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text.to_string()).unwrap();
    path
}

fn refusal(path: &Path) -> String {
    Reader::new().open(path).err().unwrap().to_string()
}

#[test]
fn boxes_lie_where_the_picture_is_put() {
    let folder = folder();
    let files =
        [put(&folder, "annotations/instances_val.json", coco()), put(&folder, "data.yaml", YAML)];
    for (resize, side, rect) in [
        ("pad", 80, [30.0, 35.0, 50.0, 45.0]),
        ("letterbox", 80, [20.0, 30.0, 60.0, 50.0]),
        ("letterbox=10", 80, [35.0, 37.5, 45.0, 42.5]),
        ("stretch", 8, [2.0, 2.0, 6.0, 6.0]),
    ] {
        let frame = ImageShape::new(3, side, side).unwrap();
        for file in &files {
            let data =
                Reader::new().shape(frame).resize(resize.parse().unwrap()).open(file).unwrap();
            let truth = data.truth(0).unwrap();
            assert_eq!(
                Vec::from_iter(truth.counted().map(|own| (own.class, own.rect))),
                [(7, Rect(rect))]
            );
            assert_eq!(
                Window::of_picture(frame, data.load(&[0]).unwrap().images().image(0)).rect(),
                truth.picture
            );
            assert_abs_diff_eq!(
                f64::from(truth.pixel_area) * Rect(rect).area(),
                200.0,
                epsilon = 1e-3
            );
            assert!(data.truth(1).unwrap().objects.is_empty());
            assert_eq!(
                [2, 3, 7].map(|class| data.class_name(class)),
                [Some("no"), None, Some("men's hat")]
            );
        }
    }
    let data = Reader::new().open(&files[0]).unwrap();
    assert_eq!(data.shape().to_string(), "3x40x40");
    assert_eq!(json!(data.sample(0).columns), json!({"camera": "north"}));
    assert!(data.truth(0).unwrap().objects[1].crowd);
}

#[test]
fn a_moved_box_makes_it_other_data() {
    let (folder, mut moved) = (folder(), coco());
    moved["annotations"][0]["bbox"][0] = 11.into();
    let [one, other] = [coco(), moved].map(|own| {
        data_fingerprint(
            Reader::new().open(put(&folder, "annotations/val.json", own)).unwrap().as_ref(),
        )
        .unwrap()
    });
    assert_ne!(one, other);
}

#[test]
fn each_fault_is_named() {
    let folder = folder();
    for (place, value, cause) in [
        (
            "/annotations/0/bbox",
            json!([10, 5, 38, 15]),
            "a.png: its `men's hat`, from (10, 5) to (48, 20), lies outside",
        ),
        ("/annotations/0/bbox", json!([]), "segmentation"),
        ("/annotations/0/category_id", json!(3), "category 3, which `categories` lacks"),
        ("/annotations/0/image_id", json!(5), "is of none of the `images`"),
        (
            "/annotations",
            json!([{"image_id": 4, "category_id": 7, "bbox": [0.1, 0.1, 0.5, 0.5]}]),
            "boxes from 0 to 1",
        ),
        ("/annotations", json!([]), "has no object"),
        ("/images/0/width", json!(200), "it is 20 by 40 pixels, and its boxes are for 200 by 40"),
        ("/images/0/id", json!(4), "two images with the id 4"),
        ("/categories", json!(null), "is not COCO's JSON"),
    ] {
        let mut own = coco();
        *own.pointer_mut(place).unwrap() = value;
        let message = refusal(&put(&folder, "annotations/val.json", own));
        assert!(message.contains(cause), "{message}");
    }
    for (line, cause) in [
        ("7 20 10 20 10", "each from 0 to 1"),
        ("3 .5 .5 .5 .5", "a.txt: line 1: `3 .5 .5 .5 .5` has a class that `names` lacks"),
        ("7 0,5 0,5 0,5 0,5", "is not five numbers"),
        ("7 nan .5 .5 .5", "lies outside"),
        ("7 .1 .1 .5 .1 .5 .5", "segmentation is not supported"),
    ] {
        put(&folder, "labels/val/a.txt", line);
        let message = refusal(&put(&folder, "data.yaml", YAML));
        assert!(message.contains(cause), "{message}");
    }
    assert!(
        refusal(&put(&folder, "data.yaml", "val: gone\nnc: 8"))
            .contains("cannot be found at `gone`")
    );
    fs::remove_file(folder.path().join("labels/val/a.txt")).unwrap();
    assert!(
        refusal(&put(&folder, "data.yaml", YAML))
            .contains("none of its images has a file of labels")
    );
}

#[test]
fn one_misfit_among_many_is_left_out_by_name() {
    let (folder, mut own) = (folder(), coco());
    own["images"][0]["width"] = 21.into();
    own["images"]
        .as_array_mut()
        .unwrap()
        .extend((10..20).map(|id| json!({"id": id, "file_name": "a.png"})));
    let data = Reader::new().open(put(&folder, "annotations/val.json", own)).unwrap();
    let loaded = data.load(&[0, 1, 2]).unwrap();
    assert_eq!(loaded.indices(), [0, 2]);
    assert!(loaded.skipped()[0].reason.contains("b.png") && data.notes()[0].contains("b.png"));
}

#[test]
#[ignore = "needs CAGFUZZ_TEST_DATA"]
fn both_forms_of_the_photographs_give_the_same_boxes() {
    let folder = PathBuf::from(std::env::var_os("CAGFUZZ_TEST_DATA").unwrap()).join("coco");
    let [coco, yolo] =
        ["instances.json", "data.yaml"].map(|name| Reader::new().open(folder.join(name)).unwrap());
    let objects = |data: &dyn Dataset, index| {
        Vec::from_iter(
            data.truth(index)
                .unwrap()
                .counted()
                .map(|own| (data.class_name(own.class).unwrap().to_owned(), own.rect)),
        )
    };
    let mut count = 0;
    for index in 0..40 {
        let [ours, theirs] = [&coco, &yolo].map(|data| objects(data.as_ref(), index));
        assert_eq!((coco.sample(index), ours.len()), (yolo.sample(index), theirs.len()));
        // YOLO's files have six digits.
        let is_like = |a: &(String, Rect), b: &(String, Rect)| {
            a.0 == b.0 && a.1.0.iter().zip(b.1.0).all(|(a, b)| (a - b).abs() < 0.01)
        };
        assert!(ours.iter().all(|own| theirs.iter().any(|other| is_like(own, other))));
        count += ours.len();
    }
    assert_eq!(count, 317);
}
