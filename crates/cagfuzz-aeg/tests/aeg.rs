//! Training, storing and using an AEG, on small synthetic images.

use std::collections::BTreeSet;
use std::fs;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use cagfuzz_aeg::{Aeg, AegTrainer, PairedAeg};
use cagfuzz_core::{
    Candidate, Generator, ImageBatch, ImageShape, Matrix, MemoryDataset, Parametric, Parents,
    Recipe, Result, RngKey, Visit,
};
use cagfuzz_torch::Device;

/// Smooth waves of random direction and phase.
fn waves([channels, height, width]: [usize; 3], count: usize, seed: u64) -> Result<ImageBatch> {
    let mut rng = RngKey::new(seed).rng();
    let mut pixels = Vec::new();
    for _ in 0..count {
        let [down, across, phase] = [0.6, 0.6, 3.0].map(|bound| rng.uniform(-bound, bound));
        pixels.extend((0..height * width * channels).map(|i| {
            let (y, x, channel) = (i / channels / width, i / channels % width, i % channels);
            0.5 + 0.4 * (down * y as f32 + across * x as f32 + phase + channel as f32).sin()
        }));
    }
    ImageBatch::from_pixels(ImageShape::new(channels, height, width)?, &pixels)
}

fn train(trainer: &AegTrainer, shape: [usize; 3]) -> Result<Aeg> {
    trainer.train(&MemoryDataset::unlabelled(waves(shape, 200, 0)?), &mut |_| {})
}

fn mutants(aeg: &Aeg, seeds: &ImageBatch) -> Result<ImageBatch> {
    let mut rng = RngKey::new(1).rng();
    let genes = (0..seeds.len()).flat_map(|_| aeg.sample(seeds.shape(), &mut rng));
    aeg.render(seeds, &Matrix::new(aeg.genes(seeds.shape()), genes.collect())?)
}

#[test]
fn training_teaches_the_round_trip_and_one_seed_gives_many_close_mutants() -> Result<()> {
    let unseen = waves([1, 8, 8], 50, 9)?;
    let untrained = unseen
        .mean_difference(&train(&AegTrainer::new().steps(1), [1, 8, 8])?.round_trip(&unseen)?)?;
    let aeg = train(&AegTrainer::new().steps(200), [1, 8, 8])?;
    let trained = unseen.mean_difference(&aeg.round_trip(&unseen)?)?;
    assert!(trained < untrained / 3.0, "{trained} after training, {untrained} before");

    let seeds = unseen.select(&[0; 100]);
    let mutants = mutants(&aeg, &seeds)?;
    assert_eq!(mutants.iter().collect::<BTreeSet<_>>().len(), 100);
    assert!(seeds.bytes().iter().zip(mutants.bytes()).all(|(a, b)| a.abs_diff(*b) < 64));
    Ok(())
}

#[test]
fn any_size_works_and_the_zero_genome_is_the_seed() -> Result<()> {
    for trained_on in [[1, 3, 2], [3, 37, 10]] {
        let aeg = train(&AegTrainer::new().steps(2), trained_on)?.with_limit(1.0)?;
        for [height, width] in [[1, 1], [5, 9], [70, 131]] {
            let seeds = waves([trained_on[0], height, width], 3, 2)?;
            let genes = aeg.genes(seeds.shape());
            assert!(genes <= 16 * 16 * 32);
            assert_eq!(aeg.render(&seeds, &Matrix::new(genes, vec![0.0; 3 * genes])?)?, seeds);
            assert_ne!(mutants(&aeg, &seeds)?, seeds);
        }
    }
    Ok(())
}

#[test]
fn the_pulled_back_gradient_predicts_what_a_step_does_to_the_pixels() -> Result<()> {
    let aeg = train(&AegTrainer::new().steps(30), [3, 8, 8])?;
    // Wide enough for the genome to be stretched, and for more than one chunk.
    let seeds = waves([3, 70, 131], 3, 4)?;
    let (genes, mut rng) = (aeg.genes(seeds.shape()), RngKey::new(2).rng());
    let weights =
        Matrix::new(seeds.shape().values(), seeds.bytes().iter().map(|_| rng.normal()).collect())?;
    let gradients = aeg.pull_back(&seeds, &Matrix::new(genes, vec![0.0; 3 * genes])?, &weights)?;

    let step = |sign: f32| {
        Matrix::new(
            genes,
            gradients.values().iter().map(|slope| sign * 0.3 * slope.signum()).collect(),
        )
    };
    let (up, down) = (
        aeg.render(&seeds, &step(1.0)?)?.to_pixels(),
        aeg.render(&seeds, &step(-1.0)?)?.to_pixels(),
    );
    for row in 0..3 {
        let changes = up.row(row).iter().zip(down.row(row)).map(|(up, down)| up - down);
        let measured: f32 =
            changes.zip(weights.row(row)).map(|(change, weight)| change * weight).sum();
        let predicted: f32 = gradients.row(row).iter().map(|slope| 0.6 * slope.abs()).sum();
        assert_relative_eq!(measured, predicted, max_relative = 0.1);
    }
    Ok(())
}

