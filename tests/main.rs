//! Tests on real `postroad` processes. They share one binary because each would link RocksDB and
//! wasmtime again. `support` starts the computers.

mod backup;
mod browser;
mod bulk;
mod chaos;
mod client;
mod cluster;
mod cluster_copies;
mod cluster_outgoing;
mod cluster_routes;
mod console;
mod demo;
mod disk;
mod format;
mod http;
mod http_guards;
mod journals;
mod observability;
mod overload;
mod plugins;
mod properties;
mod quotas;
mod reading;
mod remote;
mod reports;
mod security;
mod security_peers;
mod serve;
mod store_and_forward;
mod support;
mod terminal;
mod trace;
mod transactions;
