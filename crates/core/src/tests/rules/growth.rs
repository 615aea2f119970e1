//! Work that must not grow with the number of queues, members or users, and the indexes that see to it.

use std::sync::Arc;

use postroad_model::{ComputerId, QueueOptions, Right, RightsChange, User};
use postroad_protocol::call;
use uuid::Uuid;

use super::{A, B, ErrorKind, HQ, R, SECOND, World, alone, direct, join, refusal, relayed, via};
use crate::{
    Place,
    calls::Task,
    cluster::{Document, Location, MemberRecord, Peer, Removal},
    ledger::Management,
    tests::rig::name,
};

/// How many outgoing queues are told of a topology while this happens.
fn rerouted(world: &mut World, change: impl FnOnce(&mut World)) -> u64 {
    let before = world.seen.rerouted;
    change(world);
    world.seen.rerouted - before
}

fn send_to_many(world: &mut World, from: usize, computer: &str) {
    for number in 0..100 {
        world.send(from, &format!("q{number}@{computer}"), "x");
    }
    world.wait(SECOND * 5);
}

#[test]
fn a_member_that_joins_and_comes_and_goes_concerns_only_the_queues_that_lead_to_it() {
    let mut world = relayed();
    world.kill(B);
    send_to_many(&mut world, A, "b");
    send_to_many(&mut world, A, "nobody");
    let c = world.hosts.len();
    let told = rerouted(&mut world, |world| {
        join(world, "c", false, via(&["r"]));
        world.kill(c);
        world.wait(SECOND * 30);
        world.send(A, "plain@c", "x");
        world.start(c);
        world.create(c, r".\public", QueueOptions::new());
        world.create(R, r".\public", QueueOptions::new());
        world.wait(SECOND * 5);
    });
    assert!(told < 20, "{told}");
    assert_eq!(world.texts(c, "plain"), ["x"]);
}

#[test]
fn a_link_to_a_member_that_was_a_router_concerns_every_queue() {
    let mut world = alone();
    let publish = |world: &mut World, id, name: &str, version, router, connected: &[&str]| {
        let id = ComputerId(Uuid::from_u128(id));
        let peer = Peer::new(id, name, router);
        let connected = connected.iter().map(|name| name.to_string()).collect();
        let site = world.hosts[HQ].location.site.clone();
        let record = MemberRecord { version, site, connected, ..MemberRecord::new(&peer) };
        world.publish(HQ, Document::Member(Box::new(record)));
        world.run_until_idle();
    };
    publish(&mut world, 7, "former", 1, true, &[]);
    publish(&mut world, 7, "former", 2, false, &[]);
    publish(&mut world, 8, "never", 1, false, &[]);
    publish(&mut world, 9, "router", 1, true, &["former", "never"]);
    send_to_many(&mut world, HQ, "nobody");
    assert_eq!(rerouted(&mut world, |world| publish(world, 9, "router", 2, true, &["former"])), 0);
    assert_eq!(rerouted(&mut world, |world| publish(world, 9, "router", 3, true, &[])), 100);
}

#[test]
fn dials_of_a_router_that_fail_again_concern_no_queue() {
    let mut world = relayed();
    world.kill(R);
    send_to_many(&mut world, A, "b");
    assert_eq!(rerouted(&mut world, |world| world.wait(SECOND * 60)), 0);
}

#[test]
fn one_queue_keeps_a_neighbour_dialled_and_another_takes_over_when_it_is_empty() {
    let mut world = direct();
    world.kill(R);
    world.cut(A, B);
    world.send(A, "plain@b", "x");
    send_to_many(&mut world, A, "b");
    // There are up to two dials a second.
    let told = rerouted(&mut world, |world| world.wait(SECOND * 30));
    assert!((1..=60).contains(&told), "{told}");
    for number in 0..100 {
        world.purge_outgoing(A, &format!("q{number}@b"));
    }
    world.wait(SECOND * 30);
    world.mend_all();
    world.wait(SECOND * 10);
    assert_eq!(world.texts(B, "plain"), ["x"]);
    world.cut(A, B);
    world.wait(SECOND * 30);
    assert_eq!(rerouted(&mut world, |world| world.wait(SECOND * 30)), 0, "nobody asks any more");
}