#[test]
fn projection_bounds_the_rms_and_keeps_the_direction() -> Result<()> {
    let aeg = train(&AegTrainer::new().steps(1), [1, 4, 4])?;
    let (mut long, mut short) = ([4.0, 0.0, 0.0, 0.0], [1.5, 0.0, 0.5, 0.0]);
    aeg.project(&mut long);
    aeg.project(&mut short);
    assert_abs_diff_eq!(&long[..], &[2.0, 0.0, 0.0, 0.0][..]);
    assert_abs_diff_eq!(&short[..], &[1.5, 0.0, 0.5, 0.0][..]);
    Ok(())
}

#[test]
fn the_file_is_the_same_for_any_thread_count_and_renders_the_same() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let seeds = waves([3, 12, 12], 4, 3)?;
    let files = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let aeg = pool.install(|| train(&AegTrainer::new().steps(6), [3, 12, 12])).unwrap();
        let path = folder.path().join(threads.to_string());
        aeg.save(&path).unwrap();
        let reopened = Aeg::open(&path, Device::CPU).unwrap();
        assert_eq!(mutants(&reopened, &seeds).unwrap(), mutants(&aeg, &seeds).unwrap());
        fs::read(path).unwrap()
    });
    assert!(files[0] == files[1]);
    Ok(())
}

#[test]
fn the_cache_is_used_only_for_the_same_data_and_settings() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let trainer = AegTrainer::new().steps(2).cache(folder.path());
    let steps_taken = |trainer: &AegTrainer, data_seed| -> Result<usize> {
        let mut steps = 0;
        trainer.train(&MemoryDataset::unlabelled(waves([1, 4, 4], 9, data_seed)?), &mut |_| {
            steps += 1
        })?;
        Ok(steps)
    };
    assert_eq!(steps_taken(&trainer, 0)?, 2);
    assert_eq!(steps_taken(&trainer, 0)?, 0);
    assert_eq!(steps_taken(&trainer, 1)?, 2);
    assert_eq!(steps_taken(&trainer.steps(3), 0)?, 3);
    Ok(())
}

#[test]
fn wrong_images_and_damaged_files_are_explained() -> Result<()> {
    let aeg = train(&AegTrainer::new().steps(1), [1, 4, 4])?;
    let message = mutants(&aeg, &waves([3, 4, 4], 1, 0)?).unwrap_err().to_string();
    assert!(message.contains("1 channel(s), but these have 3"), "{message}");

    let empty = MemoryDataset::unlabelled(waves([1, 4, 4], 0, 0)?);
    assert!(
        AegTrainer::new()
            .train(&empty, &mut |_| {})
            .unwrap_err()
            .to_string()
            .contains("no readable images")
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("aeg.safetensors");
    aeg.save(&path)?;
    let bytes = fs::read(&path).unwrap();
    for kept in [0, 7, 100, bytes.len() - 1] {
        let message = Aeg::parse(&path, &bytes[..kept], Device::CPU).unwrap_err().to_string();
        assert!(message.contains("aeg.safetensors: is not a whole safetensors file"), "{message}");
    }
    let version = bytes.windows(9).position(|window| window == br#"format\":"#).unwrap() + 9;
    let mut newer = bytes;
    newer[version] = b'9';
    assert!(Aeg::parse(&path, &newer, Device::CPU).unwrap_err().to_string().contains("format 9"));
    Ok(())
}

#[test]
fn the_paired_aeg_learns_the_round_trip_and_its_chains_replay_from_a_file() -> Result<()> {
    let images = waves([1, 9, 12], 40, 0)?;
    let data = MemoryDataset::new(images.clone(), (0..40).map(|row| 3 + row % 2).collect())?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("paired");
    let mut errors = Vec::new();
    let aeg =
        AegTrainer::new().steps(16).train_paired(&data, &mut |at| errors.push(at.cycle_error))?;
    assert!(errors[15] < 0.7 * errors[0], "{errors:?}");
    aeg.save(&path)?;
    assert!(PairedAeg::is_in(&path) && Aeg::open(&path, Device::CPU).is_err());

    let seed = images.select(&[1]);
    let (mut parent, mut recipe, mut distinct) = (seed.clone(), Recipe::default(), BTreeSet::new());
    for visits in 0..PairedAeg::CHECKPOINTS {
        let (mut parents, mut candidate) = (Parents::new(seed.shape()), Candidate::new(1, 0, 1.0));
        candidate.visits = visits;
        parents.push(
            seed.bytes(),
            parent.bytes(),
            recipe,
            Visit::new(candidate, 4, RngKey::new(0)),
        )?;
        let mutants = aeg.mutate(&parents)?;
        (parent, recipe) = (mutants.images().clone(), mutants.recipes()[0].clone());
        distinct.insert(aeg.round_trip(&seed, &[4], visits)?.bytes().to_vec());
    }
    assert_eq!(distinct.len(), PairedAeg::CHECKPOINTS);
    assert_eq!(recipe.to_string(), "round trip at checkpoint 4, then 3, then 2, then 1");
    assert_eq!(PairedAeg::open(&path, Device::CPU)?.replay(&seed, &[recipe])?, parent);
    assert_ne!(aeg.round_trip(&seed, &[3], 0)?, aeg.round_trip(&seed, &[4], 0)?);
    assert!(
        aeg.round_trip(&seed, &[5], 0).unwrap_err().to_string().contains("not trained on class 5")
    );
    Ok(())
}

#[test]
fn the_paired_aeg_refuses_too_few_classes_and_too_many() -> Result<()> {
    for classes in [1, 21] {
        let data = MemoryDataset::new(
            waves([1, 4, 4], 21, 0)?,
            (0..21).map(|row| row % classes).collect(),
        )?;
        let message = AegTrainer::new().train_paired(&data, &mut |_| {}).unwrap_err().to_string();
        assert!(
            message.contains(&format!("2 to 20 classes, and these have {classes}")),
            "{message}"
        );
    }
    Ok(())
}

#[test]
fn an_interrupted_training_of_either_kind_ends_as_an_unbroken_one() -> Result<()> {
    let data = MemoryDataset::new(waves([1, 4, 4], 8, 0)?, (0..8).map(|row| row % 2).collect())?;
    let folder = tempfile::tempdir().unwrap();
    let (trainer, out) = (
        AegTrainer::new().steps(3).checkpoint(folder.path().join("checkpoint")),
        folder.path().join("aeg"),
    );
    for paired in [false, true] {
        let train = |last: usize| {
            let mut steps = 0;
            let on_step = &mut |at: &cagfuzz_aeg::AegStep<'_>| {
                steps += 1;
                assert!(at.step <= last, "interrupted");
            };
            let saved = if paired {
                trainer.train_paired(&data, on_step).unwrap().save(&out)
            } else {
                trainer.train(&data, on_step).unwrap().save(&out)
            };
            saved.map(|()| (fs::read(&out).unwrap(), steps))
        };
        let (unbroken, _) = train(3)?;
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| train(0))).is_err());
        assert!(train(3)? == (unbroken, 2));
    }
    Ok(())
}

