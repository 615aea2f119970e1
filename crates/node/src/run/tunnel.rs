//! Sessions with another computer.
//!
//! Each router on the route splices one stream to the next. Inside, the two ends speak TLS with
//! their own certificates, so a router can neither read a session, nor forge or replay one.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use postroad_core::{
    View,
    cluster::{LinkState, Peer, Topology},
};
use postroad_model::{
    AuditOrigin, ComputerId, Error, Identity, Result, User, error, limits, refuse,
};
use postroad_protocol::{Features, Greeting, MAX_GREETING_BYTES, TunnelRequest};
use postroad_transport::{Line, Member, UnderWay, explain, read_one, write_one};
use quinn::{RecvStream, SendStream};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Join, ReadBuf},
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, rustls::CommonState, server};

use super::{
    handles::{ComputerMessage, Latest, Mailboxes},
    link::{Link, Links},
};
use crate::{Keyring, identity::signing, tasks::Tasks};

/// How long to wait for a route that is down, since a link may be just about to come up.
const ROUTE_PATIENCE: Duration = Duration::from_secs(2);
/// The same while a first dial is under way. That fails sooner, unless a slow line is answering.
const DIAL_PATIENCE: Duration = Duration::from_secs(60);
/// Only for a computer that is connected and yet says nothing. Each link on the route finds a dead
/// peer by its own round trip, which ends the tunnel, and no one computer knows them all.
const OPEN_TIMEOUT: Duration = Duration::from_secs(120);
/// A little below what QUIC lets a peer open, so that the next one can be told why it is refused.
const TUNNELS_PER_LINK: usize = 1000;
/// The most tunnels that may stay stalled. Each ties up a part of its link's QUIC window, and
/// transfers need the rest.
const STALLED_TUNNELS: usize = 16;
const STALL: Duration = Duration::from_secs(10);
const RELAY_BYTES: usize = 8 << 10;
/// Behind the most urgent messages, and level with ordinary ones.
const STREAM_PRIORITY: i32 = 3;

type Stream = Join<Incoming, SendStream>;

/// The reading half of a tunnel. While it is open, its link is not idle.
pub(crate) struct Incoming {
    stream: RecvStream,
    _under_way: UnderWay,
}

impl AsyncRead for Incoming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        AsyncRead::poll_read(Pin::new(&mut self.stream), cx, buffer)
    }
}

pub(crate) struct Tunnels {
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) views: Latest<View>,
    pub(crate) topologies: Latest<Arc<Topology>>,
    pub(crate) mailboxes: Arc<Mailboxes>,
    pub(crate) links: Arc<Links>,
    pub(crate) tasks: Tasks,
    pub(crate) stalled: StallBudget,
}

/// Room for tunnels whose receiving end has stopped reading.
pub(crate) struct StallBudget(Semaphore);

impl Default for StallBudget {
    fn default() -> Self {
        Self(Semaphore::new(STALLED_TUNNELS))
    }
}

impl Tunnels {
    /// Opens a session on another computer for one of our users.
    pub(crate) async fn open(
        &self,
        (user, origin): (&User, &AuditOrigin),
        target: ComputerId,
        name: &str,
    ) -> Result<(client::TlsStream<Stream>, Identity)> {
        let opening = async {
            let (stream, route) = self.extend(TunnelRequest { target, route: Vec::new() }).await?;
            let (config, server) = self.keyring.tls().tunnel_client(target);
            let secured = TlsConnector::from(config).connect(server, stream).await;
            let mut stream = secured.map_err(|cause| error!(ComputerUnreachable, "{cause}"))?;
            // A router on the way may not have heard of a replacement yet.
            if self.views.get().directory.revocation(&far_end(stream.get_ref().1)?).is_some() {
                refuse!(ComputerUnreachable, "the machine that answered has a revoked key");
            }
            let user_since =
                self.views.get().catalog.users.get(user.name()).and_then(|it| it.created_at);
            let (user, origin) = (Some(user.name().to_owned()), Some(origin.clone()));
            let greeting = Greeting { user, user_since, origin, ..Greeting::default() };
            write_one(&mut stream, &greeting).await?;
            Ok::<_, Error>((
                read_one::<Result<Identity>>(&mut stream, MAX_GREETING_BYTES).await?,
                stream,
                route,
            ))
        };
        let silent =
            |_| Err(error!(ComputerUnreachable, "no answer within {} s", OPEN_TIMEOUT.as_secs()));
        let (welcome, stream, route) =
            timeout(OPEN_TIMEOUT, opening).await.unwrap_or_else(silent).map_err(|cause| {
                error!(
                    ComputerUnreachable,
                    [Ping { computer: name.to_string() }],
                    "{name} cannot be asked now ({cause}); try again when it answers a ping"
                )
            })?;
        let mut identity = welcome?;
        identity.route = route;
        Ok((stream, identity))
    }

    /// Relays the tunnels that a peer opens, until its link ends. `serve` gets those that end here.
    pub(crate) async fn accept<Serving: Future<Output = ()> + Send>(
        self: Arc<Self>,
        line: Line,
        serve: impl Fn(server::TlsStream<Stream>, Peer) -> Serving + Clone + Send + 'static,
    ) {
        let room = Arc::new(Semaphore::new(TUNNELS_PER_LINK));
        while let Ok((send, receive)) = line.connection().accept_bi().await {
            let (tunnels, serve, stream) =
                (self.clone(), serve.clone(), join(&line, send, receive));
            let permit = room.clone().try_acquire_owned();
            self.tasks.spawn(async move {
                let Ok(_permit) = permit else { return tunnels.refuse(stream).await };
                match tunnels.answer(stream).await {
                    Ok(Some((stream, peer))) => {
                        let serving = serve(stream, peer);
                        serving.await;
                    }
                    Ok(None) => {}
                    Err(error) => tracing::debug!("a tunnel failed: {error}"),
                }
            });
        }
    }

