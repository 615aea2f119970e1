//! A plugin that is written as closures, and what it can do in one call.

use std::{rc::Rc, time::Duration};

use postroad_model::{
    Timestamp,
    inquiry::{
        Access, CopyOrder, Edit, Interests, Passage, Refusal, Routing, State, Subject, Verdict,
    },
};

use super::client::name;
use crate::{cluster::Candidate, policy::Policy};

/// The plugin's name, and that of its state.
pub(crate) const PLUGIN: &str = "test";
pub(crate) const DEADLINE: Duration = Duration::from_secs(5);
pub(crate) const STATE_QUOTA: u64 = 64 << 10;

pub(super) type Script = Rc<dyn Fn(&mut Call<'_>)>;
type Router = Rc<dyn Fn(&Subject, &[Candidate]) -> Routing>;

/// By default, it wants no question.
#[derive(Clone, Default)]
pub(crate) struct Plugin {
    pub(super) revision: u32,
    pub(super) admit: Option<Script>,
    pub(super) arrive: Option<Script>,
    pub(super) reports: Option<Script>,
    pub(super) route: Option<Router>,
}

impl Plugin {
    pub(crate) fn admit(self, script: impl Fn(&mut Call<'_>) + 'static) -> Self {
        Self { admit: Some(Rc::new(script)), ..self }
    }

    pub(crate) fn arrive(self, script: impl Fn(&mut Call<'_>) + 'static) -> Self {
        Self { arrive: Some(Rc::new(script)), ..self }
    }

    pub(crate) fn reports(self, script: impl Fn(&mut Call<'_>) + 'static) -> Self {
        Self { reports: Some(Rc::new(script)), ..self }
    }

    pub(crate) fn route(self, route: impl Fn(&Subject, &[Candidate]) -> Routing + 'static) -> Self {
        Self { route: Some(Rc::new(route)), ..self }
    }
}

impl Policy for Plugin {
    fn interests(&self) -> Interests {
        Interests {
            revision: self.revision,
            admit: self.admit.is_some(),
            arrive: self.arrive.is_some(),
            route: self.route.is_some(),
            reports: self.reports.is_some(),
        }
    }
}

pub(crate) struct Call<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) passage: Option<&'a Passage>,
    pub(crate) state: &'a State,
    pub(crate) access: Access,
    pub(crate) verdict: Verdict,
    /// Whether a session or a link asks, before it submits. It drops a call that takes any time.
    pub(crate) is_ahead: bool,
    /// How long the call takes.
    pub(crate) time: Duration,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        (subject, passage): (&'a Subject, Option<&'a Passage>),
        state: &'a State,
        now: Timestamp,
        is_ahead: bool,
    ) -> Self {
        let access = Access::new(PLUGIN.into(), STATE_QUOTA, now);
        Self {
            subject,
            passage,
            state,
            access,
            is_ahead,
            verdict: Verdict::default(),
            time: Duration::ZERO,
        }
    }

    pub(super) fn into_verdict(mut self) -> Box<Verdict> {
        self.verdict.accesses.extend(Some(self.access).filter(|it| it.key_count() > 0));
        Box::new(self.verdict)
    }

    pub(crate) fn label(&self) -> &'a str {
        &self.subject.draft.label
    }

    /// Adds one to a counter.
    pub(crate) fn count(&mut self, key: &str) -> i64 {
        self.access.add(self.state, key, 1, None).expect("the state has room")
    }

    pub(crate) fn edit(&mut self, edit: Edit) {
        self.verdict.edits.push(edit);
        self.verdict.editors = vec![PLUGIN.into()];
    }

    pub(crate) fn copy(&mut self, queue: &str) {
        self.verdict.copies.push(CopyOrder { queue: name(queue), keeps_timers: false });
    }

    pub(crate) fn redirect(&mut self, queue: &str) {
        self.verdict.redirect = Some(name(queue));
    }

    pub(crate) fn reject(&mut self, reason: &str) {
        self.refuse(Refusal::Rejected(reason.into()));
    }

    pub(crate) fn miss_deadline(&mut self) {
        self.time = DEADLINE;
        self.refuse(Refusal::Late("the plugin is late".into()));
    }

    /// As with the real host, only a rejection keeps its writes.
    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        if !matches!(refusal, Refusal::Rejected(_)) {
            self.access.forget_writes();
        }
        self.verdict = Verdict { refusal: Some(refusal), ..Verdict::default() };
    }
}
