//! The two ways in which a connection ends that hyper does not handle: a caller that stops sending
//! but still listens, and one that goes on sending after it has been answered.

use std::{
    future::{pending, poll_fn},
    io::{self, ErrorKind, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::limits;

/// How every HTTP answer begins. These bytes can be sent before the answer is known, to test
/// whether the caller is still there.
const ANSWER_START: &[u8; 7] = b"HTTP/1.";
/// The milliseconds to wait after sending each of those bytes. Writing to a caller that has hung up
/// fails only once an earlier byte has made the round trip.
const PAUSES: [u64; ANSWER_START.len()] = [1, 10, 50, 250, 1000, 5000, 0];
/// An answer that is ready within this time is sent in one piece.
const PROMPT: Duration = Duration::from_millis(10);

/// A stream that hyper and [`Connection::hung_up`] share, within one task.
pub(crate) struct Connection<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    stream: S,
    /// Since when a request waits for a message, until its answer begins.
    waiting_since: Option<Instant>,
    /// A byte that was read to see whether the input has ended. hyper gets it next.
    read_ahead: Option<u8>,
    /// How much of the coming answer has been sent.
    sent_ahead: usize,
}

impl<S> Clone for Connection<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    pub(crate) fn new(stream: S) -> Self {
        let state = State { stream, waiting_since: None, read_ahead: None, sent_ahead: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn begin_wait(&self) {
        self.0.lock().waiting_since = Some(Instant::now());
    }

    /// Returns if the caller of a waiting request is gone, so that no message is held for it.
    /// Poll it after hyper, each time.
    ///
    /// A caller that has hung up and one that has only stopped sending look the same, until
    /// something is written to them.
    pub(crate) async fn hung_up(&self) {
        let Ok(since) = poll_fn(|context| self.0.lock().poll_end_of_input(context)).await else {
            return;
        };
        sleep_until(since + PROMPT).await;
        for pause in PAUSES {
            if poll_fn(|context| self.0.lock().poll_send_ahead(context)).await.is_err() {
                return;
            }
            sleep(Duration::from_millis(pause)).await;
        }
        pending().await
    }

    /// Discards what the caller still sends. Closing a socket with unread input resets it, and a
    /// caller that reads only once it has sent everything would never see its answer.
    pub(crate) async fn close(mut self) {
        let drain = async {
            let _ = self.shutdown().await;
            let (mut rest, mut unwanted) = (self.take(limits::DRAIN_BYTES), vec![0; 16 << 10]);
            while let Ok(Ok(1..)) = timeout(limits::DRAIN_PAUSE, rest.read(&mut unwanted)).await {}
        };
        let _ = timeout(limits::DRAIN, drain).await;
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> State<S> {
    /// Ready once the caller of a waiting request has stopped sending. Tells when the wait began.
    fn poll_end_of_input(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Instant>> {
        let (Some(since), None) = (self.waiting_since, self.read_ahead) else {
            return Poll::Pending;
        };
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        match ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer)) {
            // TLS takes a half-close for an error unless it is announced.
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Poll::Ready(Err(cause)),
            _ if buffer.filled().is_empty() => Poll::Ready(Ok(since)),
            _ => {
                self.read_ahead = Some(byte[0]);
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn poll_send_ahead(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.waiting_since.is_some() {
            let next = &ANSWER_START[self.sent_ahead..][..1];
            self.sent_ahead += ready!(Pin::new(&mut self.stream).poll_write(context, next))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Connection<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut state = self.0.lock();
        let Some(byte) = state.read_ahead.take_if(|_| buffer.remaining() > 0) else {
            return Pin::new(&mut state.stream).poll_read(context, buffer);
        };
        buffer.put_slice(&[byte]);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Connection<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut state = self.0.lock();
        state.waiting_since = None;
        if state.sent_ahead == 0 {
            return Pin::new(&mut state.stream).poll_write_vectored(context, slices);
        }
        let skipped = state.sent_ahead.min(slices.iter().map(|slice| slice.len()).sum());
        state.sent_ahead -= skipped;
        Poll::Ready(Ok(skipped))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_shutdown(context)
    }
}
