//! Following the way to a queue, hop by hop.

use std::time::{Duration, Instant};

use postroad_model::limits;
use postroad_protocol::{DryRun, Probe, call};

use crate::{
    Client, Draft, Error, Health, Hop, MessageId, QueueName, Result, Route, Sighting, SightingKind,
    ToQueueName,
};

/// How long a test message outlives the wait for it, so that it is found where it is stuck.
const EXTRA_LIFETIME: Duration = Duration::from_secs(2);
/// A test message holds its place in outgoing queues no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The source, the routers, and the target.
const LONGEST_ROUTE: usize = limits::HOPS + 2;

/// How to trace a route. Plugins see the text, label, priority and number as a message's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceOptions {
    dry_run: bool,
    wait: Duration,
    text: String,
    label: String,
    priority: u8,
    app_specific: u32,
}

impl Default for TraceOptions {
    fn default() -> Self {
        Self {
            dry_run: false,
            wait: Duration::from_secs(5),
            text: String::new(),
            label: String::new(),
            priority: Draft::default().priority,
            app_specific: 0,
        }
    }
}

impl TraceOptions {
    /// Options for an empty test message, which gets 5 seconds to arrive.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends nothing, and asks each computer what it would do.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// How long the test message may take, up to an hour.
    #[must_use]
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait: wait.min(LONGEST_WAIT), ..self }
    }

    /// Sets the body.
    #[must_use]
    pub fn text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Sets the label.
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// Sets the priority, from 0 to 7.
    #[must_use]
    pub fn priority(self, priority: u8) -> Self {
        Self { priority, ..self }
    }

    /// Sets the application's number.
    #[must_use]
    pub fn app_specific(self, app_specific: u32) -> Self {
        Self { app_specific, ..self }
    }
}

/// # Observing
impl Client {
    /// Whether the computer takes messages, and what its operator should look into.
    ///
    /// Cancelling it has no effect.
    pub async fn health(&self) -> Result<Health> {
        self.query(call::ShowHealth {}).await
    }

