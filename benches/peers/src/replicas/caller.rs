//! An application that sends one message at a time, and wants to be back soon after a failure.

use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, future::select_ok};
use tokio::time::timeout;

/// Before a send is repeated, on every system.
pub const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// The peers' own heartbeats take a minute or more to notice a silent server, which would hide how
/// soon the others elect a leader.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub trait Caller {
    /// Tries once to get a message acknowledged. A repeat has the same key.
    async fn send(&mut self, key: &str, body: &[u8]) -> Result<()>;
}

/// A connection to one of a peer's servers. A send fails as soon as it is closed.
pub trait Connection: Caller + Sized + Send + 'static {
    fn open(port: u16) -> impl Future<Output = Result<Self>> + Send;
}

/// After an error or a silence, it dials all the servers and keeps the first that answers.
pub struct Redialler<C> {
    ports: Vec<u16>,
    connection: Option<C>,
}

impl<C: Connection> Redialler<C> {
    pub async fn new(ports: Vec<u16>, first: usize) -> Result<Self> {
        Ok(Self { connection: Some(C::open(ports[first]).await?), ports })
    }
}

impl<C: Connection> Caller for Redialler<C> {
    async fn send(&mut self, key: &str, body: &[u8]) -> Result<()> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                // In tasks, so that the slower ones finish: amqprs panics if a dial is cancelled.
                let dials = self.ports.iter().map(|&port| tokio::spawn(C::open(port)));
                let dials = dials.map(|dial| dial.map(|joined| joined?));
                timeout(CONNECT_TIMEOUT, select_ok(dials)).await??.0
            }
        };
        timeout(ANSWER_TIMEOUT, connection.send(key, body)).await??;
        self.connection = Some(connection);
        Ok(())
    }
}
