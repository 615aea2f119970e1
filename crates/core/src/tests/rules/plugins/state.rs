//! What a plugin remembers, which is written in the commit of its decision.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use postroad_model::inquiry::{StateError, Tally};

use super::*;
use crate::{
    ledger::Management,
    tests::rig::{PLUGIN, STATE_QUOTA},
};

/// Counts each message under its label, and rejects those labelled `bad`.
fn count_labels(call: &mut Call<'_>) {
    call.count(call.label());
    if call.label() == "bad" {
        call.reject("it is bad");
    }
}

fn keys(world: &World, host: HostId) -> Vec<String> {
    let all = world.plugin_keys(host).into_iter();
    all.map(|(key, value)| format!("{key}={value}")).collect()
}

#[test]
fn each_message_of_a_commit_sees_what_those_before_it_wrote() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            let number = call.count("n");
            call.edit(Edit::Body(number.to_string().into()));
        });
        (0..2).for_each(|_| drop(world.transact(HQ, vec![send("paid", ""); 2]).unwrap()));
        assert_eq!(world.texts(HQ, "paid"), ["1", "2", "3", "4"]);
    });
}

#[test]
fn a_rejection_keeps_its_own_writes_and_not_those_for_the_rest_of_its_transaction() {
    each_way(alone, |world| {
        on_admit(world, HQ, count_labels);
        let sends = ["before", "bad", "after"].map(|it| send("paid", labelled(it)));
        assert_eq!(refusal(world.transact(HQ, sends.into())), ErrorKind::PluginRefused);
        world.restart(HQ);
        assert_eq!(keys(world, HQ), ["bad=1"]);
    });
}

#[test]
fn a_rejection_that_rests_on_writes_that_came_to_nothing_keeps_none() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            if call.count("n") > 2 {
                call.reject("too many");
            }
        });
        assert!(world.transact(HQ, vec![send("paid", ""); 3]).is_err());
        assert_eq!(world.counter(HQ, "n"), 0);
        world.transact(HQ, vec![send("paid", ""); 2]).unwrap();
    });
}

#[test]
fn nothing_is_kept_of_what_the_ledger_refuses() {
    each_way(relayed, |world| {
        on_admit(world, R, count);
        assert!(world.transact(R, vec![send("paid", ""), send("missing", "")]).is_err());
        assert!(matches!(import(world, R, "paid", "".into()), Fate::Refused(_)));
        world.send(A, "plain@typo", "");
        on_admit(world, A, count);
        world.redirect(A, "plain@typo", "paid@a", false);
        assert_eq!(keys(world, A), [""; 0]);

        world.load_plugin(A, Plugin::default());
        on_arrive(world, B, count);
        world.send(A, "missing@b", "");
        world.pay(A, "plain@b", "");
        assert_eq!(world.total(A).0, 3, "each is a dead letter");
        assert_eq!([R, B].map(|host| world.counter(host, "n")), [0, 0]);
    });
}

#[test]
fn a_transfer_that_is_repeated_counts_once() {
    each_way(relayed, |world| {
        on_arrive(world, B, count_labels);
        world.stall(B, R, SECOND * 30);
        ["good", "bad"].into_iter().for_each(|it| drop(world.send(A, "plain@b", labelled(it))));
        assert_eq!(world.outgoing(R, "plain@b").unacknowledged, 2);
        world.restart(B);
        world.wait(SECOND * 120);
        assert_eq!(world.total(R).0, 0);
        assert_eq!(keys(world, B), ["bad=1", "good=1"]);
    });
}

