//! Making a link, and running it until it ends.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use postroad_core::cluster::{CLONED, Gossip, NewKeys, Peer};
use postroad_model::{ComputerId, Error, Result, Warning, error, refuse};
use postroad_protocol::{LinkHello, LinkPacket, MAX_FRAME_BYTES};
use postroad_transport::{Caller, Member, explain, read_one, trust, write_one};
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
use tokio::sync::{mpsc, oneshot};

use super::{Link, Linker, control, transfers};
use crate::{host::close, identity::signing, run::handles::ComputerMessage, tasks::stopping};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection whose two sides have accepted each other.
struct Greeted {
    connection: Connection,
    peer: Arc<Peer>,
    hello: LinkHello,
    send: SendStream,
    receive: RecvStream,
}

/// Dials a peer and, if it answers, runs the link.
pub(crate) async fn dial(linker: Arc<Linker>, peer: ComputerId, addresses: Vec<String>) {
    let greeted = async {
        let connection = connect(&linker, peer, &addresses).await?;
        let Caller::Computer(member) = postroad_transport::caller(&connection)? else {
            refuse!(Protocol, "what answered is not a computer");
        };
        greet(&linker, connection, &member, true).await
    };
    let outcome = match greeted.await {
        Ok(greeted) => run(&linker, greeted, true).await,
        Err(error) => Err(error),
    };
    if let Err(error) = outcome {
        linker.mailboxes.tell_computer(ComputerMessage::DialFailed(peer, error.to_string()));
    }
}

/// Runs a link that a member has dialled.
pub(crate) async fn accept(linker: Arc<Linker>, connection: Connection, member: Member) {
    let outcome = match greet(&linker, connection, &member, false).await {
        Ok(greeted) => run(&linker, greeted, false).await,
        Err(error) => Err(error),
    };
    if let Err(error) = outcome {
        tracing::debug!("refused a link from {}: {error}", member.name);
    }
}

/// Tries all the addresses at once.
async fn connect(linker: &Linker, peer: ComputerId, addresses: &[String]) -> Result<Connection> {
    let attempts =
        addresses.iter().map(|address| linker.keyring.tls().dial(&linker.endpoint, address, peer));
    let mut attempts: FuturesUnordered<_> = attempts.collect();
    let mut first_error = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(connection) => return Ok(connection),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| error!(ComputerUnreachable, "it has no address")))
}

async fn greet(
    linker: &Linker,
    connection: Connection,
    member: &Member,
    dialled: bool,
) -> Result<Greeted> {
    let peer = Arc::new(signing::peer(member));
    let exchange = async {
        let ours = LinkPacket::Hello(Gossip::hello(&linker.views.get().directory, linker.epoch));
        let streams =
            if dialled { connection.open_bi().await } else { connection.accept_bi().await };
        let (mut send, mut receive) =
            streams.map_err(|cause| error!(ComputerUnreachable, "{}", explain(&cause)))?;
        if dialled {
            write_one(&mut send, &ours).await?;
        }
        let LinkPacket::Hello(hello) = read_one(&mut receive, MAX_FRAME_BYTES).await? else {
            refuse!(Protocol, "a link must begin with a hello");
        };
        admit(linker, &connection, &peer, &hello).await?;
        if !dialled {
            write_one(&mut send, &ours).await?;
        }
        Ok((hello, send, receive))
    };
    let timed_out = |_| {
        Err(error!(ComputerUnreachable, "it sent no hello within {} s", HELLO_TIMEOUT.as_secs()))
    };
    match tokio::time::timeout(HELLO_TIMEOUT, exchange).await.unwrap_or_else(timed_out) {
        Ok((hello, send, receive)) => Ok(Greeted { connection, peer, hello, send, receive }),
        Err(error) => {
            pass_on_farewell(linker, &connection, &peer);
            Err(error!(ComputerUnreachable, "{}", end(&connection, &error)))
        }
    }
}

