//! The notices that the open batch owes to other computers. They leave together when it closes.

use std::collections::{BTreeMap, VecDeque};

use crate::{Notice, records};

/// A message of notices is closed once it has this size.
const MESSAGE_BYTES: usize = 256 << 10;

/// By the name of the computer that they are for.
#[derive(Debug, Default)]
pub(crate) struct Notices(BTreeMap<String, VecDeque<Notice>>);

impl Notices {
    /// Adds a notice, unless it only repeats the last one.
    pub(crate) fn push(&mut self, computer: &str, notice: Notice) {
        let notices = self.0.entry(computer.to_owned()).or_default();
        if notices.back() != Some(&notice) {
            notices.push_back(notice);
        }
    }

    pub(crate) fn push_front(&mut self, computer: String, notice: Notice) {
        self.0.entry(computer).or_default().push_front(notice);
    }

    /// Empties this into the bodies of messages, each with the name of its computer.
    pub(crate) fn drain(&mut self) -> Vec<(String, Vec<u8>)> {
        let mut messages = Vec::new();
        for (computer, notices) in std::mem::take(&mut self.0) {
            let mut body = Vec::new();
            for notice in &notices {
                body.extend(records::encode(notice));
                body.push(b'\n');
                if body.len() >= MESSAGE_BYTES {
                    messages.push((computer.clone(), std::mem::take(&mut body)));
                }
            }
            messages.extend((!body.is_empty()).then_some((computer, body)));
        }
        messages
    }
}
