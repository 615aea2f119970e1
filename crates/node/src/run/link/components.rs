//! Fetching the files of the set-up's plugins from neighbours, and serving them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use postroad_core::{
    View,
    cluster::{LinkId, Topology},
    ledger::SetupStep,
    setup::Missing,
};
use postroad_model::{Result, error};
use postroad_protocol::{ComponentRange, OneWayStream};
use postroad_transport::{lost, write_one};
use quinn::RecvStream;
use tokio::{io::AsyncReadExt, sync::Semaphore, time::timeout};

use super::handle::{Link, Links};
use crate::{
    run::handles::{ComputerMessage, Latest, Mailboxes, Writer},
    tasks::Tasks,
};

/// How long one neighbour has to begin before the next is asked too.
const TURN: Duration = Duration::from_secs(10);
/// What has come is stored at this size or after this time, so a broken link wastes little.
const PART_BYTES: usize = 256 << 10;
const PART_TIME: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(120);
/// How long a neighbour that has failed to bring a file is not asked for it.
const REST: Duration = Duration::from_secs(30);
/// More than a set-up has plugins for one computer or a router is likely to lack.
const OPEN_REQUESTS: usize = 256;

pub(crate) struct Components {
    views: Latest<View>,
    writer: Writer,
    /// A request stands for as long as its link.
    asked: Mutex<BTreeSet<(String, LinkId)>>,
    coming: Mutex<BTreeSet<String>>,
}

/// Bounds what one peer can ask for.
pub(super) struct Requests {
    open: Semaphore,
    /// One file at a time, since a link has few streams.
    sending: Semaphore,
}

impl Default for Requests {
    fn default() -> Self {
        Self { open: Semaphore::new(OPEN_REQUESTS), sending: Semaphore::new(1) }
    }
}

impl Components {
    pub(crate) fn new(views: Latest<View>, writer: Writer) -> Self {
        Self { views, writer, asked: Mutex::default(), coming: Mutex::default() }
    }

    /// Asks for what is missing, for as long as the run lasts.
    pub(crate) async fn keep_asking(
        self: Arc<Self>,
        topologies: Latest<Arc<Topology>>,
        (links, mailboxes): (Arc<Links>, Arc<Mailboxes>),
        tasks: Tasks,
    ) {
        let (mut views, mut changes) = (self.views.subscribe(), topologies.subscribe());
        loop {
            let (view, topology) =
                (views.borrow_and_update().clone(), changes.borrow_and_update().clone());
            let missing = view.missing_components();
            self.asked.lock().retain(|(sha256, link)| {
                links.by_id(*link).is_some() && missing.iter().any(|it| it.sha256 == *sha256)
            });
            if missing.is_empty() {
                views.changed().await.ok();
                continue;
            }
            let (sources, mut has_asked) =
                (Topology { view, ..Topology::clone(&topology) }.component_sources(), false);
            sources
                .iter()
                .take(1)
                .for_each(|it| mailboxes.tell_computer(ComputerMessage::Want(*it)));
            let sources =
                Vec::from_iter(sources.iter().filter_map(|it| links.by_id(topology.link(*it)?)));
            for Missing { sha256, offset, .. } in missing {
                let is_new =
                    |link: &&Arc<Link>| self.asked.lock().insert((sha256.clone(), link.id));
                if !self.coming.lock().contains(&sha256)
                    && let Some(link) = sources.iter().find(is_new)
                {
                    tasks.spawn(ask(link.clone(), ComponentRange { sha256, offset }));
                    has_asked = true;
                }
            }
            let rank = views.borrow().setup_rank();
            tokio::select! {
                () = tokio::time::sleep(TURN) => {}
                _ = async { views.wait_for(|view| view.setup_rank() != rank).await.is_ok() } => {}
                _ = changes.changed(), if !has_asked && sources.is_empty() => {}
            }
        }
    }

