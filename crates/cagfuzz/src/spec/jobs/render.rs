use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cagfuzz_core::{
    Claim, Error, ImageShape, Inputs, Result, Sample, Truth, Window, advice, write_bytes,
    write_unsynced,
};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::LevelsSpec;
use crate::detection::suited;
use crate::page::picture::png;
use crate::passes::for_each_batch;
use crate::sample_table::{as_text, write_table};
use crate::spec::data::{DataSpec, Fit};
use crate::spec::fields::settings;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::spec::values::required;
use crate::sweep::{check_levels, in_order, key};

settings! {
    /// Writes images under each condition and severity, as a sweep would give them to a model.
    pub struct RenderSpec {
        /// The images.
        data: DataSpec,
        /// The conditions.
        levels: LevelsSpec,
        /// The size that images are brought to first. By default it is the data's own.
        input_shape: Option<ImageShape>,
        /// A new or empty folder.
        out: PathBuf,
    }
}

impl RenderSpec {
    pub(super) fn run(&self, common: &Common, host: &mut Host<'_>) -> Result<Report> {
        let (out, data) =
            (required("out", &self.out)?, self.data.open(&Fit::new(self.input_shape))?);
        let conditions = suited(self.levels.conditions(data.shape(), host)?, data.as_ref());
        let severities = in_order(&self.levels.severities);
        check_levels(&conditions, &severities)?;
        host.warn(data.notes());
        let mut manifest =
            claim_image_folder(out, "images.csv", &mut data.paths().into_iter().collect())?;
        let levels = Vec::from_iter(
            conditions
                .names()
                .flat_map(|name| severities.iter().map(move |severity| (name, severity))),
        );
        let file = |index: usize, (name, severity): (&str, &f32)| {
            format!("{}/{severity}/{:05}.png", name.replace(['/', '.'], "_"), data.position(index))
        };
        let (shape, mut read, mut truths) = (data.shape(), Vec::new(), Vec::new());
        host.stage("Rendering");
        let all = Vec::from_iter(0..data.len());
        for_each_batch(
            data.as_ref(),
            &all,
            (4 * shape.batch_len() / levels.len()).clamp(1, shape.batch_len()),
            host.on_event,
            |loaded| {
                read.extend(loaded.indices().iter().map(|&index| (index, data.sample(index))));
                let written =
                    (0..loaded.indices().len() * levels.len()).into_par_iter().map(|at| {
                        let (index, key) = (loaded.indices()[at / levels.len()], key(common.seed));
                        let image = conditions.render_part(
                            loaded.images(),
                            &severities,
                            key,
                            at..at + 1,
                        )?;
                        let truth = data.truth(index).map(|own| {
                            own.after(conditions.motion(loaded.images(), &severities, key, at))
                        });
                        let shown = truth
                            .as_ref()
                            .map_or(Window::centred(shape, shape.height(), shape.width()), |own| {
                                Window::holding(shape, own.picture)
                            });
                        write_unsynced(
                            &out.join(file(index, levels[at % levels.len()])),
                            &png(shown.shape, &shown.cut(image.bytes()))?,
                        )
                        .map(|()| truth)
                    });
                truths.extend(written.collect::<Result<Vec<_>>>()?.into_iter().flatten());
                Ok(())
            },
        )?;
        // Labels stay as the data spells them, so that the table is numbered for a model as the data would be.
        let is_numbered = self.data.classes.is_some()
            || self.data.class_order.is_some()
            || self.data.label_offset != 0;
        let label = |index| {
            data.label(index).map(|class| {
                if is_numbered { class.to_string() } else { as_text(&data.stored_label(class)) }
            })
        };
        let (levels, label, file) = (&levels, &label, &file);
        let rows = read.iter().flat_map(|(index, sample)| {
            levels.iter().map(move |&level| {
                (
                    vec![
                        file(*index, level),
                        label(*index).unwrap_or_default(),
                        as_text(level.0),
                        level.1.to_string(),
                    ],
                    sample,
                )
            })
        });
        manifest
            .write(|path| write_table(path, &["file", "label", "condition", "severity"], rows))?;
        let (mut table, mut size) = (manifest.path().to_owned(), shape.to_string());
        if let Some(classes) = data.box_classes() {
            let images = read.iter().flat_map(|(index, sample)| {
                levels.iter().map(move |&level| (file(*index, level), level, sample))
            });
            (table, size) = (out.join("instances.json"), format!("up to {shape}"));
            write_bytes(&table, instances(images.zip(&truths), classes).to_string())?;
        }
        let (images, table) = (read.len() * levels.len(), table.display().to_string());
        let line = format!(
            "Wrote {images} images of {size}, from {} of yours. {table} lists them.",
            read.len()
        );
        Ok(Report::new(
            vec![line],
            json!({"images": images, "sources": read.len(), "skipped": data.len() - read.len(), "manifest": table}),
        ))
    }
}

/// COCO's JSON. An object that is out of sight becomes a crowd, which counts neither way.
fn instances<'a>(
    images: impl Iterator<Item = ((String, (&'a str, &'a f32), &'a Sample), &'a Truth)>,
    classes: &BTreeMap<usize, String>,
) -> Value {
    let (mut listed, mut annotations) = (Vec::new(), Vec::new());
    for (id, ((file, (condition, severity), sample), truth)) in (1..).zip(images) {
        let ([width, height], corner) =
            (truth.picture.size().map(|side| side as usize), truth.picture.0);
        let mut image = json!({"id": id, "file_name": file, "width": width, "height": height, "condition": condition, "severity": severity, "source": sample.source});
        for (column, value) in &sample.columns {
            let key =
                if image.get(column).is_some() { format!("data_{column}") } else { column.clone() };
            image[key] = json!(value);
        }
        listed.push(image);
        for own in truth.objects.iter().filter(|own| own.rect.area() > 0.0 || !own.is_ignored()) {
            let bbox =
                [[0, 1].map(|axis| own.rect.0[axis] - corner[axis]), own.rect.size()].concat();
            annotations.push(json!({"id": annotations.len() + 1, "image_id": id, "category_id": own.class, "bbox": bbox, "area": own.area / truth.pixel_area, "iscrowd": u8::from(own.is_ignored())}));
        }
    }
    let categories =
        Vec::from_iter(classes.iter().map(|(id, name)| json!({"id": id, "name": name})));
    json!({"info": {}, "images": listed, "annotations": annotations, "categories": categories})
}

/// Takes a new or empty folder for images, by the `manifest` that will list them.
pub(super) fn claim_image_folder(
    path: &Path,
    manifest: &str,
    inputs: &mut Inputs,
) -> Result<Claim> {
    inputs.check_folder(path, &[])?;
    let taken = || {
        Error::file(path, "is left as it is").advise(advice!("give {} a new or empty folder", out))
    };
    let is_shown =
        |entry: &std::fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    if path.is_file() || path.join(manifest).exists() {
        return Err(taken());
    }
    // The claim comes first, so that no other writer can slip in between.
    let claim = inputs.claim(&path.join(manifest), |_| false)?;
    if path.read_dir().into_iter().flatten().flatten().any(|entry| is_shown(&entry)) {
        return Err(taken());
    }
    Ok(claim)
}
