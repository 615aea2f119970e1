//! The latest steps of traced messages, kept in memory for `postroad trace`.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use postroad_model::MessageId;

use super::SpanRecord;

const REMEMBERED_STEPS: usize = 16_384;

#[derive(Default)]
pub(crate) struct RecentSpans(Mutex<VecDeque<Arc<SpanRecord>>>);

impl RecentSpans {
    /// Adds the steps of one commit at once, so that no arrival is seen without its refusal.
    pub(super) fn extend(&self, new: Vec<Arc<SpanRecord>>) {
        if new.is_empty() {
            return;
        }
        let mut steps = self.0.lock();
        for step in new {
            if steps.len() == REMEMBERED_STEPS {
                steps.pop_front();
            }
            steps.push_back(step);
        }
    }

    pub(crate) fn of(&self, id: MessageId) -> Vec<Arc<SpanRecord>> {
        self.0.lock().iter().filter(|step| step.id == id).cloned().collect()
    }
}
