//! The verdicts that come with a proposal.

use std::collections::BTreeMap;

use postroad_model::inquiry::{Access, Interests, Refusal, State, StateKey, Verdict};

use super::question::{Step, Which};

/// By default, those of a proposal that nobody has asked about.
#[derive(Debug, Default)]
pub struct Answers {
    /// That of the plugins that gave them.
    revision: Option<u32>,
    /// `None` if no plugin had anything to say. Most messages are only admitted, so that case is
    /// left out.
    verdicts: BTreeMap<(Which, Step), Option<Box<Verdict>>>,
    size: usize,
}

impl Answers {
    pub(crate) const NONE: &Self = &Self { revision: None, verdicts: BTreeMap::new(), size: 0 };

    pub(crate) fn under(interests: Interests) -> Self {
        Self { revision: Some(interests.revision), ..Self::default() }
    }

    pub(crate) fn insert(&mut self, which: Which, step: Step, verdict: Option<Box<Verdict>>) {
        self.size += verdict.as_deref().map_or(0, Verdict::size);
        if verdict.is_some() || step == Step::Arrive {
            self.verdicts.insert((which, step), verdict);
        }
    }

    /// About how much memory their edits and writes take.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether its proposal was asked about at all.
    pub fn are_given(&self) -> bool {
        self.revision.is_some()
    }

    pub(crate) fn are_by(&self, interests: Interests) -> bool {
        self.revision == Some(interests.revision)
    }

    /// Leaves them good only for telling which keys their proposal will need.
    pub(crate) fn withdraw(&mut self) {
        self.revision = None;
    }

    pub(crate) fn has(&self, which: Which, step: Step) -> bool {
        self.verdicts.contains_key(&(which, step))
    }

    pub(crate) fn get(&self, which: Which, step: Step) -> Option<&Verdict> {
        self.verdicts.get(&(which, step))?.as_deref()
    }

    fn all(&self) -> impl Iterator<Item = (Step, &Verdict)> {
        self.verdicts.iter().filter_map(|((_, step), verdict)| Some((*step, verdict.as_deref()?)))
    }

    fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.all().flat_map(|(_, verdict)| &verdict.accesses)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = StateKey> {
        self.accesses().flat_map(Access::keys)
    }

    pub(crate) fn written_keys(&self) -> impl Iterator<Item = StateKey> {
        self.accesses().flat_map(Access::writes).map(|(key, _)| key)
    }

    pub(crate) fn write_state(&self) -> bool {
        self.accesses().any(Access::has_writes)
    }

    pub(crate) fn use_state(&self) -> bool {
        self.accesses().next().is_some()
    }

    /// The steps at which a plugin missed its deadline.
    pub(crate) fn late(&self) -> impl Iterator<Item = Step> {
        let is_late = |verdict: &Verdict| matches!(verdict.refusal, Some(Refusal::Late(_)));
        self.all().filter(move |(_, verdict)| is_late(verdict)).map(|(step, _)| step)
    }

    /// Whether each call would go the same way on this state, after the calls before it.
    pub(crate) fn hold(&self, state: &State) -> bool {
        let (mut accesses, mut changed) = (self.accesses().peekable(), None);
        while let Some(access) = accesses.next() {
            if !access.holds(changed.as_ref().unwrap_or(state)) {
                return false;
            }
            if access.has_writes() && accesses.peek().is_some() {
                access.apply(changed.get_or_insert_with(|| state.clone()));
            }
        }
        true
    }

    /// The verdicts on admission that take effect: all if the messages are admitted, and otherwise
    /// only a rejection.
    pub(crate) fn effective(&self, is_admitted: bool) -> impl Iterator<Item = &Verdict> {
        let on_admission = self.all().filter(|(step, _)| *step != Step::Report);
        on_admission.map(|(_, verdict)| verdict).filter(move |verdict| {
            is_admitted || matches!(verdict.refusal, Some(Refusal::Rejected(_)))
        })
    }

    /// Writes what the ledger will, unless it refuses the proposal for a reason of its own.
    pub(super) fn foresee(&self, state: &mut State) {
        let is_admitted = self.effective(true).all(|verdict| verdict.refusal.is_none());
        let reports = self.all().filter(|(step, _)| *step == Step::Report).map(|(_, it)| it);
        for access in self.effective(is_admitted).chain(reports).flat_map(|it| &it.accesses) {
            if access.has_writes() && access.holds(state) {
                access.apply(state);
            }
        }
    }
}
