//! Putting questions to the plugins, in order.

use std::sync::Arc;

use postroad_model::{
    inquiry::{Interrupted, Refusal, State, Verdict},
    limits, text,
};

use super::{
    answers::Answers,
    question::{Question, Questions, Step},
};
use crate::{Place, View, policy::Plugins};

/// A plugin can make much of a small message. These bound the size of the answers about one
/// proposal, and that at which a round leaves its other proposals to the next.
const CASE_BYTES: usize = 2 * limits::TRANSACTION_BYTES;
const ROUND_BYTES: usize = 16 << 20;

/// The questions of one proposal, and its answers so far.
#[derive(Debug)]
pub(crate) struct Case {
    pub(crate) questions: Questions,
    pub(crate) answers: Answers,
    /// The state after those answers, if they write any and more questions follow.
    written: Option<State>,
}

impl Case {
    pub(crate) fn new(questions: Questions, answers: Answers) -> Self {
        Self { questions, answers, written: None }
    }

    /// After an interruption, another call goes on where this one was.
    pub(crate) fn ask(
        &mut self,
        plugins: &dyn Plugins,
        view: &View,
        state: &State,
    ) -> Result<(), Interrupted> {
        while let Some(Question { step, subject, passage, .. }) = self.questions.front() {
            let seen = self.written.as_ref().unwrap_or(state);
            let verdict = match (step, passage) {
                (_, Some(passage)) => plugins.reports(subject, passage, seen),
                _ if self.answers.size() > CASE_BYTES => Ok(Some(too_large())),
                (Step::Admit, _) => plugins.admit(subject, seen),
                _ => plugins.arrive(subject, seen),
            }?;
            let question = self.questions.pop_front().expect("it was just asked");
            let (which, step) = (question.which, question.step);
            if step != Step::Report && verdict.as_ref().is_some_and(|it| it.refusal.is_some()) {
                // The proposal fails here, but an arrival is reported all the same.
                self.questions.retain(|question| question.step == Step::Report);
            } else if step == Step::Admit && plugins.interests().arrive {
                let next = arrival_after(question, verdict.as_deref(), view);
                next.into_iter().for_each(|next| self.questions.push_front(next));
            }
            for access in verdict.iter().flat_map(|verdict| &verdict.accesses) {
                if access.has_writes() && !self.questions.is_empty() {
                    access.apply(self.written.get_or_insert_with(|| state.clone()));
                }
            }
            self.answers.insert(which, step, verdict);
        }
        self.written = None;
        Ok(())
    }
}

fn too_large() -> Box<Verdict> {
    let words = format!(
        "plugins may edit and write {} for one commit; split it",
        text::size(CASE_BYTES as u64)
    );
    Box::new(Verdict { refusal: Some(Refusal::Rejected(words)), ..Verdict::default() })
}

/// A message that is admitted for a queue of this computer arrives at once.
fn arrival_after(admitted: Question, verdict: Option<&Verdict>, view: &View) -> Option<Question> {
    let Question { which, mut subject, .. } = admitted;
    let redirect = verdict.and_then(|verdict| verdict.redirect.as_ref());
    let (Place::Here, name) = view.resolve(redirect.unwrap_or(&subject.destination)).ok()? else {
        return None;
    };
    if let Some(verdict) = verdict {
        let subject = Arc::make_mut(&mut subject);
        verdict.edits.iter().for_each(|edit| edit.apply(&mut subject.draft, subject.transactional));
        // It arrives as it would from another computer, which tells nothing of its redirects.
        subject.destination = name;
    }
    Question::at_target(which, subject)
}

/// The questions of some held proposals. Each sees the state that those before it will leave.
#[derive(Debug)]
pub struct Round {
    pub(crate) number: u64,
    view: View,
    state: State,
    pub(crate) cases: Vec<Case>,
    asked: usize,
    /// That of the answers so far.
    size: usize,
}

impl Round {
    pub(crate) fn new(number: u64, view: View, state: State, cases: Vec<Case>) -> Self {
        Self { number, view, state, cases, asked: 0, size: 0 }
    }

    /// Blocks while plugins run. After an interruption, call it again. Once it has ended, give the
    /// round back to the pipeline.
    pub fn ask(&mut self, plugins: &dyn Plugins) -> Result<(), Interrupted> {
        while let Some(case) = self.cases.get_mut(self.asked) {
            // If the plugins have changed, the ledger would take none of the answers.
            if case.answers.are_by(plugins.interests()) && self.size < ROUND_BYTES {
                case.ask(plugins, &self.view, &self.state)?;
                case.answers.foresee(&mut self.state);
                self.size += case.answers.size();
            } else {
                case.answers.withdraw();
            }
            self.asked += 1;
        }
        Ok(())
    }
}
