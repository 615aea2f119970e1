mod calls;
mod packets;
pub(crate) mod samples;
