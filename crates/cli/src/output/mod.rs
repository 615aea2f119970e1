//! All that commands print: tables and sentences for people, or one JSON object a line.
//!
//! Text passes through [`escape_control`] here, so a command need not think of what users typed.

mod message;
mod progress;
mod table;

use std::{
    borrow::Cow,
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write},
};

use clap::Args;
use postroad_model::{Warning, text::escape_control};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::{
    message::describe,
    progress::Progress,
    table::{Columns, details, span, table},
};
use crate::{
    failure::{Failure, Outcome, Status},
    hints::with_hints,
};

#[derive(Args, Clone, Copy)]
pub(crate) struct Output {
    /// Print one JSON object a line; errors and warnings too, on standard error
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Output {
    /// Prints one result: `item` for programs, `sentence` for people.
    pub(crate) fn done(self, item: &impl Serialize, sentence: impl Display) -> Outcome {
        if self.json { print(&json_line(item)) } else { self.say(sentence) }
    }

    /// Prints a line that only people get.
    pub(crate) fn say(self, line: impl Display) -> Outcome {
        if self.json { Ok(()) } else { print(&format!("{}\n", escape_control(&line.to_string()))) }
    }

    /// Prints a table of some of the items' fields, or `empty` if there are no items.
    pub(crate) fn list(self, items: &[Value], columns: &Columns, empty: &str) -> Outcome {
        match items {
            _ if self.json => print(&items.iter().map(json_line).collect::<String>()),
            [] => self.say(empty),
            _ => print(&table(items, columns)),
        }
    }

    /// Prints every field of one item.
    pub(crate) fn show(self, item: &Value) -> Outcome {
        print(&if self.json { json_line(item) } else { details(item) })
    }

    /// Tells a person at a terminal what the command is waiting for.
    pub(crate) fn hint(self, line: impl Display) {
        if !self.json {
            print_error(&format!("{}\n", escape_control(&line.to_string())));
        }
    }

    /// `computer` says where it arose, when several were asked.
    pub(crate) fn warn(self, warning: &Warning, computer: Option<&str>) {
        let message = with_hints(&warning.message, &warning.hints);
        self.complain("warning", &warning.code, &message, computer);
    }

    pub(crate) fn failure(self, failure: &Failure, computer: Option<&str>) {
        if failure.message.is_empty() {
            return;
        }
        if self.json {
            let tips = failure.advice.iter().filter_map(|line| line.trim().strip_prefix("tip: "));
            let message: Vec<_> = [failure.message.as_str()].into_iter().chain(tips).collect();
            return self.complain("error", failure.code, &message.join("; "), computer);
        }
        self.complain("error", failure.code, &failure.message, computer);
        for line in &failure.advice {
            print_error(&format!("{}\n", escape_control(line)));
        }
    }

    fn complain(self, kind: &str, code: &str, message: &str, computer: Option<&str>) {
        if self.json {
            let mut item = json!({ kind: code, "message": message });
            if let Some(computer) = computer {
                item["computer"] = computer.into();
            }
            print_error(&json_line(&item));
        } else {
            let place = computer.map(|name| format!("{name}: ")).unwrap_or_default();
            print_error(&format!("{kind}: {}\n", escape_control(&format!("{place}{message}"))));
        }
    }

    /// Asks before something that cannot be undone. `action` completes "This will ...", and
    /// `flag` is what says yes where nobody can be asked.
    pub(crate) fn confirm(self, action: impl Display, flag: &str) -> Outcome {
        match self.ask(&format!("This will {action}. Go ahead? [y/N]")).as_deref() {
            Some("y" | "yes") => Ok(()),
            Some(_) => Err(not_confirmed("the answer was not yes, so nothing was changed".into())),
            None => Err(not_confirmed(format!("this would {action}; add {flag} to go ahead"))),
        }
    }

    /// A person's answer, in lower case, or none if nobody can be asked.
    pub(crate) fn ask(self, question: &str) -> Option<String> {
        if self.json || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return None;
        }
        print_error(&format!("{} ", escape_control(question)));
        let mut answer = String::new();
        let _ = io::stdin().read_line(&mut answer);
        Some(answer.trim().to_lowercase())
    }
}

pub(crate) fn not_confirmed(message: String) -> Failure {
    Failure::new(Status::Failed, "not_confirmed", message)
}

/// Writes text that is already escaped to standard output.
pub(crate) fn print(text: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(|e| write_failure(&e))
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn write_failure(cause: &io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::quiet(Status::Done),
        _ => Failure::io("cannot write to standard output", cause),
    }
}

fn print_error(text: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn to_value(item: impl Serialize) -> Value {
    serde_json::to_value(item).expect("printed types have only text as keys")
}

pub(crate) fn json_line(item: &impl Serialize) -> String {
    escape_control_in_json(
        serde_json::to_string(item).expect("printed types have only text as keys"),
    ) + "\n"
}

/// Escapes the characters that JSON allows but that a terminal would act on.
pub(crate) fn escape_control_in_json(json: String) -> String {
    let acts = |c: char| {
        c >= '\x7f' && matches!(escape_control(c.encode_utf8(&mut [0; 4])), Cow::Owned(_))
    };
    if json.bytes().all(|byte| byte < 0x7f) || !json.contains(acts) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if acts(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A number with its noun: `1 message`, `2 messages`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Quotes text, if it needs it, for a command that the user is told to type.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    if text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_cannot_act_on_a_terminal() {
        let item = json!({ "label": "é\u{202E}\u{9B}2J\x1b\x7f\u{2028}" });
        let line = json_line(&item);
        assert_eq!(line, "{\"label\":\"é\\u202e\\u009b2J\\u001b\\u007f\\u2028\"}\n");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), item);
    }
}
