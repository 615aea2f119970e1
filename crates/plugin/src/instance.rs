//! One running copy of a plugin, which answers one call at a time.

use std::sync::Arc;

use wasmtime::{Store, Trap};

use crate::bindings::report_policy::ReportPolicy;
use crate::bindings::router::Router;
use crate::component::Linked;
use crate::engine::ENGINE;
use crate::host::{Host, Subject};
use crate::limits::{
    FUEL_CALLS_TO_START, FUEL_PER_BODY_BYTE, HANDLES_MAX, Limits, TRANSFER_BYTES_MAX,
};
use crate::log::tidy;
use crate::{Fault, LoadError, Log, Prepared};

pub(crate) struct Instance {
    store: Store<Host>,
    exports: Exports,
    fuel: u64,
    /// Memory never shrinks. An instance that has grown past this is replaced, so that a slow
    /// leak is not blamed on whichever message happens to reach the limit.
    retire_above_bytes: u64,
}

pub(crate) enum Exports {
    Router(Router),
    ReportPolicy(ReportPolicy),
}

/// All that came of one call.
pub(crate) struct Call<T, E = Fault> {
    pub(crate) outcome: Result<T, E>,
    pub(crate) fuel: u64,
    pub(crate) log: Log,
}

impl<T, E> Call<T, E> {
    pub(crate) fn not_made(error: E) -> Self {
        Self { outcome: Err(error), fuel: 0, log: Log::default() }
    }
}

impl Instance {
    /// Instantiates the component and gives it its settings.
    pub(crate) fn start(prepared: &Prepared, computer: &Arc<str>) -> Call<Box<Self>, LoadError> {
        let Prepared { component, options, .. } = prepared;
        let limits = Limits::of(options);
        let mut store = Store::new(&ENGINE, Host::new(computer.clone(), limits.memory_bytes));
        store.limiter(|host| host);
        store.set_hostcall_fuel(TRANSFER_BYTES_MAX);
        store.set_max_component_handles(HANDLES_MAX);

        let settings: Vec<_> = options.settings.clone().into_iter().collect();
        let call = run(&mut store, limits.fuel * FUEL_CALLS_TO_START, |store| {
            Ok(match &component.linked {
                Linked::Router(pre) => {
                    let world = pre.instantiate(&mut *store)?;
                    let answer =
                        world.postroad_plugin_routing().call_configure(store, &settings)?;
                    answer.map(|()| Exports::Router(world))
                }
                Linked::ReportPolicy(pre) => {
                    let world = pre.instantiate(&mut *store)?;
                    let answer =
                        world.postroad_plugin_reporting().call_configure(store, &settings)?;
                    answer.map(|()| Exports::ReportPolicy(world))
                }
            })
        });
        let started = match call.outcome {
            Ok(Ok(exports)) => {
                let retire_above_bytes = store.data().memory_bytes.midpoint(limits.memory_bytes);
                Ok(Box::new(Self { store, exports, fuel: limits.fuel, retire_above_bytes }))
            }
            Ok(Err(refusal)) => Err(LoadError::Settings(tidy(&refusal))),
            Err(fault) => Err(LoadError::Start(fault)),
        };
        Call { outcome: started, fuel: call.fuel, log: call.log }
    }

    /// After a fault the instance is poisoned, and must be dropped.
    pub(crate) fn call<T>(
        &mut self,
        subject: &Arc<Subject>,
        export: impl FnOnce(&Exports, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Call<T> {
        let fuel = self.fuel + FUEL_PER_BODY_BYTE * subject.message.draft.body.len() as u64;
        self.store.data_mut().call.subject = Some(subject.clone());
        run(&mut self.store, fuel, |store| export(&self.exports, store))
    }

    pub(crate) fn is_worn_out(&self) -> bool {
        self.store.data().memory_bytes > self.retire_above_bytes
    }
}

fn run<T>(
    store: &mut Store<Host>,
    fuel: u64,
    enter: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Call<T> {
    let result = store.set_fuel(fuel).and_then(|()| enter(store));
    let state = std::mem::take(&mut store.data_mut().call);
    Call {
        outcome: result.map_err(|error| explain(&error, fuel, state.last_error)),
        fuel: fuel - store.get_fuel().unwrap_or(0),
        log: state.log,
    }
}

fn explain(error: &wasmtime::Error, fuel: u64, last_error: Option<String>) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    match (error.downcast_ref::<Trap>(), last_error) {
        (Some(Trap::OutOfFuel), _) => Fault::Fuel(fuel),
        (Some(Trap::UnreachableCodeReached), Some(words)) => Fault::Trap(words),
        _ => Fault::Trap(tidy(format!("{error:#}").trim_start_matches("wasm trap: "))),
    }
}
