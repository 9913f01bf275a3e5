//! Ctrl-C and SIGTERM: either ends a search after its round, and a second Ctrl-C ends the process at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cagfuzz::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on, a signal sets the flag that this returns. Until now there was nothing to lose.
pub(crate) fn on_signal() -> Result<&'static AtomicBool> {
    let listen = |signal| {
        // Schedulers send SIGTERM to a job more than once, so only Ctrl-C counts twice.
        if signal == SIGINT {
            flag::register_conditional_default(signal, Arc::clone(&REQUESTED))?;
        }
        flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
        flag::register(signal, Arc::clone(&REQUESTED)).map(drop)
    };
    // Once handled, a file-size limit is an error of the write that met it, and not a kill.
    let outcome = [SIGINT, SIGTERM]
        .into_iter()
        .try_for_each(listen)
        .and_then(|()| flag::register(SIGXFSZ, Arc::default()));
    outcome.map_err(|cause| Error::invalid(format!("cannot listen for signals: {cause}")))?;
    Ok(&REQUESTED)
}

/// The exit code that a shell gives a process which the signal ended, if one came.
pub(crate) fn exit_code() -> Option<u8> {
    Some(SIGNAL.load(Ordering::Relaxed) as u8)
        .filter(|&signal| signal > 0)
        .map(|signal| 128 + signal)
}
