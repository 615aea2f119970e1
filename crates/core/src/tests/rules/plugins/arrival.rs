//! A plugin judges a message at its target.

use postroad_model::{ComputerId, MessageId};

use super::*;

/// Does what the label says. Messages go to `books` or `audit`, by their kind.
fn obey(call: &mut Call<'_>) {
    let queue = if call.subject.transactional { "books" } else { "audit" };
    count(call);
    match call.label().split(' ').next() {
        Some("redirect") => call.redirect(queue),
        Some("copy") => call.copy(queue),
        Some("reject") => call.reject("not here"),
        _ => {}
    }
}

const ORDERS: [&str; 4] = ["accept", "redirect", "reject", "copy"];

#[track_caller]
fn assert_obeyed(world: &mut World, host: HostId, [queue, other]: [&str; 2]) {
    assert_eq!(world.texts(host, queue), ["accept", "copy"]);
    assert_eq!(world.texts(host, other), ["redirect", "copy"]);
}

#[test]
fn a_peers_message_is_accepted_redirected_rejected_or_copied_and_only_at_its_target() {
    each_way(relayed, |world| {
        [A, R, B].into_iter().for_each(|host| on_arrive(world, host, obey));
        for order in ORDERS {
            world.send(A, "plain@b", labelled(order));
            world.pay(A, "paid@b", labelled(order));
        }
        assert_obeyed(world, B, ["plain", "audit"]);
        assert_obeyed(world, B, ["paid", "books"]);
        for queue in ["system:deadletter", "system:deadxact"] {
            let dead = only(world, A, queue);
            assert_eq!(dead.class(), Class::NACK_PLUGIN_REFUSED);
            assert_eq!((dead.reason(), dead.in_doubt()), (Some("not here"), false));
        }
        assert_eq!([A, R, B].map(|host| world.counter(host, "n")), [0, 0, 8]);
    });
}

#[test]
fn a_local_send_arrives_as_it_was_admitted() {
    each_way(alone, |world| {
        let admit = |call: &mut Call<'_>| {
            call.edit(Edit::Label(String::from_utf8(call.subject.draft.body.to_vec()).unwrap()));
            call.redirect("plain");
        };
        let arrive = |call: &mut Call<'_>| {
            assert_eq!(call.subject.destination, name("plain@hq"));
            obey(call);
        };
        world.load_plugin(HQ, Plugin::default().admit(admit).arrive(arrive));
        let refused =
            ORDERS.map(|it| world.try_send(HQ, "plain@far", it).err().map(|it| it.kind()));
        assert_eq!(refused, [None, None, Some(ErrorKind::PluginRefused), None]);
        assert_obeyed(world, HQ, ["plain", "audit"]);
    });
}

#[test]
fn an_import_arrives_once() {
    each_way(alone, |world| {
        on_arrive(world, HQ, obey);
        for (counter, order) in (1..).zip(ORDERS) {
            let id = Some(MessageId { computer: ComputerId(uuid::Uuid::max()), counter });
            let import = Import { id, ..Import::new(name("plain"), labelled(order)) };
            let mut post = || world.import(HQ, world.admin(HQ), import.clone()).unwrap().fate;
            assert_eq!(matches!(post(), Fate::Refused(_)), order == "reject");
            assert_eq!(post(), Fate::Duplicate);
        }
        assert_obeyed(world, HQ, ["plain", "audit"]);
        assert_eq!(world.texts(HQ, "system:deadletter"), ["reject"]);
        assert_eq!(world.counter(HQ, "n"), 4);
    });
}

#[test]
fn a_lane_that_is_sent_again_is_decided_once_and_in_order() {
    each_way(relayed, |world| {
        on_arrive(world, B, obey);
        world.stall(B, R, SECOND * 30);
        world.transact(A, ORDERS.map(|it| send("paid@b", labelled(it))).into()).unwrap();
        [A, B].into_iter().for_each(|host| world.restart(host));
        world.wait(SECOND * 120);
        assert_obeyed(world, B, ["paid", "books"]);
        assert_eq!(world.texts(A, "system:deadxact"), ["reject"]);
        assert_eq!((world.counter(B, "n"), world.total(A).0), (4, 1));
    });
}

