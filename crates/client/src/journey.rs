//! Finding a message, wherever it is.

use std::collections::{BTreeMap, BTreeSet};

use postroad_protocol::{Findings, call};
use tokio::task::JoinSet;

use crate::{Client, Journey, MessageId, QueueName, Result, Sighting, SightingKind, Unasked};

const COMPUTERS_AT_ONCE: usize = 32;

impl Client {
    /// Says where a message has been and is now, from the queues of the computers on its route
    /// and from its reports. If those do not tell where it ended, or if a topic has copied it, every
    /// member is asked.
    ///
    /// A message that was neither traced nor journaled leaves no record once it is received.
    /// Its sender and the administrator of its source see every copy; others see those in queues
    /// that they may peek at.
    ///
    /// Cancelling it has no effect.
    pub async fn find(&self, id: MessageId) -> Result<Journey> {
        let members = self.computers().await?;
        let mut search = Search {
            client: self,
            journey: Journey::new(id),
            asked: BTreeSet::new(),
            leads: BTreeSet::from([self.identity().computer.clone()]),
        };
        // The source, then routers, then the others. In that order a message that moves meanwhile
        // is still seen.
        let source = members.iter().find(|member| member.id == id.computer);
        search.ask(source.map(|source| source.name.clone())).await;
        let routers: BTreeSet<_> =
            members.iter().filter(|member| member.router).map(|member| &member.name).collect();
        let mut has_swept = false;
        loop {
            let mut names = &search.leads - &search.asked;
            if names.iter().any(|name| routers.contains(name)) {
                names.retain(|name| routers.contains(name));
            }
            if !names.is_empty() {
                search.ask(names).await;
            } else if has_swept || search.knows_the_end() {
                return Ok(search.finish());
            } else {
                has_swept = true;
                search.leads.extend(members.iter().map(|member| member.name.clone()));
            }
        }
    }
}

struct Search<'a> {
    client: &'a Client,
    journey: Journey,
    asked: BTreeSet<String>,
    leads: BTreeSet<String>,
}

impl Search<'_> {
    async fn ask(&mut self, names: impl IntoIterator<Item = String>) {
        let (mut names, mut asking) = (names.into_iter(), JoinSet::new());
        loop {
            for name in names.by_ref().take(COMPUTERS_AT_ONCE - asking.len()) {
                self.asked.insert(name.clone());
                let (client, call) =
                    (self.client.clone(), call::Find { id: self.journey.id, stored: true });
                asking.spawn(async move {
                    let findings = async { client.on(&name).await?.call(call).await }.await;
                    (name, findings)
                });
            }
            match asking.join_next().await {
                Some(Ok((name, findings))) => self.take(name, findings),
                _ => return,
            }
        }
    }

    fn take(&mut self, computer: String, findings: Result<Findings>) {
        let Findings { sightings, leads, withheld, hints } =
            findings.unwrap_or_else(|error| Findings {
                withheld: Some(error.to_string()),
                hints: error.hints().to_vec(),
                ..Findings::default()
            });
        self.leads.extend(leads);
        if let Some(reason) = withheld {
            let mut unasked = Unasked::default();
            (unasked.computer, unasked.reason, unasked.hints) = (computer, reason, hints);
            self.journey.unasked.push(unasked);
        }
        for sighting in sightings {
            let Journey { copies, history, .. } = &mut self.journey;
            if sighting.kind.is_place() { copies } else { history }.push(sighting);
        }
    }

    /// The end of one copy of a topic says nothing of the others.
    fn knows_the_end(&self) -> bool {
        use SightingKind::{Arrived, Departed, InJournal, Sent};
        let mut all = self.journey.history.iter().chain(&self.journey.copies);
        all.clone().all(|sighting| sighting.topic.is_none())
            && all.any(|sighting| !matches!(sighting.kind, Sent | Arrived | Departed | InJournal))
    }

    /// Orders by branch and then by hop, since clocks differ. Of an event that is both remembered and
    /// reported, the remembered one says more.
    fn finish(self) -> Journey {
        let mut journey = self.journey;
        let topics = topics_of_copies(&journey);
        // A report does not say that it is of a copy.
        for seen in journey.history.iter_mut().filter(|seen| seen.topic.is_none()) {
            seen.topic = topics.get(&seen.destination.key()).cloned();
        }
        let event = |seen: &Sighting| {
            let branch = branch(seen, &topics);
            (branch, seen.hop, seen.kind, seen.computer.clone(), seen.next_hop.clone(), seen.at)
        };
        journey.history.sort_by_cached_key(|sighting| (event(sighting), sighting.waited.is_none()));
        journey.history.dedup_by(|later, earlier| {
            event(later) == event(earlier) && later.destination == earlier.destination
        });
        journey.copies.sort_by_cached_key(event);
        journey.unasked.sort_by(|a, b| a.computer.cmp(&b.computer));
        journey
    }
}

/// The topic behind each destination that got only a copy.
fn topics_of_copies(journey: &Journey) -> BTreeMap<String, QueueName> {
    use SightingKind::{Arrived, Departed};
    let all = journey.history.iter().chain(&journey.copies);
    let of_copy = |seen: &Sighting| Some((seen.destination.key(), seen.topic.clone()?));
    let mut topics = BTreeMap::from_iter(all.clone().filter_map(of_copy));
    for seen in all.filter(|seen| seen.topic.is_none() && !matches!(seen.kind, Arrived | Departed))
    {
        topics.remove(&seen.destination.key());
    }
    topics
}

/// The topics that a copy has passed, and then its destination. The message itself has none.
fn branch(seen: &Sighting, topics: &BTreeMap<String, QueueName>) -> Vec<String> {
    let (mut way, mut topic) = (Vec::new(), seen.topic.as_ref());
    way.extend(topic.map(|_| seen.destination.key()));
    // Topics may feed each other.
    while let Some(key) = topic.map(QueueName::key).filter(|key| !way.contains(key)) {
        topic = topics.get(&key);
        way.insert(0, key);
    }
    way
}
