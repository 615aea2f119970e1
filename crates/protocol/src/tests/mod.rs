mod packets;
pub(crate) mod samples;
