//! Joins a plugin's type to the functions that the component exports.

use std::marker::PhantomData;

/// Makes a [`Router`](crate::Router) the plugin of this crate.
#[macro_export]
macro_rules! export_router {
    ($plugin:ty) => {
        $crate::export_world!($plugin, Router, router);
    };
}

/// Makes a [`ReportPolicy`](crate::ReportPolicy) the plugin of this crate.
#[macro_export]
macro_rules! export_report_policy {
    ($plugin:ty) => {
        $crate::export_world!($plugin, ReportPolicy, report_policy);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_world {
    ($plugin:ty, $kind:ident, $world:ident) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            type PostroadExport = $crate::export::Exported<$plugin>;
            $crate::bindings::$world::export!(PostroadExport with_types_in $crate::bindings::$world);
        };
        // A native build exports nothing, and would call the plugin dead code.
        const _: fn(&mut $plugin) -> ::std::result::Result<(), ::std::string::String> =
            <$plugin as $crate::$kind>::configure;
    };
}

pub struct Exported<P>(PhantomData<P>);

#[cfg(target_family = "wasm")]
mod calls {
    use std::any::Any;
    use std::cell::Cell;

    use serde::de::DeserializeOwned;

    use super::Exported;
    use crate::bindings::report_policy::exports::postroad::plugin::reporting;
    use crate::bindings::router::exports::postroad::plugin::{intake, routing};
    use crate::bindings::wit;
    use crate::state::milliseconds;
    use crate::{
        Admission, Choice, Departure, Event, Level, Message, Questions, Report, ReportPolicy,
        Reports, Router, Timestamp, log, settings,
    };

    thread_local! {
        static PLUGIN: Cell<Option<&'static dyn Any>> = const { Cell::new(None) };
    }

    fn start<P: DeserializeOwned + 'static>(
        settings: &wit::Settings,
        configure: fn(&mut P) -> Result<(), String>,
    ) -> Result<(), String> {
        // Without this, the text of a panic is lost.
        std::panic::set_hook(Box::new(|panic| log(Level::Error, panic.to_string())));
        let mut plugin = settings::read(settings)?;
        configure(&mut plugin)?;
        PLUGIN.set(Some(Box::leak(Box::new(plugin))));
        Ok(())
    }

    fn plugin<P: 'static>() -> &'static P {
        PLUGIN.get().and_then(<dyn Any>::downcast_ref).expect("configure is called first")
    }

    fn admission(answer: Admission) -> routing::Admission {
        match answer {
            Admission::Default => routing::Admission::Default,
            Admission::Redirect(queue) => routing::Admission::Redirect(queue),
            Admission::Reject(reason) => routing::Admission::Reject(reason),
        }
    }

    impl<P: Router> routing::Guest for Exported<P> {
        fn configure(settings: wit::Settings) -> Result<(), String> {
            start(&settings, P::configure)
        }

        fn admit(message: &wit::Message, now: Timestamp) -> routing::Admission {
            admission(plugin::<P>().admit(&mut Message::new(message), now))
        }

        fn route(message: &wit::Message, from: &wit::Departure, now: Timestamp) -> routing::Choice {
            match plugin::<P>().route(&Message::new(message), &Departure(from), now) {
                Choice::Default => routing::Choice::Default,
                Choice::Via(hop) => routing::Choice::Via(hop),
                Choice::Delay(delay) => routing::Choice::Delay(milliseconds(delay)),
                Choice::Reject(reason) => routing::Choice::Reject(reason),
            }
        }
    }

    impl<P: Router> intake::Guest for Exported<P> {
        fn wanted() -> Questions {
            plugin::<P>().wanted()
        }

        fn arrive(message: &wit::Message, now: Timestamp) -> routing::Admission {
            admission(plugin::<P>().arrive(&Message::new(message), now))
        }
    }

    impl<P: ReportPolicy> reporting::Guest for Exported<P> {
        fn configure(settings: wit::Settings) -> Result<(), String> {
            start(&settings, P::configure)
        }

        fn decide(message: &wit::Message, at: &wit::Event, now: Timestamp) -> reporting::Reports {
            let report = |report| match report {
                Report::Route(queue) => reporting::Report::Route(queue),
                Report::Conflict(queue) => reporting::Report::Conflict(queue),
            };
            match plugin::<P>().decide(&Message::new(message), &Event(at), now) {
                Reports::Default => reporting::Reports::Default,
                Reports::Write(all) => {
                    reporting::Reports::Write(all.into_iter().map(report).collect())
                }
            }
        }
    }
}
