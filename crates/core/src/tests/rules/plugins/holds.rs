//! Who waits while a plugin is asked, and who does not.

use postroad_protocol::ActionKind;

use super::*;
use crate::{
    session::Ending,
    tests::rig::{Client, Ticket},
};

/// Takes a second over each message that is labelled `slow`.
fn dawdle(call: &mut Call<'_>) {
    call.time = SECOND * u32::from(call.label() == "slow");
}

fn sessions<const N: usize>(world: &mut World) -> [Client; N] {
    std::array::from_fn(|_| world.sign_in(HQ, world.admin(HQ)))
}

fn begin_send(world: &mut World, client: Client, queue: &str, label: &str) -> Ticket {
    let sends = vec![send(queue, labelled(label))];
    world.begin_commit(client, Commit { sends, ..Commit::default() })
}

#[test]
fn other_sessions_go_ahead_of_a_held_one_and_its_own_later_sends_do_not() {
    each_way(alone, |world| {
        on_admit(world, HQ, dawdle);
        let [held, other] = sessions(world);
        for (client, label) in [(held, "slow"), (held, "behind"), (other, "other")] {
            begin_send(world, client, "plain", label);
            world.run_until_idle();
        }
        assert_eq!(world.texts(HQ, "plain"), ["other"]);
        world.wait(SECOND);
        assert_eq!(world.texts(HQ, "plain"), ["other", "slow", "behind"]);
    });
}

#[test]
fn a_session_that_ends_keeps_what_it_holds_until_its_commit_is_decided() {
    each_way(alone, |world| {
        world.send(HQ, "plain", "in");
        on_admit(world, HQ, dawdle);
        let reader = world.open(HQ, "plain");
        let actions = vec![reader.action(&world.hold(reader), ActionKind::Confirm)];
        let sends = vec![send("audit", labelled("slow"))];
        world.begin_commit(reader.client, Commit { sends, actions, ..Commit::default() });
        world.end(reader, Ending::Lost);
        let next = world.open(HQ, "plain");
        let first = postroad_protocol::Position::Select(postroad_model::Select::First);
        assert_eq!(world.read(next, first, next.mode).unwrap(), None);
        world.wait(SECOND);
        assert_eq!((world.texts(HQ, "audit").len(), world.total(HQ).0), (1, 1));
    });
}

#[test]
fn a_peers_other_queues_go_ahead_of_a_held_one_and_that_keeps_its_order() {
    each_way(relayed, |world| {
        on_arrive(world, B, dawdle);
        for (queue, label) in [("plain@b", "slow"), ("plain@b", "behind"), ("audit@b", "other")] {
            world.send(A, queue, labelled(label));
        }
        assert_eq!((world.texts(B, "audit").len(), world.total(B).0), (1, 1));
        world.wait(SECOND);
        assert_eq!(world.texts(B, "plain"), ["slow", "behind"]);
    });
}

#[test]
fn the_answer_of_a_plugin_that_has_been_replaced_is_not_taken() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            dawdle(call);
            count(call);
        });
        let [client] = sessions(world);
        let ticket = begin_send(world, client, "plain", "slow");
        world.wait(SECOND / 2);
        on_admit(world, HQ, |call| call.reject("closed"));
        world.wait(SECOND);
        assert_eq!(refusal(world.outcome(ticket)), ErrorKind::PluginRefused);
        assert_eq!(world.counter(HQ, "n"), 0);
    });
}

#[test]
fn a_held_send_goes_on_when_the_plugin_is_unloaded() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| call.miss_deadline());
        let [client] = sessions(world);
        let ticket = begin_send(world, client, "plain", "x");
        world.wait(SECOND);
        world.load_plugin(HQ, Plugin::default());
        world.wait(DEADLINE);
        world.outcome(ticket).unwrap();
    });
}

