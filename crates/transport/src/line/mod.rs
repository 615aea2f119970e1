//! Fitting a connection to its line: the path between two computers, however slow or dear it is.

mod congestion;
mod estimate;
mod liveness;
mod patience;
mod throttle;
mod watch;

pub(crate) use self::{congestion::Controllers, estimate::Estimate, watch::SEND_WINDOW_BYTES};
pub use self::{
    patience::{patience, while_moving},
    watch::{Line, UnderWay},
};
