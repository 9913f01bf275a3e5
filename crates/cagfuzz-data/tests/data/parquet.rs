use std::ops::Range;
use std::sync::Arc;

use cagfuzz_data::Reader;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::*;

/// The schema and metadata that `datasets.Dataset.to_parquet` writes.
const SCHEMA: &str = "message schema {
    optional group image { optional binary bytes; optional binary path (STRING); }
    optional int64 label;
}";
const METADATA: &str = r#"{"info": {"features": {"image": {"_type": "Image"},
    "label": {"names": ["dog", "cat"], "_type": "ClassLabel"}}}}"#;
const WITHOUT_BYTES: u8 = 4;
const WITHHELD: u8 = 5;

/// Images of the given shades in row groups of three, with odd shades in class 1.
fn shard(shades: Range<u8>) -> Vec<u8> {
    let metadata = KeyValue::new("huggingface".into(), METADATA.to_owned());
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![metadata]));
    let schema = Arc::new(parse_message_type(SCHEMA).unwrap());
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    for shades in shades.collect::<Vec<_>>().chunks(3) {
        let present = shades.iter().filter(|&&shade| shade != WITHOUT_BYTES);
        let images: Vec<ByteArray> = present.map(|&shade| plain_png(shade).into()).collect();
        let levels: Vec<_> =
            shades.iter().map(|&s| if s == WITHOUT_BYTES { 1 } else { 2 }).collect();
        let labels: Vec<_> =
            shades.iter().map(|&s| if s == WITHHELD { -1 } else { i64::from(s % 2) }).collect();
        let ones = vec![1; shades.len()];

        let mut group = file.next_row_group().unwrap();
        for (values, levels) in [(&images[..], &levels), (&[], &ones)] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(values, Some(levels), None).unwrap();
            column.close().unwrap();
        }
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(&labels, Some(&ones), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

#[test]
fn rows_load_in_any_order_across_row_groups_and_shards() {
    let scratch = Scratch::new();
    scratch.file("test-00000-of-00002.parquet", shard(0..7));
    scratch.file("test-00001-of-00002.parquet", shard(7..10));
    let data = open(scratch.path(""));
    let loaded = data.load(&[9, 2, 4, 5, 0, 9, 6]).unwrap();
    let shades: Vec<_> = loaded.images().iter().map(|image| image[0]).collect();
    assert_eq!(shades, [9, 2, 5, 0, 9, 6]);
    assert!(loaded.skipped()[0].reason.contains("00002.parquet, row 4: holds no image bytes"));
    assert_eq!([5, 8, 9].map(|index| data.label(index)), [None, Some(0), Some(1)]);
}

#[test]
fn class_names_come_from_the_metadata_and_can_be_reordered() {
    let scratch = Scratch::new();
    let path = scratch.file("data", shard(0..3));
    assert_eq!(open(&path).class_name(0), Some("dog"));
    assert_eq!(labels(&*with_classes(&["cat", "dog"]).open(&path).unwrap()), [1, 0, 1]);
}

#[test]
fn a_shard_that_is_cut_short_is_named() {
    let scratch = Scratch::new();
    scratch.file("test-0.parquet", shard(0..3));
    scratch.file("test-1.parquet", &shard(0..3)[..200]);
    refused(scratch.path(""), "test-1.parquet: is Parquet that is cut short");
}

/// Two images with these columns of integers, of which `category` is a `ClassLabel`.
fn with_columns(columns: &[(&str, [i64; 2])]) -> Vec<u8> {
    let field = |name: &str| match name {
        "labels" => "repeated int64 labels;".into(),
        _ => format!("optional int64 {name};"),
    };
    let fields: String = columns.iter().map(|(name, _)| field(name)).collect();
    let schema = parse_message_type(&format!("message m {{ required binary image; {fields} }}"));
    let metadata = KeyValue::new("huggingface".into(), METADATA.replace("label", "category"));
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![metadata]));
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), properties.build().into())
            .unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let images = [0, 1].map(|shade| plain_png(shade).into());
    column.typed::<ByteArrayType>().write_batch(&images, None, None).unwrap();
    column.close().unwrap();
    for (_, values) in columns {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(values, Some(&[1; 2]), Some(&[0; 2])).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn columns_are_chosen_as_in_a_manifest() {
    let scratch = Scratch::new();
    let table = |columns: &[_]| scratch.file("data", with_columns(columns));
    let both = table(&[("category", [0, 1]), ("label", [0, 0])]);
    assert_eq!(labels(&*open(&both)), [0, 0]);
    assert!(open(&both).notes()[0].contains("`label`, not from `category`"));
    let chosen = Reader::new().label_column("category").open(&both).unwrap();
    assert_eq!((labels(&*chosen), chosen.class_name(1)), (vec![0, 1], Some("cat")));

    assert_eq!(labels(&*open(table(&[("ant", [0, 1]), ("bee", [1, 0])]))), [1, 0]);
    assert_eq!(open(table(&[("site", [0, 1])])).label(0), None);
    refused(table(&[("labels", [0, 1]), ("site", [0, 1])]), "multi-label");
}
