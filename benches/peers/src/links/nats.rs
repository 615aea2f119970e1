//! NATS over the line: a leaf node with a stream for each queue, which the hub sources.

use std::time::Duration;

use anyhow::{Context as _, Result};
use async_nats::jetstream::{
    self, Context,
    stream::{Config, DiscardPolicy},
};

use super::{
    line::{HUB, Line},
    pair::{CROWD, End, Pair, Setup, queue_name},
};
use crate::{
    nats::{Nats, Publisher, on_leaf},
    server::{Host, Server, retry},
    workload::{self, Sender, Work},
};

/// Room for the largest message, and patience with a slow line.
const LIMITS: &str = "max_payload: 8MB\nwrite_deadline: \"10m\"";
const COMPRESSION: &str = "compression: s2_best";

/// A server and its one client, since each new client's subscription would cross the line.
struct Node {
    nats: Nats,
    client: Context,
}

impl Node {
    async fn start(host: Host, name: &str, leaves: &str) -> Result<Self> {
        let nats = Nats::start(host, name, true, &format!("{LIMITS}\nleafnodes {{ {leaves} }}"))?;
        Ok(Self { client: connect(&nats).await?, nats })
    }

    async fn restart(&mut self) -> Result<()> {
        self.nats.restart()?;
        self.client = connect(&self.nats).await?;
        Ok(())
    }

    async fn create(&self, name: String) -> Result<()> {
        let stream = Config { subjects: vec![name.clone()], name, ..Default::default() };
        self.client.create_stream(stream).await?;
        Ok(())
    }
}

async fn connect(nats: &Nats) -> Result<Context> {
    let mut client = jetstream::new(nats.connect().await?);
    client.set_timeout(Duration::from_secs(60));
    retry(async || Ok(client.query_account().await?)).await?;
    Ok(client)
}

pub struct LeafAndHub {
    leaf: Node,
    hub: Node,
    neighbour: Option<Node>,
}

impl LeafAndHub {
    fn end(&mut self, end: End) -> &mut Node {
        match end {
            End::Shop => &mut self.leaf,
            End::Hub => &mut self.hub,
        }
    }

    fn publisher(&self, queue: usize) -> Publisher {
        Publisher(self.leaf.client.clone(), queue_name(queue))
    }
}

impl Pair for LeafAndHub {
    async fn start(line: &Line, setup: Setup) -> Result<Self> {
        let listen = format!(
            "listen: \"{HUB}:7422\", {COMPRESSION}, isolate_leafnode_interest: true, authorization {{ timeout: 120 }}"
        );
        let dial = format!(
            "remotes [{{ url: \"nats://{HUB}:7422\", {COMPRESSION}, dial_timeout: \"1m\", first_info_timeout: \"2m\" }}]"
        );
        let hub = Node::start(line.hub(), "hub", &listen).await?;
        let mut neighbour = None;
        if setup.crowded {
            for number in 0..CROWD {
                hub.create(format!("orders-from-shop-{number}")).await?;
            }
            neighbour = Some(Node::start(line.hub(), "other", &dial).await?);
        }
        let leaf = Node::start(line.shop(), "leaf", &dial).await?;
        for name in (0..setup.queues).map(queue_name) {
            leaf.create(name.clone()).await?;
            let stream = Config {
                sources: Some(vec![on_leaf(&name)]),
                name,
                max_bytes: setup.room.map_or(-1, i64::from),
                discard: DiscardPolicy::New,
                ..Default::default()
            };
            hub.client.create_stream(stream).await?;
        }
        Ok(Self { leaf, hub, neighbour })
    }

    /// It has no priorities. An urgent message has only its own stream.
    async fn send(&self, queue: usize, body: Vec<u8>, _urgent: bool) -> Result<()> {
        self.publisher(queue).submit(body).await?.await
    }

    async fn send_many(&self, queue: usize, work: Work) -> Result<()> {
        workload::send(&mut self.publisher(queue), work, &workload::noise()).await
    }

    async fn depth(&self, queue: usize) -> Result<u64> {
        Ok(self.hub.client.get_stream(queue_name(queue)).await?.cached_info().state.messages)
    }

    async fn empty(&self, queue: usize) -> Result<u64> {
        Ok(self.hub.client.get_stream(queue_name(queue)).await?.purge().await?.purged)
    }

    fn server(&mut self, end: End) -> &mut Option<Server> {
        &mut self.end(end).nats.server
    }

    async fn revive(&mut self, end: End) -> Result<()> {
        self.end(end).restart().await
    }

    async fn restart_neighbour(&mut self) -> Result<()> {
        self.neighbour.as_mut().context("there is no other shop")?.restart().await
    }
}