async fn admit(
    linker: &Linker,
    connection: &Connection,
    peer: &Arc<Peer>,
    hello: &LinkHello,
) -> Result<()> {
    let (reply, refusal) = oneshot::channel();
    linker.mailboxes.tell_computer(ComputerMessage::Refusal(peer.clone(), reply));
    if let Some(reason) = refusal.await.map_err(|_| stopping())? {
        close(connection, &reason);
        refuse!(AccessDenied, "the machine that answered was turned away, and told: {reason}");
    }
    // Another epoch means a restart, unless the earlier one still answers. A replacement takes
    // over at once, even if this link is the first to bring word of it.
    let is_rival = |earlier: &Arc<Link>| {
        earlier.peer_epoch != hello.epoch && earlier.peer.generation >= peer.generation
    };
    if let Some(earlier) = linker.links.of(peer.id).filter(is_rival)
        && earlier.is_alive().await
    {
        let clash = format!(
            "{CLONED} {}, from copies of one data directory, and the one at {} is being served; stop the other, or run `postroad computer reidentify` on it",
            peer.name,
            earlier.connection.remote_address()
        );
        linker.status.report(Warning::new("clone", &clash));
        refuse!(AccessDenied, "{clash}");
    }
    Ok(())
}

/// Closes a connection over an error, and tells why it ended: in the peer's words if it spoke first.
fn end(connection: &Connection, error: &Error) -> String {
    match connection.close_reason() {
        None => close(connection, error.message()),
        Some(ConnectionError::LocallyClosed) => {}
        Some(reason) => return explain(&reason),
    }
    error.to_string()
}

/// The words with which the peer closed a connection may say that this computer is shut out.
fn pass_on_farewell(linker: &Linker, connection: &Connection, peer: &Arc<Peer>) {
    if let Some(reason @ ConnectionError::ApplicationClosed(_)) = connection.close_reason() {
        linker.mailboxes.tell_computer(ComputerMessage::Farewell(peer.clone(), explain(&reason)));
    }
}

/// Fails only if the link never came up.
async fn run(linker: &Linker, greeted: Greeted, dialled: bool) -> Result<()> {
    let Greeted { connection, peer, hello, send, receive } = greeted;
    trust(&connection);
    let (control, outbox) = mpsc::unbounded_channel();
    let link = Arc::new(Link {
        id: linker.links.next_id(),
        preferred: dialled == (linker.keyring.member().id < peer.id),
        peer,
        peer_epoch: hello.epoch,
        connection,
        control,
        pong: Default::default(),
        streams: Default::default(),
    });
    let (peer, new_keys) = (link.peer.id, NewKeys::of(&hello, &linker.views.get().directory));
    linker.mailboxes.tell_computer(ComputerMessage::NewKeys(new_keys.clone()));
    if !linker.links.insert(&link, || {
        linker.mailboxes.tell_computer(ComputerMessage::LinkUp(link.peer.clone(), link.id))
    }) {
        let error = error!(ComputerUnreachable, "another link is already up");
        link.close(error.message());
        return Err(error);
    }
    linker.new_links.send(link.connection.clone()).ok();
    let take_transfers = async {
        let mut views = linker.views.subscribe();
        let learned = views.wait_for(|view| new_keys.are_in(&view.directory));
        drop(tokio::time::timeout(NewKeys::PATIENCE, learned).await);
        transfers::accept(&linker.writer, &link).await
    };
    let error = tokio::select! {
        error = control::run(linker, &link, Gossip::new(&hello), send, receive, outbox) => error,
        error = take_transfers => error,
        cause = link.connection.closed() => error!(ComputerUnreachable, "{}", explain(&cause)),
    };
    let why = end(&link.connection, &error);
    linker.links.remove(&link);
    linker.mailboxes.tell_computer(ComputerMessage::LinkDown(peer, link.id, why));
    pass_on_farewell(linker, &link.connection, &link.peer);
    Ok(())
}
