//! One pipelined byte stream to a computer.
//!
//! Callers encode their requests into a shared buffer, and one task writes whatever has gathered
//! there and hands out the replies. So a busy session makes few system calls.

mod origin;
mod reply;

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_model::{error, refuse};
use postroad_protocol::{
    Handle, Packet, Read, Reply, Request, RequestId,
    call::{self, Call},
};
use postroad_transport::FrameReader;
use rustc_hash::FxBuildHasher;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot},
    task::AbortHandle,
};

pub use self::origin::on_behalf_of;
use self::reply::{Awaited, Origin, Pending};
pub(crate) use self::reply::{CommitReply, Kept, ReadReply};
use crate::{Error, ErrorKind, Identity, LookupId, Result, limits};

/// The most bytes of unanswered sends. A larger transaction goes alone.
const WINDOW_BYTES: usize = 16 * 1024 * 1024;
/// The most unanswered sends and commits.
pub(crate) const WINDOW_SENDS: usize = 8192;
/// The most unanswered reads and calls. Settling and releasing are bounded by what is held.
const WINDOW_QUESTIONS: usize = limits::WAITS_PER_CONNECTION;
/// What a write buffer shrinks to after a burst.
const IDLE_BUFFER_BYTES: usize = 1024 * 1024;
/// How long closing waits for a computer that does not answer.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) type Incoming = FrameReader<Box<dyn AsyncRead + Send + Unpin>>;
pub(crate) type Outgoing = Box<dyn AsyncWrite + Send + Unpin>;

/// Dropping it ends the stream, on which the computer takes back all that the session held.
pub(crate) struct Session {
    pub(crate) identity: Identity,
    stream: Arc<Stream>,
    numbers: AtomicU64,
    /// Those that the computer may have open.
    readers: Mutex<BTreeSet<Handle>>,
    sends: Arc<Semaphore>,
    questions: Arc<Semaphore>,
    task: AbortHandle,
}

/// What the callers and the task have in common.
#[derive(Default)]
struct Stream {
    state: Mutex<State>,
    unwritten: Notify,
    ended: Notify,
}

#[derive(Default)]
struct State {
    frames: Vec<u8>,
    pending: HashMap<RequestId, Pending, FxBuildHasher>,
    lost: Option<Error>,
}

impl Session {
    /// Takes over a stream whose greeting has been answered.
    pub(crate) fn start(identity: Identity, incoming: Incoming, outgoing: Outgoing) -> Self {
        let stream = Arc::new(Stream::default());
        let mut end = End {
            stream: stream.clone(),
            computer: identity.computer.clone(),
            cause: "the client closed it".to_owned(),
        };
        let task = tokio::spawn(async move {
            end.cause = tokio::select! {
                cause = end.stream.read(incoming) => cause,
                cause = end.stream.write(outgoing) => cause,
            };
            drop(end);
        });
        Self {
            identity,
            stream,
            numbers: AtomicU64::new(1),
            readers: Mutex::default(),
            sends: Arc::new(Semaphore::new(WINDOW_BYTES)),
            questions: Arc::new(Semaphore::new(WINDOW_QUESTIONS)),
            task: task.abort_handle(),
        }
    }

    /// A number that no other request or reader of the session has.
    fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    pub(crate) fn new_reader(&self) -> Handle {
        let handle = self.next_number();
        self.readers.lock().insert(handle);
        handle
    }

    /// Closes a reader, whether or not the answer is awaited.
    pub(crate) fn close_reader(self: &Arc<Self>, handle: Handle) -> Result<Awaited<()>> {
        let (reply, awaited) = oneshot::channel();
        let pending = Pending::Close { reply, session: self.clone(), handle };
        self.write(self.next_number(), [Request::call(&call::Close { handle })], Some(pending))?;
        Ok(Awaited::new(awaited))
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        self.stream.state.lock().lost.clone().map_or(Ok(()), Err)
    }

    pub(crate) async fn ended(&self) {
        let ended = self.stream.ended.notified();
        if self.check_alive().is_ok() {
            ended.await;
        }
    }

    /// Waits until the task has dropped the stream, since the caller may block the runtime next.
    pub(crate) async fn close(self: &Arc<Self>) {
        // Readers first, or what they hold would count as failed attempts.
        let readers = self.readers.lock().clone();
        let closing: Vec<_> =
            readers.into_iter().flat_map(|handle| self.close_reader(handle)).collect();
        // The computer closes them in order, so the last answer stands for all.
        if let Some(last) = closing.into_iter().next_back() {
            let _ = tokio::time::timeout(CLOSE_PATIENCE, last).await;
        }
        self.stream.lose(&self.identity.computer, "the client closed it");
        self.task.abort();
        while !self.task.is_finished() {
            tokio::task::yield_now().await;
        }
    }

    /// Waits until the window has room for sends of this size.
    pub(crate) async fn room_to_send(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        take(&self.sends, bytes.clamp(WINDOW_BYTES / WINDOW_SENDS, WINDOW_BYTES)).await
    }

    /// Writes requests, of which the last commits. `readers` stay open until it is answered.
    pub(crate) fn commit(
        self: &Arc<Self>,
        requests: impl IntoIterator<Item = Request>,
        room: Option<OwnedSemaphorePermit>,
        readers: Vec<Kept>,
    ) -> Result<CommitReply> {
        let (reply, awaited) = oneshot::channel();
        let pending = Pending::Commit { reply, _keep: (self.clone(), room, readers) };
        self.write(self.next_number(), requests, Some(pending))?;
        Ok(Awaited::new(awaited))
    }

