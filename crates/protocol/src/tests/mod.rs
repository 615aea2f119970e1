mod packets;
mod samples;
