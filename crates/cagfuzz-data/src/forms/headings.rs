//! What people call the columns and arrays of a data set.

use crate::text::simplified;

const PATHS: &[&str] = &[
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "filepath",
    "fname",
    "image",
    "images",
    "imagepath",
    "imagefile",
    "imagename",
    "img",
    "imgpath",
];

/// Best first: where a table has both, numbers are surer than names.
const LABELS: &[&[&str]] = &[
    &["labelid", "labelidx", "labelindex", "classid", "classidx", "classindex", "categoryid"],
    &["label", "labels", "finelabel", "finelabels", "truelabel", "groundtruth"],
    &["class", "target", "targets", "category", "y"],
    &["labelname", "classname"],
];

const BOOKKEEPING: &[&str] = &[
    "id",
    "index",
    "idx",
    "imageid",
    "unnamed0",
    "split",
    "set",
    "fold",
    "width",
    "height",
    "size",
    "date",
    "source",
    "url",
    "caption",
    "text",
    "note",
    "notes",
    "comment",
    "predicted",
    "prediction",
    "score",
    "confidence",
];

pub(super) fn is_path_heading(heading: &str) -> bool {
    PATHS.contains(&simplified(heading).as_str())
}

/// How surely a heading means labels, 0 being surest.
pub(super) fn label_rank(heading: &str) -> Option<usize> {
    let heading = simplified(heading);
    LABELS.iter().position(|headings| headings.contains(&heading.as_str()))
}

/// Whether a heading means something that is never the label.
pub(super) fn is_bookkeeping(heading: &str) -> bool {
    BOOKKEEPING.contains(&simplified(heading).as_str())
}
