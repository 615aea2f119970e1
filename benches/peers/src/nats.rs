//! NATS JetStream with file storage; forwarding is by a leaf node whose stream the hub sources.

use std::pin::Pin;

use anyhow::{Error, Result, anyhow};
use async_nats::jetstream::{
    self, Context,
    consumer::{PullConsumer, pull},
    stream::{self, External, RetentionPolicy, Source},
};
use futures_util::{StreamExt, TryFutureExt};
use tempfile::TempDir;

use crate::{
    measure,
    server::{Host, Server, free_port, program, retry, scratch},
    workload::{Figures, PATIENCE, Receiver, Sender, Work},
};

pub const STREAM: &str = "bench";
const PREFETCH: usize = 1024;

pub struct Nats {
    pub server: Option<Server>,
    host: Host,
    directory: TempDir,
    pub port: u16,
    domain: String,
    /// Lines for its configuration file.
    more: String,
}

impl Nats {
    pub async fn alone(sync: bool) -> Result<Self> {
        let server = Self::start(Host::LOCAL, "alone", sync, "")?;
        server.create(work_queue(vec![STREAM.into()], None)).await?;
        Ok(server)
    }

    pub fn version() -> Result<String> {
        let said = Host::LOCAL.command(program("NATS_SERVER")?).arg("--version").output()?.stdout;
        Ok(String::from_utf8(said)?.trim().trim_start_matches("nats-server: v").to_owned())
    }

    /// A leaf that takes the messages, and a hub that gets them from it.
    pub async fn leaf_and_hub(sync: bool) -> Result<(Self, Self)> {
        let port = free_port()?;
        let hub = Self::start(
            Host::LOCAL,
            "hub",
            sync,
            &format!("leafnodes {{ listen: \"127.0.0.1:{port}\", compression: off }}"),
        )?;
        hub.connect().await?;
        let leaf = Self::start(
            Host::LOCAL,
            "leaf",
            sync,
            &format!(
                "leafnodes {{ remotes [{{ url: \"nats://127.0.0.1:{port}\", compression: off }}] }}"
            ),
        )?;
        leaf.create(stream::Config {
            name: STREAM.into(),
            subjects: vec![STREAM.into()],
            ..Default::default()
        })
        .await?;
        hub.create(work_queue(Vec::new(), Some(on_leaf(STREAM)))).await?;
        Ok((leaf, hub))
    }

    pub async fn bench(&self, reader: &Self, work: Work) -> Result<Figures> {
        let client = reader.connect().await?;
        let consumer = durable_consumer(&client).await?;
        let messages = consumer.stream().max_messages_per_batch(PREFETCH).messages().await?;
        measure(
            Publisher(jetstream::new(self.connect().await?), STREAM.into()),
            Consumer { client, messages },
            work,
        )
        .await
    }

    /// A server that is a JetStream domain by itself.
    pub fn start(host: Host, name: &str, sync: bool, more: &str) -> Result<Self> {
        Self::start_in(name, host, name, sync, more)
    }

    pub fn start_in(domain: &str, host: Host, name: &str, sync: bool, more: &str) -> Result<Self> {
        let (directory, port) = (scratch()?, free_port()?);
        let more = format!("server_name: {name}\n{more}");
        let mut nats = Self { server: None, host, directory, port, domain: domain.into(), more };
        nats.configure(sync)?;
        nats.restart()?;
        Ok(nats)
    }

    /// Takes effect at the next start.
    pub fn configure(&self, sync: bool) -> Result<()> {
        let Self { host: Host { address, .. }, directory, port, domain, more, .. } = self;
        let (store, sync) =
            (directory.path().join("data"), if sync { "sync_interval: always" } else { "" });
        let text = format!(
            "listen: \"{address}:{port}\"\njetstream {{\nstore_dir: {store:?}\ndomain: {domain}\n{sync}\n}}\n{more}\n"
        );
        Ok(std::fs::write(directory.path().join("nats.conf"), text)?)
    }

    /// Kills the server if it runs, and starts it.
    pub fn restart(&mut self) -> Result<()> {
        self.server = None;
        let path = |name| self.directory.path().join(name);
        let mut command = self.host.command(program("NATS_SERVER")?);
        self.server = Some(Server::start(command.arg("-c").arg(path("nats.conf")), &path("log"))?);
        Ok(())
    }

    pub async fn connect(&self) -> Result<async_nats::Client> {
        retry(async || {
            Ok(async_nats::connect(format!("{}:{}", self.host.address, self.port)).await?)
        })
        .await
    }

    pub async fn create(&self, stream: stream::Config) -> Result<()> {
        jetstream::new(self.connect().await?).create_stream(stream).await?;
        Ok(())
    }
}

/// The stream's one consumer, which is made at its first use.
pub async fn durable_consumer(client: &async_nats::Client) -> Result<PullConsumer> {
    let settings = pull::Config {
        durable_name: Some(STREAM.into()),
        max_ack_pending: 8 * PREFETCH as i64,
        ..Default::default()
    };
    let stream = jetstream::new(client.clone()).get_stream(STREAM).await?;
    Ok(stream.get_or_create_consumer(STREAM, settings).await?)
}

/// The stream of that name on the server named `leaf`.
pub fn on_leaf(stream: &str) -> Source {
    let external = Some(External { api_prefix: "$JS.leaf.API".into(), delivery_prefix: None });
    Source { name: stream.into(), external, ..Default::default() }
}

/// A stream that, like a queue, drops what its reader has confirmed.
pub fn work_queue(subjects: Vec<String>, source: Option<Source>) -> stream::Config {
    let sources = source.map(|source| vec![source]);
    stream::Config {
        name: STREAM.into(),
        subjects,
        sources,
        retention: RetentionPolicy::WorkQueue,
        ..Default::default()
    }
}

/// Publishes to one subject.
pub struct Publisher(pub Context, pub String);

impl Sender for Publisher {
    type Error = Error;
    type Confirmation = Pin<Box<dyn Future<Output = Result<()>>>>;

    async fn submit(&mut self, body: Vec<u8>) -> Result<Self::Confirmation> {
        let acknowledged = self.0.publish(self.1.clone(), body.into()).await?;
        Ok(Box::pin(IntoFuture::into_future(acknowledged).map_ok(drop).err_into()))
    }
}

struct Consumer {
    client: async_nats::Client,
    messages: pull::Stream,
}

impl Receiver for Consumer {
    type Error = Error;

    async fn next(&mut self, accept: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let Ok(Some(message)) = tokio::time::timeout(PATIENCE, self.messages.next()).await else {
            return Ok(false);
        };
        let message = message?;
        accept(&message.payload);
        message.ack().await.map_err(|cause| anyhow!(cause))?;
        Ok(true)
    }

    async fn finish(&mut self) -> Result<()> {
        Ok(self.client.flush().await?)
    }
}
