//! How much of what was written to a socket is still unread. `FIONREAD` tells that only to the
//! reading end, so the kernel is asked as `ss` asks it; see sock_diag(7).

use std::{
    fs::File,
    io::{self, Read},
    net::{IpAddr, SocketAddr},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

use socket2::{Domain, Type};

const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const HEADER_BYTES: usize = 16;
const AF_UNIX: u8 = 1;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const IPPROTO_TCP: u8 = 6;
const TCP_LISTEN: u8 = 10;
const UDIAG_SHOW_RQLEN: u32 = 0x10;
const UNIX_DIAG_RQLEN: u16 = 4;
/// In a request's mask of states it means all of them, and as its cookie it means none.
const ANY: [u8; 4] = [0xFF; 4];

/// The writing end of a Unix or TCP connection.
pub(super) struct Socket {
    socket: socket2::Socket,
    kernel: socket2::Socket,
    own: End,
    /// The other end of a TCP connection, if it is on this machine. Of one elsewhere, all that can
    /// be known is what its machine has acknowledged.
    peer: Option<End>,
    failed: bool,
}

#[derive(Clone, Copy)]
enum End {
    Unix { inode: u32 },
    Tcp { from: SocketAddr, to: SocketAddr },
}

/// The bytes that wait in one end.
struct Queues {
    incoming: u64,
    outgoing: u64,
}

impl Socket {
    pub(super) fn new(file: &File) -> io::Result<Self> {
        let socket = socket2::Socket::from(OwnedFd::from(file.try_clone()?));
        let kernel = socket2::Socket::new(
            Domain::from(AF_NETLINK),
            Type::DGRAM,
            Some(NETLINK_SOCK_DIAG.into()),
        )?;
        let (own, peer) = match socket.local_addr()?.as_socket() {
            None => (End::Unix { inode: file.metadata()?.ino() as u32 }, None),
            Some(from) => {
                // One that has been reset has no peer, and is found closed at the first write.
                let to = socket.peer_addr().ok().and_then(|to| to.as_socket()).unwrap_or(from);
                (End::Tcp { from, to }, Some(End::Tcp { from: to, to: from }))
            }
        };
        let connected = socket.peer_addr().is_ok();
        if connected && own.queues(&kernel)?.is_none() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let peer = peer.filter(|peer| matches!(peer.queues(&kernel), Ok(Some(_))));
        Ok(Self { socket, kernel, own, peer, failed: false })
    }

    /// A write has failed, and so has used up the error that [`unread`](Self::unread) looks for.
    pub(super) fn give_up(&mut self) {
        self.failed = true;
    }

    /// At least as many bytes as are unread; none if that cannot be told any more.
    pub(super) fn unread(&mut self) -> io::Result<Option<u64>> {
        // In the order in which bytes travel, so that none slips past both counts.
        let outgoing = self.own.queues(&self.kernel)?.map(|own| own.outgoing);
        let incoming = match self.peer {
            Some(peer) => peer.queues(&self.kernel)?.map(|peer| peer.incoming),
            None => Some(0),
        };
        // A reader that leaves bytes unread empties the queues too, but first resets the connection.
        self.failed |= self.socket.take_error()?.is_some();
        Ok(outgoing.zip(incoming).map(|(own, peer)| own + peer).filter(|_| !self.failed))
    }
}

impl End {
    /// None if the kernel has no such socket.
    fn queues(self, mut kernel: &socket2::Socket) -> io::Result<Option<Queues>> {
        let request = self.request();
        let length = ((HEADER_BYTES + request.len()) as u32).to_ne_bytes();
        let (kind, flags) = (SOCK_DIAG_BY_FAMILY.to_ne_bytes(), NLM_F_REQUEST.to_ne_bytes());
        kernel.send(&[&length[..], &kind, &flags, &[0; 8], &request].concat())?;
        let mut answer = [0; 1024];
        let length = kernel.read(&mut answer)?;
        if length < HEADER_BYTES || answer[4..6] != kind {
            return Ok(None);
        }
        let found = &answer[HEADER_BYTES..];
        // Where the two counts are: in `unix_diag_msg`'s first attribute, or in `inet_diag_msg`.
        let counts = match self {
            Self::Unix { .. } if found[18..20] == UNIX_DIAG_RQLEN.to_ne_bytes() => 20,
            Self::Tcp { .. } if found[1] != TCP_LISTEN => 56,
            _ => return Ok(None),
        };
        let count = |at: usize| u32::from_ne_bytes(std::array::from_fn(|i| found[at + i])).into();
        Ok(Some(Queues { incoming: count(counts), outgoing: count(counts + 4) }))
    }

    /// A `unix_diag_req` or an `inet_diag_req_v2`.
    fn request(self) -> Vec<u8> {
        match self {
            Self::Unix { inode } => {
                let show = UDIAG_SHOW_RQLEN.to_ne_bytes();
                [[AF_UNIX, 0, 0, 0], ANY, inode.to_ne_bytes(), show, ANY, ANY].concat()
            }
            Self::Tcp { from, to } => {
                let family = if from.is_ipv4() { AF_INET } else { AF_INET6 };
                let ports = [from, to].map(|end| end.port().to_be_bytes()).concat();
                let addresses = [from, to].map(|end| address(end.ip())).concat();
                [&[family, IPPROTO_TCP, 0, 0][..], &ANY, &ports, &addresses, &[0; 4], &ANY, &ANY]
                    .concat()
            }
        }
    }
}

fn address(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    }
}
