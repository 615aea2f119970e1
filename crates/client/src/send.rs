use std::{
    pin::Pin,
    task::{Context, Poll},
};

use postroad_model::{error, refuse};
use postroad_protocol::{Request, Send};

use crate::{
    Client, Draft, Result, Sent, ToDestinations, limits, names::qualify_send, outbox::Parcel,
    session::CommitReply,
};

impl Client {
    /// Sends a message outside any transaction, and returns once the user's own computer has it
    /// on disk (or in memory, if it is [express](Draft::express)).
    ///
    /// If this is cancelled, the message may be sent all the same.
    pub async fn send(&self, to: impl ToDestinations, draft: impl Into<Draft>) -> Result<Sent> {
        self.submit(to, draft).await?.await
    }

    /// Like [`send`](Self::send), but safe to repeat: if this user has used `key` within a week,
    /// nothing is sent and the first id is returned. If the key was used with other destinations or
    /// content, the error is [`IdempotencyConflict`](crate::ErrorKind::IdempotencyConflict).
    ///
    /// It repeats itself across a [change of leader](crate#replicas), and may then report its own
    /// first attempt as [`repeated`](Sent::repeated).
    ///
    /// If this is cancelled, or its outcome is unknown, call it again with the same key.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, ErrorKind::*};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// let sent = loop {
    ///     match client.send_once("payment 4711", "payments@hq", "12.50 EUR").await {
    ///         Err(error) if matches!(error.kind(), OutcomeUnknown | ServiceUnavailable) => {
    ///             tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    ///         }
    ///         outcome => break outcome?,
    ///     }
    /// };
    /// # Ok(()) }
    /// ```
    pub async fn send_once(
        &self,
        key: impl Into<String>,
        to: impl ToDestinations,
        draft: impl Into<Draft>,
    ) -> Result<Sent> {
        self.submit_once(key, to, draft).await?.await
    }

    /// Begins a send, waiting only while too many are unanswered. Messages are taken in the order
    /// submitted and share their waits for the disk. Each succeeds or fails by itself.
    ///
    /// If this is cancelled, nothing is sent.
    ///
    /// ```no_run
    /// # async fn example(client: postroad_client::Client) -> postroad_client::Result<()> {
    /// let mut pending = Vec::new();
    /// for number in 0..10_000 {
    ///     pending.push(client.submit("readings@hq", format!("reading {number}")).await?);
    /// }
    /// for send in pending {
    ///     println!("{} is safe", send.await?.id);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn submit(
        &self,
        to: impl ToDestinations,
        draft: impl Into<Draft>,
    ) -> Result<PendingSend> {
        self.begin_send(checked_send(to, draft)?, None).await
    }

    /// [`submit`](Self::submit), with the key of [`send_once`](Self::send_once).
    ///
    /// If this is cancelled, nothing is sent.
    pub async fn submit_once(
        &self,
        key: impl Into<String>,
        to: impl ToDestinations,
        draft: impl Into<Draft>,
    ) -> Result<PendingSend> {
        self.begin_send(checked_send(to, draft)?, Some(checked_key(key)?)).await
    }

    async fn begin_send(&self, mut send: Send, key: Option<String>) -> Result<PendingSend> {
        let session = self.sending().await?;
        if let Some(computer) = self.qualifier(&session) {
            qualify_send(&mut send, computer)?;
        }
        let bytes = send.draft.size();
        if self.sessions.may_fail_over(&session) {
            let has_key = key.is_some();
            let parcel = Parcel { requests: vec![Request::Send { send, key }], bytes, has_key };
            // Boxed to keep the future of a lone computer's send small.
            let submit = Box::pin(self.outbox.submit(&self.sessions, session, parcel));
            return submit.await.map(PendingSend);
        }
        let room = session.room_to_send(bytes).await?;
        session.commit([Request::Send { send, key }], Some(room), Vec::new()).map(PendingSend)
    }
}

/// A send that is under way. Await it to learn that the message is safe; dropping it does not
/// stop the send.
#[derive(Debug)]
#[must_use = "only awaiting it tells whether the message was sent"]
pub struct PendingSend(CommitReply);

impl Future for PendingSend {
    type Output = Result<Sent>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|committed| {
            let committed = committed?;
            let id = committed.ids.first().ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "the idempotency key was used for a commit that sent nothing; use a new key"
                )
            })?;
            Ok(Sent::new(*id, committed.repeated, committed.warnings))
        })
    }
}

pub(crate) fn checked_send(to: impl ToDestinations, draft: impl Into<Draft>) -> Result<Send> {
    let send = Send { to: to.to_destinations()?, draft: draft.into() };
    send.draft.check()?;
    Ok(send)
}

pub(crate) fn checked_key(key: impl Into<String>) -> Result<String> {
    let key = key.into();
    if !(1..=limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
        refuse!(
            InvalidArgument,
            "the idempotency key has {} bytes; use from 1 to {}",
            key.len(),
            limits::IDEMPOTENCY_KEY_BYTES
        );
    }
    Ok(key)
}
