//! Reaching a peer by one of its addresses.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use postroad_model::{ComputerId, Result, Transport, error, refuse};
use postroad_transport::{Caller, Member};
use quinn::Connection;

use super::{connection::run, linker::Linker};
use crate::run::handles::ComputerMessage;

/// Dials a peer and, if it answers, runs the link.
pub(crate) async fn dial(linker: Arc<Linker>, peer: ComputerId, addresses: Vec<String>) {
    match connect(&linker, peer, &addresses).await {
        Ok((connection, member)) => run(&linker, connection, &member, Transport::Udp, true).await,
        Err(error) => {
            linker.mailboxes.tell_computer(ComputerMessage::DialFailed(peer, error.into()))
        }
    }
}

/// Tries all the addresses at once.
async fn connect(
    linker: &Linker,
    peer: ComputerId,
    addresses: &[String],
) -> Result<(Connection, Member)> {
    let attempts =
        addresses.iter().map(|address| linker.keyring.tls().dial(&linker.endpoint, address, peer));
    let mut attempts: FuturesUnordered<_> = attempts.collect();
    let mut first_error = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(connection) => match postroad_transport::caller(&connection)? {
                Caller::Computer(member) => return Ok((connection, member)),
                Caller::Client => refuse!(Protocol, "what answered is not a computer"),
            },
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| error!(ComputerUnreachable, "it has no address")))
}
