//! Posts SRMP receipts to MSMQ senders, and tries again while they cannot be reached.

use std::{
    collections::{HashMap, hash_map::Entry},
    error::Error as _,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use postroad_client::{
    Client, ComputerId, ErrorKind, FOREVER, MessageId, QueueName, QueueOptions, Select,
};
use postroad_listener::limits;
use postroad_model::{Result, error, text};
use reqwest::{StatusCode, header::CONTENT_TYPE, redirect};
use tokio::time::{Instant, sleep};

use crate::{
    hosts::Hosts,
    receipt::{self, Receipt, StreamReceipt},
};

/// A stream's receipt waits for this much quiet, so that one covers many messages.
const QUIET: Duration = Duration::from_millis(500);
/// The longest that a stream's receipt waits for that quiet.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// How often a stream's receipt is tried. After that, the sender's next repeat asks for it.
const STREAM_ATTEMPTS: usize = 180;
/// The most streams that await a receipt. The senders of further ones ask again.
const STREAMS: usize = 4096;

pub(crate) struct Courier {
    pub(crate) hosts: Hosts,
    web: reqwest::Client,
    /// The receipts that streams await, by producer.
    unconfirmed: Mutex<HashMap<String, Unconfirmed>>,
}

struct Unconfirmed {
    receipt: StreamReceipt,
    heard_at: Instant,
}

enum Failure {
    Passing(String),
    Final(String),
}

impl Courier {
    pub(crate) fn new(hosts: Hosts) -> Result<Self> {
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A redirect or a proxy would lead to a host that is not listed.
        let builder = || {
            reqwest::Client::builder()
                .redirect(redirect::Policy::none())
                .no_proxy()
                .http1_title_case_headers()
                .timeout(limits::STALL)
        };
        // A system without root certificates can still post over plain HTTP.
        let web = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        let web = web.map_err(|cause| error!(Io, "cannot prepare to post receipts: {cause}"))?;
        Ok(Self { hosts, web, unconfirmed: Mutex::default() })
    }

    /// Notes that a stream is owed a receipt. Returns the task that posts it, unless one is
    /// running.
    pub(crate) fn confirm(
        self: Arc<Self>,
        from: ComputerId,
        producer: String,
        receipt: StreamReceipt,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let heard_at = Instant::now();
        {
            let mut unconfirmed = self.unconfirmed.lock();
            let is_full = unconfirmed.len() >= STREAMS;
            match unconfirmed.entry(producer.clone()) {
                Entry::Vacant(_) if is_full => return None,
                Entry::Vacant(free) => free.insert(Unconfirmed { receipt, heard_at }),
                Entry::Occupied(mut known) => {
                    let known = known.get_mut();
                    if receipt.stream != known.receipt.stream
                        || receipt.position >= known.receipt.position
                    {
                        *known = Unconfirmed { receipt, heard_at };
                    }
                    return None;
                }
            };
        }
        Some(async move { self.confirm_stream(from, &producer).await })
    }

    /// The producer has an entry in `unconfirmed` for exactly as long as this runs.
    async fn confirm_stream(&self, from: ComputerId, producer: &str) {
        let mut failures = 0;
        loop {
            let (receipt, heard_at) = self.await_quiet(producer).await;
            let posted = match &receipt.note.receipts_to {
                Some(to) => self.post(&to.url, receipt::of_stream(from, &to.url, &receipt)).await,
                None => Err(Failure::Final("the stream never said where they go".into())),
            };
            match posted {
                Ok(()) => failures = 0,
                Err(Failure::Passing(cause)) if failures < STREAM_ATTEMPTS => {
                    wait_to_retry(&mut failures, &cause).await;
                    continue;
                }
                Err(Failure::Passing(cause) | Failure::Final(cause)) => {
                    let (stream, cause) = (
                        text::escape_control(&receipt.note.stream_id),
                        text::escape_control(&cause),
                    );
                    tracing::warn!("the SRMP stream {stream} gets no receipt: {cause}");
                }
            }
            let mut unconfirmed = self.unconfirmed.lock();
            if unconfirmed[producer].heard_at == heard_at {
                unconfirmed.remove(producer);
                return;
            }
        }
    }

    async fn await_quiet(&self, producer: &str) -> (StreamReceipt, Instant) {
        let latest = Instant::now() + LONGEST_DELAY;
        loop {
            let due = {
                let Unconfirmed { receipt, heard_at } = &self.unconfirmed.lock()[producer];
                let due = latest.min(*heard_at + QUIET);
                if due <= Instant::now() {
                    return (receipt.clone(), *heard_at);
                }
                due
            };
            tokio::time::sleep_until(due).await;
        }
    }

    /// Posts the receipts that wait in one subqueue, in order, for as long as it is polled.
    pub(crate) async fn empty(&self, client: &Client, subqueue: &str) {
        loop {
            let Err(error) = self.try_to_empty(client, subqueue).await;
            match error.kind() {
                ErrorKind::QueueDeleted => {}
                // The computer is stopping, recovering or changing its leader.
                ErrorKind::ServiceUnavailable | ErrorKind::NoQuorum | ErrorKind::OutcomeUnknown => {
                    sleep(FIRST_PAUSE).await
                }
                _ => {
                    sleep(LONGEST_PAUSE).await;
                    tracing::warn!("SRMP receipts were held up: {error}");
                }
            }
        }
    }

    async fn try_to_empty(
        &self,
        client: &Client,
        subqueue: &str,
    ) -> Result<std::convert::Infallible> {
        create_receipt_queue(client).await?;
        let reader = client.open(receipt::QUEUE.parse::<QueueName>()?.subqueue(subqueue)?).await?;
        let mut failures = 0;
        loop {
            let Some(queued) = reader.receive(Select::First, FOREVER).await? else { continue };
            let about = queued.properties().correlation_id.map(|id| MessageId::from_bytes(id.0));
            let posted = match (serde_json::from_slice::<Receipt>(queued.body()), about) {
                (Ok(told), Some(about)) => {
                    self.post(&told.to.url, receipt::of_message(&queued, about, &told)).await
                }
                _ => Err(Failure::Final("it is not a receipt".into())),
            };
            match posted {
                Ok(()) => queued.confirm().await?,
                Err(Failure::Final(cause)) => {
                    let cause = text::escape_control(&cause);
                    tracing::warn!("an SRMP receipt became a dead letter: {cause}");
                    queued.reject().await?;
                }
                Err(Failure::Passing(cause)) => {
                    queued.release().await?;
                    wait_to_retry(&mut failures, &cause).await;
                    continue;
                }
            }
            failures = 0;
        }
    }

    async fn post(&self, url: &str, envelope: String) -> Result<(), Failure> {
        let target = self.hosts.target(url).map_err(Failure::Final)?;
        let host = target.authority().to_owned();
        let request = self.web.post(target).header(CONTENT_TYPE, "text/xml");
        let answer = request.header("SOAPAction", "\"MSMQMessage\"").body(envelope).send().await;
        match answer.map(|answer| answer.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(StatusCode::BAD_REQUEST) => Err(Failure::Final(format!("{host} refused it"))),
            Ok(status) => Err(Failure::Passing(format!("{host} answered {status}"))),
            Err(error) => {
                let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                Err(Failure::Passing(format!("cannot reach {host}: {}", root.unwrap_or(&error))))
            }
        }
    }
}

pub(crate) async fn create_receipt_queue(client: &Client) -> Result<()> {
    let options = QueueOptions::new().label("Receipts on their way to SRMP senders");
    match client.create_queue(receipt::QUEUE, options).await {
        Err(error) if error.kind() != ErrorKind::QueueExists => Err(error),
        _ => Ok(()),
    }
}

async fn wait_to_retry(failures: &mut usize, cause: &str) {
    if *failures == 0 {
        tracing::warn!("an SRMP receipt will be tried again: {}", text::escape_control(cause));
    }
    sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (*failures).min(8)))).await;
    *failures += 1;
}
