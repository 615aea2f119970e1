//! The jobs that wait for plugins.
//!
//! A job is held when its next proposal lacks answers, and so are the later jobs of its origin.
//! Origins whose plugins use the same keys of their state take turns: they share a round, and
//! nothing else may write those keys until that is over.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use postroad_model::inquiry::StateKey;

use super::job::{Job, Origin};
use crate::{
    inquiry::{Answers, Case, Round},
    ledger::{Context, Ledger},
};

/// A round's answers are void from the first proposal that goes otherwise than they foresaw. So the
/// origins that come back from it share room for twice what it achieved, and this many more.
const FEWEST_PROPOSALS: usize = 8;

pub(super) struct Holds<T> {
    held: BTreeMap<Origin, VecDeque<Job<T>>>,
    /// The held origins that are in no round, by their places. So one whose answers were void goes
    /// before those that came during its round, which could void them again.
    waiting: BTreeMap<u64, Origin>,
    rounds: BTreeMap<u64, Turn>,
    locked: BTreeSet<StateKey>,
    /// Whether a round might begin that could not before.
    has_news: bool,
    counter: u64,
}

/// What a round is about.
#[derive(Default)]
struct Turn {
    origins: Vec<Origin>,
    keys: BTreeSet<StateKey>,
    /// For each of its cases: the origin, and the index of the job and of the proposal.
    cases: Vec<(Origin, usize, usize)>,
    /// How many more proposals it takes of origins that have had a round.
    room: usize,
    achieved: Arc<AtomicUsize>,
}

impl<T> Holds<T> {
    pub(super) fn new() -> Self {
        let (held, waiting, rounds, locked) = Default::default();
        Self { held, waiting, rounds, locked, has_news: false, counter: 0 }
    }

    /// Keeps the job if an earlier one of its origin is held, or else gives it back.
    pub(super) fn keep_in_order(&mut self, job: Job<T>) -> Option<Job<T>> {
        let Some(earlier) = job.origin.and_then(|origin| self.held.get_mut(&origin)) else {
            return Some(job);
        };
        earlier.push_back(job);
        None
    }

    pub(super) fn forbid(&self, answers: &Answers) -> bool {
        !self.locked.is_empty() && answers.written_keys().any(|key| self.locked.contains(&key))
    }

    pub(super) fn hold(&mut self, mut job: Job<T>) {
        #[cfg(test)]
        job.origin.take_if(|_| crate::planted::is(crate::planted::Bug::HeldJobOvertaken));
        self.counter += 1;
        let origin = *job.origin.get_or_insert(Origin::Alone(self.counter));
        self.waiting.insert(*job.place.get_or_insert(self.counter), origin);
        self.held.insert(origin, [job].into());
        self.has_news = true;
    }

    pub(super) fn begin_rounds(&mut self, ledger: &mut Ledger, context: Context<'_>) -> Vec<Round> {
        if !std::mem::take(&mut self.has_news) {
            return Vec::new();
        }
        let mut rounds = Vec::new();
        for mut turn in self.next_turns() {
            let last_rounds =
                turn.origins.iter().filter_map(|it| self.held[it][0].achieved.as_ref());
            let achieved = last_rounds.map(|count| count.load(Ordering::Relaxed)).max();
            turn.room = 2 * achieved.unwrap_or(0) + FEWEST_PROPOSALS;
            let mut cases = Vec::new();
            for origin in turn.origins.clone() {
                self.add_cases(origin, (&mut turn, &mut cases), ledger, context);
            }
            self.counter += 1;
            self.locked.extend(turn.keys.iter().cloned());
            self.rounds.insert(self.counter, turn);
            let (view, state) = (ledger.view().clone(), ledger.plugin_state().clone());
            rounds.push(Round::new(self.counter, view, state, cases));
        }
        rounds
    }

    /// Returns the jobs that may go on, each origin's in order.
    pub(super) fn end_round(&mut self, round: Round) -> impl Iterator<Item = Job<T>> {
        let turn = self.rounds.remove(&round.number).expect("a round ends once");
        for ((origin, job, proposal), case) in turn.cases.into_iter().zip(round.cases) {
            let answers = &mut self.held.get_mut(&origin).expect("it is held")[job].answers;
            answers.resize_with(answers.len().max(proposal + 1), Answers::default);
            answers[proposal] = case.answers;
        }
        turn.keys.iter().for_each(|key| _ = self.locked.remove(key));
        self.has_news |= !self.waiting.is_empty();
        turn.origins.into_iter().filter_map(|origin| self.held.remove(&origin)).flatten()
    }

    /// Groups the waiting origins by their keys. One that must wait on is passed by none that
    /// shares a key with it.
    fn next_turns(&mut self) -> Vec<Turn> {
        let (mut turns, mut turn_of) = (Vec::<Turn>::new(), BTreeMap::new());
        let mut awaited = BTreeSet::new();
        self.waiting.retain(|_, origin| {
            let answers = self.held[origin].iter().flat_map(|job| &job.answers);
            let keys = BTreeSet::from_iter(answers.flat_map(Answers::keys));
            let shared =
                BTreeSet::from_iter(keys.iter().filter_map(|key| turn_of.get(key).copied()));
            if shared.len() > 1 || !keys.is_disjoint(&self.locked) || !keys.is_disjoint(&awaited) {
                awaited.extend(keys);
                return true;
            }
            let index = shared.first().copied().unwrap_or(turns.len());
            turns.resize_with(turns.len().max(index + 1), Turn::default);
            turn_of.extend(keys.iter().map(|key| (key.clone(), index)));
            turns[index].origins.push(*origin);
            turns[index].keys.extend(keys);
            false
        });
        turns
    }

    fn add_cases(
        &mut self,
        origin: Origin,
        (turn, cases): (&mut Turn, &mut Vec<Case>),
        ledger: &mut Ledger,
        context: Context<'_>,
    ) {
        let (jobs, interests) =
            (self.held.get_mut(&origin).expect("it is held"), context.policy.interests());
        let mut unlimited = usize::MAX;
        let room = if jobs[0].achieved.is_some() { &mut turn.room } else { &mut unlimited };
        for (job_index, job) in jobs.iter_mut().enumerate() {
            job.achieved = Some(turn.achieved.clone());
            for (index, proposal) in job.proposals.iter().enumerate().take(*room) {
                *room -= 1;
                let is_lasting = |it: &Answers| it.are_by(interests) && !it.use_state();
                if !job.answers.get(index).is_some_and(is_lasting)
                    && let Some(questions) = ledger.questions(proposal, interests, context)
                {
                    turn.cases.push((origin, job_index, index));
                    cases.push(Case::new(questions, Answers::under(interests)));
                }
            }
        }
    }
}
