//! How a command fails, and the exit status that says so.

use std::{error::Error as _, fmt::Display, io};

use clap::error::ErrorKind as UsageKind;
use postroad_model::{Error, ErrorKind};

use crate::hints::explain;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NoMessage = 3,
    OutcomeUnknown = 4,
}

/// Ends a command early.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    /// The `error` field in JSON.
    pub(crate) code: &'static str,
    /// The cause and the way out. Empty when there is nothing left to say.
    pub(crate) message: String,
    /// Lines for people that follow the message.
    pub(crate) advice: Vec<String>,
}

impl Failure {
    pub(crate) fn new(status: Status, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string(), advice: Vec::new() }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Status::Usage, "usage", shortened(message))
    }

    pub(crate) fn no_message(message: impl Display) -> Self {
        Self::new(Status::NoMessage, ErrorKind::MessageNotFound.code(), message)
    }

    /// A failure of the system, after what was tried: `cannot read FILE`.
    pub(crate) fn io(attempt: impl Display, cause: &io::Error) -> Self {
        io_error(attempt, cause).into()
    }

    /// Stops without a word.
    pub(crate) fn quiet(status: Status) -> Self {
        Self::new(status, "", "")
    }
}

/// Text that may quote an argument, at no more than the length of any other error.
fn shortened(text: impl Display) -> String {
    Error::new(ErrorKind::InvalidArgument, text.to_string()).to_string()
}

pub(crate) fn io_error(attempt: impl Display, cause: &io::Error) -> Error {
    let cause = cause.to_string();
    let words = cause.split(" (os error").next().unwrap_or_default().to_lowercase();
    Error::new(ErrorKind::Io, format!("{attempt}: {words}"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let unknown = error.kind() == ErrorKind::OutcomeUnknown;
        let status = if unknown { Status::OutcomeUnknown } else { Status::Failed };
        Self::new(status, error.kind().code(), explain(&error))
    }
}

impl From<&clap::Error> for Failure {
    fn from(error: &clap::Error) -> Self {
        // A bad name fails alike whether this program or the computer is the first to see it.
        if let Some(own) = error.source().and_then(|source| source.downcast_ref::<Error>()) {
            let flag = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string);
            return match (own.kind(), flag.as_deref().and_then(|flag| flag.split(' ').next())) {
                (ErrorKind::InvalidArgument, Some(flag)) if flag.starts_with('-') => {
                    Self::usage(format!("{flag}: {own}"))
                }
                (ErrorKind::InvalidArgument, _) => Self::usage(own),
                _ => own.clone().into(),
            };
        }
        if error.kind() == UsageKind::DisplayHelpOnMissingArgumentOrSubcommand {
            return Self::usage("a subcommand is missing; --help lists them");
        }
        let text = error.render().to_string();
        // Not at the first blank line, which may be within an argument that it quotes.
        let starts = ["\n\n  tip:", "\n\nUsage:", "\n\nFor more"].map(|start| text.find(start));
        let (message, advice) =
            text.split_at(starts.into_iter().flatten().min().unwrap_or(text.len()));
        let message: Vec<_> =
            message.trim_start_matches("error: ").lines().map(str::trim).collect();
        Self {
            advice: shortened(advice.trim_start_matches('\n')).lines().map(str::to_owned).collect(),
            ..Self::usage(message.join(" "))
        }
    }
}
