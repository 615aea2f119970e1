//! Sessions with another computer.
//!
//! Each router on the route splices one stream to the next. Inside, the two ends speak TLS with
//! their own certificates, so a router can neither read a session, nor forge or replay one.

use std::{io, pin::pin, sync::Arc, time::Duration};

use postroad_core::cluster::{Link as LinkState, Peer};
use postroad_model::{ComputerId, Error, Identity, Result, User, error, limits, refuse};
use postroad_protocol::{Greeting, MAX_GREETING_BYTES, TunnelRequest};
use postroad_transport::{Member, explain, read_one, write_one};
use quinn::{RecvStream, SendStream};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Join},
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, rustls::CommonState};

use crate::{
    actors::computer::ComputerMessage,
    link::Link,
    session::{self, Credential, Entrance},
    shared::Shared,
    signing,
};

/// How long to wait for a route that is down, since a link may be just about to come up.
const ROUTE_PATIENCE: Duration = Duration::from_secs(2);
/// The same while a first dial is under way.
const DIAL_PATIENCE: Duration = Duration::from_secs(8);
const OPEN_TIMEOUT: Duration = Duration::from_secs(20);
/// A little below what QUIC lets a peer open, so that the next one can be told why it is refused.
const TUNNELS_PER_LINK: usize = 1000;
/// Each holds a stream's share of its link's window, and messages need the rest.
pub(crate) const STALLED_TUNNELS: usize = 16;
const STALL: Duration = Duration::from_secs(10);
const RELAY_BYTES: usize = 8 << 10;
/// Behind the most urgent messages, and level with ordinary ones.
const STREAM_PRIORITY: i32 = 3;

type Stream = Join<RecvStream, SendStream>;

/// Opens a session on another computer for one of our users.
pub(crate) async fn open(
    shared: &Shared,
    user: &User,
    target: ComputerId,
    name: &str,
) -> Result<(client::TlsStream<Stream>, Identity)> {
    let opening = async {
        let (stream, route) = extend(shared, TunnelRequest { target, route: Vec::new() }).await?;
        let (config, server) = shared.keyring.tls().tunnel_client(target);
        let secured = TlsConnector::from(config).connect(server, stream).await;
        let mut stream = secured.map_err(|cause| error!(ComputerUnreachable, "{cause}"))?;
        // A router on the way may not have heard of a replacement yet.
        if !Credential::Member(far_end(stream.get_ref().1)?).holds(&shared.view()) {
            refuse!(ComputerUnreachable, "the machine that answered has a revoked key");
        }
        write_one(
            &mut stream,
            &Greeting { user: Some(user.name().to_owned()), ..Greeting::default() },
        )
        .await?;
        Ok::<_, Error>((
            read_one::<Result<Identity>>(&mut stream, MAX_GREETING_BYTES).await?,
            stream,
            route,
        ))
    };
    let silent =
        |_| Err(error!(ComputerUnreachable, "no answer within {} s", OPEN_TIMEOUT.as_secs()));
    let (welcome, stream, route) = timeout(OPEN_TIMEOUT, opening).await.unwrap_or_else(silent).map_err(|cause| {
        error!(ComputerUnreachable, "{name} cannot be asked now ({cause}); try again when `postroad ping {name}` answers")
    })?;
    let mut identity = welcome?;
    identity.route = route;
    Ok((stream, identity))
}

/// Serves or relays the tunnels that a peer opens, until the link fails.
pub(crate) async fn accept(shared: &Arc<Shared>, link: &Link) -> Error {
    let places = Arc::new(Semaphore::new(TUNNELS_PER_LINK));
    loop {
        let (send, receive) = match link.connection.accept_bi().await {
            Ok(streams) => streams,
            Err(cause) => return error!(ComputerUnreachable, "{}", explain(&cause)),
        };
        let (mut stream, task_shared) = (join(send, receive), shared.clone());
        let place = places.clone().try_acquire_owned();
        shared.spawn(async move {
            let Ok(_place) = place else {
                let name = task_shared.name();
                let full: Result<Vec<String>> = Err(error!(
                    LimitExceeded,
                    "a link to {name} already carries its limit of {TUNNELS_PER_LINK} remote connections"
                ));
                let refusing = async {
                    read_one::<TunnelRequest>(&mut stream, MAX_GREETING_BYTES).await?;
                    write_one(&mut stream, &full).await
                };
                return drop(timeout(OPEN_TIMEOUT, refusing).await);
            };
            if let Err(error) = answer(task_shared, stream).await {
                tracing::debug!("a tunnel failed: {error}");
            }
        });
    }
}

