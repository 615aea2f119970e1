//! The Rust side of `wit/plugin.wit`.

pub(crate) use self::router::postroad::plugin::host as wit;

/// The version of the package in that file.
pub(crate) const VERSION: &str = "1.0.0";

pub(crate) mod router {
    wasmtime::component::bindgen!({ world: "router", imports: { default: trappable } });
}

pub(crate) mod report_policy {
    wasmtime::component::bindgen!({
        world: "report-policy",
        imports: { default: trappable },
        with: { "postroad:plugin/host": super::router::postroad::plugin::host },
    });
}
