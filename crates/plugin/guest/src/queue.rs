//! The name of a queue, as a setting.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::{computer, host};

/// A queue that can be sent to, in its usual spelling, like `hq\private$\orders` for `orders@hq`.
/// It need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Queue(String);

impl Queue {
    /// Whether its name leaves out the computer, and so means a different queue on each.
    pub fn is_relative(&self) -> bool {
        self.0.starts_with(r".\")
    }

    /// Whether its name is that of a queue on another computer.
    pub fn is_remote(&self) -> bool {
        // A format name, like `PRIVATE=guid\0000000d`, does not tell.
        self.0.split_once('\\').is_some_and(|(on, _)| {
            on != "." && !on.contains('=') && !on.eq_ignore_ascii_case(&computer())
        })
    }

    /// Its name with the computer, as `Message::destination` has it, but for case.
    pub fn full_name(&self) -> String {
        with_computer(self.0.clone())
    }
}

pub(crate) fn with_computer(queue: String) -> String {
    if queue.starts_with(r".\") { computer() + &queue[1..] } else { queue }
}

impl FromStr for Queue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        host::queue_name(text).map(Self)
    }
}

impl TryFrom<String> for Queue {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl AsRef<str> for Queue {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
