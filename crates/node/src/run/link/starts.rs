//! Ends the idle links that a crash has left behind, without waiting for their keep-alives.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, stream};
use postroad_model::{Transport, internal::Address};
use postroad_protocol::{Reason, ReasonCode};
use tokio::{sync::broadcast::error::RecvError, time::sleep};

use super::{handle::Link, linker::Linker};

/// Each may need a lookup, which takes a thread.
const TOLD_AT_ONCE: usize = 8;
/// Anyone can say that a computer has started, and must not keep this one busy with that.
const PAUSE: Duration = Duration::from_millis(20);
/// How long a peer with replicas has to answer the keep-alive, beyond a few round trips.
const ANSWER_TIME: Duration = Duration::from_millis(250);
/// A line acts on only one doubt between two of its keep-alives, and is silent after any other.
const CHECK_SPACING: Duration = Duration::from_secs(90);

/// Tells `addresses` that this computer has started, and checks the link to any that says the same.
pub(crate) async fn exchange_starts(linker: Arc<Linker>, mut addresses: Vec<String>) {
    let (me, mut starts) = (linker.keyring.member().id, linker.endpoint.starts());
    addresses.retain(|address| Address::transport_of(address) == Transport::Udp);
    let tell = stream::iter(addresses)
        .for_each_concurrent(TOLD_AT_ONCE, |address| {
            let linker = linker.clone();
            async move { linker.endpoint.tell_started(me, &address).await }
        })
        .boxed();
    let hear = async {
        let mut checked = BTreeMap::new();
        loop {
            match starts.recv().await {
                Ok(peer) => {
                    let link = linker.links.up().into_iter().find(|link| link.peer.id == peer);
                    if let Some(link) = link {
                        link.line.doubt();
                        let directory = linker.views.get().directory;
                        let has_replicas =
                            directory.get(peer).is_some_and(|it| it.tenure.is_some());
                        checked.retain(|_, at: &mut Instant| at.elapsed() < CHECK_SPACING);
                        if has_replicas && !checked.contains_key(&link.id) {
                            checked.insert(link.id, Instant::now());
                            linker.tasks.spawn(close_if_silent(link));
                        }
                    }
                    sleep(PAUSE).await;
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    };
    tokio::join!(tell, hear);
}

/// A new leader is on another machine, so nothing resets the link to the one that has died.
async fn close_if_silent(link: Arc<Link>) {
    let heard = || link.connection.stats().udp_rx.datagrams;
    let before = heard();
    sleep(ANSWER_TIME + 4 * link.connection.rtt()).await;
    if heard() == before {
        link.close(&Reason::new(ReasonCode::OTHER, "its leader has stopped answering"));
    }
}