#[test]
fn an_answer_is_tallied_only_when_it_is_carried_out() {
    each_way(alone, |world| {
        let total = Arc::new(AtomicU32::new(0));
        let counted = total.clone();
        let tally = Tally(Arc::new(move || _ = counted.fetch_add(1, Ordering::Relaxed)));
        on_admit(world, HQ, move |call| {
            count(call);
            count_labels(call);
            call.verdict.tallies.push(tally.clone());
        });
        // All are submitted at once, so most are asked about more than once.
        for (queue, label) in [("plain", "a"), ("missing", "b"), ("plain", "bad"), ("plain", "c")] {
            let work = Work { sends: vec![send(queue, labelled(label))], ..world.work(HQ) };
            world.propose(HQ, Proposal::Work(work));
        }
        world.run_until_idle();
        assert_eq!((total.load(Ordering::Relaxed), world.counter(HQ, "n")), (3, 3));
    });
}

#[test]
fn a_key_expires_on_steady_time_and_then_leaves_the_disk() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            if call.access.add(call.state, call.label(), 1, Some(SECOND * 60)).unwrap() > 1 {
                call.reject("one a minute");
            }
        });
        ["a", "b"].into_iter().for_each(|it| drop(world.send(HQ, "plain", labelled(it))));
        world.hosts[HQ].stepped = 3_600_000_000;
        world.wait(SECOND * 60 - TICK);
        world.restart(HQ);
        assert!(world.try_send(HQ, "plain", labelled("a")).is_err());
        world.wait(TICK);
        world.send(HQ, "plain", labelled("a"));
        world.restart(HQ);
        assert_eq!(keys(world, HQ), ["a=1"]);
    });
}

#[test]
fn writes_to_different_keys_cannot_pass_the_quota_together() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            let value = noise(STATE_QUOTA as usize / 5).into();
            if call.access.set(call.state, call.label(), value, None) == Err(StateError::Full) {
                call.reject("it is full");
            }
        });
        let tickets = ["1", "2", "3", "4", "5", "6"].map(|label| {
            let work = Work { sends: vec![send("plain", labelled(label))], ..world.work(HQ) };
            world.propose(HQ, Proposal::Work(work))
        });
        let admitted = tickets.into_iter().filter(|it| world.outcome(*it).is_ok()).count();
        assert_eq!((admitted, world.plugin_keys(HQ).len()), (4, 4));
    });
}

#[test]
fn state_outlasts_its_plugin_and_a_restart_until_an_administrator_clears_it() {
    each_way(alone, |world| {
        on_admit(world, HQ, count_labels);
        for label in ["a", "ab", "b", "b"] {
            world.send(HQ, "plain", labelled(label));
        }
        world.load_plugin(HQ, Plugin::default());
        let clear = |plugin: &str, key: Option<&str>| call::ClearPluginState {
            plugin: plugin.into(),
            key: key.map(str::to_owned),
        };
        let by_bob = world.call_as(HQ, user("bob@hq"), clear(PLUGIN, None));
        assert_eq!(refusal(by_bob), ErrorKind::AccessDenied);
        for (call, cleared, left) in [
            (clear("tes", None), 0, &["a=1", "ab=1", "b=2"][..]),
            (clear(PLUGIN, Some("aa")), 0, &["a=1", "ab=1", "b=2"]),
            (clear(PLUGIN, Some("a")), 1, &["ab=1", "b=2"]),
            (clear(PLUGIN, None), 2, &[]),
        ] {
            assert_eq!(world.call(HQ, call).unwrap(), cleared);
            world.restart(HQ);
            assert_eq!(keys(world, HQ), left);
        }
    });
}

#[test]
fn a_change_of_plugins_clears_the_state_that_it_names() {
    each_way(alone, |world| {
        on_admit(world, HQ, count);
        world.send(HQ, "plain", "");
        for (state, left) in [("test+shadow", 1), (PLUGIN, 0)] {
            let (attachment, cleared_state) = ("plugin".into(), state.into());
            let change = Management::ChangePlugin { attachment, value: None, cleared_state };
            world.manage(HQ, change).unwrap();
            world.restart(HQ);
            assert_eq!(world.counter(HQ, "n"), left);
        }
    });
}
