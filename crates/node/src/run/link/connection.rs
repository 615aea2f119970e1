//! Taking a connection from its handshake to its end.

use std::{convert::Infallible, sync::Arc, time::Duration};

use postroad_core::cluster::{self, ControlStream, Ending, Greeting};
use postroad_model::{Error, Result, Transport, error};
use postroad_protocol::{Features, LinkPacket, MAX_FRAME_BYTES};
use postroad_transport::{FrameReader, Member, lost, trust, while_moving};
use quinn::{Connection, ConnectionError};

use super::{
    control,
    handle::{Link, Outboxes, Stage},
    linker::Linker,
    transfers,
};
use crate::{identity::signing, run::handles::ComputerMessage};

/// Counted from the last byte that moved, and a slow line has longer.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs a link that a member has dialled.
pub(crate) async fn accept(
    linker: Arc<Linker>,
    connection: Connection,
    member: Member,
    transport: Transport,
) {
    run(&linker, connection, &member, transport, false).await;
}

pub(super) async fn run(
    linker: &Linker,
    connection: Connection,
    member: &Member,
    transport: Transport,
    dialled: bool,
) {
    let (link, outboxes) = linker.links.add(signing::peer(member), connection, transport);
    link.line.keep_to(linker.terms);
    // The control stream is kept until the connection is closed, or the peer could see the stream
    // end before it hears the reason.
    let mut stream = None;
    let Err(error) = tokio::select! {
        ended = serve(linker, &link, &mut stream, outboxes, dialled) => ended,
        cause = link.connection.closed() => Err(lost(cause)),
        silence = link.line.watch() => Err(silence),
    };
    let ending = end(&link, error);
    tracing::debug!("a connection with {} has ended: {}", member.name, ending.reason);
    linker.links.remove(&link);
    linker.mailboxes.tell_computer(ComputerMessage::Closed(describe(&link, dialled), ending));
}

async fn serve(
    linker: &Linker,
    link: &Arc<Link>,
    stream: &mut Option<control::Stream>,
    outboxes: Outboxes,
    dialled: bool,
) -> Result<Infallible> {
    let greeting = async {
        let stream = stream.insert(open(&link.connection, dialled).await?);
        greet(linker, link, stream, dialled)
            .await
            .map(|(rules, directory)| (rules, stream, directory))
    };
    let (rules, stream, directory) =
        while_moving(&link.connection, HELLO_TIMEOUT, greeting).await.ok_or_else(|| {
            error!(ComputerUnreachable, "it sent no hello within {} s", HELLO_TIMEOUT.as_secs())
        })??;
    trust(&link.connection);
    if link.has(Features::TUNNELS) {
        linker.new_links.send(link.line.clone()).ok();
    }
    tokio::select! {
        ended = control::run(linker, link, rules, stream, directory, outboxes.control) => ended,
        ended = transfers::run(linker, link, outboxes.transfers) => ended,
    }
}

async fn open(connection: &Connection, dialled: bool) -> Result<control::Stream> {
    let opened = if dialled { connection.open_bi().await } else { connection.accept_bi().await };
    let (send, receive) = opened.map_err(lost)?;
    Ok((send, FrameReader::new(receive, MAX_FRAME_BYTES)))
}

/// Exchanges hellos, and waits until the connection is admitted. One that is refused is closed.
/// Returns the directory's stream too, which is the dialler's second.
async fn greet(
    linker: &Linker,
    link: &Link,
    (send, frames): &mut control::Stream,
    dialled: bool,
) -> Result<(ControlStream, control::Stream)> {
    let view = linker.views.get();
    let greeting = Greeting::new(view.me.id, linker.epoch, link.peer.id).asking(linker.terms);
    let mut greeting = greeting.in_tenure(linker.presence.get().tenure);
    let mut directory = None;
    if dialled {
        control::write(send, greeting.open(&view.directory)).await?;
        // The peer sees a stream only once something is written to it.
        let (send, _) = directory.insert(open(&link.connection, true).await?);
        control::write(send, vec![LinkPacket::DirectoryStream]).await?;
    }
    let (hello, rules) = loop {
        let packet = control::next_packet(link, frames).await?;
        if let Some(read) = greeting.receive(packet, &linker.views.get().directory)? {
            break read;
        }
    };
    link.line.keep_to(hello.terms);
    link.features.get_or_init(|| hello.features.clone());
    linker.mailboxes.tell_computer(ComputerMessage::Hello(describe(link, dialled), hello));
    link.reached(Stage::Admitted).await;
    control::write(send, greeting.reply()).await?;
    match directory {
        Some(directory) => Ok((rules, directory)),
        None => Ok((rules, open(&link.connection, false).await?)),
    }
}

/// Closes a connection over an error, and tells why it ended: in the peer's words if it spoke
/// first.
fn end(link: &Link, error: Error) -> Ending {
    match link.connection.close_reason() {
        Some(cause) => Ending {
            reason: postroad_transport::reason(&cause),
            by_peer: matches!(cause, ConnectionError::ApplicationClosed(_)),
        },
        None => {
            let reason = error.into();
            link.close(&reason);
            Ending { reason, by_peer: false }
        }
    }
}

fn describe(link: &Link, dialled: bool) -> cluster::Connection {
    cluster::Connection {
        link: link.id,
        peer: link.peer.clone(),
        dialled,
        transport: link.transport,
        address: link.connection.remote_address().to_string(),
        round_trip: link.connection.rtt(),
    }
}
