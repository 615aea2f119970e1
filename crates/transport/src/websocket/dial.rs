//! The dialling end of a WebSocket.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream::FuturesUnordered};
use postroad_model::{
    ComputerId,
    internal::{Address, Scheme},
    text,
};
use postroad_protocol::Effort;
use quinn::Connection;
use ring::rand::SystemRandom;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::{
    carrier::{self, Ends},
    counted::{Cost, Counted},
    http::{self, Stream},
    outer_tls::{Trust, secure},
    proxy::Proxy,
    settings,
};
use crate::{Member, Tls, UdpEndpoint, closing::explain, dialler::Dialler};

/// For each step after TCP has connected. On the slowest line, TLS takes two round trips of 10 s,
/// and 10 s more for its certificates.
const STEP_TIMEOUT: Duration = Duration::from_secs(45);
/// The head start that each address has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const MOST_ADDRESSES: usize = 8;

// What cannot be counted, in bytes on the line.
const SYN_BYTES: usize = 60;
const OPEN_AND_CLOSE_BYTES: usize = 330;

/// Why no WebSocket led to a computer.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What failed at each address.
    pub cause: String,
    /// About how many bytes it cost to find out, without lookups.
    pub cost: u64,
    /// Whether nothing came back, though it might have in more time.
    pub was_silent: bool,
}

impl Tls {
    /// Connects to one computer and no other, through the first of its `ws://` and `wss://`
    /// addresses that works. Cancelling it is safe.
    ///
    /// The effort's patience is how long TCP has to connect. `endpoint` only remembers lookups.
    pub async fn dial_websocket(
        &self,
        endpoint: &UdpEndpoint,
        addresses: &[impl AsRef<str>],
        expected: ComputerId,
        effort: Effort,
    ) -> Result<Connection, Failure> {
        dial(&endpoint.dialler, &self.dialler, addresses, expected, effort).await
    }
}

pub(crate) async fn dial(
    hosts: &Dialler,
    tls: &Arc<rustls::ClientConfig>,
    addresses: &[impl AsRef<str>],
    expected: ComputerId,
    effort: Effort,
) -> Result<Connection, Failure> {
    let (cost, was_answered) = Default::default();
    let dial = Dial { hosts, tls, expected, effort, cost, was_answered };
    let attempts = addresses.iter().map(|address| dial.attempt(address.as_ref()));
    let connected = first_success(attempts.collect()).await;
    connected.map_err(|causes| Failure {
        cause: text::escape_control(&causes.join("; ")).into_owned(),
        cost: dial.cost.bytes(),
        was_silent: !dial.was_answered.load(Relaxed),
    })
}

struct Dial<'a> {
    hosts: &'a Dialler,
    tls: &'a Arc<rustls::ClientConfig>,
    expected: ComputerId,
    effort: Effort,
    cost: Cost,
    was_answered: AtomicBool,
}

