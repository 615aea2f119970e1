//! Dialling over UDP: a knock, and a handshake once it is answered.

use std::{
    collections::{HashMap, hash_map::Entry},
    convert::Infallible,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use postroad_model::{ComputerId, text};
use postroad_protocol::{Effort, Signal};
use quinn::{Connection, ConnectionError, crypto::rustls::QuicClientConfig};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::{
    Member,
    closing::explain,
    line::Estimate,
    port::{Port, reaches, source_for},
    tuning::{self, Role},
};

/// How soon a host that has never been found is looked up again, where no knocks set the pace.
const LOOKUP_RETRY: Duration = Duration::from_secs(30);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a lookup may hold up the addresses that the last one found.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(1);
/// The head start that each address has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES_PER_DIAL: usize = 8;
/// How long knocks have before a handshake is tried without an answer. Someone waits for a client.
const LINK_HEAD_START: Duration = Duration::from_secs(1);
const CLIENT_HEAD_START: Duration = Duration::from_millis(300);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the pause after handshakes that went unanswered though knocks were not.
const LONGEST_STALL_PAUSE: Duration = Duration::from_secs(600);

const SILENCE: &str = "no answer over UDP";
const STALL: &str = "it answers small UDP packets, but no QUIC handshake gets through";

/// Dials, and remembers what it has learnt of each host. Those come from the directory or a profile.
#[derive(Debug, Default)]
pub(crate) struct Dialler {
    listener: Option<Port>,
    /// For where the listener has no way. They are kept, since an answer may come after its attempt.
    spares: Mutex<HashMap<IpAddr, Port>>,
    hosts: Arc<Mutex<HashMap<String, Host>>>,
}

#[derive(Clone, Debug, Default)]
struct Host {
    /// What the last lookup found that found anything, or else why none did.
    addresses: Option<Result<Vec<SocketAddr>, String>>,
    looked_up_at: Option<Instant>,
    /// Whether its last connection came without an answer to a knock.
    is_deaf: bool,
    was_reached: bool,
    /// How many handshakes in a row have timed out after an answer, and when to try the next.
    stalls: u32,
    stalled_until: Option<Instant>,
}

impl Host {
    /// Without an address there is nothing to knock on, so lookups take the place of knocks.
    fn needs_lookup(&self, retry: Duration, now: Instant) -> bool {
        !matches!(self.addresses, Some(Ok(_)))
            && self.looked_up_at.is_none_or(|at| at + retry <= now)
    }
}

/// One attempt at one host.
struct Attempt<'a> {
    tls: &'a Arc<rustls::ClientConfig>,
    expected: ComputerId,
    effort: Effort,
    /// When to try a handshake without an answer, if at all.
    insists_after: Option<Duration>,
}

enum Failure {
    Silent,
    Stalled,
    Other(String),
}

impl Dialler {
    pub(crate) fn beside(listener: Port) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    /// Tries every address of every host, and keeps the first connection.
    pub(crate) async fn dial(
        &self,
        tls: &Arc<rustls::ClientConfig>,
        hosts: &[&str],
        expected: ComputerId,
        effort: Effort,
    ) -> Result<Connection, String> {
        let attempts = hosts.iter().map(|host| self.dial_host(tls, host, expected, effort));
        let connection = first_success(attempts.collect()).await;
        connection.map_err(|cause| cause.unwrap_or_else(|| "no address is known".to_owned()))
    }

    /// Sends a signal to each address of a host that the listener has a way to.
    pub(crate) async fn signal(&self, host: &str, signal: Signal) {
        for to in look_up(host).await.into_iter().flatten().take(MAX_ADDRESSES_PER_DIAL) {
            if let Some(listener) = self.listener_for(to) {
                listener.socket.send(signal, to).await;
            }
        }
    }

    /// Where a host is: as the last lookup found, unless it `looks_up` again.
    pub(crate) async fn find(&self, name: &str, looks_up: bool) -> Result<Vec<SocketAddr>, String> {
        self.host(name, looks_up, LOOKUP_RETRY).await.addresses.unwrap_or_else(|| Ok(Vec::new()))
    }

