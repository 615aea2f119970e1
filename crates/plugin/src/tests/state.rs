//! The state, as a plugin uses it.

use std::time::Duration;

use super::*;

/// A plugin whose writes are kept, and whose steady time can be moved on.
struct Keeper {
    chain: Chain,
    state: State,
    moment: Moment,
}

impl Keeper {
    fn new(options: PluginOptions) -> Self {
        Self { chain: chain_of([scripted("a", options)]), state: State::default(), moment: MOMENT }
    }

    /// Gives what follows the plugin's name in the refusal that ends the script.
    fn run(&mut self, script: &str) -> String {
        let panel = self.chain.panel("hub", self.moment, Patience::Full);
        let verdict = panel.admit(&told("admit", script).into(), &self.state).unwrap().unwrap();
        verdict.accesses.iter().for_each(|access| access.apply(&mut self.state));
        verdict.refusal.unwrap().reason().split_once(": ").unwrap().1.into()
    }
}

#[test]
fn keys_are_written_read_added_to_and_deleted() {
    let mut keeper = Keeper::new(PluginOptions::new());
    assert_eq!(keeper.run("set k v; add n 5; reject {state:k} {result} {state:x}"), "v 5 none");
    assert_eq!(keeper.run("add n -7; reject {state:k} {lifetime:k} {state:n}"), "v none -2");
    assert_eq!(keeper.run("delete k; delete x; reject {state:k}"), "none");
    assert_eq!(keeper.run("reject {state:k} {state:n}"), "none -2");
}

#[test]
fn keys_expire_by_steady_time() {
    let mut keeper = Keeper::new(PluginOptions::new());
    assert_eq!(keeper.run("set k v 1000; add n 1 3000; reject {lifetime:k}"), "1000");
    keeper.moment.wall = keeper.moment.wall + Duration::from_secs(3600);
    keeper.moment.now = keeper.moment.now + Duration::from_micros(999_999);
    assert_eq!(keeper.run("reject {state:k} {lifetime:k}"), "v 1");
    keeper.moment.now = keeper.moment.now + Duration::from_micros(1);
    assert_eq!(keeper.run("add n 1 9000; reject {state:k} {result} {lifetime:n}"), "none 2 2000");
    assert_eq!(keeper.run(&format!("set k v {}; reject {{state:k}}", u64::MAX)), "v");
}

#[test]
fn a_write_that_is_not_taken_says_why_and_changes_nothing() {
    let mut keeper = Keeper::new(PluginOptions::new().state_quota(20_000));
    let mut result = |script: &str| keeper.run(&format!("{script}; reject {{result}}"));
    assert_eq!(result(&format!("set {} v", "k".repeat(256))), "ok");
    assert_eq!(result(&format!("set {} v", "k".repeat(257))), "too-large");
    assert_eq!(result("fill a 16385"), "too-large");
    assert_eq!(result("fill a 16384"), "ok");
    assert_eq!(result("fill b 4000"), "full");
    assert_eq!(result("add a 1"), "not-a-counter");
    assert_eq!(result(&format!("add n {}; add n 1", i64::MAX)), "not-a-counter");
    assert_eq!(result("delete a; fill c 4000"), "ok");
    assert_eq!(keeper.run("reject {state:b} {state:n}"), format!("none {}", i64::MAX));
}

#[test]
fn a_call_uses_64_keys_at_most_and_a_fault_writes_none() {
    let mut keeper = Keeper::new(PluginOptions::new());
    assert_eq!(keeper.run("repeat 65 add k{i} 1"), "one call may use 64 keys of the state");
    assert_eq!(keeper.run("add k0 1; trap"), "told to trap");
    assert_eq!(keeper.state, State::default());
    assert_eq!(keeper.run("repeat 64 add k{i} 1; repeat 99 add k0 1; reject {result}"), "100");
}

#[test]
fn route_only_reads_and_configure_has_no_state() {
    let mut keeper = Keeper::new(PluginOptions::new());
    keeper.run("set best south; reject done");
    let routed =
        |script| panel(&keeper.chain).route(&told("route", script).into(), &hops(), &keeper.state);
    assert_eq!(routed("via {state:best}"), Ok(Routing::Via("south".into())));
    for script in ["set k v", "add k 1", "delete best"] {
        let Ok(Routing::Refused(refusal)) = routed(script) else { panic!("{script}") };
        assert!(refusal.reason().ends_with("it can only read the state"), "{refusal:?}");
    }
    for script in ["log {state:k}", "set k v"] {
        let refusal = start(&SCRIPTED_ROUTER, "a", set("configure", script)).err().unwrap();
        assert!(refusal.to_string().ends_with("`configure` cannot use the state"), "{refusal}");
    }
}

#[test]
fn arrive_and_decide_write_too_and_each_plugin_has_its_own_keys() {
    let policy = start(&SCRIPTED_REPORTS, "b", set("decide", "add n 2; write")).unwrap();
    let chain = chain_of([scripted("a", set("arrive", "add n 1")), policy]);
    assert_eq!(writes(&arrive(&chain, message(""))), ["a n=1"]);
    let verdict = reports(&chain, message(""), Passage::default());
    assert_eq!((writes(&verdict), verdict.reports), (vec!["b n=2".into()], Some(vec![])));
}
