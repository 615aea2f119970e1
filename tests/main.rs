//! Tests on real `postroad` processes. They share one binary because each would link RocksDB and
//! wasmtime again. `support` starts the computers.

mod browser;
mod bulk;
mod client;
mod console;
mod demo;
mod http;
mod http_guards;
mod journals;
mod plugins;
mod properties;
mod quotas;
mod reading;
mod reports;
mod serve;
mod store_and_forward;
mod support;
mod terminal;
mod transactions;
