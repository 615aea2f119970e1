//! Asking plugins where messages go next.

use std::sync::Arc;

use postroad_core::{cluster::Candidate, outgoing::is_routed, search::Rehearsal};
use postroad_model::{
    Result,
    inquiry::{Hop, Interrupted, Routing, Subject, Verdict},
};

use super::{
    handles::{Loaded, Routed},
    link::Links,
};
use crate::{
    clock::Clock,
    plugins::{Asker, HopTotals, Sitting},
};

pub(crate) struct Departures {
    pub(crate) asker: Arc<Asker>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) links: Arc<Links>,
    pub(crate) totals: HopTotals,
}

impl Departures {
    /// The candidates, as plugins see them.
    pub(crate) fn hops(&self, candidates: &[Candidate]) -> Arc<[Hop]> {
        let now = self.clock.now();
        let describe = |candidate: &Candidate| {
            let line = candidate.link.and_then(|id| self.links.by_id(id)).map(|it| it.estimate());
            let waiting = self.totals.toward(candidate.id);
            Hop {
                name: candidate.name.to_string(),
                cost: candidate.cost,
                up: candidate.link.is_some(),
                is_default: candidate.default,
                round_trip: line.map(|line| line.round_trip),
                metered: line.is_some_and(|line| line.metered),
                backlog: waiting.messages,
                backlog_bytes: waiting.bytes,
                backlog_age: waiting.since.map(|at| now.since(at)).unwrap_or_default(),
            }
        };
        candidates.iter().map(describe).collect()
    }

    /// Asks about the first of these messages, and about as many more as one slice of time allows.
    pub(crate) async fn route(&self, loaded: Loaded, hops: Arc<[Hop]>) -> Result<Routed> {
        let routed =
            Vec::from_iter(loaded.into_iter().map(|(lookup, stored)| (lookup, stored, None)));
        let asking = self.asker.finish((routed, hops), |(routed, hops), sitting| {
            let (mut has_asked, mut is_lane_held) = (false, false);
            for (_, stored, routing) in routed {
                let Some(stored) = stored.as_ref().filter(|it| is_routed(it)) else {
                    *routing = Some(Routing::Default);
                    continue;
                };
                if is_lane_held && stored.entry.transactional {
                    continue;
                }
                let subject = Arc::new(Subject::of(&stored.envelope, stored.trip.hops));
                match sitting.panel.route(&subject, hops, &sitting.state) {
                    Ok(answer) => {
                        let stays = matches!(answer, Routing::Delay(_) | Routing::Refused(_));
                        is_lane_held |= stays && stored.entry.transactional;
                        (*routing, has_asked) = (Some(answer), true);
                    }
                    // What has its answer must not wait for a slow call.
                    Err(Interrupted) if has_asked => break,
                    Err(Interrupted) => return Err(Interrupted),
                }
            }
            Ok(())
        });
        Ok(asking.await?.0)
    }
}

const PATIENT: &str = "a dry run has full patience, and a new slice for each question";

/// The plugins, for a dry run.
pub(crate) struct Rehearsing<'a>(pub(crate) &'a Departures, pub(crate) &'a Sitting<'a>);

impl Rehearsal for Rehearsing<'_> {
    fn admit(&self, subject: Subject) -> Option<Box<Verdict>> {
        self.1.panel.renew();
        self.1.panel.admit(&subject.into(), &self.1.state).expect(PATIENT)
    }

    fn route(&self, subject: Subject, candidates: &[Candidate]) -> Routing {
        self.1.panel.renew();
        self.1.panel.route(&subject.into(), &self.0.hops(candidates), &self.1.state).expect(PATIENT)
    }
}
