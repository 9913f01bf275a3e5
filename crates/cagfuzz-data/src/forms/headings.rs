//! What people call the columns and arrays of a data set.

use crate::text::simplified;

const PATHS: &str = "path paths file files filename filenames filepath fname image images \
                     imagepath imagefile imagename imageid img imgpath imgid imgname";

/// Best first. After `label` itself, numbers are surer than names.
const LABELS: [&str; 5] = [
    "label",
    "labelid labelidx labelindex classid classidx classindex categoryid",
    "labels finelabel finelabels truelabel groundtruth",
    "class target targets category y",
    "labelname classname",
];

/// Words for what classifiers tell apart.
const KINDS: &str = "classes categories gt truth lbl lbls ys tag tags digit letter character \
                     species breed animal diagnosis dx disease emotion expression defect grade";

/// Words for what is known about an image, besides its class.
const METADATA: &str = "id ids uid uuid index idx unnamed split set subset partition usage fold \
    kfold istrain istest isval isvalid width height size format date time timestamp datetime year \
    source url license licence author photographer annotator camera cam device sensor scanner \
    site location hospital patient session batch lat lon latitude longitude age sex gender hash \
    md5 caption prompt text description note notes comment comments pred predicted prediction \
    score confidence weight";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// The words of `camera_id`, `Camera ID` or `cameraId`, in lower case.
pub(super) fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in heading.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

pub(super) fn is_path_heading(heading: &str) -> bool {
    is_among(&simplified(heading), PATHS)
}

/// Whether a heading may stand over file names that lack their extension.
pub(super) fn is_id_heading(heading: &str) -> bool {
    is_among(&simplified(heading), "id ids idcode uid uuid name")
}

/// How surely a heading means labels, 0 being surest.
pub(super) fn label_rank(heading: &str) -> Option<usize> {
    let heading = simplified(heading);
    LABELS.iter().position(|headings| is_among(&heading, headings))
}

/// Whether a heading means labels if no other could: `species`, `Finding Labels`.
pub(super) fn suggests_labels(heading: &str) -> bool {
    words(heading).iter().any(|word| label_rank(word).is_some() || is_among(word, KINDS))
}

/// Whether a heading means something that is the label only if the user says so.
pub(super) fn is_metadata(heading: &str) -> bool {
    let is_known = |word: &str| is_among(word.trim_end_matches(char::is_numeric), METADATA);
    // `species_id` numbers the species, where `patient_id` and a bare `id` do not.
    let counts = |word: &&String| !(*word == "id" && suggests_labels(heading));
    let is_said = is_known(&simplified(heading))
        || words(heading).iter().filter(counts).any(|word| is_known(word));
    // pandas writes its index under an empty heading, or as `__index_level_0__`.
    label_rank(heading).is_none() && (is_said || is_path_heading(heading) || heading.is_empty())
}
