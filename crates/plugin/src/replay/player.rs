//! Takes a message along its way, and asks one plugin each question that it wants.

use std::sync::Arc;

use postroad_model::inquiry::{CopyOrder, Hop, Passage, State, Subject};
use postroad_model::internal::listed;
use postroad_model::{Class, Draft, PluginKind};

use crate::question::{Question, Topic};
use crate::{Answer, Fault, LoadError, Moment, Patience, Plugin, Prepared};

/// A plugin with a state that begins empty.
pub struct Player {
    pub(super) plugin: Plugin,
    pub(super) state: State,
    kind: PluginKind,
}

/// One question on a message's way. If it was not asked, it has the default answer.
pub(super) struct Turn {
    pub(super) question: &'static str,
    /// `None` if it was not asked.
    pub(super) fuel: Option<u64>,
    pub(super) outcome: Result<Option<Answer>, Fault>,
    pub(super) before: Arc<Subject>,
    pub(super) after: Arc<Subject>,
    pub(super) copies: Vec<CopyOrder>,
    pub(super) shows_reason: bool,
}

impl Player {
    pub fn start(prepared: Prepared, computer: &str) -> Result<Self, LoadError> {
        let kind = prepared.component.kind();
        let plugin = Plugin::start(prepared, computer).outcome?;
        Ok(Self { plugin, state: State::default(), kind })
    }

    /// The turns end with the one that refuses the message, if any does.
    pub(super) fn play(
        &mut self,
        subject: Subject,
        hops: &Arc<[Hop]>,
        moment: Moment,
    ) -> Vec<Turn> {
        for key in Vec::from_iter(self.state.expired(moment.now)) {
            self.state.put(&key, None);
        }
        if self.kind == PluginKind::Router {
            self.play_router(subject, hops, moment)
        } else {
            self.play_report_policy(subject, hops, moment)
        }
    }

    fn play_router(
        &mut self,
        mut subject: Subject,
        hops: &Arc<[Hop]>,
        moment: Moment,
    ) -> Vec<Turn> {
        let (id, hop_count) = (subject.id, subject.hop_count);
        let mut turns = Vec::new();
        for (name, topic, id, hop_count) in [
            ("admit", Topic::Admit, None, 0),
            ("route", Topic::Route(hops.clone()), id, 0),
            ("arrive", Topic::Arrive, id, hop_count),
        ] {
            let turn = self.ask(name, topic, Subject { id, hop_count, ..subject }, moment);
            subject = Subject::clone(&turn.after);
            if let Ok(Some(Answer::Redirect(queue))) = &turn.outcome {
                subject.destination = queue.clone();
            }
            let is_refused = turn.is_refusal();
            turns.push(turn);
            if is_refused {
                break;
            }
        }
        turns
    }

    /// Every message counts as traced. An export does not tell its report queue.
    fn play_report_policy(
        &mut self,
        mut subject: Subject,
        hops: &[Hop],
        moment: Moment,
    ) -> Vec<Turn> {
        subject.draft.trace = true;
        let message_report_queue = format!("reports@{}", subject.source_computer).parse().ok();
        let arrival = Passage { message_report_queue, ..Passage::default() };
        let departure =
            Passage { next_hop: hops.first().map(|hop| hop.name.clone()), ..arrival.clone() };
        let leaving = Subject { hop_count: 0, ..subject.clone() };
        vec![
            self.ask("departure", Topic::Decide(departure.into()), leaving, moment),
            self.ask("arrival", Topic::Decide(arrival.into()), subject, moment),
        ]
    }

    /// Keeps what a computer would of the call.
    fn ask(&mut self, name: &'static str, topic: Topic, subject: Subject, moment: Moment) -> Turn {
        let subject = Arc::new(subject);
        let mut turn = Turn {
            question: name,
            fuel: None,
            outcome: Ok(None),
            before: subject.clone(),
            after: subject.clone(),
            copies: Vec::new(),
            shows_reason: false,
        };
        // Plugins neither admit acknowledgments and reports, nor judge their arrival.
        let is_exempt =
            subject.class != Class::NORMAL && matches!(topic, Topic::Admit | Topic::Arrive);
        if is_exempt || !self.plugin.wanted().has(&topic) {
            return turn;
        }
        let (state, patience) = (self.state.clone(), Patience::Full);
        let call = self.plugin.ask(&Question { topic, subject, state, moment, patience });
        let mut effects = call.effects;
        if let Ok(answer) = &call.outcome {
            effects.access.iter().for_each(|access| access.apply(&mut self.state));
            self.plugin.tally(answer.as_ref(), &mut effects).iter().for_each(|tally| tally.0());
            if !matches!(answer, Some(Answer::Reject(_))) {
                (turn.after, turn.copies) = (effects.edited.unwrap_or(turn.after), effects.copies);
            }
        }
        Turn { fuel: Some(call.fuel), outcome: call.outcome, ..turn }
    }
}

impl Turn {
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.outcome, Err(_) | Ok(Some(Answer::Reject(_))))
    }

    /// The kind of its answer and what that names, in none of the plugin's own words.
    pub(super) fn answer(&self) -> (&'static str, Option<String>) {
        let answer = match &self.outcome {
            Ok(None) => return ("default", None),
            Ok(Some(answer)) => answer,
            Err(Fault::Trap(_)) => return ("fault", Some("trapped".into())),
            Err(Fault::Answer(_)) => return ("fault", Some("gave an invalid answer".into())),
            Err(Fault::Restart(_)) => return ("fault", Some("could not be restarted".into())),
            Err(Fault::Fuel(_)) => return ("fault", Some("ran out of fuel".into())),
            Err(Fault::Late(_)) => return ("fault", Some("missed its deadline".into())),
            Err(fault) => return ("fault", Some(fault.to_string())),
        };
        let target = match answer {
            Answer::Redirect(queue) => Some(queue.to_string()),
            Answer::Via(hop) => Some(hop.clone()),
            Answer::Reports(_) => Some(answer.to_string()),
            Answer::Reject(_) | Answer::Delay(_) => None,
        };
        (answer.kind(), target)
    }

    pub(super) fn shown_reason(&self) -> Option<String> {
        match &self.outcome {
            _ if !self.shows_reason => None,
            Ok(Some(Answer::Reject(reason))) => Some(reason.clone()),
            Ok(_) => None,
            Err(fault) => Some(fault.to_string()),
        }
    }

    /// The properties that it changed.
    pub(super) fn edits(&self) -> Vec<&'static str> {
        unlike(&self.before.draft, &self.after.draft)
    }
}

/// Those of the properties that plugins can edit in which two messages differ.
pub(super) fn unlike(one: &Draft, other: &Draft) -> Vec<&'static str> {
    let (list, other_list) = (&one.property_list, &other.property_list);
    let headers = |draft: &Draft| draft.property_list.read(listed::HEADERS).unwrap_or_default();
    // Most calls edit nothing, and then share the bytes.
    let is_same_body = std::ptr::eq(&*one.body, &*other.body) || one.body == other.body;
    let all = [
        ("label", one.label != other.label),
        ("priority", one.priority != other.priority),
        ("headers", list != other_list && headers(one) != headers(other)),
        ("content_type", list.content_type() != other_list.content_type()),
        ("group", list.group() != other_list.group()),
        ("body", !is_same_body),
    ];
    all.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name).collect()
}
