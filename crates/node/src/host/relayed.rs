//! On a leader, taking the callers that followers pass on. Each follower has counted them against
//! its own limits.

use std::sync::Arc;

use postroad_client::front_door::RelayedRequest;
use postroad_replica::Relayed;
use postroad_transport::websocket::Ends;
use tokio::sync::mpsc;

use super::{
    arrivals::Arrival, doors::Doors, purpose::Purpose, reception::Reception, websocket::Port,
};

pub(super) async fn serve(
    mut callers: mpsc::UnboundedReceiver<Relayed>,
    reception: Reception,
    websockets: Arc<Port>,
    doors: Arc<Doors>,
) {
    while let Some(Relayed { purpose, stream }) = callers.recv().await {
        match serde_json::from_value(purpose) {
            // If the run has just ended, the stream is dropped, and the follower tries again.
            Ok(Purpose::Session(way)) => {
                reception.arrivals.offer(Arrival::Relayed(stream, way.into()));
            }
            Ok(Purpose::Websocket { local, peer }) => {
                websockets.clone().take_relayed(stream, Ends { local, peer });
            }
            Ok(Purpose::Request { door, peer, through }) => {
                doors.deliver(door, RelayedRequest { stream: Box::new(stream), peer, through });
            }
            Err(cause) => {
                tracing::warn!("a follower relayed what this release cannot take: {cause}")
            }
        }
    }
}
