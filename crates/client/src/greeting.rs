//! Beginning a session on a stream.

use std::{sync::Arc, time::Duration};

use postroad_model::error;
use postroad_protocol::{Greeting, MAX_FRAME_BYTES};
use postroad_transport::{FrameReader, explain, patience, read_one, write_one};
use quinn::Connection;
use tokio::{io::AsyncRead, time};

use crate::{
    Identity, Result,
    session::{Outgoing, Session},
};

/// For the user's own computer. Over the network, some round trips are added.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// Added for another computer. The user's own gives up on a slow route first, and says why.
const RELAY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) type Halves = (Box<dyn AsyncRead + Send + Unpin>, Outgoing);

/// Greets a computer on this machine.
pub(crate) async fn greet_nearby(
    stream: impl Future<Output = Result<Halves>>,
    greeting: &Greeting,
) -> Result<Arc<Session>> {
    greet(stream, greeting, GREETING_TIMEOUT).await
}

/// Greets on a new stream of a connection.
pub(crate) async fn greet_over(
    connection: &Connection,
    greeting: &Greeting,
) -> Result<Arc<Session>> {
    let stream = async {
        let (outgoing, incoming) = connection.open_bi().await.map_err(|cause| {
            let cause = explain(&cause);
            error!(ServiceUnavailable, "the connection was lost: {cause}; try again")
        })?;
        Ok::<Halves, _>((Box::new(incoming), Box::new(outgoing)))
    };
    greet(stream, greeting, patience(connection, GREETING_TIMEOUT)).await
}

async fn greet(
    stream: impl Future<Output = Result<Halves>>,
    greeting: &Greeting,
    usual: Duration,
) -> Result<Arc<Session>> {
    let limit = if greeting.computer.is_some() { usual + RELAY_TIMEOUT } else { usual };
    let greet = async {
        let (mut incoming, mut outgoing) = stream.await?;
        write_one(&mut outgoing, greeting).await?;
        let identity = read_one::<Result<Identity>>(&mut incoming, MAX_FRAME_BYTES).await??;
        let incoming = FrameReader::new(incoming, MAX_FRAME_BYTES);
        Ok(Arc::new(Session::start(identity, incoming, outgoing)))
    };
    time::timeout(limit, greet).await.unwrap_or_else(|_| {
        let seconds = limit.as_secs();
        Err(match &greeting.computer {
            Some(name) => error!(
                ComputerUnreachable,
                "{name} did not answer in {seconds} s; check that it runs and has a route"
            ),
            None => error!(
                ServiceUnavailable,
                "the computer did not answer in {seconds} s; see its log, or restart it"
            ),
        })
    })
}
