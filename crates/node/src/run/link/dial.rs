//! Reaching a peer by one of its addresses.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use postroad_core::cluster::{HANDSHAKE_BYTES, Unreached};
use postroad_model::{ComputerId, Result, Transport, error, refuse};
use postroad_protocol::{Effort, Reason, ReasonCode};
use postroad_transport::{Caller, Member, websocket::Failure};
use quinn::Connection;

use super::{connection::run, linker::Linker};
use crate::run::handles::ComputerMessage;

const GIVE_WAY_TICK: Duration = Duration::from_millis(100);

/// Dials a peer over UDP and, if it answers, runs the link.
pub(crate) async fn dial(
    linker: Arc<Linker>,
    peer: ComputerId,
    addresses: Vec<String>,
    effort: Effort,
) {
    match connect(&linker, peer, &addresses, effort).await {
        Ok((connection, member)) => run(&linker, connection, &member, Transport::Udp, true).await,
        Err(error) => {
            linker.mailboxes.tell_computer(ComputerMessage::DialFailed(peer, error.into()))
        }
    }
}

/// The same over WebSocket. It gives way to any other connection, since two handshakes at once would
/// clog a slow line.
pub(crate) async fn dial_websocket(
    linker: Arc<Linker>,
    peer: ComputerId,
    addresses: Vec<String>,
    effort: Effort,
) {
    let overtaken = async {
        while !linker.links.reach(peer) {
            tokio::time::sleep(GIVE_WAY_TICK).await;
        }
    };
    let dialled = tokio::select! {
        biased;
        () = overtaken => Err(Unreached::GaveWay),
        dialled = linker.keyring.tls().dial_websocket(&linker.endpoint, &addresses, peer, effort) => {
            dialled.map_err(unreached)
        }
    };
    let identified = dialled.and_then(|connection| match member(&connection) {
        Ok(member) => Ok((connection, member)),
        Err(error) => Err(Unreached::Refused(error.into(), HANDSHAKE_BYTES)),
    });
    match identified {
        Ok((connection, member)) => {
            run(&linker, connection, &member, Transport::Websocket, true).await;
        }
        Err(how) => linker.mailboxes.tell_computer(ComputerMessage::WebsocketFailed(peer, how)),
    }
}

fn unreached(Failure { cause, cost, was_silent }: Failure) -> Unreached {
    let reason = Reason::new(ReasonCode::OTHER, cause);
    if was_silent { Unreached::Silent(reason, cost) } else { Unreached::Refused(reason, cost) }
}

fn member(connection: &Connection) -> Result<Member> {
    match postroad_transport::caller(connection)? {
        Caller::Computer(member) => Ok(member),
        _ => refuse!(Protocol, "what answered is not a computer"),
    }
}

/// Tries all the addresses at once.
async fn connect(
    linker: &Linker,
    peer: ComputerId,
    addresses: &[String],
    effort: Effort,
) -> Result<(Connection, Member)> {
    let attempts = addresses
        .iter()
        .map(|address| linker.keyring.tls().dial(&linker.endpoint, address, peer, effort));
    let mut attempts: FuturesUnordered<_> = attempts.collect();
    let mut first_error = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(connection) => return member(&connection).map(|member| (connection, member)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| error!(ComputerUnreachable, "it has no address")))
}
