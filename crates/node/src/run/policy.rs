use std::sync::Arc;

use postroad_core::{
    cluster::Candidate,
    policy::{Admission, Passage, Policy, ReportOrder, Routing},
};
use postroad_model::{TraceContext, internal::Envelope};
use postroad_protocol::Trip;

use crate::{Sampler, plugins::Plugins};

/// Answers core's questions about admission, routes and reports by asking the plugins.
pub(crate) struct Policies {
    pub(crate) plugins: Arc<Plugins>,
    pub(crate) sampler: Sampler,
}

impl Policy for Policies {
    fn admit(&self, envelope: &Envelope) -> Admission {
        self.plugins.admit(envelope)
    }

    fn route(&self, envelope: &Envelope, trip: &Trip, candidates: &[Candidate]) -> Routing {
        self.plugins.route(envelope, trip.hops, candidates)
    }

    fn reports(&self, passage: &Passage<'_>) -> Option<Vec<ReportOrder>> {
        self.plugins.reports(passage)
    }

    fn sample(&self, trace_id: u128, parent: Option<TraceContext>) -> bool {
        self.sampler.sample(trace_id, parent)
    }
}
