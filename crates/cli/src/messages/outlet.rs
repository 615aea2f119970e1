//! Standard output, and how much of it has reached the other end.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    time::Duration,
};

use postroad_client::Warning;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::socket::Socket;
use crate::output::Output;

/// What a pipe that has room takes whole and at once: `PIPE_BUF`.
const PIECE_BYTES: usize = 4096;

/// Standard output without a buffer.
pub(super) struct Outlet {
    file: File,
    kind: Kind,
    written: u64,
    taken: u64,
    closed: bool,
}

enum Kind {
    File,
    Pipe,
    Socket(Socket),
    /// A terminal, or anything else that tells nothing of its reader.
    Other,
}

impl Outlet {
    pub(super) fn open(output: Output) -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let kind = match file.metadata()?.file_type() {
            found if found.is_file() => Kind::File,
            found if found.is_fifo() => Kind::Pipe,
            found if found.is_socket() => Socket::new(&file).map_or_else(
                |cause| {
                    let message = format!(
                        "the kernel does not tell what is read from this socket ({cause}), so a message counts as read once it is written; use a pipe instead"
                    );
                    output.warn(&Warning::new("unwatched_socket", message), None);
                    Kind::Other
                },
                Kind::Socket,
            ),
            _ => Kind::Other,
        };
        Ok(Self { file, kind, written: 0, taken: 0, closed: false })
    }

    /// Whether what is written waits for a program to read it.
    pub(super) fn has_reader(&self) -> bool {
        matches!(self.kind, Kind::Pipe | Kind::Socket(_))
    }

    /// Whether the reader has been seen to leave.
    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// Writes the start of `bytes`, and tells how much: nothing if there is no room in time.
    pub(super) fn write(&mut self, mut bytes: &[u8], patience: Duration) -> io::Result<usize> {
        if self.has_reader() {
            if !self.wait_for(PollFlags::OUT, patience)? || self.closed {
                return Ok(0);
            }
            bytes = &bytes[..bytes.len().min(PIECE_BYTES)];
        }
        match self.file.write(bytes) {
            Ok(count) => {
                self.written += count as u64;
                Ok(count)
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Ok(0),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                self.wait_for(PollFlags::OUT, patience).map(|_| 0)
            }
            Err(cause) => {
                if let Kind::Socket(socket) = &mut self.kind {
                    socket.give_up();
                }
                self.closed = matches!(
                    cause.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                );
                if self.closed { Ok(0) } else { Err(cause) }
            }
        }
    }

    /// Sleeps, unless the reader leaves.
    pub(super) fn pause(&mut self, time: Duration) -> io::Result<()> {
        self.wait_for(PollFlags::empty(), time).map(drop)
    }

    /// How many of the bytes written are surely with the reader, or on the file's disk.
    pub(super) fn taken(&mut self) -> io::Result<u64> {
        if self.taken < self.written {
            let unread = match &mut self.kind {
                Kind::File => self.file.sync_data().map(|()| 0)?,
                // A pipe keeps its bytes when its reader leaves.
                Kind::Pipe => rustix::io::ioctl_fionread(&self.file)?,
                Kind::Socket(socket) => socket.unread()?.unwrap_or(self.written),
                Kind::Other => 0,
            };
            self.taken = self.taken.max(self.written.saturating_sub(unread));
        }
        Ok(self.taken)
    }

    fn wait_for(&mut self, wanted: PollFlags, time: Duration) -> io::Result<bool> {
        let time = Timespec::try_from(time).map_err(io::Error::other)?;
        let mut watched = [PollFd::new(&self.file, wanted)];
        match poll(&mut watched, Some(&time)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        let happened = watched[0].revents();
        self.closed |= happened.intersects(PollFlags::ERR | PollFlags::HUP);
        Ok(happened.intersects(wanted))
    }
}
