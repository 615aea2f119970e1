//! What a computer knows and stores. The machines stand on this, and it knows none of them.

pub(crate) mod access;
pub(crate) mod authority;
pub(crate) mod catalog;
pub(crate) mod commit;
pub(crate) mod destinations;
pub(crate) mod directory;
pub(crate) mod exclusion;
pub(crate) mod follow_ups;
pub(crate) mod indexed;
pub(crate) mod listing;
pub(crate) mod neighbour;
pub(crate) mod overlay;
pub(crate) mod ranges;
pub mod records;
pub(crate) mod revision;
pub(crate) mod sequence;
pub(crate) mod summary;
pub(crate) mod sweep;
pub mod tokens;
pub(crate) mod topics;
pub(crate) mod view;
