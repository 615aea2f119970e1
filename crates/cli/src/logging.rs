//! The log on standard error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use postroad_model::text::escape_control;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::output::{Output, escape_control_in_json};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// For a command that may have to migrate a store, which someone who is watching should hear of.
pub(crate) fn show_on_terminal(output: Output) {
    if !output.json && io::stderr().is_terminal() {
        start(LogLevel::Info, LogFormat::Text);
    }
}

pub(crate) fn start(level: LogLevel, format: LogFormat) {
    let (own, libraries) = match level {
        LogLevel::Error => (LevelFilter::ERROR, LevelFilter::ERROR),
        LogLevel::Warn => (LevelFilter::WARN, LevelFilter::ERROR),
        LogLevel::Info => (LevelFilter::INFO, LevelFilter::ERROR),
        LogLevel::Debug => (LevelFilter::DEBUG, LevelFilter::INFO),
        LogLevel::Trace => (LevelFilter::TRACE, LevelFilter::DEBUG),
    };
    // The engine logs each failed call to a replica as an error. The replica says that once.
    let engine = if libraries == LevelFilter::ERROR { LevelFilter::OFF } else { libraries };
    let filter = Targets::new().with_target("postroad", own).with_target("openraft", engine);
    let filter = filter.with_default(libraries);
    let lines =
        fmt::layer().with_ansi(false).log_internal_errors(false).with_writer(move || Line(format));
    let lines = match format {
        LogFormat::Text => lines.with_target(false).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Gets each event in one write, and keeps it to one line whatever users' text is in it.
struct Line(LogFormat);

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let line = match self.0 {
            LogFormat::Text => escape_control(text).into_owned(),
            LogFormat::Json => escape_control_in_json(text.to_owned()),
        };
        io::stderr().write_all((line + "\n").as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
