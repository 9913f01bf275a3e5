//! A user's part that answers wrongly gets an error that names it, not a panic.

use cagfuzz::{
    Campaign, Candidate, Feedback, Gate, Generator, ImageBatch, Judgement, Mutants, Oracle,
    Parents, Recipe, Result, Rng, Scheduler, Trials,
};

use crate::parts::{Brighter, Drift, Pixels, data, images};

struct Faulty;

impl Generator for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn mutate(&self, _: &Parents) -> Result<Mutants> {
        Mutants::new(images(&[])?, Vec::new())
    }

    fn replay(&self, _: &ImageBatch, _: &[Recipe]) -> Result<ImageBatch> {
        images(&[])
    }
}

impl Oracle for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn judge(&self, _: &Trials) -> Result<Vec<Judgement>> {
        Ok(Vec::new())
    }
}

impl Scheduler for Faulty {
    fn pick(&mut self, queue: &[Candidate], count: usize, _: &mut Rng) -> Vec<usize> {
        vec![queue.len(); count]
    }
}

impl Feedback for Faulty {
    fn name(&self) -> String {
        "faulty".into()
    }

    fn gains(&self, _: &Trials) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    fn commit(&mut self, _: &Trials) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }
}

#[test]
fn each_fault_is_named() -> Result<()> {
    let (model, data) = (Brighter::default(), data(&[([100, 50], 0)])?);
    let bare = || Gate::new(Pixels::default(), 0.9).map(|gate| Campaign::new(&model, &data, gate));
    let sound = || bare().map(|campaign| campaign.generator(Drift("drift")));
    for (campaign, fault) in [
        (bare()?, "at least one generator"),
        (sound()?.generator(Drift("drift")), "two generators are named `drift`"),
        (sound()?.generator(Faulty), "generator `faulty` made"),
        (sound()?.oracle(Faulty), "the oracle gave 0 answers for 1 rows"),
        (sound()?.guide(Faulty), "a guide gave 0 answers for 1 rows"),
        (sound()?.scheduler(Faulty), "no position 1 in a queue of 1"),
    ] {
        let message = campaign.run(&mut |_| {}).unwrap_err().to_string();
        assert!(message.contains(fault), "{message}");
    }
    Ok(())
}
