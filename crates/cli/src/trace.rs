//! `postroad trace`: the way to a queue, or the whereabouts of a message.

use std::time::Duration;

use clap::Args;
use postroad_client::{
    Journey, MessageId, QueueName, Route, Sighting, SightingKind, TraceOptions, Warning,
};
use postroad_model::internal::Part;
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{Failure, Outcome, Status},
    hints::{spell_out, with_hints},
    output::{Columns, Output, count, span, to_value},
    values,
};

const HOPS: &Columns = &[
    ("HOP", "hop"),
    ("COMPUTER", "computer"),
    ("TIME", "time_seconds"),
    ("PLUGIN", "decision"),
    ("NOTE", "note"),
];
const HISTORY: &Columns = &[
    ("COPY FOR", "branch"),
    ("HOP", "hop"),
    ("COMPUTER", "computer"),
    ("TIME", "seen_at"),
    ("WHAT HAPPENED", "what"),
];
const COPIES: &Columns = &[
    ("COPY FOR", "branch"),
    ("COMPUTER", "computer"),
    ("SINCE", "seen_at"),
    ("LOOKUP ID", "lookup_id"),
    ("WHERE IT IS NOW", "what"),
];

#[derive(Args)]
pub(crate) struct Trace {
    /// Send a test message toward this queue; no application will see it
    #[arg(value_name = "DEST", required_unless_present = "id")]
    destination: Option<QueueName>,
    /// A body for the test message, for plugins that route by content
    text: Option<String>,
    /// Say where this message has been and is now
    #[arg(long, value_name = "MESSAGE_ID", conflicts_with_all = ["destination", "dry_run", "wait", "label", "priority", "app_specific"])]
    id: Option<MessageId>,
    /// Send nothing, and ask each computer and its plugins what they would do
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// How long the test message may take [default: 5s]
    #[arg(long, value_name = "D", value_parser = values::duration)]
    wait: Option<Duration>,
    /// A label for the test message
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Its priority, from 0 to 7 [default: 3]
    #[arg(long, value_name = "0-7", value_parser = clap::value_parser!(u8).range(0..=7))]
    priority: Option<u8>,
    /// Its number for the application
    #[arg(long, value_name = "N")]
    app_specific: Option<u32>,
}

impl Trace {
    pub(crate) async fn run(self, context: &Context) -> Outcome {
        let (client, output) = (context.connect().await?, context.output);
        let destination = match (self.id, self.destination) {
            (Some(id), _) => return show_journey(&client.find(id).await?, output),
            (None, Some(destination)) => destination,
            (None, None) => return Err(Failure::usage("give a queue, or --id and a message id")),
        };
        let mut options = TraceOptions::new()
            .dry_run(self.dry_run)
            .text(self.text.unwrap_or_default())
            .label(self.label.unwrap_or_default())
            .app_specific(self.app_specific.unwrap_or_default());
        if let Some(wait) = self.wait {
            options = options.wait(wait);
        }
        if let Some(priority) = self.priority {
            options = options.priority(priority);
        }
        show_route(&client.trace(destination, options).await?, output)
    }
}

fn show_route(route: &Route, output: Output) -> Outcome {
    let Route { destination, hops, .. } = route;
    let mut rows = Vec::new();
    for hop in hops {
        let mut row = to_value(hop);
        spell_out(&mut row);
        row["destination"] = to_value(destination);
        if !output.json {
            row["note"] = json!(match (&hop.problem, hop.reached) {
                (Some(_), _) => "stops here",
                (None, false) => "not asked",
                (None, true) => "",
            });
        }
        rows.push(row);
    }
    output.list(&rows, HOPS, "")?;
    let sent = route.id.is_some();
    if let Some((hop, problem)) = hops.iter().find_map(|hop| Some((hop, hop.problem.as_ref()?))) {
        let stops = if sent { "the test message stopped" } else { "a message would stop" };
        let message = format!("{stops} at {}: {}", hop.computer, with_hints(problem, &hop.hints));
        return Err(Failure::new(Status::Failed, "route_blocked", message));
    }
    let links = count(hops.len().saturating_sub(1) as u64, "hop");
    output.say(match (sent, hops.iter().filter_map(|hop| hop.time).reduce(|a, b| a + b)) {
        (true, Some(time)) => {
            format!("The test message reached {destination} in {links} and {}.", span(time))
        }
        (true, None) => format!("The test message reached {destination}, on this computer."),
        (false, _) => format!("A message would reach {destination} in {links}."),
    })
}

fn show_journey(journey: &Journey, output: Output) -> Outcome {
    let Journey { id, history, copies, unasked, .. } = journey;
    let rows = |sightings: &[Sighting]| -> Vec<Value> {
        let row = |sighting: &Sighting| {
            let mut row = to_value(sighting);
            spell_out(&mut row);
            if !output.json {
                (row["seen_at"], row["what"]) = (to_value(sighting.at), describe(sighting).into());
                row["branch"] = to_value(sighting.topic.as_ref().map(|_| &sighting.destination));
            }
            row
        };
        sightings.iter().map(row).collect()
    };
    if !history.is_empty() {
        output.list(&rows(history), HISTORY, "")?;
        output.say("")?;
    }
    let found = !history.is_empty() || !copies.is_empty();
    if found {
        output.list(&rows(copies), COPIES, "No computer that answered holds it now.")?;
    }
    for computer in unasked {
        let warning =
            Warning::new("computer_not_asked", &computer.reason).with_hints(&computer.hints[..]);
        output.warn(&warning, Some(&computer.computer));
    }
    if found {
        return Ok(());
    }
    let names: Vec<_> = unasked.iter().map(|unasked| unasked.computer.as_str()).collect();
    let but = match names.as_slice() {
        [] => String::new(),
        names => format!(", though it may be on {}", names.join(" or ")),
    };
    Err(Failure::no_message(format!(
        "no computer has a record of {id}{but}; an untraced, unjournaled message leaves none once it is received, so send with --trace or --journal positive"
    )))
}

fn describe(sighting: &Sighting) -> String {
    let Sighting { destination, topic, .. } = sighting;
    let queue = sighting.queue.as_ref().unwrap_or(destination);
    let mut words = match sighting.kind {
        SightingKind::Sent => match topic {
            Some(topic) => format!("copied by the topic {topic}"),
            None => format!("sent to {destination}"),
        },
        SightingKind::Arrived => "arrived".into(),
        SightingKind::Departed => {
            format!("left for {}", sighting.next_hop.as_deref().unwrap_or("?"))
        }
        SightingKind::Received => format!("received from {destination}"),
        SightingKind::Failed => "failed".into(),
        SightingKind::InOutgoingQueue => format!("in the outgoing queue for {destination}"),
        SightingKind::InQueue if *queue == queue.scheduled() => {
            format!("in the queue {}, and not yet due", queue.with_part(Part::Main))
        }
        SightingKind::InQueue => format!("in the queue {queue}"),
        SightingKind::InJournal => format!("a copy is in the journal {queue}"),
        SightingKind::InDeadLetterQueue => format!("a dead letter in {queue}"),
        _ => "something that only a newer version knows".into(),
    };
    words.extend(sighting.waited.map(|time| format!(" after {}", span(time))));
    words.extend(sighting.decision.iter().map(|decision| format!(" (plugin: {decision})")));
    let doubt = if sighting.in_doubt { ", in doubt" } else { "" };
    words.extend(sighting.class.iter().map(|class| format!(" ({class}{doubt})")));
    words.extend(
        sighting.reason.iter().map(|reason| format!(": {}", with_hints(reason, &sighting.hints))),
    );
    words
}
