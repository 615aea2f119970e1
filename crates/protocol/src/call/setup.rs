//! Calls about the fleet's set-up.

use postroad_model::{ApplyOptions, FleetStatus, Setup, SetupPlan};

use super::declare::calls;

calls! {
    /// A call about the set-up.
    enum AnySetupCall, matched by each_setup_call;

    "plan_setup" PlanSetup { setup: Setup, options: ApplyOptions } -> SetupPlan;
    "apply_setup" ApplySetup { setup: Setup, options: ApplyOptions } -> SetupPlan;
    "export_setup" ExportSetup {} -> Setup;
    "fleet_status" ShowFleet {} -> FleetStatus;
    /// Ends an `upload_plugin`, and answers with the SHA-256.
    "store_setup_plugin" StoreSetupPlugin { upload: Option<u64>, last_base64: String } -> String;
    /// Answers with some of the bytes from `offset` on, in base64; none at the end.
    "read_setup_plugin" ReadSetupPlugin { sha256: String, offset: u64 } -> String;
}
