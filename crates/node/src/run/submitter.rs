//! How a session or a link gives proposals to the writer, once plugins have seen them.

use std::sync::Arc;

use postroad_core::{
    View,
    inquiry::Answers,
    ledger::{Proposal, ask_ahead},
};
use postroad_model::Result;
use postroad_plugin::Patience;
use tokio::sync::OwnedSemaphorePermit;

use super::handles::{Latest, Writer};
use crate::plugins::Asker;

/// For one session or link.
pub(crate) struct Submitter {
    pub(crate) writer: Writer,
    pub(crate) asker: Arc<Asker>,
    views: Latest<View>,
    /// Each of its jobs that may be held for plugins has a clone.
    held: Arc<()>,
}

/// Keep it until the proposals are decided.
pub(crate) struct Room {
    _permit: OwnedSemaphorePermit,
    _held: Option<Arc<()>>,
}

impl Submitter {
    pub(crate) fn new(writer: Writer, asker: Arc<Asker>, views: Latest<View>) -> Self {
        Self { writer, asker, views, held: Arc::default() }
    }

    /// Asks the plugins what they can answer quickly, and waits for room. The pipeline has them asked
    /// the rest, so that the caller can go on reading.
    pub(crate) async fn prepare(
        &self,
        proposals: Vec<Proposal>,
        bytes: usize,
    ) -> Result<(Vec<Proposal>, Vec<Answers>, Room)> {
        let (interests, count) = (self.asker.interests(), proposals.len());
        let (proposals, answers, is_answered) =
            if proposals.iter().any(|it| it.may_concern(interests)) {
                let view = self.views.get();
                let asking = self.asker.once(Patience::Brief, move |sitting| {
                    let answers =
                        ask_ahead(&proposals, sitting, (&view, &sitting.state), sitting.wall);
                    let is_answered = answers.iter().filter(|it| it.are_given()).count() == count;
                    (proposals, answers, is_answered)
                });
                asking.await?
            } else {
                (proposals, Vec::new(), true)
            };
        let bytes = bytes + answers.iter().map(Answers::size).sum::<usize>();
        let may_wait = !is_answered || Arc::strong_count(&self.held) > 1;
        let permit = match may_wait {
            true => self.writer.room_to_wait(count, bytes).await,
            false => self.writer.room(count, bytes).await,
        };
        let held = (!is_answered).then(|| self.held.clone());
        Ok((proposals, answers, Room { _permit: permit, _held: held }))
    }
}
