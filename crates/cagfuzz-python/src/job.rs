//! One job, from its settings to its report.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cagfuzz::spec::{Host, Lent, Report};
use cagfuzz::{Error, Event, Result, Spec};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde_json::json;

use crate::bridge::{Remote, parsed, serve};
use crate::{as_keywords, data, detector, model, parts, raised};

const POLL: Duration = Duration::from_millis(10);

/// Jobs that were stopped in the middle of a step of their own, and may still hold their folders.
static STOPPING: Mutex<Vec<JoinHandle<Result<Report>>>> = Mutex::new(Vec::new());

fn are_any_stopping() -> bool {
    let mut jobs = STOPPING.lock().unwrap_or_else(PoisonError::into_inner);
    jobs.retain(|job| !job.is_finished());
    !jobs.is_empty()
}

/// Runs the spec in `settings` for `host`, the package's `Host`. Returns the report as JSON, and the findings' pixels.
#[pyfunction]
pub(crate) fn run(
    py: Python<'_>,
    settings: &str,
    host: Py<PyAny>,
    command: String,
    threads: usize,
) -> PyResult<(String, Vec<u8>)> {
    let spec =
        parsed::<cagfuzz::spec::Settings>(settings).and_then(Spec::try_from).map_err(raised)?;
    while are_any_stopping() {
        py.detach(|| thread::sleep(POLL));
        py.check_signals()?;
    }
    let (host, calls) = Remote::new(host);
    let job = thread::spawn(move || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.map_err(|cause| Error::context("threads cannot be started", cause))?.install(|| {
            let on_event = &mut |event: Event<'_>| tell(&host, event);
            spec.run_for(
                Host::new(on_event).wording(as_keywords).command(command).lending(lent(&host)),
            )
        })
    });
    if let Err(error) = serve(py, calls) {
        STOPPING.lock().unwrap_or_else(PoisonError::into_inner).push(job);
        return Err(error);
    }
    let report = py
        .detach(|| job.join())
        .map_err(|_| PyRuntimeError::new_err("CAGFuzz has a fault, which it has printed"))?;
    report.map(|report| summed_up(&report)).map_err(raised)
}

fn lent(host: &Remote) -> Lent {
    let mut lent = Lent::default();
    (lent.models, lent.data) = (Some(model::opener(host.clone())), data::all(host));
    lent.detectors = Some(detector::opener(host.clone()));
    (lent.conditions, lent.oracle, lent.aeg) =
        (parts::conditions(host), parts::oracle(host), Some(parts::networks(host)));
    lent
}

fn tell(host: &Remote, event: Event<'_>) {
    let (method, text, done, total) = match event {
        Event::Stage(name) => ("stage", name.into(), 0, 0),
        Event::Warning(warning) => ("warn", warning.into(), 0, 0),
        Event::Skipped(image) => ("warn", format!("skipped {}", image.reason), 0, 0),
        Event::Downloading { received, total } => {
            ("advance", "Downloading".into(), received as usize, total.unwrap_or(0) as usize)
        }
        Event::Diagnosing { done, total } => {
            ("advance", "Trying other set-ups".into(), done, total)
        }
        Event::Reading { done, total } => ("advance", String::new(), done, total),
        Event::Round(at) => ("advance", "Fuzzing".into(), at.queries, at.budget.unwrap_or(0)),
        _ => return,
    };
    host.call(move |host| {
        if method == "advance" {
            host.call_method1(method, (text, done, total))
        } else {
            host.call_method1(method, (text,))
        }
        .map(drop)
    });
}

/// The findings are those that `harden` would train on.
fn summed_up(report: &Report) -> (String, Vec<u8>) {
    let findings = report.results.iter().flat_map(|results| results.findings());
    let findings = Vec::from_iter(findings.filter(|own| own.teaches()));
    let json = json!({
        "summary": report.json,
        "lines": report.lines,
        "passed": report.passed,
        "shape": report.results.as_ref().map(|results| results.shape()),
        "labels": Vec::from_iter(findings.iter().map(|own| own.seed.label())),
        "confirmed": Vec::from_iter(findings.iter().map(|own| own.is_confirmed())),
    });
    (json.to_string(), Vec::from_iter(findings.iter().map(|own| own.as_found())).concat())
}
