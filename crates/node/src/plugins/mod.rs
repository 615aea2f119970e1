//! The computer's plugins: asking them here, and changing them in `manage`.

mod compiled;
mod health;
mod hop_totals;
mod manage;
mod stored;
mod upload;

use std::collections::BTreeMap;

use parking_lot::Mutex;
use postroad_core::{
    cluster::Candidate,
    policy::{Admission, Passage, ReportOrder, Routing},
};
use postroad_model::{PluginInfo, PluginKind, internal::Envelope};
use postroad_plugin::{self as host, Chain, Decision, Event, Fault, Hop, Message, Report};

pub(crate) use self::{
    compiled::Compiled,
    hop_totals::{Contribution, HopTotals},
    manage::start_configured,
};
use crate::clock::wall_time;

#[derive(Default)]
pub(crate) struct Plugins {
    computer: String,
    chain: Chain,
    /// The names of those that the configuration file gives.
    configured: Vec<String>,
    /// Those that were loaded by a call, whether or not they started.
    stored: Mutex<BTreeMap<String, PluginInfo>>,
    /// Held through a load or unload, so that the disk and the chain change in the same order.
    changing: tokio::sync::Mutex<()>,
    uploads: Mutex<upload::Uploads>,
    pub(crate) hop_totals: HopTotals,
}

impl Plugins {
    pub(crate) fn has_routing_plugin(&self) -> bool {
        self.chain.has(PluginKind::Router)
    }

    pub(crate) fn admit(&self, envelope: &Envelope) -> Admission {
        if !self.has_routing_plugin() {
            return Admission::Accept;
        }
        let message = Message { id: None, ..describe(envelope, 0) };
        let Some(Decision { plugin, outcome }) = self.chain.admit(message, envelope.sent_at) else {
            return Admission::Accept;
        };
        match outcome {
            Ok(host::Admission::Redirect(queue)) => Admission::Redirect(queue),
            Ok(host::Admission::Reject(reason)) => {
                Admission::Reject(self.refusal(&plugin, &reason))
            }
            Err(fault @ Fault::NotRunning) => Admission::Unavailable(self.failure(&plugin, &fault)),
            Err(fault) => Admission::Reject(self.failure(&plugin, &fault)),
        }
    }

    pub(crate) fn route(&self, envelope: &Envelope, hops: u8, candidates: &[Candidate]) -> Routing {
        if !self.has_routing_plugin() {
            return Routing::Default;
        }
        let offer = |candidate: &Candidate| Hop {
            name: candidate.name.to_string(),
            cost: candidate.cost,
            up: candidate.link.is_some(),
            backlog: self.hop_totals.toward(candidate.id),
            is_default: candidate.default,
        };
        let offered = candidates.iter().map(offer).collect();
        let decision = self.chain.route(describe(envelope, hops), offered, wall_time());
        let Some(Decision { plugin, outcome }) = decision else { return Routing::Default };
        match outcome {
            Ok(host::Choice::Via(hop)) => Routing::Via(hop),
            Ok(host::Choice::Delay(delay)) => Routing::Delay(delay),
            Ok(host::Choice::Reject(reason)) => Routing::Reject(self.refusal(&plugin, &reason)),
            Err(fault @ Fault::NotRunning) => Routing::Unavailable(self.failure(&plugin, &fault)),
            Err(fault) => Routing::Reject(self.failure(&plugin, &fault)),
        }
    }

    /// None leaves the reports to the built-in policy, which is also what a fault does. A plugin
    /// that did not start allows no reports.
    pub(crate) fn reports(&self, passage: &Passage<'_>) -> Option<Vec<ReportOrder>> {
        if !self.chain.has(PluginKind::ReportPolicy) {
            return None;
        }
        let event = Event {
            next_hop: passage.next_hop.map(str::to_owned),
            message_report_queue: Some(passage.message_queue.clone()),
            computer_report_queue: passage.computer_queue.cloned(),
        };
        let message = describe(passage.envelope, passage.trip.hops);
        let reports = match self.chain.reports(message, event, wall_time())?.outcome {
            Err(Fault::NotRunning) => Vec::new(),
            outcome => outcome.ok()?,
        };
        let order = |report| match report {
            Report::Route(queue) => ReportOrder::Route(queue),
            Report::Conflict(queue) => ReportOrder::Conflict(queue),
        };
        Some(reports.into_iter().map(order).collect())
    }

    fn refusal(&self, plugin: &str, reason: &str) -> String {
        format!("plugin {plugin} on {} refused the message: {reason}", self.computer)
    }

    fn failure(&self, plugin: &str, fault: &Fault) -> String {
        format!("plugin {plugin} on {} {fault}", self.computer)
    }
}

fn describe(envelope: &Envelope, hop_count: u8) -> Message {
    Message {
        id: Some(envelope.id),
        class: envelope.class,
        destination: envelope.destination.clone(),
        source_computer: envelope.source_name.clone(),
        sender: envelope.sender.clone(),
        transactional: envelope.transaction.is_some(),
        hop_count,
        sent_at: envelope.sent_at,
        draft: envelope.draft.clone(),
    }
}
