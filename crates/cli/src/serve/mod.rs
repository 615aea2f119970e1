//! `postroad serve`: runs one computer until it is told to stop or fails.

mod command;
mod entry;
mod file;
mod flags;
mod init;
mod layers;
mod otel;
mod otel_variables;
mod parts;
mod plugins;
mod settings;
mod systemd;

pub(crate) use self::{command::Serve, init::Init};
