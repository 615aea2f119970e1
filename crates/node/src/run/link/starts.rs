//! Ends the idle links that a crash has left behind, without waiting for their keep-alives.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use postroad_model::{Transport, internal::Address};
use tokio::{sync::broadcast::error::RecvError, time::sleep};

use super::linker::Linker;

/// Each may need a lookup, which takes a thread.
const TOLD_AT_ONCE: usize = 8;
/// Anyone can say that a computer has started, and must not keep this one busy with that.
const PAUSE: Duration = Duration::from_millis(20);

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
        loop {
            match starts.recv().await {
                Ok(peer) => {
                    let link = linker.links.up().into_iter().find(|link| link.peer.id == peer);
                    link.inspect(|link| link.line.doubt());
                    sleep(PAUSE).await;
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    };
    tokio::join!(tell, hear);
}
