//! A topic at the head office, and 200 shops behind one router that subscribe to it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use postroad_client::{
    Client, Delivery, Draft, QueueOptions, Select, SubscriberOptions, TopicOptions, limits,
};

use crate::{footprint::MIB, pool::send_all, postroad::Computer, server::retry, target};

const SHOPS: usize = 200;
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn all() -> Result<()> {
    let router = Computer::found("r", "").await?;
    let hq = router.invite("hq", "--via r").await?;
    let client = Client::local(hq.data()).await?;
    client.create_topic("prices", TopicOptions::new()).await?;
    let (mut shops, mut clients) = (Vec::new(), Vec::new());
    for number in 0..SHOPS {
        let shop = router.invite(&format!("shop{number}"), "--via r").await?;
        let (there, queue) = (Client::local(shop.data()).await?, format!("prices@shop{number}"));
        there.create_queue("prices", QueueOptions::new()).await?;
        retry(async || hq.run(&format!("ping shop{number}")).await).await?;
        client.subscribe_queue("prices", &queue, SubscriberOptions::new()).await?;
        shops.push(shop);
        clients.push(there);
    }

    let title = format!("A topic with {SHOPS} shops behind a router");
    println!("\n{title:<52}{:>12}{:>22}", "seconds", "MiB on the first link");
    let file = limits::MESSAGE_BYTES - 4096;
    let mut crossings: f64 = 0.0;
    for (name, size, count, is_secured) in [
        ("one of 4 MiB", file, 1, false),
        ("the same, encrypted and signed", file, 1, true),
        ("1,000 of 1 KiB", 1024, 1000, false),
    ] {
        let draft = |number| {
            let mut body = vec![0; size];
            fastrand::fill(&mut body);
            Draft::new(body).app_specific(number).encrypt(is_secured).authenticate(is_secured)
        };
        let (before, start) = (bytes_sent(&client).await?, Instant::now());
        let receiving = try_join_all(clients.iter().map(|shop| receive_all(shop, size, count)));
        tokio::try_join!(send_all(&client, "prices", count, draft), receiving)?;
        let (seconds, sent) = (start.elapsed().as_secs_f64(), bytes_sent(&client).await? - before);
        println!("{name:<52}{seconds:>12.1}{:>22.1}", sent / MIB);
        if size == file {
            crossings = crossings.max(sent / file as f64);
        }
    }
    target::at_most("bytes on the first link, over the size of a file", crossings, 1.2);
    Ok(())
}

async fn bytes_sent(client: &Client) -> Result<f64> {
    Ok(client.links().await?.iter().map(|link| link.bytes_sent as f64).sum())
}

async fn receive_all(shop: &Client, size: usize, count: u32) -> Result<()> {
    let (reader, mut next) = (shop.open("prices").await?, 0);
    while next < count {
        let batch = reader.receive_many(Select::First, 1000, PATIENCE).await?;
        ensure!(!batch.is_empty(), "a copy of message {next} did not come");
        for message in batch.iter().map(Delivery::message) {
            ensure!(
                (message.properties().app_specific, message.body().len()) == (next, size),
                "a wrong copy"
            );
            next += 1;
        }
        Delivery::confirm_all(batch).await?;
    }
    Ok(())
}