    async fn refuse(&self, mut stream: Stream) {
        let name = self.name();
        let full: Result<Vec<String>> = Err(error!(
            LimitExceeded,
            "a link to {name} already carries its limit of {TUNNELS_PER_LINK} remote connections"
        ));
        let refusing = async {
            read_one::<TunnelRequest>(&mut stream, MAX_GREETING_BYTES).await?;
            write_one(&mut stream, &full).await
        };
        timeout(OPEN_TIMEOUT, refusing).await.ok();
    }

    /// Copies both ways until either side is done.
    pub(crate) async fn splice(
        &self,
        near: impl AsyncRead + AsyncWrite,
        far: impl AsyncRead + AsyncWrite,
    ) {
        let ((mut near_in, mut near_out), (mut far_in, mut far_out)) =
            (tokio::io::split(near), tokio::io::split(far));
        tokio::select! {
            _ = relay(&mut near_in, &mut far_out, &self.stalled.0) => {}
            _ = relay(&mut far_in, &mut near_out, &self.stalled.0) => {}
        }
        // Dropping the streams ends them too; this only does it politely.
        timeout(Duration::from_secs(1), async {
            tokio::join!(near_out.shutdown(), far_out.shutdown())
        })
        .await
        .ok();
    }

    /// Relays a tunnel to its end, or returns it, with the computer that opened it, if it ends
    /// here.
    async fn answer(
        &self,
        mut stream: Stream,
    ) -> Result<Option<(server::TlsStream<Stream>, Peer)>> {
        let slow = |_| error!(Protocol, "the other side said nothing");
        let mut request: TunnelRequest =
            timeout(OPEN_TIMEOUT, read_one(&mut stream, MAX_GREETING_BYTES))
                .await
                .map_err(slow)??;
        if request.target != self.keyring.member().id {
            let onward = match self.keyring.member().router {
                true => timeout(OPEN_TIMEOUT, self.extend(request)).await.map_err(slow)?,
                false => Err(error!(ComputerUnreachable, "{} is not a router", self.name())),
            };
            write_one(
                &mut stream,
                &onward.as_ref().map(|(_, route)| route.clone()).map_err(Error::clone),
            )
            .await?;
            self.splice(stream, onward?.0).await;
            return Ok(None);
        }
        request.route.push(self.name().to_owned());
        write_one(&mut stream, &Ok::<_, Error>(request.route)).await?;
        let secured = timeout(
            OPEN_TIMEOUT,
            TlsAcceptor::from(self.keyring.tls().tunnel_server()).accept(stream),
        )
        .await;
        let stream =
            secured.map_err(slow)?.map_err(|cause| error!(InvalidCredentials, "{cause}"))?;
        let peer = far_end(stream.get_ref().1)?;
        Ok(Some((stream, peer)))
    }

    /// Carries a tunnel one hop further, and returns the whole route once its target has answered.
    async fn extend(&self, mut request: TunnelRequest) -> Result<(Stream, Vec<String>)> {
        if request.route.len() > limits::HOPS
            || request.route.iter().any(|name| name == self.name())
        {
            refuse!(
                ComputerUnreachable,
                "the route is changing, or has more than {} routers",
                limits::HOPS
            );
        }
        request.route.push(self.name().to_owned());
        let link = self.next_link(request.target).await?;
        if !link.has(Features::TUNNELS) {
            refuse!(ComputerUnreachable, "{} relays no remote sessions", link.peer.name);
        }
        let (send, receive) = link
            .connection
            .open_bi()
            .await
            .map_err(|cause| error!(ComputerUnreachable, "{}", explain(&cause)))?;
        let mut stream = join(&link.line, send, receive);
        write_one(&mut stream, &request).await?;
        let route = read_one::<Result<Vec<String>>>(&mut stream, MAX_GREETING_BYTES).await??;
        Ok((stream, route))
    }

    async fn next_link(&self, target: ComputerId) -> Result<Arc<Link>> {
        let (mut topologies, start) = (self.topologies.subscribe(), Instant::now());
        loop {
            let topology = topologies.borrow_and_update().clone();
            let route = topology.route(target);
            if let Some(link) =
                route.next_hop().filter(|_| route.whole).and_then(|hop| self.links.by_id(hop.link?))
            {
                return Ok(link);
            }
            if let Some(peer) = route.wanted {
                self.mailboxes.tell_computer(ComputerMessage::Want(peer));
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

    fn name(&self) -> &str {
        &self.keyring.member().name
    }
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
        } else if let Ok(_permit) = stalled.try_acquire() {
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

/// The computer at the other end of a tunnel.
fn far_end(tls: &CommonState) -> Result<Peer> {
    let certificate = tls.peer_certificates().and_then(<[_]>::first);
    Ok(signing::peer(&Member::from_der(certificate.map_or(&[], |certificate| certificate))?))
}

fn join(line: &Line, send: SendStream, receive: RecvStream) -> Stream {
    send.set_priority(STREAM_PRIORITY).ok();
    tokio::io::join(Incoming { stream: receive, _under_way: line.under_way() }, send)
}
