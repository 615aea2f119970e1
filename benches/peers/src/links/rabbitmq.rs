//! RabbitMQ over the line: quorum queues at both ends, and on the shop a shovel for each.

use amqprs::{
    channel::{Channel, QueuePurgeArguments},
    connection::Connection,
};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    line::{HUB, Line},
    pair::{End, Pair, Setup, queue_name},
};
use crate::{
    rabbitmq::{Broker, PREFETCH, Publisher, depth},
    server::{Host, Server, retry, scratch},
    workload::{self, Sender, Work},
};

struct Node {
    broker: Broker,
    client: (Connection, Channel),
    _definitions: TempDir,
}

impl Node {
    /// Queues and shovels are read from files at the start, since `rabbitmqctl` takes a second for each.
    async fn start(host: Host, queues: usize, limits: Value, shovels: Vec<Value>) -> Result<Self> {
        let queue = |name| json!({ "vhost": "/", "name": name, "durable": true, "auto_delete": false, "arguments": limits });
        let definitions = json!({
            "vhosts": [{ "name": "/" }],
            "users": [{ "name": "guest", "password": "guest", "tags": [] }],
            "permissions": [{ "user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*" }],
            "queues": (0..queues).map(queue_name).map(queue).collect::<Vec<_>>(),
        });
        let directory = scratch()?;
        // They are read in order. A shovel that starts before its queue is there fails in a tight loop.
        for (name, content) in
            [("1.json", definitions), ("2.json", json!({ "parameters": shovels }))]
        {
            std::fs::write(directory.path().join(name), content.to_string())?;
        }
        let settings = format!(
            "loopback_users = none\nhandshake_timeout = 120000\ndefinitions.skip_if_unchanged = true\n\
             definitions.import_backend = local_filesystem\ndefinitions.local.path = {}",
            directory.path().display()
        );
        let broker = Broker::start_on(host, &settings).await?;
        let client = retry(async || broker.connect().await).await?;
        Ok(Self { broker, client, _definitions: directory })
    }
}

pub struct Brokers {
    shop: Node,
    hub: Node,
}

impl Brokers {
    fn end(&mut self, end: End) -> &mut Node {
        match end {
            End::Shop => &mut self.shop,
            End::Hub => &mut self.hub,
        }
    }

    async fn publisher(&self, queue: usize) -> Result<Publisher> {
        Publisher::new(self.shop.client.0.open_channel(None).await?, &queue_name(queue)).await
    }
}

impl Pair for Brokers {
    async fn start(line: &Line, setup: Setup) -> Result<Self> {
        let mut limits = json!({ "x-queue-type": "quorum", "x-overflow": "reject-publish" });
        if let Some(room) = setup.room {
            limits["x-max-length-bytes"] = room.into();
        }
        let hub = Node::start(line.hub(), setup.queues, limits, Vec::new()).await?;
        let uri = format!("amqp://{HUB}:{}?heartbeat=60&connection_timeout=60000", hub.broker.port);
        let shovel = |name| {
            json!({ "vhost": "/", "component": "shovel", "name": name, "value": {
                "src-uri": "amqp://", "src-queue": name, "src-predeclared": true, "src-prefetch-count": PREFETCH,
                "dest-uri": uri, "dest-queue": name, "dest-predeclared": true,
                "ack-mode": "on-confirm", "reconnect-delay": 5,
            }})
        };
        let shovels = (0..setup.queues).map(queue_name).map(shovel).collect();
        // By default a message is dropped once the shovel has failed with it twenty times.
        let limits = json!({ "x-queue-type": "quorum", "x-delivery-limit": -1 });
        Ok(Self { shop: Node::start(line.shop(), setup.queues, limits, shovels).await?, hub })
    }

    /// An urgent message has its own queue, and so its own shovel and connection.
    async fn send(&self, queue: usize, body: Vec<u8>, _urgent: bool) -> Result<()> {
        let mut publisher = self.publisher(queue).await?;
        publisher.submit(body).await?.await
    }

    async fn send_many(&self, queue: usize, work: Work) -> Result<()> {
        workload::send(&mut self.publisher(queue).await?, work, &workload::noise()).await
    }

    async fn depth(&self, queue: usize) -> Result<u64> {
        depth(&self.hub.client.1, &queue_name(queue)).await
    }

    async fn empty(&self, queue: usize) -> Result<u64> {
        let purge = QueuePurgeArguments::new(&queue_name(queue));
        Ok(self.hub.client.1.queue_purge(purge).await?.context("no answer")?.into())
    }

    fn server(&mut self, end: End) -> &mut Option<Server> {
        &mut self.end(end).broker.server
    }

    async fn revive(&mut self, end: End) -> Result<()> {
        let node = self.end(end);
        node.broker.restart()?;
        node.client = retry(async || node.broker.connect().await).await?;
        Ok(())
    }

    async fn restart_neighbour(&mut self) -> Result<()> {
        bail!("a shovel hears nothing of other shops")
    }
}
