mod bundles;
mod calls;
pub(crate) mod links;
mod packets;
pub(crate) mod samples;
