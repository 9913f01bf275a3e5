//! What `check` says of a detector.

use cagfuzz_core::Result;
use serde_json::json;

use super::check::{CheckSpec, concluded, table};
use crate::detection::{Evaluation, Precision, SIZES, match_all};
use crate::spec::checking::Checking;
use crate::spec::host::{Common, Host};
use crate::spec::report::Report;
use crate::spec::subject::Subject;

pub(super) fn run(spec: &CheckSpec, common: &Common, host: &mut Host<'_>) -> Result<Report> {
    let (subject, model, verdict) =
        Subject::of_detector(&spec.model, &spec.data, None, common.device, host)?;
    let warnings = [
        subject.warnings.clone(),
        Checking::Forced.settle(&verdict.warnings, verdict.advice.clone(), host)?,
    ]
    .concat();
    host.warn(&warnings);
    let data = subject.data.as_ref();
    let matches = match_all(&model, data, host.on_event)?;
    let (evaluation, skipped) =
        (Evaluation::new(matches.iter().map(|own| &own.1)), data.len() - matches.len());
    let whole = evaluation.whole();
    let mut classes = Vec::from_iter(
        evaluation.classes().into_iter().map(|(class, own)| (class, &*model.classes[&class], own)),
    );
    classes.sort_by_key(|(.., own)| std::cmp::Reverse(own.objects));
    let sizes = Vec::from_iter(
        SIZES.into_iter().zip(evaluation.sizes()).filter(|(_, own)| own.objects > 0),
    );
    let counts =
        matches.iter().map(|(index, own)| (data.sample(*index), own.counts(model.least_score)));
    let mut wrong = Vec::from_iter(counts.filter(|(_, own)| !own.is_right()));
    wrong.sort_by_key(|(_, own)| std::cmp::Reverse(own.objects - own.found + own.false_detections));

    let row = |name: &str, own: Precision| {
        format!("{:>8} {:>8.1} {:>8.1}  {name}", own.objects, 100.0 * own.map, 100.0 * own.map50)
    };
    let mut lines = vec![
        format!(
            "Model: a detector that gives {}, with boxes as {}.",
            model.own.layout, model.boxes
        ),
        format!(
            "Data: {} images with {} objects read, {skipped} skipped.",
            matches.len(),
            whole.objects
        ),
        " objects      mAP    mAP50".into(),
    ];
    lines.extend(sizes.iter().map(|&(size, own)| row(&format!("{size} objects"), own)));
    lines.extend(table(classes.iter().map(|&(_, name, own)| row(name, own))));
    lines.push(format!("In all: {whole}."));
    lines.extend(
        (!wrong.is_empty()).then(|| format!("Wrong, at a confidence of {}:", model.least_score)),
    );
    lines.extend(table(wrong.iter().map(|(sample, own)| format!("  {}: {own}", sample.source))));

    let with = |mut all: serde_json::Value, more: serde_json::Value| {
        more.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
        all
    };
    let json = json!({
        "images": matches.len(), "skipped": skipped, "input_shape": model.frame, "warnings": warnings,
        "sizes": Vec::from_iter(sizes.iter().map(|(name, own)| with(json!(own), json!({"name": name})))),
        "classes": Vec::from_iter(classes.iter().map(|(class, name, own)| with(json!(own), json!({"class": class, "name": name})))),
        "wrong": Vec::from_iter(wrong.iter().map(|(sample, own)| with(json!(sample), json!(own)))),
    });
    let remedy = verdict.remedy.as_ref().filter(|own| !own.settings.is_empty());
    let fault = verdict.advice.map(|own| own.worded(&host.word));
    Ok(concluded(
        Report::new(lines, with(json, json!(whole))),
        &subject,
        (remedy, fault.as_deref()),
        host,
    ))
}