    /// Sends a test message from the user's own computer, and follows it. It takes the way of any
    /// other message, and the target checks it against the queue, but no application sees it.
    ///
    /// It fails where a send would, or if the computer is unknown. A message that stops further
    /// on is no error: the route says where and why. If cancelled, the test message expires.
    ///
    /// ```no_run
    /// # use postroad_client::{Client, TraceOptions};
    /// # async fn example(client: Client) -> postroad_client::Result<()> {
    /// for hop in client.trace("orders@hq", TraceOptions::new()).await?.hops {
    ///     println!("{} {:?} {:?}", hop.computer, hop.time, hop.problem);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn trace(&self, queue: impl ToQueueName, options: TraceOptions) -> Result<Route> {
        let TraceOptions { dry_run, wait, text, label, priority, app_specific } = options;
        let destination = self.locate_by_name(queue.to_queue_name()?).await?;
        let lifetime = wait + EXTRA_LIFETIME;
        let probe = Probe { destination, text, label, priority, app_specific, lifetime };
        probe.draft().check()?;
        let source = self.on(self.identity().user.computer()).await?;
        if dry_run { source.dry_run(probe).await } else { source.follow(probe, wait).await }
    }

    /// A name that means on every computer what `queue` means on this one, if this one knows it.
    async fn locate_by_name(&self, queue: QueueName) -> Result<QueueName> {
        let located = self.call(call::Locate { queue: queue.clone() }).await;
        // A plugin may yet redirect a name that leads nowhere.
        Ok(located.map_or(queue, |located| located.queue))
    }

    async fn follow(&self, probe: Probe, wait: Duration) -> Result<Route> {
        let destination = probe.destination.clone();
        let id = self.call(call::SendProbe { probe }).await?;
        let (mut route, deadline) = (Route::new(destination, Some(id)), Instant::now() + wait);
        let (mut next, mut time) = (Some(self.identity().computer.clone()), None);
        while let Some(computer) = next.take() {
            let mut hop = hop(&route, computer);
            hop.time = time;
            match self.watch(id, &hop, deadline).await {
                Ok(Passage { sightings, is_target }) => {
                    let first = |kind| sightings.iter().find(|seen| seen.kind == kind);
                    let decisions: Vec<_> =
                        sightings.iter().filter_map(|seen| seen.decision.clone()).collect();
                    hop.decision = (!decisions.is_empty()).then(|| decisions.join(", "));
                    if let Some(sent) = first(SightingKind::Sent) {
                        route.destination = sent.destination.clone();
                    }
                    if let Some(departure) = first(SightingKind::Departed) {
                        (next, time) = (departure.next_hop.clone(), departure.waited);
                    } else if let Some(stop) =
                        first(SightingKind::Failed).or(first(SightingKind::InOutgoingQueue))
                    {
                        (hop.problem, hop.hints) = (stop.reason.clone(), stop.hints.clone());
                    } else if is_target {
                        route.arrived = true;
                    } else {
                        let forgotten = "it has no record of the test message, and may have restarted; trace again";
                        hop.problem = Some(forgotten.into());
                    }
                }
                Err(error) => stop_at(&mut hop, &error),
            }
            route.hops.push(hop);
        }
        Ok(route)
    }

    /// Asks a computer about the test message until it is done with it, or the time is up.
    async fn watch(&self, id: MessageId, hop: &Hop, deadline: Instant) -> Result<Passage> {
        let (computer, began) = (self.on(&hop.computer).await?, Instant::now());
        let mut is_target = None;
        loop {
            let last = Instant::now() >= deadline;
            let found = computer.call(call::Find { id, stored: last }).await?;
            let mut sightings = found.sightings;
            sightings.retain(|seen| seen.hop == hop.hop);
            if let (None, Some(seen)) = (is_target, sightings.first()) {
                let locate = call::Locate { queue: seen.destination.clone() };
                let located = computer.call(locate).await;
                is_target = Some(located.is_ok_and(|located| located.computer.is_none()));
            }
            let is_target = is_target.unwrap_or_default();
            let is_end = |seen: &Sighting| {
                matches!(seen.kind, SightingKind::Departed | SightingKind::Failed)
            };
            if last || is_target || sightings.iter().any(is_end) {
                return Ok(Passage { sightings, is_target });
            }
            tokio::time::sleep((began.elapsed() / 2).min(LONGEST_PAUSE)).await;
        }
    }

    async fn dry_run(&self, mut probe: Probe) -> Result<Route> {
        let mut route = Route::new(probe.destination.clone(), None);
        let mut onward = vec![self.identity().computer.clone()];
        while !onward.is_empty() {
            let mut hop = hop(&route, onward.remove(0));
            match self.dry_run_on(&hop, &probe).await {
                Ok(foreseen) => {
                    (probe.destination, onward) = (foreseen.destination, foreseen.onward);
                    (hop.decision, hop.problem, hop.hints) =
                        (foreseen.decision, foreseen.problem, foreseen.hints);
                }
                Err(error) if route.hops.is_empty() => return Err(error),
                Err(error) => stop_at(&mut hop, &error),
            }
            if route.hops.len() + 1 == LONGEST_ROUTE && !onward.is_empty() {
                let limit = limits::HOPS;
                hop.problem = Some(format!(
                    "it would pass more than {limit} routers; shorten the route, or look for a plugin that sends it in circles"
                ));
                hop.hints.clear();
                onward.clear();
            }
            route.arrived = hop.problem.is_none();
            route.hops.push(hop);
            if !route.arrived {
                break;
            }
        }
        for computer in onward {
            let mut foreseen = hop(&route, computer);
            foreseen.reached = false;
            route.hops.push(foreseen);
        }
        route.destination = probe.destination;
        Ok(route)
    }

    async fn dry_run_on(&self, hop: &Hop, probe: &Probe) -> Result<DryRun> {
        let computer = self.on(&hop.computer).await?;
        let question = call::DryRunProbe { probe: probe.clone(), hops: hop.hop };
        let answer = computer.call(question.clone()).await?;
        // Within a site a link is dialled only on demand, as asking the next hop does.
        match answer.onward.first().filter(|_| answer.problem.is_some()) {
            Some(next) if self.on(next).await.is_ok() => computer.call(question).await,
            _ => Ok(answer),
        }
    }
}

/// What one computer did with a test message.
struct Passage {
    sightings: Vec<Sighting>,
    is_target: bool,
}

/// The hop that follows those of `route`.
fn hop(route: &Route, computer: String) -> Hop {
    let mut hop = Hop::default();
    (hop.hop, hop.computer, hop.reached) = (route.hops.len() as u8, computer, true);
    hop
}

fn stop_at(hop: &mut Hop, error: &Error) {
    (hop.problem, hop.hints) = (Some(error.to_string()), error.hints().to_vec());
}