#[test]
fn a_lane_waits_in_order_while_the_queue_that_a_plugin_chose_is_full() {
    for order in ["redirect", "copy"] {
        each_way(relayed, |world| {
            on_arrive(world, B, obey);
            world.set_queue(B, "books", QueueOptions::new().quota(2000));
            let large = |label: &str| Draft::new(noise(1000)).label(label);
            let labels = [format!("{order} 1"), format!("{order} 2"), "last".into()];
            labels.iter().for_each(|label| drop(world.pay(A, "paid@b", large(label))));
            world.send(A, "plain@b", "other");
            world.wait(SECOND * 600);
            let in_own_queue = |world: &mut World| {
                Vec::from_iter(world.peek_all(B, "paid").iter().map(|it| it.label().to_owned()))
            };
            let is_copied = order == "copy";
            assert_eq!(in_own_queue(world), labels[..is_copied.into()]);
            assert_eq!(world.counter(B, "n"), 2);

            assert_eq!(world.receive(B, "books").label(), labels[0]);
            world.wait(SECOND * 600);
            assert_eq!(only(world, B, "books").label(), labels[1]);
            assert_eq!(in_own_queue(world), labels[if is_copied { 0 } else { 2 }..]);
            assert_eq!((world.counter(B, "n"), world.total(A).0), (4, 0));
        });
    }
}

#[test]
fn a_redirect_must_stay_on_the_target_and_suit_the_queue_and_the_senders_rights() {
    each_way(relayed, |world| {
        on_arrive(world, B, |call| call.redirect(call.label()));
        world.change_rights(B, "audit", RightsChange::Deny, "admin@a", "send");
        for (queue, class) in [
            ("plain@r", Class::NACK_PLUGIN_REFUSED),
            ("system:journal", Class::NACK_PLUGIN_REFUSED),
            ("missing", Class::NACK_BAD_DST_Q),
            ("audit", Class::NACK_ACCESS_DENIED),
            ("books", Class::NACK_NOT_TRANSACTIONAL_MSG),
        ] {
            world.send(A, "plain@b", labelled(queue));
            assert_eq!(world.receive(A, "system:deadletter").class(), class, "{queue}");
        }
        assert_eq!([R, B].map(|host| world.total(host).0), [0, 0]);
    });
}

#[test]
fn a_plugin_can_find_a_place_for_a_message_whose_own_queue_is_missing() {
    each_way(relayed, |world| {
        on_arrive(world, B, obey);
        world.send(A, "missing@b", labelled("redirect").authenticate(true));
        let it = only(world, B, "audit");
        assert!(it.is_authenticated() && *it.destination() == name("missing@b"));
    });
}

#[test]
fn a_message_that_comes_in_pieces_is_judged_once_and_whole() {
    for (queue, other) in [("plain", "audit"), ("paid", "books")] {
        each_way(relayed, |world| {
            world.shape(R, B, Shape::kbit(500, 50));
            world.wait(SECOND * 90);
            on_arrive(world, B, |call| {
                assert!(call.subject.draft.body == noise(300_000));
                obey(call);
            });
            // Its own queue would not take it, which its offer must not go by.
            world.set_queue(B, queue, QueueOptions::new().quota(1000));
            let draft = Draft::new(noise(300_000)).label("redirect");
            let sends = vec![send(&format!("{queue}@b"), draft)];
            let work = Work { sends, transactional: queue == "paid", ..world.work(A) };
            world.commit(A, work).unwrap();
            world.wait(SECOND * 3);
            world.break_link(world.link_between(R, B).unwrap());
            world.wait(SECOND * 120);
            assert!(*only(world, B, other).body() == noise(300_000) && world.seen.resumed > 0);
            assert_eq!((world.counter(B, "n"), world.total(B).0), (1, 1));
            let stored = &world.hosts[B].disk.written;
            let mut records = stored.state.keys().chain(stored.history.keys());
            assert_eq!(records.find(|key| key.starts_with("partial/")), None);
        });
    }
}