#[test]
fn the_general_aeg_serves_grey_and_colour_and_every_gene_channel_moves_pixels_alike() -> Result<()>
{
    let aeg = Aeg::general(Device::CPU)?.in_detail().with_limit(1.0)?;
    for shape in [[1, 28, 28], [1, 70, 9], [3, 5, 9], [3, 64, 80]] {
        let seeds = waves(shape, 2, 5)?;
        assert!(seeds.mean_difference(&aeg.round_trip(&seeds)?)? < 0.15, "{shape:?}");
        assert_ne!(mutants(&aeg, &seeds)?, seeds);
    }
    let (seed, mut rng) = (waves([3, 64, 64], 1, 5)?, RngKey::new(3).rng());
    let genes = aeg.genes(seed.shape());
    let moved = (0..32).map(|channel| {
        let genome =
            (0..genes).map(|gene| if gene % 32 == channel { 2.0 * rng.normal() } else { 0.0 });
        seed.mean_difference(&aeg.render(&seed, &Matrix::new(genes, genome.collect())?)?)
    });
    let mut moved = moved.collect::<Result<Vec<_>>>()?;
    moved.sort_by(|a, b| a.total_cmp(b));
    assert!(moved[31] < 1.6 * moved[0], "{moved:?}");
    Ok(())
}

#[test]
fn a_change_is_learned_from_unpaired_images_and_its_severity_is_a_share_of_it() -> Result<()> {
    let tinted = |images: &ImageBatch, share: f32| {
        let (pixels, gains) = (images.to_pixels(), [0.8, 0.6, 0.4].into_iter().cycle());
        let dimmed = pixels
            .values()
            .iter()
            .zip(gains)
            .map(|(pixel, gain)| pixel * (1.0 - share * (1.0 - gain)));
        ImageBatch::from_pixels(images.shape(), &Vec::from_iter(dimmed))
    };
    let [from, to] = [waves([3, 8, 8], 200, 0)?, tinted(&waves([3, 8, 8], 200, 1)?, 1.0)?]
        .map(MemoryDataset::unlabelled);
    let change = AegTrainer::new().steps(800).train_change(&from, &to, &mut |_| {})?;
    let (change, unseen) =
        (cagfuzz_transforms::Conditions::default().with(change)?, waves([3, 12, 9], 20, 2)?);
    for share in [0.5, 1.0] {
        let (learned, planted) =
            (change.render(&unseen, &[5.0 * share], RngKey::new(0))?, tinted(&unseen, share)?);
        let [missed, whole] =
            [learned.mean_difference(&planted)?, unseen.mean_difference(&planted)?];
        assert!(missed < whole / 3.0, "{missed} of {whole}");
    }
    Ok(())
}
