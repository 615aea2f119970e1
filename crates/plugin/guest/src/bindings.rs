//! What wit-bindgen makes of `wit/plugin.wit`.

pub use router::postroad::plugin::host as wit;

pub mod router {
    wit_bindgen::generate!({
        path: "../wit",
        world: "full-router",
        additional_derives: [PartialEq],
        pub_export_macro: true,
    });
}

pub mod report_policy {
    wit_bindgen::generate!({
        path: "../wit",
        world: "report-policy",
        with: { "postroad:plugin/host@1.1.0": crate::bindings::wit },
        pub_export_macro: true,
    });
}
