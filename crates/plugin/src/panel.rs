//! Asking each plugin in turn, and joining their answers into one.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use postroad_model::inquiry::{
    Access, COPIES, Hop, Interests, Interrupted, Passage, Refusal, Routing, State, Subject, Verdict,
};

use crate::answer::{Answer, too_many_copies};
use crate::limits::{BRIEF_CALL, SLICE};
use crate::lineup::{Lineup, Slot};
use crate::question::{Effects, Question, Topic};
use crate::{Fault, Moment, Patience};

type Asked = Result<Option<Box<Verdict>>, Interrupted>;

/// The plugins of a chain, for one slice of a thread's time. Once that is used, each further
/// question is [`Interrupted`].
pub struct Panel<'a> {
    lineup: Arc<Lineup>,
    computer: &'a str,
    moment: Moment,
    patience: Patience,
    spent: Cell<Duration>,
    was_slow: Cell<bool>,
}

/// The answers so far to one question.
#[derive(Default)]
struct Gathered {
    verdict: Option<Box<Verdict>>,
    routing: Option<Routing>,
    /// What shadows have counted and written, which no other plugin's refusal undoes.
    of_shadows: Option<Box<Verdict>>,
}

impl<'a> Panel<'a> {
    pub(crate) fn new(
        lineup: Arc<Lineup>,
        computer: &'a str,
        moment: Moment,
        patience: Patience,
    ) -> Self {
        let (spent, was_slow) = Default::default();
        Self { lineup, computer, moment, patience, spent, was_slow }
    }

    pub fn interests(&self) -> Interests {
        self.lineup.interests
    }

    /// What the next slice of the same work should have, going by the last call.
    pub fn needs(&self) -> Patience {
        if self.was_slow.get() { Patience::Full } else { Patience::Brief }
    }

    /// Begins a new slice.
    pub fn renew(&self) {
        self.spent.take();
    }

    pub fn admit(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        Ok(self.ask(Topic::Admit, subject, state)?.verdict)
    }

    pub fn arrive(&self, subject: &Arc<Subject>, state: &State) -> Asked {
        Ok(self.ask(Topic::Arrive, subject, state)?.verdict)
    }

    /// A fault leaves the reports to the built-in policy. A plugin that did not start allows none.
    pub fn reports(&self, subject: &Arc<Subject>, passage: &Arc<Passage>, state: &State) -> Asked {
        let mut verdict = self.ask(Topic::Decide(passage.clone()), subject, state)?.verdict;
        if let Some(verdict) = &mut verdict
            && let Some(Refusal::Stopped(_)) =
                verdict.refusal.take_if(|it| !matches!(it, Refusal::Late(_)))
        {
            verdict.reports = Some(Vec::new());
        }
        Ok(verdict)
    }

    /// No commit follows the answer, so it is counted at once.
    pub fn route(
        &self,
        subject: &Arc<Subject>,
        hops: &Arc<[Hop]>,
        state: &State,
    ) -> Result<Routing, Interrupted> {
        let Gathered { verdict, routing, .. } =
            self.ask(Topic::Route(hops.clone()), subject, state)?;
        let refusal = verdict.and_then(|verdict| {
            verdict.tallies.iter().for_each(|tally| tally.0());
            verdict.refusal
        });
        Ok(refusal.map(Routing::Refused).or(routing).unwrap_or(Routing::Default))
    }

    fn ask(
        &self,
        topic: Topic,
        subject: &Arc<Subject>,
        state: &State,
    ) -> Result<Gathered, Interrupted> {
        if self.spent.get() > SLICE {
            return Err(Interrupted);
        }
        let (subject, state) = (subject.clone(), state.clone());
        let mut question =
            Question { topic, subject, state, moment: self.moment, patience: self.patience };
        let mut all = Gathered::default();
        for slot in &self.lineup.slots {
            let is_redirected = all.verdict.as_ref().is_some_and(|it| it.redirect.is_some());
            if slot.wanted.has(&question.topic) && (slot.wanted.after_redirect || !is_redirected) {
                self.ask_one(slot, &mut question, &mut all)?;
            }
            let is_final = |it: &Verdict| it.refusal.is_some() || it.reports.is_some();
            if all.routing.is_some() || all.verdict.as_deref().is_some_and(is_final) {
                break;
            }
        }
        if let Some(shadows) = all.of_shadows.take() {
            let verdict = all.verdict.get_or_insert_default();
            verdict.accesses.extend(shadows.accesses);
            verdict.tallies.extend(shadows.tallies);
        }
        Ok(all)
    }

