//! `postroad link list`.

use serde_json::{Value, json};

use crate::support::*;

fn link(computer: &Computer, peer: &str) -> Value {
    computer.json("link list").into_iter().find(|link| link["peer"] == peer).unwrap()
}

fn bytes(link: &Value) -> [u64; 2] {
    ["bytes_sent", "bytes_received"].map(|field| link[field].as_u64().unwrap())
}

#[test]
fn each_neighbour_has_a_row_whose_bytes_outlast_its_connections() {
    const BODY_BYTES: u64 = 200_000;
    let Chain { a, r, b } = Chain::start();
    assert_eq!(column(&r.json("link list"), "peer"), ["a", "b"]);
    let first = a.one("link list");
    assert_has(&first, json!({ "peer": "r", "up": true, "transport": "udp", "last_error": null }));
    assert!(first["round_trip_seconds"].as_f64().unwrap() > 0.0 && first["since"].is_string());
    assert_has(&a.one("link list --computer b"), json!({ "computer": "b", "peer": "r" }));

    // Random, so that compression saves nothing.
    let body: Vec<u8> = (0..BODY_BYTES).map(|_| fastrand::u8(..)).collect();
    b.run("queue create scans");
    a.send(&format!("scans@b --file {}", a.write("scan", body).display()));
    b.await_messages("scans", 1);
    let [sent, received] = bytes(&link(&r, "b"));
    assert!(sent > BODY_BYTES && received < BODY_BYTES, "{sent} and {received}");

    b.stop();
    eventually(|| link(&r, "b")["last_error"].clone(), "b was stopped");
    let down = link(&r, "b");
    assert_has(&down, json!({ "up": false, "transport": null, "round_trip_seconds": null }));
    assert!(bytes(&down)[0] >= sent && down["since"].is_string(), "{down}");
    assert_says(
        &String::from_utf8_lossy(&r.run("link list").stdout),
        &["ROUND TRIP", "KiB", "b was stopped"],
    );

    b.start();
    eventually(|| link(&r, "b")["up"].clone(), true);
    let again = link(&r, "b");
    assert!(bytes(&again)[0] > bytes(&down)[0] && again["since"] != down["since"], "{again}");

    b.stop();
    r.restart();
    let unheard = link(&r, "b");
    assert_has(&unheard, json!({ "up": false, "since": null, "bytes_sent": 0 }));
    assert_says(unheard["last_error"].as_str().unwrap(), &["b has not connected"]);
}
