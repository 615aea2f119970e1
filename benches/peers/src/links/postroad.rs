//! Postroad over the line: a shop whose router is the hub.

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    line::{HUB, Line, SHOP},
    pair::{CROWD, End, Pair, Setup, queue_name},
};
use crate::{
    postroad::Computer,
    server::{Server, scratch},
    workload::Work,
};

pub struct Computers {
    hub: Computer,
    shop: Computer,
    /// Beside the hub: the source of routed messages, or the other shop.
    third: Option<Computer>,
    routed: bool,
    bodies: TempDir,
}

impl Computers {
    fn target(&self) -> &Computer {
        if self.routed { &self.shop } else { &self.hub }
    }

    /// Runs `send` or `bench` on the source.
    async fn submit(&self, command: &str, queue: usize, flags: &str) -> Result<()> {
        let (source, target) = match &self.third {
            Some(third) if self.routed => (third, "shop --transactional"),
            _ => (&self.shop, "hub"),
        };
        source.run(&format!("{command} {}@{target} {flags}", queue_name(queue))).await.map(drop)
    }

    fn end(&mut self, end: End) -> &mut Computer {
        match end {
            End::Shop => &mut self.shop,
            End::Hub => &mut self.hub,
        }
    }
}

impl Pair for Computers {
    async fn start(line: &Line, setup: Setup) -> Result<Self> {
        let mut flags = format!("--listen {HUB}:7801 --advertise {HUB}:7801");
        if setup.websocket {
            flags += &format!(" --websocket {HUB}:7803 --advertise ws://{HUB}:7803/");
        }
        let hub = Computer::found("hub", &flags).await?;
        if let Some(room) = setup.room {
            hub.run(&format!("computer set --quota {room}")).await?;
        }
        for number in 0..if setup.crowded { CROWD } else { 0 } {
            hub.run(&format!("queue create orders-from-shop-{number} --transactional")).await?;
        }
        let mut third = None;
        if setup.routed || setup.crowded {
            third = Some(hub.invite("third", &format!("--via hub --listen {HUB}:7811")).await?);
        }
        let metered = if setup.metered { "--metered" } else { "" };
        let flags = format!("--via hub --listen {SHOP}:7801 {metered}");
        let shop = hub.invite_to(line.shop(), "shop", &flags).await?;
        let computers = Self { hub, shop, third, routed: setup.routed, bodies: scratch()? };
        let kind = if setup.routed { "--transactional" } else { "" };
        for name in (0..setup.queues).map(queue_name) {
            computers.target().run(&format!("queue create {name} {kind}")).await?;
        }
        Ok(computers)
    }

    async fn send(&self, queue: usize, body: Vec<u8>, urgent: bool) -> Result<()> {
        let file = self.bodies.path().join("body");
        std::fs::write(&file, body)?;
        let priority = if urgent { "--priority 7" } else { "" };
        self.submit("send", queue, &format!("--file {} {priority}", file.display())).await
    }

    async fn send_many(&self, queue: usize, work: Work) -> Result<()> {
        let Work { count, size, window, .. } = work;
        let flags = format!("--only send --count {count} --size {size} --window {window}");
        self.submit("bench", queue, &flags).await
    }

    async fn depth(&self, queue: usize) -> Result<u64> {
        let shown = self.target().run(&format!("queue show {}", queue_name(queue))).await?;
        shown["messages"].as_u64().context("no count of messages")
    }

    async fn empty(&self, queue: usize) -> Result<u64> {
        let count = self.depth(queue).await?;
        if count > 0 {
            self.target().run(&format!("receive {} -n {count}", queue_name(queue))).await?;
        }
        Ok(count)
    }

    fn server(&mut self, end: End) -> &mut Option<Server> {
        &mut self.end(end).server
    }

    async fn revive(&mut self, end: End) -> Result<()> {
        self.end(end).restart().await
    }

    async fn restart_neighbour(&mut self) -> Result<()> {
        self.third.as_mut().context("there is no other shop")?.restart().await
    }
}
