//! All that is printed: progress and warnings on standard error, the report on standard output.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::{Duration, Instant};

use cagfuzz::spec::Report;
use cagfuzz::{Error, Event, Result};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

/// How often progress gets a line of its own where there is no terminal to draw a bar on.
const LINE_INTERVAL: Duration = Duration::from_secs(3);

/// Writes a line to standard error. If that is closed, there is no one left to tell.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", harmless(&line.to_string()));
}

/// A file's name may hold what a terminal would take as a command.
fn harmless(text: &str) -> String {
    let is_command = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    text.chars()
        .map(|letter| if is_command(letter) { char::REPLACEMENT_CHARACTER } else { letter })
        .collect()
}

/// Shows one stage of work at a time.
#[derive(Default)]
pub(crate) struct Ui {
    stage: String,
    /// Which of several models or set-ups is being worked on, as the end of a line.
    item: String,
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
    /// Several passes may meet one damaged image; it is named once.
    warnings: HashSet<String>,
}

impl Ui {
    pub(crate) fn show(&mut self, event: Event<'_>) {
        let stage = self.stage.clone();
        match event {
            Event::Stage(name) => self.stage = name.into(),
            Event::Item { name, done, total } => {
                (self.item, self.last_line) = (format!(" ({name}; {} of {total})", done + 1), None);
            }
            Event::Skipped(image) => self.warn(format_args!("skipped {}", image.reason)),
            Event::Warning(warning) => self.warn(warning),
            Event::Downloading { received, total } => {
                let kilobytes = |bytes: u64| (bytes / 1000) as usize;
                self.progress(
                    "Downloading weights",
                    kilobytes(received),
                    total.map_or(0, kilobytes),
                    "kB",
                );
            }
            Event::Reading { done, total } => self.progress(&stage, done, total, ""),
            Event::Diagnosing { done, total } => {
                self.progress("Trying other set-ups", done, total, "")
            }
            Event::Training { step, steps, loss } => {
                self.progress(&stage, step, steps, &format!("steps, loss {loss:.3}"))
            }
            Event::Round(at) => {
                let note = format!("queries, {} of {} seeds broken", at.broken_seeds, at.seeds);
                self.progress("Fuzzing", at.queries, at.budget.unwrap_or(0), &note);
            }
            _ => {}
        }
    }

    /// Moves the bar called `name`, which replaces any other. A `total` of 0 is unknown.
    fn progress(&mut self, name: &str, done: usize, total: usize, note: &str) {
        let is_new = self.bar.take_if(|bar| bar.prefix() != name).is_some();
        let note = harmless(format!("{note}{}", self.item).trim());
        let bar = self.bar.get_or_insert_with(|| new_bar(name, total));
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(note.clone());
        if is_new {
            // What a resumed job starts with says nothing of its pace.
            bar.reset_eta();
        }
        // Many items have too many stages for each to get a first and a last line.
        let is_end = (is_new || done == total) && self.item.is_empty();
        let is_due = is_end || self.last_line.is_none_or(|last| last.elapsed() >= LINE_INTERVAL);
        if is_due && !io::stderr().is_terminal() {
            let total = if total > 0 { format!("/{total}") } else { String::new() };
            let left = (bar.eta() > LINE_INTERVAL)
                .then(|| format!(" ({} left)", HumanDuration(bar.eta())));
            say(format!("{name}: {done}{total} {note}").trim_end().to_owned()
                + &left.unwrap_or_default());
            self.last_line = Some(Instant::now());
        }
    }

    pub(crate) fn warn(&mut self, warning: impl Display) {
        let line = format!("warning: {warning}");
        if self.warnings.insert(line.clone()) {
            match &self.bar {
                Some(bar) => bar.suspend(|| say(line)),
                None => say(line),
            }
        }
    }

    /// Prints on standard output, unless one of the job's files has gone there.
    pub(crate) fn print(mut self, report: &Report, json: bool) -> Result<()> {
        self.bar = None;
        let text =
            if json { format!("{:#}", report.json) } else { harmless(&report.lines.join("\n")) };
        let out: &mut dyn Write =
            if report.took_output { &mut io::stderr() } else { &mut io::stdout() };
        match writeln!(out, "{text}") {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Err(Error::file("standard output", cause))
            }
            _ => Ok(()),
        }
    }
}

fn new_bar(name: &str, total: usize) -> ProgressBar {
    let template = match total {
        0 => "{prefix:<20} {spinner} {human_pos} {msg} ({elapsed})",
        _ => "{prefix:<20} {bar:20} {human_pos}/{human_len} {msg} ({eta} left)",
    };
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    ProgressBar::new(total as u64)
        .with_style(style)
        .with_prefix(name.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
