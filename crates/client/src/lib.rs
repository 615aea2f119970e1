//! The Rust client of Postroad, store-and-forward messaging with the model of MSMQ.
