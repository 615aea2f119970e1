use std::net::{IpAddr, SocketAddr};

use postroad_client::front_door::Door;
use postroad_core::session::Entrance;
use postroad_model::{Result, User};
use postroad_replica::{RelayedStream, Replica};
use serde::{Deserialize, Serialize};

/// What a follower says of a caller that it passes on to the leader. The leader believes it, as a
/// replica has the computer's keys and all that it stores.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Session(Way),
    /// The bytes of a TCP connection to the WebSocket port.
    Websocket {
        local: SocketAddr,
        peer: SocketAddr,
    },
    /// One request to a front door.
    Request {
        door: Door,
        peer: SocketAddr,
        through: String,
    },
}

/// How a session came in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Way {
    DataDirectory,
    Network(IpAddr),
    InProcess(User),
}

impl From<Way> for Entrance {
    fn from(way: Way) -> Self {
        match way {
            Way::DataDirectory => Self::DataDirectory,
            Way::Network(address) => Self::Network(address),
            Way::InProcess(user) => Self::InProcess(user),
        }
    }
}

impl Purpose {
    /// Waits for a leader that takes callers. Returns a stream to it, or None if it is this replica.
    pub(crate) async fn route(&self, replica: &Replica) -> Result<Option<RelayedStream>> {
        replica.route(serde_json::to_value(self).expect("it has no maps")).await
    }
}
