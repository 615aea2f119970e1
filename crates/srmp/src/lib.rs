//! Internal to Postroad: SRMP, the protocol by which MSMQ sends to a `DIRECT=HTTP://` name.
//!
//! Each request becomes one import by the user `srmp`. Transactional messages come in *streams*,
//! which the computer keeps in order as a producer's sequence. Senders are told what became of
//! their messages by *SRMP receipts*, which this crate calls just receipts. The computer puts most
//! of them in a queue, as follow-ups of the import, and the courier posts them from there.

mod courier;
mod hosts;
mod intake;
mod letter;
mod message;
mod multipart;
mod receipt;
mod relay;
mod server;
mod stalls;
#[cfg(test)]
mod tests;
mod xml;

pub use self::{
    hosts::ReceiptHost,
    server::{Server, Settings},
};
