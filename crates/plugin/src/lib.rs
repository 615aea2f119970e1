//! Internal to Postroad: the host of WebAssembly plugins.
