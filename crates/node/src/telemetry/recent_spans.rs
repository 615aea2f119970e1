//! The latest spans of traced messages, kept in memory for `postroad trace`.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use postroad_model::MessageId;

use super::SpanRecord;

const REMEMBERED_SPANS: usize = 16_384;

#[derive(Default)]
pub(crate) struct RecentSpans(Mutex<VecDeque<Arc<SpanRecord>>>);

impl RecentSpans {
    /// Adds the spans of one commit at once, so that a search never sees a message arrive without
    /// seeing that the same commit refused it.
    pub(super) fn extend(&self, new: Vec<Arc<SpanRecord>>) {
        if new.is_empty() {
            return;
        }
        let mut spans = self.0.lock();
        for record in new {
            if spans.len() == REMEMBERED_SPANS {
                spans.pop_front();
            }
            spans.push_back(record);
        }
    }

    pub(crate) fn of(&self, id: MessageId) -> Vec<Arc<SpanRecord>> {
        self.0.lock().iter().filter(|record| record.id == id).cloned().collect()
    }
}