    async fn dial_host(
        &self,
        tls: &Arc<rustls::ClientConfig>,
        name: &str,
        expected: ComputerId,
        effort: Effort,
    ) -> Result<Connection, String> {
        let named = |cause: &str| format!("{}: {cause}", text::escape_control(name));
        let host = self.host(name, effort.looks_up, effort.patience).await;
        if host.stalled_until.is_some_and(|until| Instant::now() < until) {
            return Err(named(STALL));
        }
        let insists_after = match Role::of_dialler(tls) {
            _ if host.is_deaf && (host.was_reached || effort.looks_up) => Some(Duration::ZERO),
            _ if !effort.insists => None,
            Role::Client => Some(CLIENT_HEAD_START),
            _ => Some(LINK_HEAD_START),
        };
        let attempt = Attempt { tls, expected, effort, insists_after };
        let attempts = host.addresses.transpose()?.into_iter().flatten().map(async |to| {
            let port = self.port_for(to);
            let unopened = |cause| Failure::Other(format!("cannot open a socket: {cause}"));
            attempt.connect(&port.map_err(unopened)?, to).await
        });
        let outcome = first_success(attempts.collect()).await;

        let mut hosts = self.hosts.lock();
        let host = hosts.entry(name.to_owned()).or_default();
        host.was_reached = outcome.is_ok();
        match outcome {
            Ok((connection, estimate)) => {
                (host.is_deaf, host.stalls) = (estimate == Estimate::Unanswered, 0);
                Ok(connection)
            }
            Err(Some(Failure::Stalled)) => {
                // Once may be chance. After that, a firewall is more likely.
                let pause = HANDSHAKE_TIMEOUT * ((1 << host.stalls.min(8)) - 1);
                host.stalled_until = Some(Instant::now() + pause.min(LONGEST_STALL_PAUSE));
                host.stalls = host.stalls.saturating_add(1);
                Err(named(STALL))
            }
            Err(Some(Failure::Other(cause))) => Err(named(&cause)),
            Err(Some(Failure::Silent)) => Err(named(SILENCE)),
            Err(None) => Err(named("no address is known")),
        }
    }

    /// What is known of a host, after a lookup if one is asked for or there has been none.
    async fn host(&self, name: &str, looks_up: bool, retry: Duration) -> Host {
        let known = || self.hosts.lock().get(name).cloned().unwrap_or_default();
        let before = known();
        if !looks_up && !before.needs_lookup(retry, Instant::now()) {
            return before;
        }
        let (hosts, name, began) = (self.hosts.clone(), name.to_owned(), Instant::now());
        let lookup = tokio::spawn(async move {
            let found = look_up(&name).await;
            let mut hosts = hosts.lock();
            let Host { addresses, looked_up_at, .. } = hosts.entry(name).or_default();
            *looked_up_at = Some(began);
            if found.is_ok() || !matches!(addresses, Some(Ok(_))) {
                *addresses = Some(found);
            }
        });
        match before.addresses {
            Some(Ok(_)) => drop(timeout(REFRESH_TIMEOUT, lookup).await),
            _ => drop(lookup.await),
        }
        known()
    }

    fn listener_for(&self, to: SocketAddr) -> Option<&Port> {
        self.listener.as_ref().filter(|it| it.quic.local_addr().is_ok_and(|from| reaches(from, to)))
    }

    fn port_for(&self, to: SocketAddr) -> io::Result<Port> {
        if let Some(listener) = self.listener_for(to) {
            return Ok(listener.clone());
        }
        let from = source_for(to);
        Ok(match self.spares.lock().entry(from) {
            Entry::Occupied(spare) => spare.get().clone(),
            Entry::Vacant(place) => place.insert(Port::for_dialling(from)?).clone(),
        })
    }
}