#[test]
fn a_topics_copy_that_crosses_without_its_body_is_judged_with_it() {
    each_way(relayed, |world| {
        topic(world, R, "news", false);
        world.create(B, "third", QueueOptions::new());
        for queue in ["plain@b", "third@b"] {
            subscribe(world, R, "news", queue);
        }
        on_arrive(world, B, |call| {
            assert!(call.subject.draft.body == noise(20_000));
            obey(call);
        });
        for _ in 0..2 {
            world.send(R, "news", Draft::new(noise(20_000)).label("copy"));
            world.wait(SECOND * 5);
        }
        assert!(world.seen.notes["copies that came without their body"] > 0);
        let copies = world.peek_all(B, "audit");
        assert!(copies.iter().all(|it| *it.body() == noise(20_000)));
        assert_eq!((copies.len(), world.counter(B, "n"), world.total(B).0), (4, 4, 8));
    });
}

#[test]
fn a_message_for_a_topic_is_judged_once_and_may_be_redirected_to_one() {
    each_way(relayed, |world| {
        topic(world, B, "news", false);
        subscribe(world, B, "news", "plain@b");
        subscribe(world, B, "news", "plain@r");
        on_arrive(world, B, |call| {
            count(call);
            call.redirect("news");
        });
        ["news@b", "audit@b"].into_iter().for_each(|queue| drop(world.send(A, queue, queue)));
        for host in [R, B] {
            assert_eq!(world.texts(host, "plain"), ["news@b", "audit@b"]);
        }
        assert_eq!((world.counter(B, "n"), world.total(B).0), (2, 2));
    });
}

#[test]
fn an_encrypted_message_can_be_accepted_or_rejected_but_neither_copied_nor_diverted() {
    each_way(relayed, |world| {
        on_arrive(world, B, obey);
        for order in ORDERS {
            world.send(A, "plain@b", labelled(order).encrypt(true));
            let local = world.try_send(B, "plain", labelled(order).encrypt(true));
            assert_eq!(local.is_ok(), order == "accept");
        }
        assert_eq!(world.texts(B, "plain"), ["accept"; 2]);
        assert_empty(world, B, "audit");
        assert_eq!(classes(world, A, "system:deadletter"), [Class::NACK_PLUGIN_REFUSED; 3]);
    });
}

#[test]
fn a_redirected_message_that_expires_is_a_dead_letter_on_its_source() {
    each_way(relayed, |world| {
        on_arrive(world, B, obey);
        let draft = labelled("redirect").journal(Journal::Negative).time_to_be_received(SECOND * 9);
        world.send(A, "plain@b", draft.clone());
        world.pay(A, "paid@b", draft);
        assert_eq!(["audit", "books"].map(|queue| world.peek_all(B, queue).len()), [1, 1]);
        world.wait(SECOND * 12);
        for queue in ["system:deadletter", "system:deadxact"] {
            let dead = only(world, A, queue);
            assert_eq!((dead.class(), dead.in_doubt()), (Class::NACK_RECEIVE_TIMEOUT, false));
            assert_eq!(text(&dead), "redirect");
        }
    });
}

#[test]
fn acknowledgments_and_dead_letters_are_not_judged() {
    each_way(relayed, |world| {
        on_arrive(world, A, |call| call.reject("nothing comes in"));
        let draft = Draft::from("x").acks(Acks::NO_ARRIVAL).admin_queue(name("plain@a"));
        world.send(A, "missing@b", draft);
        for queue in ["plain", "system:deadletter"] {
            assert_eq!(classes(world, A, queue), [Class::NACK_BAD_DST_Q]);
        }
    });
}

#[test]
fn messages_wait_with_the_hop_before_while_the_plugin_is_down() {
    each_way(relayed, |world| {
        on_arrive(world, B, |call| call.refuse(Refusal::Stopped("it did not start".into())));
        world.send(A, "plain@b", "x");
        world.pay(A, "paid@b", "x");
        world.wait(SECOND * 60);
        assert_eq!(world.total(B).0, 0);
        on_arrive(world, B, obey);
        world.wait(SECOND * 600);
        assert_eq!((world.total(B).0, world.total(A).0), (2, 0));
    });
}

#[test]
fn an_import_is_judged_whatever_class_its_producer_claims() {
    each_way(alone, |world| {
        on_arrive(world, HQ, obey);
        for order in ORDERS {
            let letter = Import::new(name("plain"), labelled(order));
            world.import(HQ, world.admin(HQ), Import { class: Class::REPORT, ..letter }).unwrap();
        }
        assert_obeyed(world, HQ, ["plain", "audit"]);
    });
}
