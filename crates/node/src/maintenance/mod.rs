//! Founding, checking, salvaging, backing up, restoring, recovering and reidentifying a data
//! directory. All of it blocks on the disk, and none of it knows a run.

mod backup;
mod check;
mod files;
mod found;
pub(crate) mod ids;
pub(crate) mod left_acts;
mod lost_past;
mod recover;
mod reidentify;
mod salvage;
mod snapshot;

pub use postroad_replica::is_replica;

pub use self::{
    backup::{Backup, Restored, back_up, restore},
    check::{Verdict, check},
    found::found,
    lost_past::Credentials,
    recover::{Recovered, Recovering},
    reidentify::{Reidentification, Reidentified},
    salvage::salvage,
};
pub(crate) use self::{
    lost_past::take_note,
    reidentify::{claim, hand_over},
    snapshot::{Snapshot, remove_snapshots},
};
