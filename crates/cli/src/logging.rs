//! The log on standard error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use postroad_model::text::escape_control;
use postroad_node::AUDIT_LOG_TARGET;
use serde_json::{Map, Value};
use tracing::{Metadata, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{self, MakeWriter},
    prelude::*,
};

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
    let lines = fmt::layer().with_ansi(false).log_internal_errors(false).with_writer(format);
    let lines = match format {
        LogFormat::Text => lines.with_target(false).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Gets each event in one write, and keeps it to one line whatever users' text is in it.
pub(crate) struct Line {
    format: LogFormat,
    is_audit: bool,
}

impl MakeWriter<'_> for LogFormat {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line { format: *self, is_audit: false }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line { format: *self, is_audit: event.target() == AUDIT_LOG_TARGET }
    }
}

/// Makes the fields of an audit record those of its event, which has it as text in its message.
fn with_record_fields(event: &str) -> Option<String> {
    let mut event: Map<String, Value> = serde_json::from_str(event).ok()?;
    let message = event.insert("message".into(), "audit".into())?;
    let record = message.as_str()?.strip_prefix("audit ")?;
    event.extend(serde_json::from_str::<Map<String, Value>>(record).ok()?);
    // The record's `target` has replaced the event's.
    Some(Value::Object(event).to_string())
}

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let line = match (self.format, self.is_audit) {
            (LogFormat::Text, false) => escape_control(text).into_owned(),
            (LogFormat::Json, true) => {
                escape_control_in_json(with_record_fields(text).unwrap_or_else(|| text.to_owned()))
            }
            _ => escape_control_in_json(text.to_owned()),
        };
        io::stderr().write_all((line + "\n").as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
