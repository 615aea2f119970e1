//! One running copy of a plugin, which answers one call at a time.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Resource;
use wasmtime::{Store, Trap};

use crate::answer::{Answer, check_admission, check_choice, check_reports};
use crate::bindings::{intake, reporting, routing};
use crate::component::{Interfaces, Linked};
use crate::engine::ENGINE;
use crate::host::{Host, milliseconds};
use crate::limits::{
    BRIEF_CALL, CALLS_TO_START, FUEL_PER_BODY_BYTE, HANDLES_MAX, Limits, TRANSFER_BYTES_MAX,
};
use crate::log::tidy;
use crate::question::{Effects, Question, Topic};
use crate::ticker::{Ticking, ticks};
use crate::wanted::Wanted;
use crate::{Fault, LoadError, Log, Patience, Prepared};

pub(crate) struct Instance {
    store: Store<Host>,
    exports: Exports,
    pub(crate) wanted: Wanted,
    limits: Limits,
    /// Memory never shrinks. An instance that has grown past this is replaced, so that a slow
    /// leak is not blamed on whichever message happens to reach the limit.
    retire_above_bytes: u64,
    /// Whether a call has ended in the middle, which poisons it.
    has_trapped: bool,
}

enum Exports {
    Router(routing::Guest, Option<intake::Guest>),
    ReportPolicy(reporting::Guest),
}

/// All that came of one call.
pub(crate) struct Call<T, E = Fault> {
    pub(crate) outcome: Result<T, E>,
    pub(crate) effects: Effects,
    pub(crate) fuel: u64,
    pub(crate) time: Duration,
    pub(crate) log: Log,
}

impl<T, E> Call<T, E> {
    pub(crate) fn not_made(error: E) -> Self {
        let (effects, time, log) = Default::default();
        Self { outcome: Err(error), effects, fuel: 0, time, log }
    }

    pub(crate) fn map<U, F>(self, change: impl FnOnce(Result<T, E>) -> Result<U, F>) -> Call<U, F> {
        let Self { outcome, effects, fuel, time, log } = self;
        Call { outcome: change(outcome), effects, fuel, time, log }
    }
}

/// What one call may use.
#[derive(Clone, Copy)]
struct Allowance {
    fuel: u64,
    deadline: Duration,
    patience: Patience,
}

impl Instance {
    /// Instantiates the component and gives it its settings.
    pub(crate) fn start(
        prepared: &Prepared,
        computer: &Arc<str>,
        patience: Patience,
    ) -> Call<Box<Self>, LoadError> {
        let Prepared { component, options, name } = prepared;
        let (limits, state) = (Limits::of(options), crate::state_name(name, options.shadow));
        let mut store = Store::new(&ENGINE, Host::new(computer.clone(), state.into(), limits));
        store.limiter(|host| host);
        store.set_hostcall_fuel(TRANSFER_BYTES_MAX);
        store.set_max_component_handles(HANDLES_MAX);

        let settings: Vec<_> = options.settings.clone().into_iter().collect();
        let fuel = limits.fuel * u64::from(CALLS_TO_START);
        let allowance = Allowance { fuel, deadline: limits.start_deadline(), patience };
        let call =
            run(&mut store, allowance, |store| configure(&component.linked, store, &settings));
        call.map(|outcome| match outcome {
            Ok(Ok((exports, wanted))) => {
                let retire_above_bytes = store.data().memory_bytes.midpoint(limits.memory_bytes);
                Ok(Box::new(Self {
                    store,
                    exports,
                    wanted,
                    limits,
                    retire_above_bytes,
                    has_trapped: false,
                }))
            }
            Ok(Err(refusal)) => Err(LoadError::Settings(tidy(&refusal))),
            Err(fault) => Err(LoadError::Start(fault)),
        })
    }

