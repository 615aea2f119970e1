mod bundles;
mod calls;
mod lines;
pub(crate) mod links;
mod packets;
pub(crate) mod samples;
