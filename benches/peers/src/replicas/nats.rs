//! A cluster of three NATS servers, with a stream that has three replicas.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_nats::{
    ConnectOptions, Event,
    jetstream::{self, context::PublishErrorKind, message::PublishMessage, stream},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

use super::{
    caller::{Caller, Connection, RETRY_PAUSE, Redialler},
    group::{Group, MEMBERS},
};
use crate::{
    nats::{Nats, Publisher, STREAM, durable_consumer, work_queue},
    server::{Host, Server, free_port, retry},
    workload::{self, Figures, Work},
};

const NAMES: [&str; MEMBERS] = ["first", "second", "third"];

pub struct Servers {
    members: Vec<Nats>,
    sync: bool,
}

impl Servers {
    pub async fn start(sync: bool) -> Result<Self> {
        let ports = [free_port()?, free_port()?, free_port()?];
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}"));
        let start = |(name, port)| {
            let cluster = format!(
                "cluster {{ name: bench, listen: \"127.0.0.1:{port}\", routes: {routes:?} }}"
            );
            Nats::start_in("bench", Host::LOCAL, name, sync, &cluster)
        };
        let members = NAMES.into_iter().zip(ports).map(start).collect::<Result<Vec<_>>>()?;
        let stream =
            stream::Config { num_replicas: MEMBERS, ..work_queue(vec![STREAM.into()], None) };
        retry(async || members[0].create(stream.clone()).await).await?;
        Ok(Self { members, sync })
    }

    async fn stream(&self, member: usize) -> Result<stream::Info> {
        let context = jetstream::new(self.members[member].connect().await?);
        Ok(context.get_stream(STREAM).await?.cached_info().clone())
    }

    /// Stops all the servers in good order. They have this setting when they are next started.
    async fn reconfigure(&mut self, sync: bool) -> Result<()> {
        for member in &mut self.members {
            if let Some(mut server) = member.server.take() {
                server.signal(Signal::TERM);
                server.ended().await?;
            }
            member.configure(sync)?;
        }
        Ok(())
    }

    /// A consumer has a leader of its own. Anywhere else, it would cost each message another hop.
    async fn bring_consumer_to(&self, leader: usize) -> Result<()> {
        let client = self.members[leader].connect().await?;
        let cluster = durable_consumer(&client).await?.cached_info().cluster.clone();
        if cluster.and_then(|it| it.leader).as_deref() == Some(NAMES[leader]) {
            return Ok(());
        }
        let subject = format!("CONSUMER.LEADER.STEPDOWN.{STREAM}.{STREAM}");
        let wish = json!({ "placement": { "preferred": NAMES[leader] } });
        let answer: Value = jetstream::new(client).request(subject, &wish).await?;
        bail!("the consumer has yet to move: {answer}")
    }
}

impl Group for Servers {
    type Caller = Redialler<Publishing>;

    async fn version(&self) -> Result<String> {
        Nats::version()
    }

    async fn leader(&self) -> Result<usize> {
        let cluster = self.stream(0).await?.cluster.context("the stream has no cluster")?;
        let current = cluster.replicas.iter().filter(|it| it.current && it.lag.unwrap_or(0) == 0);
        ensure!(current.count() == MEMBERS - 1, "not all are current: {cluster:?}");
        let leader = NAMES.iter().position(|name| cluster.leader.as_deref() == Some(name));
        leader.context("no server leads")
    }

    async fn bench(&self, leader: usize, work: Work) -> Result<Figures> {
        retry(async || self.bring_consumer_to(leader).await).await?;
        self.members[leader].bench(&self.members[leader], work).await
    }

    /// Always without fsync, with which it would take many minutes.
    async fn fill(&mut self, work: Work) -> Result<()> {
        if self.sync {
            self.reconfigure(false).await?;
        }
        let leader = self.mend().await?;
        let context = jetstream::new(self.members[leader].connect().await?);
        workload::send(&mut Publisher(context, STREAM.into()), work, &workload::noise()).await?;
        if self.sync {
            self.reconfigure(true).await?;
        }
        Ok(())
    }

    async fn depth(&self, leader: usize) -> Result<u64> {
        Ok(self.stream(leader).await?.state.messages)
    }

    async fn caller(&self, leader: usize) -> Result<Self::Caller> {
        Redialler::new(self.members.iter().map(|it| it.port).collect(), leader).await
    }

    fn server(&mut self, member: usize) -> &mut Option<Server> {
        &mut self.members[member].server
    }

    async fn revive(&mut self, member: usize) -> Result<()> {
        self.members[member].restart()?;
        self.members[member].connect().await.map(drop)
    }
}

pub struct Publishing {
    context: jetstream::Context,
    closed: Arc<Notify>,
}

impl Publishing {
    /// The key is the message's id, by which the stream drops a repeat.
    async fn publish(&self, key: &str, body: &[u8]) -> Result<()> {
        loop {
            let message = PublishMessage::build().message_id(key).payload(body.to_vec().into());
            match self.context.send_publish(STREAM, message).await?.await {
                // So a server answers while the stream has no leader. The connection is sound.
                Err(cause) if cause.kind() == PublishErrorKind::StreamNotFound => {
                    sleep(RETRY_PAUSE).await
                }
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}

impl Connection for Publishing {
    async fn open(port: u16) -> Result<Self> {
        let closed = Arc::new(Notify::new());
        let told = closed.clone();
        let options = ConnectOptions::new().event_callback(move |event| {
            if event == Event::Disconnected {
                told.notify_one();
            }
            std::future::ready(())
        });
        let client = options.connect(format!("{}:{port}", Host::LOCAL.address)).await?;
        Ok(Self { context: jetstream::new(client), closed })
    }
}

impl Caller for Publishing {
    async fn send(&mut self, key: &str, body: &[u8]) -> Result<()> {
        tokio::select! {
            acknowledged = self.publish(key, body) => acknowledged,
            () = self.closed.notified() => bail!("the connection was closed"),
        }
    }
}
