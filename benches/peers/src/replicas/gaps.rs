//! One trial: the leader is lost while a client sends.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    caller::{Caller, RETRY_PAUSE},
    group::Group,
};
use crate::work;

/// A trial gives up on a gap of this length.
pub const LIMIT: Duration = Duration::from_secs(30);
/// Between an acknowledgment and the next send.
const PACE: Duration = Duration::from_millis(2);
/// How long the client sends before the event.
const BEFORE: Duration = Duration::from_millis(500);
/// How long it goes on once it has recovered, in case a second gap follows.
const AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Kill,
    Freeze,
    Terminate,
    HandOver,
}

impl Event {
    pub const SIGNALS: [Self; 3] = [Self::Kill, Self::Freeze, Self::Terminate];
    pub const ALL: [Self; 4] = [Self::Kill, Self::Freeze, Self::Terminate, Self::HandOver];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "SIGKILL",
            Self::Freeze => "SIGSTOP",
            Self::Terminate => "SIGTERM",
            Self::HandOver => "replica lead",
        }
    }

    /// Returns once the member leads no more.
    async fn befall(self, group: &mut impl Group, leader: usize) -> Result<()> {
        let signal = match self {
            Self::Kill => Signal::KILL,
            Self::Freeze => Signal::STOP,
            Self::Terminate => Signal::TERM,
            Self::HandOver => return group.hand_over(leader).await,
        };
        let server = group.server(leader).as_mut().context("the leader is not running")?;
        server.signal(signal);
        if self == Self::Terminate {
            server.ended().await?;
        }
        Ok(())
    }
}

/// The longest gap between acknowledgments, up to [`LIMIT`], with at least `backlog` messages stored.
pub async fn trial(group: &mut impl Group, event: Event, backlog: u64) -> Result<Duration> {
    let leader = group.mend().await?;
    let depth = group.depth(leader).await?;
    ensure!(depth >= backlog, "the queue holds {depth} of {backlog} messages");
    let mut caller = group.caller(leader).await?;
    let has_happened = Cell::new(false);
    let befall = async {
        sleep(BEFORE).await;
        event.befall(group, leader).await.map(|()| has_happened.set(true))
    };
    let (gap, ()) = tokio::try_join!(longest_gap(&mut caller, &has_happened), befall)?;
    if event != Event::HandOver {
        *group.server(leader) = None;
    }
    Ok(gap)
}

async fn longest_gap(caller: &mut impl Caller, has_happened: &Cell<bool>) -> Result<Duration> {
    let mut body = vec![0; work(1).size];
    let (mut last, mut longest, mut end) = (Instant::now(), Duration::ZERO, None);
    while end.is_none_or(|end| last < end) {
        // Only a send that begins after the event shows that the client has recovered.
        let is_after = has_happened.get();
        let key = format!("{:x}", fastrand::u128(..));
        fastrand::fill(&mut body);
        let mut failure = None;
        let insist = async {
            while let Err(cause) = caller.send(&key, &body).await {
                failure = Some(cause);
                sleep(RETRY_PAUSE).await;
            }
        };
        if timeout_at(last + LIMIT, insist).await.is_err() {
            let cause = failure.map_or("no answer".into(), |cause| format!("{cause:#}"));
            ensure!(!longest.is_zero(), "no send worked: {cause}");
            eprintln!("the client gave up: {cause}");
            return Ok(LIMIT);
        }
        let now = Instant::now();
        (longest, last) = (longest.max(now - last), now);
        end = end.or(is_after.then_some(now + AFTER));
        sleep(PACE).await;
    }
    Ok(longest)
}
