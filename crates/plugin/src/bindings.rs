//! The Rust side of `wit/plugin.wit`.

pub(crate) use self::report_policy::exports::postroad::plugin::reporting;
pub(crate) use self::router::exports::postroad::plugin::{intake, routing};
pub(crate) use self::router::postroad::plugin::host as wit;

/// The version of the package in that file.
pub(crate) const VERSION: &str = "1.1.0";

/// The world `router` is this one without `intake`.
mod router {
    wasmtime::component::bindgen!({ world: "full-router", imports: { default: trappable } });
}

mod report_policy {
    wasmtime::component::bindgen!({
        world: "report-policy",
        imports: { default: trappable },
        with: { "postroad:plugin/host": super::router::postroad::plugin::host },
    });
}
