//! Better transfer: findings beside FGSM and PGD through the same surrogate, on the same seeds and at the same L2.

use cagfuzz::aeg::Aeg;
use cagfuzz::robustness::{Attack, Method, Norm};
use cagfuzz::torch::Network;
use cagfuzz::{
    Campaign, Finding, Gate, ImageBatch, MarginGuide, Model, Result, Results, RngKey,
    SurrogateSearch, predicted_class,
};

use crate::Bench;

/// Clipping to `[0, 1]` shortens FGSM's step, so its size is corrected this often.
const CORRECTIONS: usize = 3;

pub(crate) fn report(
    bench: &Bench<'_>,
    [model, surrogate, other]: [&Network; 3],
    gate: &Gate,
    published: &Results,
) -> Result<()> {
    let search = SurrogateSearch::new(
        bench.aeg.clone().with_limit(Aeg::SURROGATE_LIMIT)?,
        model,
        vec![surrogate],
    )?;
    let campaign = Campaign::new(model, bench.test.as_ref(), gate.clone())
        .generator(search)
        .guide(MarginGuide::default());
    let by_surrogate = campaign
        .seeds(bench.size.seeds)
        .queries(5 * bench.size.queries)
        .shrink(false)
        .run(&mut |_| {})?;

    println!(
        "| of the examples that fool the model, those that fool another | findings | FGSM | PGD |"
    );
    for (name, results) in [("Published", published), ("Default, with a surrogate", &by_surrogate)]
    {
        let mut counts = [(0, 0); 3];
        for finding in results.findings() {
            let [seed, mutant] = [finding.seed.image(), &finding.mutant]
                .map(|pixels| ImageBatch::new(results.shape(), pixels.into()));
            let (seed, label) = (seed?, finding.seed.label());
            let fools = |model: &Network, image: &ImageBatch| {
                model.logits(image).map(|logits| predicted_class(logits.row(0)) != label)
            };
            if fools(other, &seed)? {
                continue;
            }
            for (example, (both, tested)) in
                [mutant?, fgsm(surrogate, &seed, finding)?, pgd(surrogate, &seed, finding)?]
                    .iter()
                    .zip(&mut counts)
            {
                if fools(model, example)? {
                    *tested += 1;
                    *both += usize::from(fools(other, example)?);
                }
            }
        }
        println!(
            "| {name} | {} |",
            counts.map(|(both, tested)| format!("{both} of {tested}")).join(" | ")
        );
    }
    Ok(())
}

fn attack(
    attack: Attack,
    surrogate: &Network,
    seed: &ImageBatch,
    finding: &Finding,
) -> Result<ImageBatch> {
    Ok(attack
        .stop_early(false)
        .run(surrogate, seed, &[finding.seed.label()], RngKey::new(0))?
        .images()
        .clone())
}

fn pgd(surrogate: &Network, seed: &ImageBatch, finding: &Finding) -> Result<ImageBatch> {
    attack(Attack::new(Method::Pgd, Norm::L2, finding.distance() as f32)?, surrogate, seed, finding)
}

fn fgsm(surrogate: &Network, seed: &ImageBatch, finding: &Finding) -> Result<ImageBatch> {
    let wanted = finding.distance() as f32;
    let (mut eps, mut example) = (wanted / (seed.shape().values() as f32).sqrt(), seed.clone());
    for _ in 0..=CORRECTIONS {
        example =
            attack(Attack::new(Method::Fgsm, Norm::Linf, eps.min(1.0))?, surrogate, seed, finding)?;
        let squares: f32 = seed
            .bytes()
            .iter()
            .zip(example.bytes())
            .map(|(a, b)| f32::from(a.abs_diff(*b)).powi(2))
            .sum();
        eps *= (255.0 * wanted / squares.sqrt()).min(2.0);
    }
    Ok(example)
}