impl Attempt<'_> {
    async fn connect(
        &self,
        port: &Port,
        to: SocketAddr,
    ) -> Result<(Connection, Estimate), Failure> {
        let began = Instant::now();
        let give_up = began + self.effort.patience;
        let insists_at = self.insists_after.map(|after| began + after);
        let mut answer = pin!(async {
            tokio::select! {
                biased;
                answer = port.socket.answer(to) => answer,
                never = self.keep_knocking(port, to, give_up) => match never {},
            }
        });
        let answer = match timeout_at(insists_at.unwrap_or(give_up), &mut answer).await {
            Ok(answer) => answer,
            Err(_) if insists_at.is_none() => return Err(Failure::Silent),
            Err(_) => {
                let (insisted, mut handshake) =
                    (Instant::now(), pin!(self.handshake(port, to, Estimate::Unanswered)));
                let answer = tokio::select! {
                    ended = &mut handshake => return match ended {
                        Err(Failure::Stalled) => Err(Failure::Silent),
                        ended => ended.map(|connection| (connection, Estimate::Unanswered)),
                    },
                    answer = answer => answer,
                    () = sleep_until(give_up) => return Err(Failure::Silent),
                };
                // If an earlier knock was answered, the line is slow and the handshake on its way.
                // Otherwise the peer has only just come.
                let estimate = Estimate::Measured(answer.round_trip);
                let limit = HANDSHAKE_TIMEOUT + estimate.assumed();
                if answer.knocked <= insisted {
                    match timeout(limit, handshake).await {
                        Ok(Err(Failure::Stalled)) | Err(_) => {}
                        Ok(ended) => return Ok((ended?, estimate)),
                    }
                }
                answer
            }
        };
        let estimate = Estimate::Measured(answer.round_trip);
        let handshake = self.handshake(port, to, estimate);
        let ended = timeout(HANDSHAKE_TIMEOUT + estimate.allowance(), handshake).await;
        Ok((ended.map_err(|_| Failure::Stalled)??, estimate))
    }

    fn is_for_link(&self) -> bool {
        Role::of_dialler(self.tls) == Role::Link
    }

    async fn keep_knocking(&self, port: &Port, to: SocketAddr, until: Instant) -> Infallible {
        let mut gap = self.effort.first_gap;
        let kind = if self.is_for_link() { Signal::LinkKnock } else { Signal::Knock };
        while Instant::now() < until {
            port.socket.knock(kind, to).await;
            sleep(gap).await;
            gap = (gap * 2).min(self.effort.longest_gap);
        }
        std::future::pending().await
    }

    async fn handshake(
        &self,
        port: &Port,
        to: SocketAddr,
        estimate: Estimate,
    ) -> Result<Connection, Failure> {
        let crypto = QuicClientConfig::try_from(self.tls.clone());
        let crypto = crypto.map_err(|cause| Failure::Other(cause.to_string()))?;
        let mut config = quinn::ClientConfig::new(Arc::new(crypto));
        let is_for_link = self.is_for_link();
        config
            .transport_config(Arc::new(tuning::transport(Role::of_dialler(self.tls), estimate)))
            .initial_dst_cid_provider(Arc::new(move || estimate.to_id(is_for_link)));
        let connecting = port.quic.connect_with(config, to, &Member::dns_name(self.expected));
        match connecting.map_err(|cause| Failure::Other(cause.to_string()))?.await {
            Ok(connection) => Ok(connection),
            Err(ConnectionError::TimedOut) => Err(Failure::Stalled),
            Err(cause) => Err(Failure::Other(explain(&cause))),
        }
    }
}

/// Fails with the cause that came first, since a refusal says more than the silence of the rest.
async fn first_success<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
) -> Result<T, Option<E>> {
    let mut running = FuturesUnordered::new();
    for (place, attempt) in (0..).zip(attempts.into_iter().take(MAX_ADDRESSES_PER_DIAL)) {
        running.push(async move {
            if place > 0 {
                sleep(STAGGER * place).await;
            }
            attempt.await
        });
    }
    let mut first_cause = None;
    while let Some(ended) = running.next().await {
        match ended {
            Ok(success) => return Ok(success),
            Err(cause) => first_cause = first_cause.or(Some(cause)),
        }
    }
    Err(first_cause)
}

async fn look_up(host_port: &str) -> Result<Vec<SocketAddr>, String> {
    let shown = text::escape_control(host_port);
    match timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host(host_port.trim())).await {
        Ok(Ok(addresses)) => Ok(addresses.collect()),
        Ok(Err(cause)) if cause.kind() == io::ErrorKind::InvalidInput => {
            Err(format!("\"{shown}\" is not an address of the form HOST:PORT"))
        }
        Ok(Err(cause)) => Err(format!("{shown}: {cause}")),
        Err(_) => Err(format!("{shown}: the name server does not answer")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_was_never_found_is_looked_up_at_the_pace_of_knocks() {
        let (now, retry) = (Instant::now(), Duration::from_secs(5));
        let host =
            |found| Host { addresses: Some(found), looked_up_at: Some(now), ..Host::default() };
        let (lost, found) = (host(Err("the line is down".into())), host(Ok(Vec::new())));
        assert!(Host::default().needs_lookup(retry, now));
        assert!(
            !lost.needs_lookup(retry, now + retry / 2) && lost.needs_lookup(retry, now + retry)
        );
        assert!(!found.needs_lookup(retry, now + retry * 100));
    }
}
