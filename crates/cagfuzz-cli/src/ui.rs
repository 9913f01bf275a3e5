//! All that is printed: progress and warnings on standard error, the report on standard output.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use cagfuzz::{Claim, Error, Event, Preprocessing, Result, Skipped};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often progress gets a line of its own where there is no terminal to draw a bar on.
const LINE_INTERVAL: Duration = Duration::from_secs(3);

/// Writes a line to standard error. If that is closed, there is no one left to tell.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// What a command has to say when it is done.
pub(crate) struct Report {
    pub(crate) lines: Vec<String>,
    pub(crate) json: serde_json::Value,
    /// False if the check that was asked for failed.
    pub(crate) passed: bool,
}

impl Report {
    /// Adds how images were made ready for the model.
    pub(crate) fn stating(mut self, preprocessing: &Preprocessing) -> Self {
        self.lines.push(format!("Preprocessing: {preprocessing}."));
        self.json["preprocessing"] = serde_json::json!(preprocessing);
        self
    }

    /// Prints it on standard output, unless one of the command's files has gone there.
    pub(crate) fn print(&self, json: bool, ui: &mut Ui) -> Result<ExitCode> {
        ui.stage = None;
        let text = if json { format!("{:#}", self.json) } else { self.lines.join("\n") };
        let out: &mut dyn Write =
            if ui.output_taken { &mut io::stderr() } else { &mut io::stdout() };
        match writeln!(out, "{text}") {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Err(Error::file("standard output", cause))
            }
            _ => Ok(ExitCode::from(u8::from(!self.passed))),
        }
    }
}

/// Lines of a table whose first column is set left and the others right.
pub(crate) fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let cell = |(column, text): (usize, &String)| match (column, width(column)) {
        (0, width) => format!("{text:<width$}"),
        (_, width) => format!("{text:>width$}"),
    };
    rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(cell)).join("   ")).collect()
}

/// Shows one stage of work at a time.
#[derive(Default)]
pub(crate) struct Ui {
    stage: Option<Stage>,
    /// Several passes may meet one damaged image; it is named once.
    warnings: HashSet<String>,
    output_taken: bool,
}

struct Stage {
    name: &'static str,
    bar: ProgressBar,
    last_line: Option<Instant>,
}

impl Ui {
    /// Moves the bar of the stage called `name`, which replaces any other. A `total` of 0 is unknown.
    pub(crate) fn progress(
        &mut self,
        name: &'static str,
        done: usize,
        total: usize,
        note: impl Display,
    ) {
        self.stage.take_if(|stage| stage.name != name);
        let stage = self.stage.get_or_insert_with(|| Stage {
            name,
            bar: new_bar(name, total),
            last_line: None,
        });
        stage.bar.set_position(done as u64);
        stage.bar.set_message(note.to_string());
        let due =
            done == total || stage.last_line.is_none_or(|last| last.elapsed() >= LINE_INTERVAL);
        if due && !io::stderr().is_terminal() {
            let total = if total > 0 { format!("/{total}") } else { String::new() };
            say(format!("{name}: {done}{total} {note}").trim_end());
            stage.last_line = Some(Instant::now());
        }
    }

    pub(crate) fn warn(&mut self, warning: impl Display) {
        let line = format!("warning: {warning}");
        if self.warnings.insert(line.clone()) {
            match &self.stage {
                Some(stage) => stage.bar.suspend(|| say(line)),
                None => say(line),
            }
        }
    }

    /// Notes where a result is written.
    pub(crate) fn writing(&mut self, claim: &Claim) {
        self.output_taken |= cagfuzz::is_standard_output(claim.path());
    }

    pub(crate) fn skipped(&mut self, images: &[Skipped]) {
        for image in images {
            self.warn(format_args!("skipped {}", image.reason));
        }
    }

    /// Shows an event of a pass over a data set, as the stage called `name`.
    pub(crate) fn reading(&mut self, name: &'static str, event: Event<'_>) {
        match event {
            Event::Skipped(image) => self.skipped(std::slice::from_ref(image)),
            Event::Warning(warning) => self.warn(warning),
            Event::Downloading { received, total, .. } => self.downloading(received, total),
            Event::Reading { done, total, .. } => self.progress(name, done, total, ""),
            Event::Diagnosing { done, total, .. } => {
                self.progress("Trying other set-ups", done, total, "")
            }
            _ => {}
        }
    }

    pub(crate) fn downloading(&mut self, received: u64, total: Option<u64>) {
        let kilobytes = |bytes: u64| (bytes / 1000) as usize;
        self.progress("Downloading weights", kilobytes(received), total.map_or(0, kilobytes), "kB");
    }
}

fn new_bar(name: &'static str, total: usize) -> ProgressBar {
    let template = match total {
        0 => "{prefix:<20} {spinner} {human_pos} {msg} ({elapsed})",
        _ => "{prefix:<20} {bar:20} {human_pos}/{human_len} {msg} ({eta} left)",
    };
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    ProgressBar::new(total as u64)
        .with_style(style)
        .with_prefix(name)
        .with_finish(ProgressFinish::AndClear)
}
