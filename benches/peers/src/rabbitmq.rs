//! RabbitMQ with quorum queues and publisher confirms; forwarding is by its shovel.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    pin::Pin,
    process::Command,
    sync::{Arc, Mutex},
};

use amqprs::{
    Ack, BasicProperties, Cancel, CloseChannel, FieldTable, Nack, Return,
    callbacks::ChannelCallback,
    channel::{
        BasicAckArguments, BasicCancelArguments, BasicConsumeArguments, BasicPublishArguments,
        BasicQosArguments, Channel, ConfirmSelectArguments, ConsumerMessage, QueueDeclareArguments,
    },
    connection::{Connection, OpenConnectionArguments},
};
use anyhow::{Context, Error, Result, ensure};
use futures_util::TryFutureExt;
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};

use crate::{
    erlang::Erlang,
    measure,
    server::{Host, Server, free_port, retry, scratch},
    workload::{Figures, PATIENCE, Receiver, Sender, Work},
};

pub const QUEUE: &str = "bench";
pub const PREFETCH: u16 = 1024;

pub struct Broker {
    pub server: Option<Server>,
    erlang: Arc<Erlang>,
    directory: TempDir,
    pub port: u16,
    variables: Vec<(&'static str, OsString)>,
}

impl Broker {
    /// `more` is lines for its configuration file. It may not be ready yet when this returns.
    pub async fn start_on(host: Host, more: &str) -> Result<Self> {
        Self::start_in(Arc::new(Erlang::start(host).await?), more)
    }

    /// The same, for brokers that are to form a cluster.
    pub fn start_in(erlang: Arc<Erlang>, more: &str) -> Result<Self> {
        let (directory, port) = (scratch()?, free_port()?);
        let path = |name: &str| directory.path().join(name);
        let settings = format!(
            "listeners.tcp.1 = {}:{port}\ndistribution.listener.interface = 127.0.0.1\n{more}\n",
            erlang.host.address
        );
        std::fs::write(path("rabbitmq.conf"), settings)?;
        std::fs::write(path("plugins"), "[rabbitmq_shovel].")?;
        let variables: Vec<(&str, OsString)> = vec![
            ("RABBITMQ_DIST_PORT", free_port()?.to_string().into()),
            ("RABBITMQ_CONFIG_FILE", path("rabbitmq.conf").into()),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", path("plugins").into()),
            ("RABBITMQ_MNESIA_BASE", path("data").into()),
            ("RABBITMQ_LOG_BASE", path("logs").into()),
        ];
        let mut broker = Self { server: None, erlang, directory, port, variables };
        broker.restart()?;
        Ok(broker)
    }

    pub fn node(&self) -> String {
        format!("bench{}@localhost", self.port)
    }

    /// Kills the broker if it runs, and starts it.
    pub fn restart(&mut self) -> Result<()> {
        self.server = None;
        let mut command = self.command("rabbitmq-server");
        self.server = Some(Server::start(&mut command, &self.directory.path().join("log"))?);
        Ok(())
    }

    /// A broker on loopback, with one queue.
    pub async fn start() -> Result<Self> {
        let broker = Self::start_on(Host::LOCAL, "").await?;
        broker.declare_queue().await?;
        Ok(broker)
    }

    /// In a cluster of three, each broker gets a member of it.
    pub async fn declare_queue(&self) -> Result<()> {
        let (connection, channel) = retry(async || self.connect().await).await?;
        let mut quorum = FieldTable::new();
        quorum.insert("x-queue-type".try_into()?, "quorum".into());
        channel
            .queue_declare(
                QueueDeclareArguments::durable_client_named(QUEUE).arguments(quorum).finish(),
            )
            .await?;
        Ok(connection.close().await?)
    }

    /// Has this broker's queue forwarded to another's.
    pub async fn shovel_to(&self, target: &Self) -> Result<()> {
        let shovel = serde_json::json!({
            "src-uri": "amqp://", "src-queue": QUEUE, "src-predeclared": true, "src-prefetch-count": PREFETCH,
            "dest-uri": format!("amqp://127.0.0.1:{}", target.port), "dest-queue": QUEUE, "dest-predeclared": true,
            "ack-mode": "on-confirm",
        });
        let arguments = ["set_parameter", "shovel", "bench", &shovel.to_string()];
        self.run("rabbitmqctl", &arguments).await.map(drop)
    }

