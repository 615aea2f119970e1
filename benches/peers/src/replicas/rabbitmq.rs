//! A cluster of three RabbitMQ brokers, with a quorum queue.

use std::sync::Arc;

use amqprs::connection;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{
    caller::{Caller, Connection, Redialler},
    group::{Group, MEMBERS},
};
use crate::{
    erlang::Erlang,
    rabbitmq::{Broker, Publisher, QUEUE, connect, depth},
    server::{Host, Server, retry},
    workload::{self, Figures, Sender, Work},
};

pub struct Brokers(Vec<Broker>);

impl Brokers {
    pub async fn start() -> Result<Self> {
        let erlang = Arc::new(Erlang::start(Host::LOCAL).await?);
        let brokers = (0..MEMBERS).map(|_| Broker::start_in(erlang.clone(), ""));
        let brokers = brokers.collect::<Result<Vec<_>>>()?;
        for broker in &brokers {
            retry(async || broker.connect().await).await?;
        }
        for broker in &brokers[1..] {
            broker.run("rabbitmqctl", &["join_cluster", &brokers[0].node()]).await?;
        }
        brokers[0].declare_queue().await?;
        Ok(Self(brokers))
    }
}

impl Group for Brokers {
    type Caller = Redialler<Confirming>;

    async fn version(&self) -> Result<String> {
        Ok(self.0[0].connect().await?.0.server_properties().version().into())
    }

    async fn leader(&self) -> Result<usize> {
        let arguments = ["quorum_status", QUEUE, "--formatter", "json"];
        let said = self.0[0].run("rabbitmq-queues", &arguments).await?;
        let rows: Vec<Value> = serde_json::from_str(&said).with_context(|| said.clone())?;
        let leader = rows.iter().find(|row| row["Raft State"] == "leader");
        let leader = leader.with_context(|| format!("no broker leads: {said}"))?;
        let is_sound = |row: &Value| {
            row["Membership"] == "voter" && row["Last Applied"] == leader["Last Applied"]
        };
        ensure!(rows.len() == MEMBERS && rows.iter().all(is_sound), "not all vote: {said}");
        self.0.iter().position(|it| leader["Node Name"] == it.node()).context("an unknown leader")
    }

    async fn bench(&self, leader: usize, work: Work) -> Result<Figures> {
        self.0[leader].bench(&self.0[leader], work).await
    }

    async fn fill(&mut self, work: Work) -> Result<()> {
        let leader = self.mend().await?;
        let mut client = Confirming::open(self.0[leader].port).await?;
        workload::send(&mut client.publisher, work, &workload::noise()).await
    }

    async fn depth(&self, leader: usize) -> Result<u64> {
        let (_connection, channel) = self.0[leader].connect().await?;
        depth(&channel, QUEUE).await
    }

    async fn caller(&self, leader: usize) -> Result<Self::Caller> {
        Redialler::new(self.0.iter().map(|it| it.port).collect(), leader).await
    }

    fn server(&mut self, member: usize) -> &mut Option<Server> {
        &mut self.0[member].server
    }

    async fn revive(&mut self, member: usize) -> Result<()> {
        self.0[member].restart()?;
        retry(async || self.0[member].connect().await).await.map(drop)
    }
}

pub struct Confirming {
    publisher: Publisher,
    connection: connection::Connection,
}

impl Connection for Confirming {
    async fn open(port: u16) -> Result<Self> {
        let (connection, channel) = connect(Host::LOCAL, port).await?;
        Ok(Self { publisher: Publisher::new(channel, QUEUE).await?, connection })
    }
}

impl Caller for Confirming {
    /// A quorum queue has no use for the key, so a repeat may be stored twice.
    async fn send(&mut self, _key: &str, body: &[u8]) -> Result<()> {
        tokio::select! {
            confirmed = async { self.publisher.submit(body.to_vec()).await?.await } => confirmed,
            _ = self.connection.listen_network_io_failure() => bail!("the connection was closed"),
        }
    }
}
