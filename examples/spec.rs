//! Runs the job in a TOML file, as `cagfuzz fuzz --config FILE.toml` does.
//!
//! ```sh
//! cargo run --release --example spec -- examples/spec.toml
//! ```
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "an example shows its results")]

use cagfuzz::{Error, Event, Result, Spec};

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or(Error::invalid("give a TOML file"))?;
    let report = Spec::open(path)?.run(&mut |event| {
        if let Event::Warning(warning) = event {
            eprintln!("warning: {warning}");
        }
    })?;
    println!("{}", report.lines.join("\n"));
    if let Some(results) = &report.results {
        println!("digest: {}", results.summary().digest);
    }
    Ok(())
}
