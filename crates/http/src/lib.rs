//! Internal to Postroad: what a computer serves over HTTP.