    /// The plugin must want the question.
    pub(crate) fn ask(&mut self, question: &Question) -> Call<Option<Answer>> {
        let fuel = self.limits.fuel + FUEL_PER_BODY_BYTE * question.subject.draft.body.len() as u64;
        let allowance =
            Allowance { fuel, deadline: self.limits.deadline, patience: question.patience };
        self.store.data_mut().call.question = Some(question.clone());
        let (now, is_sealed) = (milliseconds(question.moment.wall), question.is_sealed());
        let mut call = run(&mut self.store, allowance, |store| {
            Ok(match (&self.exports, &question.topic) {
                (Exports::Router(routing, _), Topic::Admit) => {
                    check_admission(routing.call_admit(store, handle(), now)?, is_sealed)
                }
                (Exports::Router(_, Some(intake)), Topic::Arrive) => {
                    check_admission(intake.call_arrive(store, handle(), now)?, is_sealed)
                }
                (Exports::Router(routing, _), Topic::Route(hops)) => {
                    check_choice(routing.call_route(store, handle(), handle(), now)?, hops)
                }
                (Exports::ReportPolicy(reporting), Topic::Decide(_)) => {
                    check_reports(reporting.call_decide(store, handle(), handle(), now)?)
                }
                _ => unreachable!("a plugin is asked only what it wants"),
            })
        });
        self.has_trapped = call.outcome.is_err();
        if let Some(Err(error)) = call.effects.edited.as_ref().map(|it| it.draft.check())
            && call.outcome.is_ok()
        {
            call.outcome = Err(Fault::Answer(tidy(error.message())));
        }
        call.map(Result::flatten)
    }

    pub(crate) fn is_reusable(&self) -> bool {
        !self.has_trapped && self.store.data().memory_bytes <= self.retire_above_bytes
    }
}

fn configure(
    linked: &Linked,
    store: &mut Store<Host>,
    settings: &Vec<(String, String)>,
) -> wasmtime::Result<Result<(Exports, Wanted), String>> {
    let instance = linked.pre.instantiate(&mut *store)?;
    Ok(match &linked.interfaces {
        Interfaces::Router(routing, intake) => {
            let routing = routing.load(&mut *store, &instance)?;
            let intake = intake.as_ref().map(|it| it.load(&mut *store, &instance)).transpose()?;
            if let Err(refusal) = routing.call_configure(&mut *store, settings)? {
                return Ok(Err(refusal));
            }
            let wanted = intake.as_ref().map(|intake| intake.call_wanted(store)).transpose()?;
            Ok((Exports::Router(routing, intake), wanted.map_or(Wanted::ROUTER, Wanted::from)))
        }
        Interfaces::ReportPolicy(reporting) => {
            let reporting = reporting.load(&mut *store, &instance)?;
            let answer = reporting.call_configure(store, settings)?;
            answer.map(|()| (Exports::ReportPolicy(reporting), Wanted::REPORT_POLICY))
        }
    })
}

fn handle<T: 'static>() -> Resource<T> {
    Resource::new_borrow(0)
}

fn run<T>(
    store: &mut Store<Host>,
    mut allowance: Allowance,
    enter: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Call<T> {
    if allowance.deadline <= BRIEF_CALL {
        allowance.patience = Patience::Full;
    }
    let Allowance { fuel, deadline, patience } = allowance;
    store.set_epoch_deadline(ticks(if patience == Patience::Brief {
        BRIEF_CALL
    } else {
        deadline
    }));
    let ticking = Ticking::begin();
    let result = store.set_fuel(fuel).and_then(|()| enter(store));
    drop(ticking);
    let mut state = std::mem::take(&mut store.data_mut().call);
    if !state.effects.edits.is_empty() {
        state.effects.edited = state.question.map(|question| question.subject);
    }
    Call {
        outcome: result.map_err(|error| explain(&error, allowance, state.last_error)),
        effects: state.effects,
        fuel: fuel - store.get_fuel().unwrap_or(0),
        time: Duration::ZERO,
        log: state.log,
    }
}

fn explain(error: &wasmtime::Error, allowance: Allowance, last_error: Option<String>) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    match (error.downcast_ref::<Trap>(), last_error) {
        (Some(Trap::OutOfFuel), _) => Fault::Fuel(allowance.fuel),
        (Some(Trap::Interrupt), _) if allowance.patience == Patience::Brief => Fault::Interrupted,
        (Some(Trap::Interrupt), _) => Fault::Late(allowance.deadline),
        (Some(Trap::UnreachableCodeReached), Some(words)) => Fault::Trap(words),
        _ => Fault::Trap(tidy(format!("{error:#}").trim_start_matches("wasm trap: "))),
    }
}