impl Dial<'_> {
    async fn attempt(&self, address: &str) -> Result<Connection, String> {
        let to = address.parse::<Address>().map_err(|error| error.message().to_owned())?;
        let proxy = Proxy::from_environment(&to).map_err(|cause| format!("{to}: {cause}"))?;
        self.connect(&to, proxy.as_ref()).await.map_err(|cause| match proxy {
            Some(proxy) => format!("{to} through the proxy {}: {cause}", proxy.host_and_port),
            None => format!("{to}: {cause}"),
        })
    }

    async fn connect(&self, to: &Address, proxy: Option<&Proxy>) -> io::Result<Connection> {
        let first = proxy.map_or_else(|| to.host_and_port(), |proxy| proxy.host_and_port.clone());
        let (mut stream, ends) = self.open(&first).await?;
        if let Some(proxy) = proxy {
            if proxy.has_tls {
                stream = step("TLS", secure(stream, &proxy.host, Trust::SystemRoots)).await?;
            }
            step("CONNECT", proxy.connect(&mut stream, to)).await?;
        }
        if to.scheme == Scheme::Wss {
            stream = step("TLS", secure(stream, &to.host, Trust::Anyone)).await?;
        }
        step("the request for a WebSocket", upgrade(&mut stream, to)).await?;

        let (endpoint, _detached) = carrier::start(stream, ends, None)?;
        let (config, name) = (settings::client(self.tls.clone())?, Member::dns_name(self.expected));
        let connecting =
            endpoint.connect_with(config, ends.peer, &name).map_err(io::Error::other)?;
        let explained = async { connecting.await.map_err(|it| io::Error::other(explain(&it))) };
        step("QUIC inside the WebSocket", explained).await
    }

    async fn open(&self, host_and_port: &str) -> io::Result<(Stream, Ends)> {
        let found = self.hosts.find(host_and_port, self.effort.looks_up).await;
        let attempts = found.map_err(io::Error::other)?.into_iter().map(|to| async move {
            let began = Instant::now();
            let connected = timeout(self.effort.patience, TcpStream::connect(to)).await;
            // TCP asks again after each second, and later more rarely.
            self.cost.add(SYN_BYTES * (1 + began.elapsed().as_secs().min(8) as usize));
            let connected = connected.map_err(|_| "no answer over TCP".to_owned())?;
            self.was_answered.store(true, Relaxed);
            self.cost.add(if connected.is_ok() { OPEN_AND_CLOSE_BYTES } else { SYN_BYTES });
            connected.map_err(|cause| match cause.kind() {
                io::ErrorKind::ConnectionRefused => "nothing listens on that TCP port".to_owned(),
                _ => cause.to_string(),
            })
        });
        let tcp = first_success(attempts.collect()).await;
        let tcp = tcp.map_err(|causes| io::Error::other(causes.join(", ")))?;
        let ends = carrier::prepare(&tcp)?;
        Ok((http::stream(Counted(tcp, self.cost.clone())), ends))
    }
}

async fn step<T>(what: &str, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = || format!("no answer to {what} in {} s", STEP_TIMEOUT.as_secs());
    timeout(STEP_TIMEOUT, work).await.map_err(|_| io::Error::other(late()))?
}

async fn upgrade(stream: &mut Stream, to: &Address) -> io::Result<()> {
    let key = ring::rand::generate::<[u8; 16]>(&SystemRandom::new());
    let key = key.map_err(|_| io::Error::other("the system gives no random numbers"))?;
    let key = BASE64_STANDARD.encode(key.expose());
    // Some firewalls turn away a request without a user agent.
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: postroad\r\nUpgrade: websocket\r\n\
        Connection: Upgrade\r\nSec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n\r\n",
        if to.path.is_empty() { "/" } else { &to.path },
        to.authority()
    );
    let response = http::ask(stream, &request).await?;
    let advice = match response.start {
        101 if response.has("sec-websocket-accept", &http::accept_key(&key)) => return Ok(()),
        426 => "the proxy in front must pass on the Upgrade and Connection headers",
        502..=504 => "the proxy in front cannot reach the computer",
        400 if to.scheme == Scheme::Ws => {
            "if that port has TLS, the address must begin with wss://"
        }
        _ => "that is not the WebSocket of a Postroad computer, so check the port and the path",
    };
    Err(io::Error::other(format!("it answered {}: {advice}", http::describe(response.start))))
}

/// Fails with each distinct cause, in an order that is the same from one dial to the next.
async fn first_success<T>(
    attempts: Vec<impl Future<Output = Result<T, String>>>,
) -> Result<T, Vec<String>> {
    let mut running = FuturesUnordered::new();
    for (place, attempt) in (0..).zip(attempts.into_iter().take(MOST_ADDRESSES)) {
        running.push(async move {
            sleep(STAGGER * place).await;
            attempt.await
        });
    }
    let mut causes = Vec::new();
    while let Some(ended) = running.next().await {
        match ended {
            Ok(success) => return Ok(success),
            Err(cause) => causes.push(cause),
        }
    }
    causes.sort();
    causes.dedup();
    Err(causes)
}
