use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use postroad_transport::{Tls, UdpEndpoint};

use crate::SharedStore;

/// What an operator can set.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a leader may be silent. A follower stands for election after one and a half to two
    /// times this.
    pub election_timeout: Duration,
    /// How much log is kept for a replica that is behind.
    pub log_bytes: u64,
}

impl Settings {
    pub(crate) fn heartbeat(&self) -> Duration {
        self.election_timeout / 6
    }

    /// How often each replica asks the others how they are.
    pub(crate) fn status_interval(&self) -> Duration {
        self.election_timeout / 3
    }

    /// How long a replica may be silent before it counts as unreachable.
    pub(crate) fn silence(&self) -> Duration {
        self.election_timeout * 3
    }

    /// How long a disk or a stream may make no progress.
    pub(crate) fn stall(&self) -> Duration {
        Duration::from_secs(5).max(self.silence())
    }

    /// The log is freed a file at a time.
    pub(crate) fn segment_bytes(&self) -> u64 {
        (self.log_bytes / 8).min(16 << 20)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { election_timeout: Duration::from_millis(300), log_bytes: 1 << 30 }
    }
}

/// What the process lends its replica.
#[derive(Clone)]
pub struct Site {
    pub data: PathBuf,
    pub store: Arc<SharedStore>,
    /// With the computer's keys.
    pub tls: Tls,
    pub endpoint: UdpEndpoint,
    /// Where others dial this process.
    pub addresses: Vec<String>,
    /// The settings that should be the same on every replica, by name.
    pub common: BTreeMap<String, String>,
    pub disk_floor: u64,
    pub settings: Settings,
}

impl Site {
    pub(crate) fn computer(&self) -> &str {
        &self.tls.member().name
    }
}
