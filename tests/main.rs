//! Tests on real `postroad` processes. They share one binary because each would link RocksDB and
//! wasmtime again. `support` starts the computers.

mod browser;
mod client;
mod console;
mod http;
mod http_guards;
mod support;
