//! The fleet's set-up: what it declares, what applying it would change, and how far it has come.

mod check;
mod declared;
mod plan;
mod status;

pub use self::{
    declared::{
        Selector, Setup, SetupGroup, SetupPlugin, SetupQueue, SetupRights, SetupSubscription,
        SetupTopic, SetupUser,
    },
    plan::{ApplyOptions, HeldMessages, SetupAction, SetupChange, SetupItem, SetupPlan},
    status::{FleetComputer, FleetStatus, SetupState},
};