    /// Runs one of RabbitMQ's tools on this broker, and returns what it printed.
    pub async fn run(&self, tool: &str, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(self.command(tool));
        let output = command.args(arguments).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub async fn bench(&self, reader: &Self, work: Work) -> Result<Figures> {
        let (sending, channel) = self.connect().await?;
        let publisher = Publisher::new(channel.clone(), QUEUE).await?;

        let (reading, reading_channel) = reader.connect().await?;
        reading_channel.basic_qos(BasicQosArguments::new(0, PREFETCH, false)).await?;
        let (tag, deliveries) =
            reading_channel.basic_consume_rx(BasicConsumeArguments::new(QUEUE, "")).await?;
        let consumer =
            Consumer { channel: reading_channel.clone(), deliveries, unacknowledged: 0, last: 0 };

        let figures = measure(publisher, consumer, work).await?;
        // It is answered after the last acknowledgment, which closing at once could overtake.
        reading_channel.basic_cancel(BasicCancelArguments::new(&tag)).await?;
        tokio::try_join!(channel.close(), reading_channel.close())?;
        tokio::try_join!(sending.close(), reading.close())?;
        Ok(figures)
    }

    pub async fn connect(&self) -> Result<(Connection, Channel)> {
        connect(self.erlang.host, self.port).await
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.erlang.command(program);
        command.envs(self.variables.iter().cloned()).env("RABBITMQ_NODENAME", self.node());
        command
    }
}

pub async fn connect(host: Host, port: u16) -> Result<(Connection, Channel)> {
    let arguments = OpenConnectionArguments::new(&host.address.to_string(), port, "guest", "guest");
    let connection = Connection::open(&arguments).await?;
    let channel = connection.open_channel(None).await?;
    Ok((connection, channel))
}

/// How many messages a queue holds.
pub async fn depth(channel: &Channel, queue: &str) -> Result<u64> {
    let look = QueueDeclareArguments::new(queue).passive(true).finish();
    Ok(channel.queue_declare(look).await?.context("no answer")?.1.into())
}

#[derive(Clone, Default)]
struct Confirms(Arc<Mutex<BTreeMap<u64, oneshot::Sender<()>>>>);

#[async_trait::async_trait]
impl ChannelCallback for Confirms {
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        let (mut waiting, tag) = (self.0.lock().unwrap(), ack.delivery_tag());
        for (_, confirm) in
            waiting.extract_if(if ack.mutiple() { 0 } else { tag }..=tag, |_, _| true)
        {
            confirm.send(()).ok();
        }
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.0.lock().unwrap().clear();
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), amqprs::error::Error> {
        self.0.lock().unwrap().clear();
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), amqprs::error::Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, amqprs::error::Error> {
        Ok(active)
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {}
}

pub struct Publisher {
    channel: Channel,
    queue: String,
    confirms: Confirms,
    sent: u64,
}

impl Publisher {
    pub async fn new(channel: Channel, queue: &str) -> Result<Self> {
        let confirms = Confirms::default();
        channel.register_callback(confirms.clone()).await?;
        channel.confirm_select(ConfirmSelectArguments::default()).await?;
        Ok(Self { channel, queue: queue.into(), confirms, sent: 0 })
    }
}

impl Sender for Publisher {
    type Error = Error;
    type Confirmation = Pin<Box<dyn Future<Output = Result<()>>>>;

    async fn submit(&mut self, body: Vec<u8>) -> Result<Self::Confirmation> {
        let (confirm, confirmed) = oneshot::channel();
        self.sent += 1;
        self.confirms.0.lock().unwrap().insert(self.sent, confirm);
        let persistent = BasicProperties::default().with_persistence(true).finish();
        self.channel
            .basic_publish(persistent, body, BasicPublishArguments::new("", &self.queue))
            .await?;
        Ok(Box::pin(confirmed.err_into()))
    }
}

struct Consumer {
    channel: Channel,
    deliveries: mpsc::UnboundedReceiver<ConsumerMessage>,
    unacknowledged: u16,
    last: u64,
}

impl Receiver for Consumer {
    type Error = Error;

    async fn next(&mut self, accept: impl FnOnce(&[u8]) -> bool) -> Result<bool> {
        let Ok(Some(message)) = tokio::time::timeout(PATIENCE, self.deliveries.recv()).await else {
            return Ok(false);
        };
        accept(&message.content.unwrap_or_default());
        self.last = message.deliver.map_or(self.last, |deliver| deliver.delivery_tag());
        self.unacknowledged += 1;
        // Cumulatively, as Postroad's reader confirms in batches.
        if self.deliveries.is_empty() || self.unacknowledged >= PREFETCH / 4 {
            self.finish().await?;
        }
        Ok(true)
    }

    async fn finish(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unacknowledged) > 0 {
            self.channel.basic_ack(BasicAckArguments::new(self.last, true)).await?;
        }
        Ok(())
    }
}
