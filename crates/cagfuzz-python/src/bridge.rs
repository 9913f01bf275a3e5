//! How a job's threads reach Python.
//!
//! Every call runs on the thread that started the job. Ctrl-C is raised there, and the user's autocast,
//! CUDA device and the like hold there. Models need not be safe for threads either.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// A Python object, as any thread may hold it.
#[derive(Clone)]
pub(crate) struct Remote {
    calls: Sender<Call>,
    object: Arc<Py<PyAny>>,
}

impl Remote {
    /// The receiver is for [`serve`].
    pub(crate) fn new(object: Py<PyAny>) -> (Self, Receiver<Call>) {
        let (calls, receiver) = channel();
        (Self { calls, object: Arc::new(object) }, receiver)
    }

    /// Another object, on the same bridge.
    pub(crate) fn beside(&self, object: Py<PyAny>) -> Self {
        Self { calls: self.calls.clone(), object: Arc::new(object) }
    }

    /// Runs `work` on its object, and waits.
    ///
    /// Once Python has raised anything, this unwinds the job. As an error, it could be taken for a damaged image and be stored.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> T {
        let ((answer, answered), object) = (channel(), self.object.clone());
        // Where no one listens, the call is dropped, and the wait below ends.
        let _ = self.calls.send(Box::new(move |py| {
            work(object.bind(py)).map(|result| drop(answer.send(result)))
        }));
        answered.recv().unwrap_or_else(|_| resume_unwind(Box::new("the job was stopped")))
    }
}

/// Answers calls until every [`Remote`] is gone, or one raises. It holds the GIL only during a call.
pub(crate) fn serve(py: Python<'_>, mut calls: Receiver<Call>) -> PyResult<()> {
    loop {
        let waiting = &mut calls;
        match py.detach(move || waiting.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(call) => call(py)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        py.check_signals()?;
    }
}

pub(crate) fn to_bytes(values: &[f32]) -> Vec<u8> {
    Vec::from_iter(values.iter().map(|value| value.to_ne_bytes())).into_flattened()
}

pub(crate) fn to_floats(bytes: &Bound<'_, PyAny>) -> PyResult<Vec<f32>> {
    Ok(bytes.extract::<&[u8]>()?.as_chunks().0.iter().map(|&own| f32::from_ne_bytes(own)).collect())
}

/// Reads what the package's own Python has written as JSON.
pub(crate) fn parsed<T: serde::de::DeserializeOwned>(json: &str) -> cagfuzz::Result<T> {
    serde_json::from_str(json).map_err(|cause| cagfuzz::Error::invalid(cause.to_string()))
}
