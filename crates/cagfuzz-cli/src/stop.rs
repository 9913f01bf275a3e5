//! Ctrl-C and SIGTERM: either ends a search after its round, and a second Ctrl-C ends the process at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cagfuzz::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// The flag that a signal sets, once the process [listens](listen).
pub(crate) fn requested() -> &'static AtomicBool {
    &REQUESTED
}

pub(crate) fn listen() -> Result<()> {
    let listen = |signal| {
        // Schedulers send SIGTERM to a job more than once, so only Ctrl-C counts twice.
        if signal == SIGINT {
            flag::register_conditional_default(signal, Arc::clone(&REQUESTED))?;
        }
        flag::register_usize(signal, Arc::clone(&SIGNAL), signal as usize)?;
        flag::register(signal, Arc::clone(&REQUESTED)).map(drop)
    };
    [SIGINT, SIGTERM].into_iter().try_for_each(listen).map_err(cannot_listen)
}

/// Makes a file-size limit an error of the write that meets it, and not a kill.
pub(crate) fn survive_file_size_limit() -> Result<()> {
    flag::register(SIGXFSZ, Arc::default()).map(drop).map_err(cannot_listen)
}

fn cannot_listen(cause: std::io::Error) -> Error {
    Error::context("cannot listen for signals", cause)
}

/// The exit code that a shell gives a process which the signal ended, if one came.
pub(crate) fn exit_code() -> Option<u8> {
    Some(SIGNAL.load(Ordering::Relaxed) as u8)
        .filter(|&signal| signal > 0)
        .map(|signal| 128 + signal)
}
