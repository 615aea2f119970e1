//! What the scenarios need of a messaging system.

use anyhow::Result;

use super::line::Line;
use crate::{server::Server, workload::Work};

/// How many more queues a crowded hub has.
pub const CROWD: usize = 1000;

#[derive(Clone, Copy)]
pub enum End {
    Shop,
    Hub,
}

#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// How many queues are forwarded. They are known by their numbers.
    pub queues: usize,
    /// The hub takes no more once it holds this many bytes.
    pub room: Option<u32>,
    /// The hub has many more queues, and another shop.
    pub crowded: bool,
    /// For Postroad: messages are transactional, and go from a third computer through the hub to the shop.
    pub routed: bool,
    /// For Postroad: the hub also takes links over WebSocket.
    pub websocket: bool,
    /// For Postroad: the shop has `--metered`.
    pub metered: bool,
}

/// A shop that takes messages, and a hub to which it forwards them over the line.
pub trait Pair: Sized {
    async fn start(line: &Line, setup: Setup) -> Result<Self>;

    /// Returns once the shop has the message on its disk.
    async fn send(&self, queue: usize, body: Vec<u8>, urgent: bool) -> Result<()>;

    async fn send_many(&self, queue: usize, work: Work) -> Result<()>;

    /// How many messages have arrived, and are still in the queue.
    async fn depth(&self, queue: usize) -> Result<u64>;

    /// Takes those away, and says how many they were.
    async fn empty(&self, queue: usize) -> Result<u64>;

    /// Taking it away kills that end.
    fn server(&mut self, end: End) -> &mut Option<Server>;

    /// Starts an end that was killed, and waits until it serves clients.
    async fn revive(&mut self, end: End) -> Result<()>;

    /// Restarts the other shop of a crowded hub.
    async fn restart_neighbour(&mut self) -> Result<()>;
}

pub fn queue_name(queue: usize) -> String {
    format!("q{queue}")
}
