//! `postroad demo`. All that it shows is read back from three running computers.

mod cluster;
mod plugin;
mod queues;
mod replicas;
mod stage;

use std::{path::PathBuf, time::Duration};

use clap::Args;
use postroad_client::{
    Client, ComputerOptions, Draft, InviteOptions, Journal, Message, MessageId, NO_WAIT,
    OutgoingState, QueueOptions, Result, Select,
};
use serde_json::{Value, json};

use self::{
    cluster::{Computer, until},
    queues::{ORDERS, REPORTS, place_on_route, read},
    stage::Stage,
};
use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    manage::OUTGOING,
    output::to_value,
    signals,
};

const STOP_GRACE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(crate) struct Demo {
    /// Leave the computers running, and print commands to try on them
    #[arg(long)]
    keep: bool,
    /// Show a routing plugin too, from the source's plugins directory after `make plugins`
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
}

impl Demo {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let component = self.plugins.as_deref().map(plugin::find).transpose()?;
        let stop = signals::stop_request(STOP_GRACE)?;
        let directory = tempfile::Builder::new().prefix("postroad-demo-").tempdir();
        let directory =
            directory.map_err(|cause| Failure::io("cannot make a temporary directory", &cause))?;
        let computer = |name: &'static str| {
            let data = directory.path().join(name);
            let invite = data.with_extension("invite").display().to_string();
            let flags: &[&str] = match name {
                "router" => &["--init", "--name", name],
                "shop" => &["--join", &invite, "--via", "router"],
                // A busy machine would hold needless elections at the default timeout.
                _ => &["--join", &invite, "--via", "router", "--election-timeout", "1s"],
            };
            Computer::new(name, data, flags, self.keep)
        };
        let mut computers = ["shop", "router", "hq", "hq-2", "hq-3"].map(computer);
        let stage = Stage(context.output);

        let outcome = stop.run_until_cancelled(play(&mut computers, component, stage)).await;
        let outcome = outcome.unwrap_or_else(|| Err(Failure::quiet(Status::Failed)));
        if outcome.is_ok() && self.keep {
            let founder = Client::local(directory.path().join("router")).await?;
            let console = crate::console::link(&founder).await?;
            return stage.hand_over(&mut computers, &directory.keep(), &console);
        }
        futures_util::future::join_all(computers.iter_mut().map(Computer::stop)).await;
        outcome?;
        stage.0.say(
            "The computers are stopped and their files removed. Use --keep to try them yourself.",
        )
    }
}

async fn play(computers: &mut [Computer; 5], component: Option<Vec<u8>>, stage: Stage) -> Outcome {
    let clients = found_cluster(computers).await?;
    let [shop, _, hq] = &clients;
    let members = computers[..clients.len()]
        .iter()
        .map(|member| json!({ "name": member.name, "quic": member.quic, "http": member.http }));
    let members: Vec<_> = members.collect();
    let columns = [("COMPUTER", "name"), ("QUIC", "quic"), ("HTTP", "http")];
    stage.table(
        "computer",
        "Three computers run here. shop and hq talk only through router, and hq has three replicas.",
        &members,
        &columns,
    )?;

    let first = send(shop, "order 1", "two crates of apples").await?;
    let heading = format!("shop sends a traced, journaled message to {ORDERS}.");
    stage.arrival(&heading, shop, &receive(hq, first).await?).await?;
    show_records(&clients, stage).await?;

    computers[1].stop().await;
    let second = send(shop, "order 2", "a sack of flour").await?;
    let waiting = until("shop to say why the message waits", async || {
        let outgoing = shop.outgoing().await?.into_iter();
        Ok(outgoing
            .filter(|queue| queue.unsent > 0 && queue.last_error.is_some())
            .find(|queue| queue.state == OutgoingState::Waiting))
    });
    let brief: Vec<_> = OUTGOING
        .iter()
        .copied()
        .filter(|(_, field)| ["destination", "state", "unsent", "last_error"].contains(field))
        .collect();
    let heading =
        "Now router is stopped. shop takes a second message all the same, and keeps it on disk.";
    stage.table("waiting", heading, &[to_value(waiting.await?)], &brief)?;

    computers[1].start().await?;
    stage
        .arrival(
            "router starts again, and the message arrives by itself.",
            shop,
            &receive(hq, second).await?,
        )
        .await?;
    let hq = replicas::fail_over(&mut computers[2..], shop, hq, stage).await?;
    match component {
        Some(component) => plugin::show(shop, &hq, &component, stage).await,
        None => Ok(()),
    }
}

/// Starts the computers, gives each a report queue, and returns a client for each.
async fn found_cluster(computers: &mut [Computer; 5]) -> Outcome<[Client; 3]> {
    let [shop, router, hq, others @ ..] = computers;
    let founder = router.start().await?;
    let join = async |member: &mut Computer| {
        member.join(&founder.invite(member.name, InviteOptions::new()).await?).await
    };
    let (shop, hq) = tokio::try_join!(join(shop), join(hq))?;
    replicas::add(&hq, others).await?;
    hq.create_queue("orders", QueueOptions::new().journal(true)).await?;
    let clients = [shop, founder, hq];
    for client in &clients {
        let reports = client.create_queue(REPORTS, QueueOptions::new().report()).await?;
        client.set_computer(ComputerOptions::new().report_queue(reports.path)).await?;
    }
    for client in &clients {
        until("the computers to learn of each other", async || {
            let members = client.computers().await?;
            let known =
                members.iter().filter(|member| member.reachable && member.report_queue.is_some());
            Ok((known.count() == clients.len()).then_some(()))
        })
        .await?;
    }
    Ok(clients)
}

async fn send(from: &Client, label: &str, body: &'static str) -> Result<MessageId> {
    let draft = Draft::new(body).label(label).trace(true).journal(Journal::Positive);
    Ok(from.send(ORDERS, draft).await?.id)
}

async fn receive(on: &Client, id: MessageId) -> Result<Message> {
    let orders = on.open(ORDERS).await?;
    let delivery =
        until("the message to arrive", async || orders.receive(Select::Id(id), NO_WAIT).await)
            .await?;
    let message = delivery.message().clone();
    delivery.confirm().await.map(|()| message)
}

async fn show_records([shop, router, hq]: &[Client; 3], stage: Stage) -> Outcome {
    let reports = [(shop, REPORTS, 4), (router, REPORTS, 2), (hq, REPORTS, 1)];
    let heading = "Every hop reported to shop's report queue. router and hq have their own, so they noted a conflict.";
    stage.table(
        "report",
        heading,
        &rows(&reports).await?,
        &[("REPORT QUEUE", "queue"), ("LABEL", "label")],
    )?;
    let journals =
        [(shop, "system:journal", 1), (router, "system:journal", 1), (hq, "orders:journal", 1)];
    let heading = "shop and router kept a copy as they passed it on, and hq as it was received.";
    let columns = [("JOURNAL", "queue"), ("LABEL", "label"), ("BODY", "text")];
    stage.table("journal", heading, &rows(&journals).await?, &columns)
}

async fn rows(queues: &[(&Client, &str, usize)]) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for &(client, queue, expected) in queues {
        let path = client.queue(queue).await?.path;
        let mut messages = read(client, queue, expected).await?;
        messages.sort_by_key(place_on_route);
        rows.extend(messages.iter().map(
            |message| json!({ "queue": path, "label": message.label(), "text": message.text() }),
        ));
    }
    Ok(rows)
}
