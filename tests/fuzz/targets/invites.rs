//! No invite, identity, profile or certificate makes its reader panic.

#![no_main]

// By path, because the crates themselves would bring RocksDB and wasmtime along.
extern crate self as postroad_replica;
#[allow(dead_code)]
#[path = "../../../crates/replica/src/credential.rs"]
mod credential;
#[allow(dead_code)]
#[path = "../../../crates/node/src/identity/credentials.rs"]
mod credentials;

use credential::Invitation;
use credentials::Credentials;
use postroad_transport::{Member, Profile, credentials::Kind};

libfuzzer_sys::fuzz_target!(|saved: &[u8]| {
    for kind in [Kind::Invite, Kind::Identity] {
        if let Ok(read) = Credentials::parse(kind, saved) {
            Credentials::parse(kind, read.to_text(kind, "").as_bytes()).ok().unwrap();
        }
    }
    if let Ok(profile) = Profile::parse(saved) {
        assert_eq!(Profile::parse(profile.to_text().as_bytes()).unwrap(), profile);
    }
    Member::from_der(saved).ok();
});
