//! Running under a service manager: its notifications and SIGHUP.

use std::{
    fs,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
};

use rcgen::{CertifiedKey, KeyPair};
use reqwest::Certificate;
use rustix::{
    fs::{CWD, Mode, mkfifoat},
    process::Signal,
};

use crate::{
    disk::WatchedDisk,
    format::give_format_1,
    http::web_client,
    support::{Computer, PATIENCE, Port, assert_says, eventually, wait_until},
};

const READY: &str = "READY=1\n";
const EXTEND: &str = "EXTEND_TIMEOUT_USEC=90000000\n";

/// What is said to a `NOTIFY_SOCKET`.
fn notifications(address: &SocketAddr) -> impl Iterator<Item = String> + use<> {
    let socket = UnixDatagram::bind_addr(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::iter::repeat_with(move || {
        let mut said = [0; 64];
        let length = socket.recv(&mut said).unwrap();
        String::from_utf8_lossy(&said[..length]).into_owned()
    })
}

#[test]
fn systemd_is_told_once_the_computer_takes_requests() {
    for is_abstract in [false, true] {
        let hq = Computer::founder("hq");
        let path = hq.path("notify").display().to_string();
        let (address, variable) = match is_abstract {
            false => (SocketAddr::from_pathname(&path), path),
            true => (SocketAddr::from_abstract_name(&path), format!("@{path}")),
        };
        let mut said = notifications(&address.unwrap());
        let _server = hq.serve().env("NOTIFY_SOCKET", variable).spawn();
        assert_eq!(said.find(|words| words != EXTEND).unwrap(), READY);
        hq.run("queue create orders");
    }
}

#[test]
fn a_slow_start_keeps_asking_for_time_and_outlives_a_sighup() {
    let hq = Computer::founder("hq").flags("--config slow.toml");
    // The start waits until this is written.
    mkfifoat(CWD, hq.path("slow.toml"), Mode::RWXU).unwrap();
    let mut said = notifications(&SocketAddr::from_pathname(hq.path("notify")).unwrap());
    let server = hq.serve().env("NOTIFY_SOCKET", hq.path("notify")).spawn();
    assert_eq!(said.by_ref().take(2).collect::<Vec<_>>(), [EXTEND; 2]);
    server.signal(Signal::HUP);

    let pipe = fs::File::options().write(true).open(hq.path("slow.toml")).unwrap();
    // The file is read more than once.
    fs::rename(hq.write("quick.toml", ""), hq.path("slow.toml")).unwrap();
    drop(pipe);
    assert_eq!(said.find(|words| words != EXTEND).unwrap(), READY);
    hq.run("queue create orders");
}

#[test]
fn a_long_migration_keeps_asking_for_time() {
    let hq = Computer::blank("hq").watched();
    give_format_1(&hq);
    hq.hold_syncs();
    let address = SocketAddr::from_pathname(hq.path("notify")).unwrap();
    let _server = hq.serve().env("NOTIFY_SOCKET", hq.path("notify")).spawn();
    wait_until("the migration to wait for the disk", || hq.is_waiting_for_sync());
    let mut said = notifications(&address);
    assert_eq!(said.by_ref().take(2).collect::<Vec<_>>(), [EXTEND; 2]);
    assert!(hq.data().join("store/MIGRATION").exists());
    hq.release_syncs();
    assert_eq!(said.find(|words| words != EXTEND).unwrap(), READY);
}

#[test]
fn sighup_reloads_the_certificates_and_keeps_the_old_over_a_bad_one() {
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let srmp = Port::reserve();
    let hq = Computer::founder("hq")
        .flags("--http-certificate chain.pem --http-key key.pem")
        .flags(&format!("--srmp {} --srmp-certificate chain.pem --srmp-key key.pem", srmp.address));
    let ports_with = |certificate: &CertifiedKey<KeyPair>| {
        let trusted = Certificate::from_der(certificate.cert.der()).unwrap();
        let web = web_client().tls_certs_only([trusted]).build().unwrap();
        [hq.http(), srmp.address].map(|port| web.get(format!("https://{port}/")).send().is_ok())
    };
    hq.write("chain.pem", old.cert.pem());
    hq.write("key.pem", old.signing_key.serialize_pem());
    hq.start();

    hq.write("chain.pem", new.cert.pem());
    hq.signal(Signal::HUP);
    eventually(|| hq.log().matches("the old certificate stays in use").count(), 2);
    assert_says(&hq.log(), &["cannot be used with the key"]);
    assert_eq!([&old, &new].map(ports_with), [[true; 2], [false; 2]]);

    hq.write("key.pem", new.signing_key.serialize_pem());
    hq.signal(Signal::HUP);
    eventually(|| hq.log().matches("reloaded").count(), 2);
    assert_eq!([&old, &new].map(ports_with), [[false; 2], [true; 2]]);
    hq.stop();
}

#[test]
fn sighup_without_certificates_changes_nothing() {
    let hq = Computer::alone();
    hq.signal(Signal::HUP);
    wait_until("the signal to be logged", || hq.log().contains("SIGHUP"));
    hq.run("queue create orders");
    hq.stop();
}
