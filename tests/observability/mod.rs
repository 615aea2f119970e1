//! What a computer tells the tools that watch it.

mod collector;
mod export;
mod metrics;
mod spans;
mod topics;
mod variables;