#[test]
fn a_label_and_a_guid_follow_their_queue_on_its_own_computer_and_on_others() {
    let mut world = relayed();
    let labelled = |label: &str| QueueOptions::new().label(label);
    let finds = |world: &mut World, queue: &str| {
        world.wait(SECOND);
        let [here, there] = [B, A].map(|host| {
            let found = world.view(host).resolve(&name(queue));
            found.map(|(_, path)| path.to_string()).map_err(|error| error.kind())
        });
        assert_eq!(here, there);
        here
    };
    let create = call::CreateQueue { queue: name(r".\Orders"), options: labelled("New") };
    let guid = world.call(B, create).unwrap().format_name.to_string();
    world.create(B, "private", labelled("new").transactional(true));
    let (found, missing) = (Ok(r"b\Orders".to_owned()), Err(ErrorKind::QueueNotFound));
    assert_eq!(finds(&mut world, "Label:NEW"), found);

    world.set_queue(B, r".\orders", labelled("old"));
    let all = |world: &mut World| ["Label:new", "Label:old", &guid].map(|it| finds(world, it));
    assert_eq!(all(&mut world), [missing.clone(), found.clone(), found.clone()]);
    for host in [R, B] {
        world.create(host, r".\twin", labelled("Old"));
        assert_eq!(finds(&mut world, "Label:old"), Err(ErrorKind::AmbiguousName));
        world.delete(host, r".\twin");
        assert_eq!(finds(&mut world, "Label:old"), found);
    }
    world.delete(B, r".\orders");
    assert_eq!(all(&mut world), [missing.clone(), missing.clone(), missing]);
}

#[test]
fn an_address_follows_its_member_and_finds_what_was_sent_under_any_spelling() {
    let mut world = alone();
    let id = ComputerId(Uuid::from_u128(7));
    let publish = |world: &mut World, version, address: &str| {
        let peer = Peer::new(id, "shop", false);
        let addresses = vec![address.to_owned()];
        let site = world.hosts[HQ].location.site.clone();
        let record = MemberRecord { version, addresses, site, ..MemberRecord::new(&peer) };
        world.publish(HQ, Document::Member(Box::new(record)));
        world.run_until_idle();
    };
    let by_address = r"DIRECT=TCP:192.0.2.1\private$\Q";
    for queue in [by_address, "q@shop", "q@till.example", "other@shop", "q@elsewhere"] {
        world.send(HQ, queue, "x");
    }
    let place = |world: &World, queue| world.view(HQ).resolve(&name(queue)).unwrap().0;
    publish(&mut world, 1, "192.0.2.1:1801");
    assert_eq!(place(&world, by_address), Place::Member(id));
    let next_hop = |world: &mut World| world.outgoing(HQ, by_address).next_hop;
    assert_eq!(next_hop(&mut world).as_deref(), Some("shop"));
    assert_eq!(world.view(HQ).outgoing(&name("Q@SHOP")), [1, 2]);
    publish(&mut world, 2, "Till.Example:1801");
    assert_eq!((place(&world, by_address), next_hop(&mut world)), (Place::Unknown, None));
    assert_eq!(world.view(HQ).outgoing(&name("q@shop")), [2, 3]);
    assert_eq!(world.view(HQ).outgoing(&name(by_address)), [1]);
    world.publish(HQ, Document::Removal(Removal { id, name: "shop".into() }));
    world.run_until_idle();
    assert_eq!(place(&world, "q@till.example"), Place::Unknown);
}

#[test]
fn the_directory_names_each_document_that_has_changed_once() {
    let mut world = relayed();
    let before = world.view(R).directory.clone();
    for queue in [r".\one", r".\two"] {
        world.create(B, queue, QueueOptions::new());
        world.wait(SECOND);
    }
    let after = &world.view(R).directory;
    let changed: Vec<_> = after.changed_since(before.last_change()).map(|it| it.id).collect();
    assert_eq!(changed, [world.hosts[B].peer.id]);
    assert!(after.membership.is(&before.membership));
}

#[test]
fn a_queue_that_is_not_listed_leaves_the_listing_as_it_was() {
    let mut world = alone();
    let listing = |world: &mut World| {
        world.wait(SECOND);
        let view = world.view(HQ);
        view.directory.get(view.me.id).unwrap().queues.clone()
    };
    let before = listing(&mut world);
    world.create(HQ, "more", QueueOptions::new());
    world.set_queue(HQ, "paid", QueueOptions::new().journal(true));
    assert_eq!(listing(&mut world).as_ptr(), before.as_ptr(), "it was not made again");
    world.create(HQ, "listed", QueueOptions::new().transactional(true));
    assert_eq!(listing(&mut world).len(), before.len() + 1);
}

#[test]
fn a_list_of_queues_goes_on_from_any_of_them_and_from_one_that_is_gone() {
    let mut world = alone();
    for queue in ["a", "a-b", "A0", r".\a", r".\Zebra", "gone"] {
        world.create(HQ, queue, QueueOptions::new());
    }
    let listed = |world: &World, system, after| -> Vec<_> {
        let plans = call::ListQueues { system, after }.plan(world.view(HQ), &world.admin(HQ));
        plans.unwrap().into_iter().map(|plan| plan.queue.path).collect()
    };
    for system in [false, true] {
        let all = listed(&world, system, None);
        assert_eq!(all.len(), if system { 19 } else { 8 });
        assert!(system || all.is_sorted_by_key(|path| path.key()));
        for (at, path) in all.iter().enumerate() {
            assert_eq!(listed(&world, system, Some(path.clone())), all[at + 1..]);
        }
    }
    world.delete(HQ, "gone");
    assert_eq!(listed(&world, true, Some(name("gone@hq")))[0], name("paid@hq"));
}

