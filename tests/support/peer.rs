//! A computer's end of a link, worked by hand.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use postroad_model::{Class, ComputerId, Draft, MessageId, Result, Timestamp, internal::Envelope};
use postroad_node::{DataDirectory, Keyring, Start};
use postroad_protocol::{
    Effort, Features, LinkHello, LinkPacket, MAX_FRAME_BYTES, Packet, PartialDocument,
    PriorityStream, Series, Signed, Stamp, Summary, Transfer, TransferAnswer, Trip,
};
use postroad_transport::{UdpEndpoint, explain, read_one, write_one};
use quinn::{Connection, RecvStream, SendStream};
use tokio::time::timeout;

use super::{Computer, PATIENCE};

/// Speaks the protocol by hand, with the keys of a computer that is not running.
pub(crate) struct Impostor {
    pub(crate) keyring: Keyring,
    pub(crate) endpoint: UdpEndpoint,
}

pub(crate) struct Link {
    pub(crate) connection: Connection,
    pub(crate) control: (SendStream, RecvStream),
    pub(crate) directory: (SendStream, RecvStream),
    pub(crate) sent: u64,
}

pub(crate) fn id_of(computer: &Computer) -> ComputerId {
    computer.one("computer show")["id"].as_str().unwrap().parse().unwrap()
}

impl Impostor {
    pub(crate) fn new(computer: &Computer) -> Self {
        Self::at(computer, (Ipv4Addr::LOCALHOST, 0).into())
    }

    pub(crate) fn at(computer: &Computer, listen: SocketAddr) -> Self {
        let directory = DataDirectory::lock(computer.data()).unwrap();
        let start = Start::Join(computer.path("invite"));
        let (keyring, _) = Keyring::establish(&directory, None, &start, listen).unwrap();
        Self { endpoint: keyring.tls().endpoint(listen, b"impostor").unwrap(), keyring }
    }

    pub(crate) async fn dial(&self, to: &Computer) -> Result<Connection> {
        self.keyring
            .tls()
            .dial(&self.endpoint, &to.quic().to_string(), id_of(to), Effort::FULL)
            .await
    }

    pub(crate) async fn link(&self, to: &Computer) -> Link {
        let connection = self.dial(to).await.unwrap();
        let mut control = connection.open_bi().await.unwrap();
        let hello = LinkHello {
            tenure: None,
            epoch: 1,
            features: Features::of_this_release(),
            terms: Default::default(),
        };
        for packet in [LinkPacket::Hello(hello), LinkPacket::Summary(Summary::default())] {
            write_one(&mut control.0, &packet).await.unwrap();
        }
        let mut directory = connection.open_bi().await.unwrap();
        write_one(&mut directory.0, &LinkPacket::DirectoryStream).await.unwrap();
        read_one::<LinkPacket>(&mut control.1, MAX_FRAME_BYTES).await.unwrap();
        Link { connection, control, directory, sent: 0 }
    }

    /// A message that is all it claims to be.
    pub(crate) fn message(&self, destination: &str, text: &str) -> Envelope {
        let me = self.keyring.member();
        Envelope {
            id: MessageId { computer: me.id, counter: 1 },
            class: Class::NORMAL,
            draft: Draft::from(text),
            destination: destination.parse().unwrap(),
            destination_list: None,
            source: me.id,
            source_name: me.name.clone(),
            sender: format!("admin@{}", me.name).parse().unwrap(),
            on_behalf_of: None,
            reason: None,
            sent_at: Timestamp::default(),
            transaction: None,
            report_queue: None,
            sealed: false,
            signature: None,
        }
    }
}

impl Link {
    /// Returns once the other side has dealt with the message.
    pub(crate) async fn transfer(&mut self, envelope: Envelope, trip: Trip) {
        self.sent += 1;
        let transfer = Transfer {
            stamp: Stamp { series: Series { epoch: 1, outgoing: 1 }, number: self.sent },
            floor: 0,
            round: 0,
            time_to_reach_queue: None,
            delay: None,
            omits_body: false,
            time_to_be_received: None,
            trip,
            envelope: Arc::new(envelope),
        };
        let mut stream = self.connection.open_uni().await.unwrap();
        write_one(&mut stream, &PriorityStream).await.unwrap();
        write_one(&mut stream, &LinkPacket::Transfer(transfer)).await.unwrap();
        loop {
            let packet = read_one(&mut self.control.1, MAX_FRAME_BYTES).await.unwrap();
            if let LinkPacket::Answers(answers) = packet {
                return assert!(
                    matches!(answers[..], [TransferAnswer::Accepted { .. }]),
                    "{answers:?}"
                );
            }
        }
    }

    /// The next directory document that the other side sends whole.
    pub(crate) async fn next_document(&mut self) -> Signed {
        let mut partial = PartialDocument::default();
        loop {
            let packet = timeout(PATIENCE, read_one(&mut self.directory.1, MAX_FRAME_BYTES)).await;
            if let LinkPacket::Document(part) = packet.unwrap().unwrap()
                && let Some(signed) = partial.add(part)
            {
                return signed;
            }
        }
    }

    /// The next message that the other side passes on.
    pub(crate) async fn intercept(&self) -> (Transfer, RecvStream) {
        let mut stream = timeout(PATIENCE, self.connection.accept_uni()).await.unwrap().unwrap();
        read_one::<PriorityStream>(&mut stream, MAX_FRAME_BYTES).await.unwrap();
        let mut first = None;
        match read_one(&mut stream, MAX_FRAME_BYTES).await.unwrap() {
            LinkPacket::Bundle(bundle) => {
                bundle.read(|_, transfer| _ = first.get_or_insert(transfer.unwrap())).unwrap();
                (first.unwrap(), stream)
            }
            other => panic!("{other:?}"),
        }
    }
}

pub(crate) async fn farewell(connection: &Connection) -> String {
    explain(&timeout(PATIENCE, connection.closed()).await.unwrap())
}

pub(crate) fn bytes(packet: &impl Packet) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.encode(&mut bytes);
    bytes
}

/// A frame of link protocol 2.
pub(crate) fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes()[..], &[kind, 2], payload].concat()
}
