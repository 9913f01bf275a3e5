use crate::{Coverage, Error, Result, State, Trials};

/// Measures what each mutant adds. As a campaign's guide, it has those with a gain above 0 kept as parents.
///
/// Asking is apart from recording, because only mutants that then pass the gate may count.
pub trait Feedback: Send + Sync {
    /// The name that it is reported under.
    fn name(&self) -> String;

    /// Whether it reads activations, which makes the model run with taps.
    fn needs_activations(&self) -> bool {
        false
    }

    /// Whether a mutant that gains is simply better than its parent, and so takes its place in the queue.
    fn replaces_parent(&self) -> bool {
        false
    }

    /// What each row would gain if it alone were committed.
    fn gains(&self, trials: &Trials) -> Result<Vec<f64>>;

    /// Records the rows in order, and returns what each gained after those before it.
    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>>;

    /// The cells covered so far, if it counts any.
    fn coverage(&self) -> Option<Coverage> {
        None
    }

    /// The same for each layer that it reads, by name.
    fn coverage_by_layer(&self) -> Vec<(String, Coverage)> {
        Vec::new()
    }

    /// All that it has recorded, for a checkpoint. Without this, a campaign runs in memory only.
    fn save(&self) -> Result<State> {
        Err(unsaved(&self.name()))
    }

    /// Takes back what [`save`](Self::save) gave.
    fn restore(&mut self, _state: &State) -> Result<()> {
        Err(unsaved(&self.name()))
    }
}

fn unsaved(name: &str) -> Error {
    Error::Unsupported(format!(
        "`{name}` cannot be checkpointed: implement `Feedback::save` and `restore`"
    ))
}

impl<F: Feedback + ?Sized> Feedback for Box<F> {
    fn name(&self) -> String {
        (**self).name()
    }

    fn needs_activations(&self) -> bool {
        (**self).needs_activations()
    }

    fn replaces_parent(&self) -> bool {
        (**self).replaces_parent()
    }

    fn gains(&self, trials: &Trials) -> Result<Vec<f64>> {
        (**self).gains(trials)
    }

    fn commit(&mut self, trials: &Trials) -> Result<Vec<f64>> {
        (**self).commit(trials)
    }

    fn coverage(&self) -> Option<Coverage> {
        (**self).coverage()
    }

    fn coverage_by_layer(&self) -> Vec<(String, Coverage)> {
        (**self).coverage_by_layer()
    }

    fn save(&self) -> Result<State> {
        (**self).save()
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        (**self).restore(state)
    }
}
