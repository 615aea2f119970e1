//! Being shut out of the cluster or turned away by a peer, and being let in again.

use std::time::Duration;

use postroad_model::{Timestamp, User, Warning};

use super::{Computer, Output};
use crate::{
    ledger::{Management, Proposal},
    state::exclusion::EXCLUSION,
};

/// How long a computer that a peer refused must stay connected to count as let in again. Another
/// peer may yet have to hear of a removal, and a running copy takes a moment to answer.
const PROBATION: Duration = Duration::from_secs(5);

impl Computer {
    pub(super) fn serve_probation(&mut self, now: Timestamp) {
        let on_probation = self.topology.turned_away.is_some() && self.topology.is_connected();
        self.probation_ends = on_probation.then(|| self.probation_ends.unwrap_or(now + PROBATION));
        if self.probation_ends.take_if(|end| *end <= now).is_some() {
            self.set_turned_away(None);
        }
    }

    /// The ledger stores the reason, and refuses sends to other computers while there is one.
    pub(super) fn set_turned_away(&mut self, reason: Option<String>) {
        if self.topology.turned_away != reason {
            let view = &self.topology.view;
            let stored = reason.clone().map(|reason| view.exclusion_to_store(reason));
            let admin = User::new(User::ADMIN, &view.me.name).expect("a member's name is valid");
            let order = Box::new(Management::Attach(EXCLUSION.into(), stored));
            self.outputs.push(Output::Propose(Proposal::Manage(admin, order)));
            self.topology.turned_away = reason;
            self.rerouting.touch();
        }
    }

    pub(super) fn shut_out(&mut self, problem: Warning) {
        if self.topology.shut_out.is_none() {
            self.set_turned_away(Some(problem.message.clone()));
            self.topology.shut_out = Some(problem.message.clone());
            self.rerouting.all();
            self.outputs.push(Output::Problem(problem));
        }
    }
}
