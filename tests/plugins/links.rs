//! What a router is told about the link to each hop.

use std::collections::BTreeMap;

use super::load_scripted;
use crate::support::{Computer, wait_for};

/// As `route` sees them, for a message to `r`.
fn figures(a: &Computer, hop: &str) -> BTreeMap<String, String> {
    a.send(&format!("orders@r x --header 'route=reject <{{link:{hop}}}>'"));
    let letter = a.receive("system:deadletter");
    let all = letter["reason"].as_str().unwrap().split(['<', '>']).nth(1).unwrap();
    let pairs = all.split(' ').map(|pair| pair.split_once('=').unwrap_or_else(|| panic!("{all}")));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn number(figures: &BTreeMap<String, String>, name: &str) -> u64 {
    figures[name].parse().unwrap_or_else(|_| panic!("{figures:?}"))
}

#[test]
fn a_router_sees_the_round_trip_the_metering_and_the_backlog_of_each_link() {
    let r = Computer::founder("r").started();
    let s = r.invite("s", "--router").flags("--metered");
    let a = r.invite("a", "").flags("--via r --via s");
    Computer::start_all(&[&s, &a]);
    load_scripted(&a, "--set wanted=route");
    Computer::await_cluster(&[&r, &s, &a]);

    for (hop, metered) in [("r", "false"), ("s", "true")] {
        let link =
            wait_for("the link", || Some(figures(&a, hop)).filter(|it| it["round-trip"] != "none"));
        assert!(number(&link, "round-trip") > 0);
        assert_eq!(link["metered"], metered);
    }
    let idle = figures(&a, "s");
    assert_eq!([number(&idle, "backlog-bytes"), number(&idle, "backlog-age")], [0, 0]);

    a.write("crate", [b'x'; 10_000]);
    let add = |queue| a.send(&format!("{queue}@s --file crate --header 'route=delay 3600000'"));
    let with_backlog = |messages: u64, is_up: bool| {
        wait_for("the backlog", || {
            let link = figures(&a, "s");
            let is_whole = number(&link, "backlog-bytes") / 10_000 == messages;
            (is_whole && (link["round-trip"] != "none") == is_up).then_some(link)
        })
    };
    ["stock", "stock", "returns"].into_iter().for_each(|queue| drop(add(queue)));
    let up = with_backlog(3, true);
    assert!(number(&up, "backlog-age") > 0);

    s.stop();
    add("stock");
    let down = with_backlog(4, false);
    assert_eq!(down["metered"], "false");
    assert!(number(&down, "backlog-age") > number(&up, "backlog-age"));
}