#[test]
fn a_slow_call_gets_its_turn_on_a_key_that_quick_ones_keep_writing() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            dawdle(call);
            call.count(if call.label() == "apart" { "apart" } else { "n" });
        });
        let [slow, quick, apart] = sessions(world);
        let ticket = begin_send(world, slow, "audit", "slow");
        for sent in 1..=50 {
            begin_send(world, quick, "plain", "quick");
            begin_send(world, apart, "plain", "apart");
            world.wait(SECOND / 20);
            assert_eq!(world.counter(HQ, "apart"), sent, "another key waits for no turn");
        }
        world.outcome(ticket).unwrap();
        assert_eq!(world.counter(HQ, "n"), 51);
    });
}

#[test]
fn sessions_that_share_a_key_each_get_their_turns() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            let number = call.count("n");
            call.edit(Edit::Body(number.to_string().into()));
        });
        let clients: [Client; 5] = sessions(world);
        let (mut sent, mut waiting) = ([0; 5], [None; 5]);
        world.latency = Duration::from_micros(200);
        while sent.iter().sum::<usize>() < 300 {
            for (index, client) in clients.into_iter().enumerate() {
                if waiting[index].is_none_or(|ticket| world.answers.contains_key(&ticket)) {
                    waiting[index] = Some(begin_send(world, client, "plain", ""));
                    sent[index] += 1;
                }
            }
            world.wait(world.latency);
        }
        world.latency = Duration::ZERO;
        world.wait(SECOND);
        assert!(sent.iter().all(|count| *count >= 30), "{sent:?}");
        let numbers = (1..=sent.iter().sum()).map(|number: usize| number.to_string());
        assert_eq!(world.texts(HQ, "plain"), Vec::from_iter(numbers));
    });
}

#[test]
fn sends_that_the_ledger_keeps_refusing_do_not_keep_another_from_its_turn() {
    each_way(alone, |world| {
        on_admit(world, HQ, |call| {
            call.time = SECOND * u32::from(!call.is_ahead);
            count(call);
        });
        // The second of these needs a round, so all that follow must wait for the key.
        for client in sessions::<2>(world) {
            begin_send(world, client, "plain", "");
        }
        world.run_until_idle();
        let clients: [Client; 4] = sessions(world);
        let mut tickets = clients.map(|client| begin_send(world, client, "missing", ""));
        let [honest] = sessions(world);
        let ticket = begin_send(world, honest, "plain", "");
        for _ in 0..200 {
            world.wait(SECOND / 4);
            for (client, ticket) in clients.into_iter().zip(&mut tickets) {
                if world.answers.contains_key(ticket) {
                    *ticket = begin_send(world, client, "missing", "");
                }
            }
        }
        world.outcome(ticket).unwrap();
    });
}

/// How often a plugin that counts is called for these sends, made at once by so many sessions.
fn calls_for(world: &mut World, (sessions, sends): (usize, usize), queue: &str) -> usize {
    let calls = Rc::new(Cell::new(0));
    let counted = calls.clone();
    on_admit(world, HQ, move |call| {
        counted.update(|calls| calls + 1);
        count(call);
    });
    let clients = Vec::from_iter((0..sessions).map(|_| world.sign_in(HQ, world.admin(HQ))));
    let tickets =
        Vec::from_iter((0..sends).map(|it| begin_send(world, clients[it % sessions], queue, "")));
    for ticket in tickets {
        assert_eq!(world.outcome(ticket).is_ok(), queue != "missing");
    }
    calls.get()
}

#[test]
fn sends_that_share_a_key_are_asked_about_only_a_few_times() {
    for sessions in [1, 20, 400] {
        each_way(alone, |world| {
            let calls = calls_for(world, (sessions, 400), "plain");
            assert!(calls <= 3 * 400, "{calls} calls for {sessions} sessions");
            assert_eq!(world.counter(HQ, "n"), 400);
        });
    }
}

#[test]
fn the_calls_stay_linear_when_the_ledger_refuses_every_send() {
    for sessions in [1, 20, 400] {
        each_way(alone, |world| {
            let calls = calls_for(world, (sessions, 400), "missing");
            assert!(calls <= 16 * 400, "{calls} calls for {sessions} sessions");
            assert_eq!(world.counter(HQ, "n"), 0);
        });
    }
}
