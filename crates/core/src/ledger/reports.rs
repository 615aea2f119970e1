//! Route reports and conflict reports, in MSMQ's format.

use std::fmt::{self, Write};

use postroad_model::{
    Class, Draft, Journal, QueueName, Timestamp,
    inquiry::ReportOrder,
    internal::{Envelope, Part},
    limits,
};
use postroad_protocol::Trip;

use super::decider::Decider;
use crate::inquiry::{Step, Which};

/// MSMQ's body type for UTF-16 text.
const UTF16_TEXT: u32 = 8;
/// The most reports that a policy may order for one arrival or departure.
const REPORTS_PER_PASSAGE: usize = 16;
const USUAL_TEXT_BYTES: usize = 160;

/// A traced message leaving or reaching this computer.
struct Passage<'a> {
    envelope: &'a Envelope,
    trip: &'a Trip,
    /// Absent for an arrival.
    next_hop: Option<&'a str>,
    computer: &'a str,
    /// The report queue named in the message.
    message_queue: &'a QueueName,
}

impl Decider<'_> {
    /// Reports a departure toward `next_hop` or, without one, an arrival.
    pub(super) fn report(
        &mut self,
        which: Which,
        envelope: &Envelope,
        trip: &Trip,
        next_hop: Option<&str>,
    ) {
        let Some(message_queue) = &envelope.report_queue else { return };
        let view = self.view().clone();
        let computer_queue = view.catalog.computer.properties.report_queue.as_ref();
        let passage = Passage { envelope, trip, next_hop, computer: &view.me.name, message_queue };
        let usable = |orders: &Vec<ReportOrder>| {
            let sendable =
                |(ReportOrder::Route(queue) | ReportOrder::Conflict(queue)): &ReportOrder| {
                    *queue.part() == Part::Main
                };
            orders.len() <= REPORTS_PER_PASSAGE && orders.iter().all(sendable)
        };
        let verdict = self.answers.get(which, Step::Report);
        verdict.into_iter().for_each(|verdict| self.settle_verdict(verdict));
        let orders =
            verdict.and_then(|it| it.reports.clone()).filter(usable).unwrap_or_else(|| {
                let differs = |queue: &&_| {
                    trip.hops > 0 && view.outgoing_name(queue) != view.outgoing_name(message_queue)
                };
                let conflict = computer_queue.filter(differs).cloned().map(ReportOrder::Conflict);
                [ReportOrder::Route(message_queue.clone())].into_iter().chain(conflict).collect()
            });
        for order in orders {
            let (queue, label, text) = match order {
                ReportOrder::Route(queue) => {
                    (queue, route_label(&passage, self.wall), route_text(&passage))
                }
                ReportOrder::Conflict(queue) => {
                    (queue, "Report Message Conflict".to_owned(), conflict_text(&passage))
                }
            };
            let draft = Draft::new(utf16(&text))
                .body_type(UTF16_TEXT)
                .label(label)
                .correlation_id(envelope.id)
                .journal(Journal::None);
            let report = self.system_message(Class::REPORT, draft, queue);
            self.post(report);
        }
    }
}

fn route_label(passage: &Passage<'_>, now: Timestamp) -> String {
    let Passage { envelope, trip, computer, .. } = passage;
    let (source, counter) = (envelope.id.computer.0.as_u128() >> 112, envelope.id.counter);
    let time = jiff::Timestamp::from_microsecond(now.as_micros() as i64).unwrap_or_default();
    let mut label = written(|label| {
        write!(label, "{:04X}:{counter:08X}:{:02X} ", source as u16, trip.hops)?;
        match passage.next_hop {
            Some(next_hop) => label.extend(["sent from ", computer, " to ", next_hop]),
            None => label.extend(["received by ", computer]),
        }
        write!(label, " at {}", time.strftime("%I:%M:%S %p %a,%b %d %y"))
    });
    label.truncate(limits::LABEL_CHARACTERS);
    label
}

fn route_text(passage: &Passage<'_>) -> String {
    written(|text| {
        write_common(text, passage)?;
        if passage.next_hop.is_some() {
            write!(text, "<HOP COUNT>{:02X}</HOP COUNT>\r\n", passage.trip.hops)?;
        }
        Ok(())
    })
}

fn conflict_text(passage: &Passage<'_>) -> String {
    written(|text| {
        let queue = passage.message_queue.format_name();
        write!(text, "<ORIGINAL QUEUE>{queue}</ORIGINAL QUEUE>\r\n")?;
        write_common(text, passage)
    })
}

fn write_common(text: &mut String, passage: &Passage<'_>) -> fmt::Result {
    let Envelope { id, destination, .. } = passage.envelope;
    write!(text, "<MESSAGE ID>{:08X}</MESSAGE ID>\r\n", id.counter)?;
    text.extend(["<TARGET QUEUE>", &destination.format_name(), "</TARGET QUEUE>\r\n"]);
    if let Some(next_hop) = passage.next_hop {
        text.extend(["<NEXT HOP>", next_hop, "</NEXT HOP>\r\n"]);
    }
    Ok(())
}

/// In one allocation, as a message may cause many reports.
fn written(write: impl FnOnce(&mut String) -> fmt::Result) -> String {
    let mut text = String::with_capacity(USUAL_TEXT_BYTES);
    write(&mut text).expect("a string grows");
    text
}

fn utf16(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(2 * text.len());
    text.encode_utf16().for_each(|unit| bytes.extend_from_slice(&unit.to_le_bytes()));
    bytes
}
