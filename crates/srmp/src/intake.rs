//! Handing messages to the computer, and seeing that their streams get receipts.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use postroad_client::{
    ComputerId, Result, User,
    front_door::{Computer, Fate, Imported},
};
use postroad_model::text;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    courier::Courier,
    hosts::Address,
    letter::{InStream, Letter},
    receipt::{Note, StreamReceipt},
    stalls::Stalls,
};

/// The least time between two warnings, since anyone who can connect can cause one.
const WARNING_PAUSE: Duration = Duration::from_secs(1);
/// The least time between two look-ups of the listed hosts, for the same reason.
const LOOKUP_PAUSE: Duration = Duration::from_secs(20);

pub(crate) struct Intake {
    computer: Arc<dyn Computer>,
    computer_id: ComputerId,
    /// The user `srmp`, who stands for every sender.
    user: User,
    courier: Arc<Courier>,
    /// Ends the tasks that post the receipts of streams.
    stop: CancellationToken,
    stalls: Mutex<Stalls>,
    warned_at: Mutex<Option<Instant>>,
    /// The listed host at each address. Only a stream's first message says where receipts go, so if
    /// that was lost, the sender's address decides.
    senders: Mutex<HashMap<IpAddr, String>>,
    looked_up_at: Mutex<Option<Instant>>,
}

impl Intake {
    pub(crate) fn new(
        computer: Arc<dyn Computer>,
        computer_id: ComputerId,
        user: User,
        courier: Arc<Courier>,
        stop: CancellationToken,
    ) -> Self {
        let (stalls, warned_at, senders, looked_up_at) = Default::default();
        Self {
            computer,
            computer_id,
            user,
            courier,
            stop,
            stalls,
            warned_at,
            senders,
            looked_up_at,
        }
    }

    /// Returns once the outcome is on disk. It is no error that a message is a duplicate, is out of
    /// order, or comes after its stream has skipped it.
    pub(crate) async fn import(&self, peer: IpAddr, letter: Letter) -> Result<()> {
        let Imported { fate, progress } = match &letter.stream {
            Some(stream) => self.import_in_stream(peer, &letter, stream).await?,
            None => self.computer.import(&self.user, letter.import(None)).await?,
        };
        if !matches!(fate, Fate::Refused(_)) && !letter.warnings.is_empty() {
            self.warn(peer, &letter.warnings.join("; "));
        }
        if let Some(InStream { sequenced, id, .. }) = letter.stream {
            let receipt = StreamReceipt::new(letter.url, sequenced.stream, &progress);
            if receipt.as_ref().is_none_or(|receipt| receipt.note.receipts_to.is_none()) {
                self.look_up_senders().await;
            }
            if fate == Fate::OutOfOrder {
                let position = sequenced.position;
                self.warn(peer, &format!(
                    "message {position} of the stream {id} is out of order, so it did not enter its queue and gets no receipt yet"
                ));
            }
            let from = self.computer_id;
            let confirm = |receipt| self.courier.clone().confirm(from, sequenced.producer, receipt);
            if let Some(task) = receipt.and_then(confirm) {
                tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
            }
        }
        match fate {
            Fate::Refused(error) => Err(error),
            _ => Ok(()),
        }
    }

    /// What is imported depends on where the stream stands, so this goes round again if another
    /// request has moved the stream meanwhile.
    async fn import_in_stream(
        &self,
        peer: IpAddr,
        letter: &Letter,
        stream: &InStream,
    ) -> Result<Imported> {
        let mut progress = self.computer.progress(&self.user, &stream.sequenced.producer).await?;
        loop {
            let receipts_to = (stream.receipts_to.clone())
                .or_else(|| Note::of(&progress).receipts_to)
                .or_else(|| self.usual_address(peer, &letter.url));
            let note = Note { stream_id: stream.id.clone(), receipts_to };
            let sequenced =
                self.stalls.lock().prepare(stream, &letter.base.queue, progress, Instant::now())?;
            let import = letter.import(Some((sequenced, note)));
            let imported = self.computer.import(&self.user, import).await?;
            match imported.fate {
                Fate::Unexpected => progress = imported.progress,
                Fate::OutOfOrder => {
                    self.stalls.lock().count(&stream.sequenced, &imported.progress, Instant::now());
                    return Ok(imported);
                }
                _ => return Ok(imported),
            }
        }
    }

    /// Where the sender at `peer` gets receipts unless it is set up otherwise.
    fn usual_address(&self, peer: IpAddr, queue: &str) -> Option<Address> {
        self.courier.hosts.order_queue(self.senders.lock().get(&peer.to_canonical())?, queue)
    }

    async fn look_up_senders(&self) {
        {
            let mut looked_up_at = self.looked_up_at.lock();
            if looked_up_at.is_some_and(|at| at.elapsed() < LOOKUP_PAUSE) {
                return;
            }
            *looked_up_at = Some(Instant::now());
        }
        let senders = self.courier.hosts.by_address().await;
        *self.senders.lock() = senders;
    }

    pub(crate) fn warn(&self, peer: IpAddr, warning: &str) {
        let (mut warned_at, warning) = (self.warned_at.lock(), text::escape_control(warning));
        if warned_at.is_some_and(|at| at.elapsed() < WARNING_PAUSE) {
            return tracing::debug!("SRMP from {peer}: {warning}");
        }
        *warned_at = Some(Instant::now());
        tracing::warn!("SRMP from {peer}: {warning}");
    }
}