    pub(crate) async fn read(self: &Arc<Self>, read: Read) -> Result<ReadReply> {
        let room = take(&self.questions, 1).await?;
        let (id, (reply, awaited)) = (self.next_number(), oneshot::channel());
        let pending =
            Pending::Read { reply, found: reply::Found::new(self.clone(), &read), _room: room };
        self.write(id, [Request::Read(read)], Some(pending))?;
        Ok(ReadReply::new(self.clone(), id, awaited))
    }

    pub(crate) async fn call<C: Call>(&self, call: C) -> Result<C::Answer> {
        let room = take(&self.questions, 1).await?;
        let answer = self.ask_within(origin::request(&call), Some(room))?.await?;
        serde_json::from_slice(&answer).map_err(|cause| {
            error!(
                Protocol,
                "the answer of {} cannot be read ({cause}); use a client of its version",
                self.identity.computer
            )
        })
    }

    /// Writes a release, without waiting for room.
    pub(crate) fn ask(&self, request: Request) -> Result<Awaited<Bytes>> {
        self.ask_within(request, None)
    }

    /// Like `ask`, ignoring the answer. A lost session needs no tidying, so this cannot fail.
    pub(crate) fn tell(&self, request: Request) {
        let _ = self.write(self.next_number(), [request], None);
    }

    fn ask_within(
        &self,
        request: Request,
        room: Option<OwnedSemaphorePermit>,
    ) -> Result<Awaited<Bytes>> {
        let (reply, awaited) = oneshot::channel();
        self.write(
            self.next_number(),
            [request],
            Some(Pending::Answer { reply, pages: Default::default(), _room: room }),
        )?;
        Ok(Awaited::new(awaited))
    }

    /// Queues all of the requests, with nothing between them, or none.
    fn write(
        &self,
        id: RequestId,
        requests: impl IntoIterator<Item = Request>,
        pending: Option<Pending>,
    ) -> Result<()> {
        // Dropping `pending` may take this lock. As an argument it is dropped after the guard.
        let mut state = self.stream.state.lock();
        if let Some(lost) = &state.lost {
            return Err(lost.clone());
        }
        let start = state.frames.len();
        for request in requests {
            let before = state.frames.len();
            (id, request).encode(&mut state.frames);
            let bytes = state.frames.len() - before;
            if bytes > postroad_protocol::MAX_FRAME_BYTES {
                state.frames.truncate(start);
                refuse!(
                    LimitExceeded,
                    "the request takes {bytes} bytes and the limit is {}; do less at a time",
                    postroad_protocol::MAX_FRAME_BYTES
                );
            }
        }
        state.pending.extend(pending.map(|pending| (id, pending)));
        drop(state);
        if start == 0 {
            self.stream.unwritten.notify_one();
        }
        Ok(())
    }
}

impl Origin for Session {
    fn release(&self, handle: Handle, lookups: Vec<LookupId>) {
        self.tell(Request::Release { handle, lookups, aborted: false });
    }

    fn cancel(&self, id: RequestId) {
        let _ = self.write(id, [Request::Cancel], None);
    }

    fn forget_reader(&self, handle: Handle) {
        self.readers.lock().remove(&handle);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn take(window: &Arc<Semaphore>, permits: usize) -> Result<OwnedSemaphorePermit> {
    let room = window.clone().acquire_many_owned(permits as u32).await;
    room.map_err(|_| error!(ServiceUnavailable, "the connection is closed; connect again"))
}

impl Stream {
    /// Returns why the stream ended.
    async fn write(&self, mut outgoing: Outgoing) -> String {
        let mut frames = Vec::new();
        loop {
            self.unwritten.notified().await;
            mem::swap(&mut frames, &mut self.state.lock().frames);
            if let Err(cause) = outgoing.write_all(&frames).await {
                return cause.to_string();
            }
            frames.clear();
            frames.shrink_to(IDLE_BUFFER_BYTES);
        }
    }

    /// Returns why the stream ended.
    async fn read(&self, mut incoming: Incoming) -> String {
        loop {
            match incoming.next::<(RequestId, Reply)>().await {
                Ok(Some((id, reply))) => self.dispatch(id, reply),
                Ok(None) => return "it was closed from the other end".to_owned(),
                Err(error) => return error.message().replace("the connection was lost: ", ""),
            }
        }
    }

    fn dispatch(&self, id: RequestId, reply: Reply) {
        let mut state = self.state.lock();
        match (state.pending.get_mut(&id), reply) {
            (Some(Pending::Read { found, .. }), Reply::Message(message)) => found.push(message),
            (Some(Pending::Answer { pages, .. }), Reply::Page(page)) => pages.add(&page),
            (_, reply) => {
                let pending = state.pending.remove(&id);
                drop(state);
                if let Some(pending) = pending {
                    pending.answer(reply);
                }
            }
        }
    }

    fn lose(&self, computer: &str, cause: &str) {
        let lost = format!("the connection to {computer} was lost ({cause})");
        let unavailable = error!(ServiceUnavailable, "{lost}; check that it runs, and try again");
        let unknown = Error::new(
            ErrorKind::OutcomeUnknown,
            format!(
                "{lost} before it answered, so the request may or may not have taken effect; check before repeating it, or use an idempotency key"
            ),
        );
        let mut state = self.state.lock();
        state.lost.get_or_insert_with(|| unavailable.clone());
        state.frames = Vec::new();
        let pending = mem::take(&mut state.pending);
        drop(state);
        self.ended.notify_waiters();
        for pending in pending.into_values() {
            let commits = matches!(pending, Pending::Commit { .. });
            pending.answer(Reply::Failed(if commits { &unknown } else { &unavailable }.clone()));
        }
    }
}

/// Fails what is unanswered however the task ends, even with its runtime.
struct End {
    stream: Arc<Stream>,
    computer: String,
    cause: String,
}

impl Drop for End {
    fn drop(&mut self) {
        self.stream.lose(&self.computer, &self.cause);
    }
}