    fn ask_one(
        &self,
        slot: &Slot,
        question: &mut Question,
        all: &mut Gathered,
    ) -> Result<(), Interrupted> {
        let Ok(plugin) = &slot.plugin else {
            refuse(all, self.failure(slot, &Fault::NotRunning));
            return Ok(());
        };
        let call = plugin.ask(question);
        self.spent.set(self.spent.get() + call.time);
        let is_interrupted = call.outcome == Err(Fault::Interrupted);
        self.was_slow.set(is_interrupted || call.time > BRIEF_CALL);
        if is_interrupted {
            return Err(Interrupted);
        }
        let (mut outcome, mut effects) = (call.outcome, call.effects);
        let copied = all.verdict.as_ref().map_or(0, |verdict| verdict.copies.len());
        if copied + effects.copies.len() > COPIES && outcome.is_ok() {
            outcome = Err(too_many_copies());
            plugin.count_fault();
        }
        plugin.write_log(call.log, outcome.as_ref().err(), question.subject.id);
        let is_redirected = all.verdict.as_ref().is_some_and(|it| it.redirect.is_some());
        if is_redirected && matches!(outcome, Ok(Some(Answer::Redirect(_)))) {
            outcome = Ok(None);
        }
        if outcome.is_err() {
            // The fault may have come of what it read, which may be out of date.
            effects = Effects { access: effects.access, ..Effects::default() };
            effects.access.iter_mut().for_each(Access::forget_writes);
        }
        let tally = plugin.tally(outcome.as_ref().ok().and_then(Option::as_ref), &mut effects);
        let Effects { edits, edited, copies, access, .. } = effects;
        match outcome {
            _ if slot.is_shadow => {}
            Err(fault) => refuse(all, self.failure(slot, &fault)),
            Ok(Some(Answer::Reject(reason))) => {
                let (plugin, computer) = (&slot.name, self.computer);
                let words = format!("plugin {plugin} on {computer} refused the message: {reason}");
                refuse(all, Refusal::Rejected(words));
            }
            Ok(answer) => {
                if let Some(edited) = edited {
                    let verdict = all.verdict.get_or_insert_default();
                    verdict.edits.extend(edits);
                    verdict.editors.push(slot.name.clone());
                    question.subject = edited;
                }
                if !copies.is_empty() {
                    all.verdict.get_or_insert_default().copies.extend(copies);
                }
                answer.into_iter().for_each(|answer| add_answer(answer, question, all));
            }
        }
        if access.is_some() || tally.is_some() {
            let verdict = if slot.is_shadow { &mut all.of_shadows } else { &mut all.verdict };
            let verdict = verdict.get_or_insert_default();
            verdict.accesses.extend(access);
            verdict.tallies.extend(tally);
        }
        Ok(())
    }

    fn failure(&self, slot: &Slot, fault: &Fault) -> Refusal {
        let words = format!("plugin {} on {} {fault}", slot.name, self.computer);
        match fault {
            Fault::NotRunning => Refusal::Stopped(words),
            Fault::Late(_) => Refusal::Late(words),
            _ => Refusal::Rejected(words),
        }
    }
}

fn add_answer(answer: Answer, question: &mut Question, all: &mut Gathered) {
    match answer {
        Answer::Redirect(queue) => {
            Arc::make_mut(&mut question.subject).redirect(queue.clone());
            all.verdict.get_or_insert_default().redirect = Some(queue);
        }
        Answer::Via(hop) => all.routing = Some(Routing::Via(hop)),
        Answer::Delay(delay) => all.routing = Some(Routing::Delay(delay)),
        Answer::Reports(reports) => all.verdict.get_or_insert_default().reports = Some(reports),
        Answer::Reject(_) => unreachable!("a rejection is a refusal"),
    }
}

/// Undoes what earlier plugins did for a message that will not go on. What they read still counts,
/// and so do their edits, or a dead letter would show what they have masked.
fn refuse(all: &mut Gathered, refusal: Refusal) {
    let Verdict { mut accesses, edits, .. } = *all.verdict.take().unwrap_or_default();
    accesses.iter_mut().for_each(Access::forget_writes);
    all.verdict =
        Some(Box::new(Verdict { refusal: Some(refusal), accesses, edits, ..Verdict::default() }));
}