#[test]
fn a_token_finds_its_user_until_it_is_revoked_or_the_user_is_removed() {
    let mut world = alone();
    for name in ["ann", "bob", "cy"].map(String::from) {
        let (secret_hash, token_hash) = (String::new(), format!("of {name}"));
        world.manage(HQ, Management::AddProfile { name: name.clone(), secret_hash }).unwrap();
        world.manage(HQ, Management::AddToken { name, token_hash, expires: None }).unwrap();
    }
    world.call(HQ, call::RevokeTokens { name: "ann".into() }).unwrap();
    world.call(HQ, call::RemoveUser { name: "bob".into() }).unwrap();
    let again = Management::AddProfile { name: "bob".into(), secret_hash: String::new() };
    world.manage(HQ, again).unwrap();
    for _ in 0..2 {
        let catalog = &world.view(HQ).catalog;
        let user = |token| {
            catalog
                .owner_of_token(token)
                .filter(|user| user.token_hashes.contains(token))
                .map(|user| &*user.name)
        };
        assert_eq!(["of ann", "of bob", "of cy"].map(user), [None, None, Some("cy")]);
        world.restart(HQ);
    }
}

#[test]
fn a_long_list_of_rights_means_what_a_short_one_does() {
    let mut world = alone();
    let changes = [
        (RightsChange::Grant, "ann", "peek"),
        (RightsChange::Grant, "*@shop", "peek"),
        (RightsChange::Deny, "eve@shop", "peek"),
        (RightsChange::Deny, "*@kiosk", "send"),
    ];
    for (change, principal, right) in changes {
        world.change_rights(HQ, "plain", change, principal, right);
    }
    for _ in 0..2 {
        let view = world.view(HQ);
        let queue = view.local(&name("plain")).unwrap();
        let may = |user: &str| {
            let user: User = user.parse().unwrap();
            [Right::Peek, Right::Send].map(|right| view.require(&user, right, &queue).is_ok())
        };
        let users = ["ann@hq", "bob@hq", "bob@shop", "eve@shop", "bob@kiosk", "srmp@hq"];
        let (both, sends, neither) = ([true; 2], [false, true], [false; 2]);
        assert_eq!(users.map(may), [both, sends, both, sends, neither, neither]);
        for number in 0..50 {
            world.change_rights(HQ, "plain", RightsChange::Grant, &format!("u{number}"), "peek");
        }
    }
}

#[test]
fn sessions_need_look_only_at_a_view_that_may_take_something_from_them() {
    let mut world = direct();
    let mut keeps_access = |change: fn(&mut World)| {
        let before = world.view(R).clone();
        change(&mut world);
        world.wait(SECOND);
        let after = world.view(R);
        let is_new = !Arc::ptr_eq(&after.catalog, &before.catalog)
            || !Arc::ptr_eq(&after.directory, &before.directory);
        assert!(is_new);
        after.keeps_access_of(&before)
    };
    assert!(keeps_access(|world| world.create(R, r".\new", QueueOptions::new())));
    assert!(keeps_access(|world| drop(world.send(R, "plain@a", "x"))));
    assert!(keeps_access(|world| world.restart(A)));
    assert!(keeps_access(|world| {
        let token =
            Management::AddToken { name: "admin".into(), token_hash: "x".into(), expires: None };
        world.manage(R, token).unwrap();
    }));
    assert!(!keeps_access(|it| it.call(R, call::RevokeTokens { name: "admin".into() }).unwrap()));
    assert!(!keeps_access(|it| it.change_rights(R, "plain", RightsChange::Deny, "bob", "peek")));
    assert!(keeps_access(|world| world.delete(R, "plain")));
    assert!(!keeps_access(|world| _ = join(world, "c", false, Location::default())));
}

#[test]
fn the_limit_on_listed_queues_counts_those_that_exist() {
    let mut world = alone();
    let counts = |world: &World| world.view(HQ).catalog.queue_counts();
    world.create(HQ, r".\public", QueueOptions::new());
    assert_eq!(counts(&world), (3, 2));
    world.delete(HQ, "paid");
    let exists = call::CreateQueue { queue: name("plain"), options: QueueOptions::new() };
    assert_eq!(refusal(world.call(HQ, exists)), ErrorKind::QueueExists);
    assert_eq!(counts(&world), (2, 1));
}
