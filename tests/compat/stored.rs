//! One file of each format. The images are made-up bars, and the AEGs' weights repeat so that they compress.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use approx::assert_abs_diff_eq;
use cagfuzz::aeg::{Aeg, PairedAeg};
use cagfuzz::coverage::{CriterionSpec, Profile};
use cagfuzz::data::Reader;
use cagfuzz::torch::{Architecture, Device, Loader, Trainer};
use cagfuzz::{Error, Model, Result, RunFolder, accuracy, replay};
use serde_json::Value;

use crate::{file, io};

fn expected(key: &str) -> Result<Value> {
    let all = serde_json::from_str::<Value>(&io(fs::read_to_string(file("expected.json")))?);
    Ok(all.map_err(|cause| Error::invalid(cause.to_string()))?[key].take())
}

fn unpacked(name: &str, folder: &Path) -> Result<PathBuf> {
    let mut packed = flate2::read::GzDecoder::new(io(File::open(file(&format!("{name}.gz"))))?);
    io(std::io::copy(&mut packed, &mut io(File::create(folder.join(name)))?))?;
    Ok(folder.join(name))
}

#[test]
fn a_model_its_checkpoint_and_both_kinds_of_aeg() -> Result<()> {
    let (data, folder) =
        (Reader::new().open(file("train-images-idx3-ubyte.gz"))?, io(tempfile::tempdir())?);
    let model = Loader::new().open(file("model.safetensors"))?;
    assert_eq!(accuracy(&model, data.as_ref(), &mut |_| {})?.ratio(), Some(1.0));
    assert_eq!(model.fingerprint().to_string(), expected("model")?);

    // Stored runs know their model by its fingerprint.
    for name in ["export.pt2", "export.onnx"] {
        assert_eq!(Loader::new().open(file(name))?.fingerprint().to_string(), expected(name)?);
    }

    let (checkpoint, mut first) = (folder.path().join("checkpoint"), None);
    io(fs::copy(file("model.checkpoint"), &checkpoint))?;
    let trainer = Trainer::new(Architecture::LeNet1).epochs(5).checkpoint(checkpoint);
    trainer.train(data.as_ref(), &mut |at| first = first.or(Some(at.step)))?;
    assert_eq!(first, Some(2));

    let image = data.load(&[0])?.images().clone();
    let aeg = Aeg::open(unpacked("aeg.safetensors", folder.path())?, Device::CPU)?;
    let paired = PairedAeg::open(unpacked("paired.safetensors", folder.path())?, Device::CPU)?;
    for (name, found) in
        [("aeg", aeg.round_trip(&image)?), ("paired", paired.round_trip(&image, &[0], 0)?)]
    {
        let mean = found.to_pixels().values().iter().sum::<f32>() / found.bytes().len() as f32;
        assert_abs_diff_eq!(
            f64::from(mean),
            expected(name)?.as_f64().unwrap_or(f64::NAN),
            epsilon = 2e-3
        );
    }
    Ok(())
}

#[test]
fn a_profile_and_each_kind_of_coverage() -> Result<()> {
    let layout = Loader::new().open(file("model.safetensors"))?.layout()?;
    let profile = Profile::open(&layout, file("coverage/profile"))?;
    for name in
        ["nc", "kmnc", "nbc", "snac", "tknc", "tknp", "lsc", "dsc", "mdsc", "cluster", "nlc"]
    {
        let mut tracker = name.parse::<CriterionSpec>()?.build(&profile)?;
        tracker.restore_from(file(&format!("coverage/{name}")))?;
        assert_eq!(tracker.coverage().to_string(), expected(name)?, "{name}");
    }
    Ok(())
}

#[test]
fn a_run() -> Result<()> {
    let folder = io(tempfile::tempdir())?;
    io(fs::copy(file("run/run.sqlite"), folder.path().join("run.sqlite")))?;
    let run = RunFolder::open(folder.path())?;
    let (results, model) = (run.results()?, Loader::new().open(file("model.safetensors"))?);
    assert_eq!(results.summary().digest, expected("digest")?);
    assert!(replay(&results, &model)?.findings.iter().all(|finding| finding.fails));
    let first = results.findings().iter().filter_map(|finding| finding.unshrunk.as_ref());
    let recipes = String::from_iter(first.map(|own| own.recipe.to_string()));
    assert!(recipes.contains("exposure") && !recipes.contains("contrast"), "{recipes}");
    run.write_report(&results)?;
    assert_eq!(Reader::new().open(run.findings_csv())?.len(), expected("findings")?);
    Ok(())
}
