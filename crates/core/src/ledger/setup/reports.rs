//! Telling the holders this computer's status, and keeping those of others.

use postroad_model::ComputerId;

use crate::{
    ledger::decider::Decider,
    records,
    setup::{Heard, Report, Status},
    state::directory::MemberRecord,
};

/// More than any honest report takes.
const REPORT_BYTES: usize = 64 << 10;

impl Decider<'_> {
    pub(super) fn set_status(&mut self, status: Status) {
        let (me, generation) = (self.view().me.id, self.view().me.generation);
        if let Some(number) = self.following.set_status(&status, generation) {
            self.keep_report(me, generation, Report { setup: status, epoch: self.epoch, number });
        }
    }

    /// Each run of a holder hears it once, since the holder may be new or restored.
    pub(super) fn tell_holders(&mut self) {
        let view = self.view().clone();
        // The offline tools have no run, and tell nobody.
        if view.directory.get(view.me.id).is_none_or(|own| own.epoch != self.epoch) {
            return;
        }
        for holder in view.holders().filter(|holder| holder.id != view.me.id) {
            if self.following.tell(holder.id, holder.epoch)
                && let Some(Heard { report, .. }) = view.heard_from(view.me.id)
            {
                self.send_as_notices(&holder.name, records::encode(&report).to_vec());
            }
        }
    }

    /// False if the line is no report. It is kept even here on a computer that is no holder, which
    /// may be about to learn that it is one.
    pub(in crate::ledger) fn hear_report(&mut self, signer: &MemberRecord, line: &[u8]) -> bool {
        let report = (line.len() <= REPORT_BYTES).then(|| serde_json::from_slice(line).ok());
        let Some(report @ Report { .. }) = report.flatten() else { return false };
        let is_overtaken = self.view().heard_from(signer.id).is_some_and(
            |Heard { report: known, .. }| match known.epoch == report.epoch {
                true => known.number > report.number,
                false => {
                    known.epoch == signer.epoch && signer.earlier_epochs.contains(&report.epoch)
                }
            },
        );
        if !is_overtaken && signer.id != self.view().me.id {
            self.keep_report(signer.id, signer.generation(), report);
        }
        true
    }

    pub(super) fn forget_report(&mut self, member: ComputerId) {
        self.keep_json(&Heard::attachment(member), None::<&Heard>);
    }

    fn keep_report(&mut self, member: ComputerId, generation: u32, report: Report) {
        self.keep_json(
            &Heard::attachment(member),
            Some(&Heard { report, generation, at: self.wall }),
        );
    }
}