    /// Sends a file once the computer has it. The peer may know of it first, from a later set-up.
    pub(super) async fn serve(&self, link: &Link, requests: &Requests, range: ComponentRange) {
        let Ok(_open) = requests.open.try_acquire() else { return };
        let (mut views, rank) = (self.views.subscribe(), self.views.get().setup_rank());
        let file = loop {
            let view = views.borrow_and_update().clone();
            let is_named = view.setup().is_some_and(|it| it.components.contains_key(&range.sha256));
            match view.component(&range.sha256) {
                Some(file) if is_named => break file.clone(),
                _ if !is_named && view.setup_rank() != rank => return,
                _ => drop(views.changed().await),
            }
        };
        let _sending = requests.sending.acquire().await;
        let sending = async {
            let rest = file.slice((range.offset as usize).min(file.len())..);
            let mut stream = link.connection.open_uni().await.map_err(lost)?;
            write_one(&mut stream, &OneWayStream::Component(range)).await?;
            stream.write_chunk(rest).await.map_err(lost)?;
            stream.finish().ok();
            stream.stopped().await.ok();
            Ok(())
        };
        // The peer stops the stream if another neighbour was quicker.
        let _: Result<()> = sending.await;
    }

    /// Stores a file as it comes, if it was asked of this peer and no other is bringing it.
    pub(super) async fn receive(&self, link: &Link, range: ComponentRange, stream: RecvStream) {
        let request = (range.sha256.clone(), link.id);
        if !self.asked.lock().contains(&request) {
            return;
        }
        if self.coming.lock().insert(range.sha256.clone()) {
            let _coming = Coming(self, &range.sha256);
            let Err(error) = self.store(&range, stream).await else { return };
            tracing::warn!("cannot fetch a plugin from {}: {error}", link.peer.name);
        } else {
            drop(stream);
        }
        tokio::time::sleep(REST).await;
        self.asked.lock().remove(&request);
    }

    async fn store(&self, range: &ComponentRange, mut stream: RecvStream) -> Result<()> {
        let (sha256, mut position) = (&range.sha256, range.offset);
        loop {
            let mut missing = self.views.get().missing_components().into_iter();
            let Some(Missing { offset, .. }) = missing.find(|it| it.sha256 == *sha256) else {
                return Ok(());
            };
            let part = next_part(&mut stream).await?;
            // Another neighbour may have brought more since this one was asked.
            let known = offset.saturating_sub(position);
            let end = position.saturating_add(part.len() as u64);
            if end > offset {
                let (sha256, bytes) = (sha256.clone(), part.slice(known as usize..));
                self.writer
                    .setup_step(SetupStep::Part { sha256, offset: position + known, bytes })
                    .await?;
            }
            position = end;
        }
    }
}

/// Ends a claim on a file, even if its link is lost halfway.
struct Coming<'a>(&'a Components, &'a str);

impl Drop for Coming<'_> {
    fn drop(&mut self) {
        self.0.coming.lock().remove(self.1);
    }
}

/// If this fails, so has the link, and the request is made again on the next.
async fn ask(link: Arc<Link>, range: ComponentRange) {
    if let Ok(mut stream) = link.connection.open_uni().await {
        write_one(&mut stream, &OneWayStream::WantComponent(range)).await.ok();
    }
}

async fn next_part(stream: &mut RecvStream) -> Result<Bytes> {
    let mut part = Vec::with_capacity(PART_BYTES);
    if !matches!(timeout(SILENCE, stream.read_buf(&mut part)).await, Ok(Ok(1..))) {
        return Err(error!(ComputerUnreachable, "its bytes stopped before the end"));
    }
    let filling = async {
        while part.len() < PART_BYTES && matches!(stream.read_buf(&mut part).await, Ok(1..)) {}
    };
    timeout(PART_TIME, filling).await.ok();
    Ok(Bytes::copy_from_slice(&part))
}
