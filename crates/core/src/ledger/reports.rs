//! Route reports and conflict reports, in MSMQ's format.

use postroad_model::{
    Class, Draft, Journal, Timestamp,
    internal::{Envelope, Part},
    limits,
};
use postroad_protocol::Trip;

use super::decider::Decider;
use crate::policy::{Passage, ReportOrder};

/// MSMQ's body type for UTF-16 text.
const UTF16_TEXT: u32 = 8;
/// The most reports that a policy may order for one arrival or departure.
const REPORTS_PER_PASSAGE: usize = 16;

impl Decider<'_> {
    /// Reports a departure toward `next_hop` or, without one, an arrival.
    pub(super) fn report(&mut self, envelope: &Envelope, trip: &Trip, next_hop: Option<&str>) {
        let Some(message_queue) = &envelope.report_queue else { return };
        let view = self.view().clone();
        let computer_queue = view.catalog.computer.properties.report_queue.as_ref();
        let passage = Passage {
            envelope,
            trip,
            next_hop,
            computer: &view.me.name,
            message_queue,
            computer_queue,
        };
        let usable = |orders: &Vec<ReportOrder>| {
            let sendable =
                |(ReportOrder::Route(queue) | ReportOrder::Conflict(queue)): &ReportOrder| {
                    *queue.part() == Part::Main
                };
            orders.len() <= REPORTS_PER_PASSAGE && orders.iter().all(sendable)
        };
        let orders = self.policy.reports(&passage).filter(usable).unwrap_or_else(|| {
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
            let body: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let draft = Draft::new(body)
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
    let event = match passage.next_hop {
        Some(next_hop) => format!("sent from {computer} to {next_hop}"),
        None => format!("received by {computer}"),
    };
    let time = jiff::Timestamp::from_microsecond(now.as_micros() as i64).unwrap_or_default();
    let mut label = format!(
        "{:04X}:{:08X}:{:02X} {event} at {}",
        envelope.id.computer.0.as_u128() >> 112,
        envelope.id.counter,
        trip.hops,
        time.strftime("%I:%M:%S %p %a,%b %d %y")
    );
    label.truncate(limits::LABEL_CHARACTERS);
    label
}

fn route_text(passage: &Passage<'_>) -> String {
    let hop_count =
        passage.next_hop.map(|_| element("HOP COUNT", &format!("{:02X}", passage.trip.hops)));
    common_text(passage) + &hop_count.unwrap_or_default()
}

fn conflict_text(passage: &Passage<'_>) -> String {
    element("ORIGINAL QUEUE", &passage.message_queue.format_name()) + &common_text(passage)
}

fn common_text(Passage { envelope, next_hop, .. }: &Passage<'_>) -> String {
    element("MESSAGE ID", &format!("{:08X}", envelope.id.counter))
        + &element("TARGET QUEUE", &envelope.destination.format_name())
        + &next_hop.map(|next_hop| element("NEXT HOP", next_hop)).unwrap_or_default()
}

fn element(name: &str, value: &str) -> String {
    format!("<{name}>{value}</{name}>\r\n")
}