/// Copies both ways until either side is done.
pub(crate) async fn splice(
    shared: &Shared,
    near: impl AsyncRead + AsyncWrite,
    far: impl AsyncRead + AsyncWrite,
) {
    let ((mut near_in, mut near_out), (mut far_in, mut far_out)) =
        (tokio::io::split(near), tokio::io::split(far));
    tokio::select! {
        _ = relay(&mut near_in, &mut far_out, &shared.stalled_tunnels) => {}
        _ = relay(&mut far_in, &mut near_out, &shared.stalled_tunnels) => {}
    }
    // Dropping the streams ends them too; this only does it politely.
    timeout(Duration::from_secs(1), async {
        tokio::join!(near_out.shutdown(), far_out.shutdown())
    })
    .await
    .ok();
}

async fn relay(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    stalled: &Semaphore,
) -> io::Result<()> {
    let mut buffer = vec![0; RELAY_BYTES];
    while let count @ 1.. = from.read(&mut buffer).await? {
        let mut writing = pin!(async {
            to.write_all(&buffer[..count]).await?;
            to.flush().await
        });
        if let Ok(written) = timeout(STALL, &mut writing).await {
            written?;
        } else if let Ok(_place) = stalled.try_acquire() {
            writing.await?;
        } else {
            tracing::warn!(
                "dropped a remote connection that was not read for {} s, as {STALLED_TUNNELS} others are stalled too",
                STALL.as_secs()
            );
            break;
        }
    }
    Ok(())
}

async fn answer(shared: Arc<Shared>, mut stream: Stream) -> Result<()> {
    let slow = |_| error!(Protocol, "the other side said nothing");
    let mut request: TunnelRequest =
        timeout(OPEN_TIMEOUT, read_one(&mut stream, MAX_GREETING_BYTES)).await.map_err(slow)??;
    if request.target != shared.keyring.member().id {
        let onward = match shared.keyring.member().router {
            true => timeout(OPEN_TIMEOUT, extend(&shared, request)).await.map_err(slow)?,
            false => Err(error!(ComputerUnreachable, "{} is not a router", shared.name())),
        };
        write_one(
            &mut stream,
            &onward.as_ref().map(|(_, route)| route.clone()).map_err(Error::clone),
        )
        .await?;
        splice(&shared, stream, onward?.0).await;
        return Ok(());
    }
    request.route.push(shared.name().to_owned());
    write_one(&mut stream, &Ok::<_, Error>(request.route)).await?;
    let secured = timeout(
        OPEN_TIMEOUT,
        TlsAcceptor::from(shared.keyring.tls().tunnel_server()).accept(stream),
    )
    .await;
    let stream = secured.map_err(slow)?.map_err(|cause| error!(InvalidCredentials, "{cause}"))?;
    let peer = far_end(stream.get_ref().1)?;
    session::serve(shared, stream, Entrance::Tunnel(peer)).await;
    Ok(())
}

/// The computer at the other end of a tunnel.
fn far_end(tls: &CommonState) -> Result<Peer> {
    let certificate = tls.peer_certificates().and_then(<[_]>::first);
    Ok(signing::peer(&Member::from_der(certificate.map_or(&[], |certificate| certificate))?))
}

/// Carries a tunnel one hop further, and returns the whole route once its target has answered.
async fn extend(shared: &Shared, mut request: TunnelRequest) -> Result<(Stream, Vec<String>)> {
    if request.route.len() > limits::HOPS || request.route.iter().any(|name| name == shared.name())
    {
        refuse!(
            ComputerUnreachable,
            "the route is changing, or has more than {} routers",
            limits::HOPS
        );
    }
    request.route.push(shared.name().to_owned());
    let link = next_link(shared, request.target).await?;
    let (send, receive) = link
        .connection
        .open_bi()
        .await
        .map_err(|cause| error!(ComputerUnreachable, "{}", explain(&cause)))?;
    let mut stream = join(send, receive);
    write_one(&mut stream, &request).await?;
    let route = read_one::<Result<Vec<String>>>(&mut stream, MAX_GREETING_BYTES).await??;
    Ok((stream, route))
}

async fn next_link(shared: &Shared, target: ComputerId) -> Result<Arc<Link>> {
    let (mut topologies, start) = (shared.topology.subscribe(), Instant::now());
    loop {
        let topology = topologies.borrow_and_update().clone();
        let route = topology.route(target);
        if let Some(link) =
            route.next_hop().filter(|_| route.whole).and_then(|hop| shared.links.by_id(hop.link?))
        {
            return Ok(link);
        }
        if let Some(peer) = route.wanted {
            shared.actors.tell_computer(ComputerMessage::Want(peer));
        }
        let tried =
            matches!(topology.links.get(&target), Some(LinkState::Down { dialled: true, .. }));
        let patience =
            if route.wanted.is_some() && !tried { DIAL_PATIENCE } else { ROUTE_PATIENCE };
        if timeout_at(start + patience, topologies.changed()).await.is_err() {
            refuse!(
                ComputerUnreachable,
                "{}",
                route.problem.as_deref().unwrap_or("the route is changing")
            );
        }
    }
}

fn join(send: SendStream, receive: RecvStream) -> Stream {
    send.set_priority(STREAM_PRIORITY).ok();
    tokio::io::join(receive, send)
}
