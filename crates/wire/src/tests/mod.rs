mod connections;
mod files;
mod packets;
mod samples;
mod streams;
