//! What a computer makes of its share.

use postroad_model::{
    ApplyOptions, ComputerOptions, HeldMessages, QueueOptions, Right, RightsChange, Setup,
    SetupQueue, SetupState::*, SetupTopic, User,
};

use super::{apply, apply_on, group, has, lines, plan, queue, row, state};
use crate::tests::{
    rig::name,
    rules::{A, B, ErrorKind, R, SECOND, World, only, refusal, relayed},
};

#[test]
fn a_later_group_wins_and_the_plan_names_each_change_with_its_computers() {
    let mut world = relayed();
    let of_all = QueueOptions::new().retry_limit(3).journal(true);
    let all = group("a b")
        .user("till")
        .queue(SetupQueue::new("Prices", of_all).grant("till", &[Right::Receive]));
    let of_b = group("B").queue(SetupQueue::new("prices", QueueOptions::new().retry_limit(5)));
    apply(&mut world, [all.clone()]);
    let plan = apply(&mut world, [all.clone(), of_b.clone(), group("shop*").user("clerk")]);
    assert_eq!(
        lines(&plan),
        ["add user clerk on ", "change queue prices (retry_limit: 3 -> 5) on b"]
    );
    assert_eq!(plan.warnings[0].code, "empty_group");
    for (host, limit) in [(A, 3), (B, 5)] {
        let (view, prices) = (world.view(host), world.view(host).local(&name("prices")).unwrap());
        let properties = view.catalog.properties(prices.id).unwrap();
        assert_eq!((properties.retry_limit, properties.journal), (Some(limit), true));
        view.require(&view.own_user("till").unwrap(), Right::Receive, &prices).unwrap();
        assert!(!view.catalog.users["till"].has_credentials());
        assert_eq!(state(&world, host), (Applied, 2));
    }
    assert!(!has(&world, R, "prices"));
    let again = apply(&mut world, [all, of_b, group("shop*").user("clerk")]);
    assert_eq!((again.version, again.changes.len(), world.view(R).setup_rank().0), (2, 0, 2));
}

#[test]
fn what_leaves_is_removed_and_what_was_made_by_hand_stays() {
    let mut world = relayed();
    world.set_computer(A, ComputerOptions::new().journal_quota(7));
    let mut declared = group("a")
        .user("till")
        .queue(queue("prices"))
        .settings(ComputerOptions::new().quota(1 << 30));
    declared.rights.revoke.insert("*".into(), vec![Right::Read]);
    apply(&mut world, [declared.topic(SetupTopic::new("news", QueueOptions::new()))]);
    let stranger = User::new("x", "b").unwrap();
    assert_eq!(world.view(A).catalog.computer.properties.quota, Some(1 << 30));
    assert!(world.view(A).require_on_computer(&stranger, Right::Read).is_err());

    apply(&mut world, []);
    assert_eq!(["prices", "news", "plain"].map(|it| has(&world, A, it)), [false, false, true]);
    let (view, properties) = (world.view(A), &world.view(A).catalog.computer.properties);
    assert_eq!((properties.quota, properties.journal_quota), (None, Some(7)));
    assert!(
        view.catalog.users.is_empty() && view.require_on_computer(&stranger, Right::Read).is_ok()
    );
}

#[test]
fn a_queue_with_messages_goes_only_where_the_administrator_was_shown_them() {
    let mut world = relayed();
    let journaled = SetupQueue::new("prices", QueueOptions::new().journal(true));
    apply(&mut world, [group("a b").queue(journaled).queue(queue("empty"))]);
    for host in [A, B] {
        world.send(host, "prices", "kept");
    }
    world.kill(B);
    apply(&mut world, []);
    assert_eq!((state(&world, A), row(&world, A).kept), ((Applied, 2), vec!["prices".to_owned()]));
    assert!(!has(&world, A, "empty"));

    let (nothing, mut options) = (Setup::default(), ApplyOptions::new().prune(true));
    assert_eq!(lines(&plan(&world, R, &nothing, &options)), ["remove queue prices on a"]);
    options.delete.push(HeldMessages::new("a".into(), "prices".into(), 1));
    apply_on(&mut world, R, &nothing, &options).unwrap();
    assert!(!has(&world, A, "prices"));
    assert_eq!(apply_on(&mut world, R, &nothing, &options).unwrap().version, 3);

    world.start(B);
    world.wait(SECOND * 10);
    only(&mut world, B, "prices");
    assert!(row(&world, B).reason.unwrap().contains("prices") && !has(&world, B, "empty"));
}

#[test]
fn a_prune_does_not_outlast_its_version() {
    let mut world = relayed();
    apply(&mut world, [group("a").queue(queue("prices"))]);
    world.send(A, "prices", "kept");
    world.kill(A);
    let mut options = ApplyOptions::new().prune(true);
    options.delete.push(HeldMessages::new("a".into(), "prices".into(), 1));
    apply_on(&mut world, R, &Setup::default(), &options).unwrap();
    apply(&mut world, [group("a").user("till")]);
    world.start(A);
    world.wait(SECOND * 10);
    assert_eq!((state(&world, A), has(&world, A, "prices")), ((Applied, 3), true));
}

#[test]
fn a_step_that_fails_is_reported_and_repeated_once_its_obstacle_is_gone() {
    let mut world = relayed();
    apply(&mut world, [group("a").queue(queue("paid")).queue(queue("prices"))]);
    assert_eq!((state(&world, A), has(&world, A, "prices")), ((Failed, 1), true));
    assert!(row(&world, A).reason.unwrap().starts_with("queue paid: it is transactional"));
    assert_eq!(world.view(A).setup_problems()[0].code, "setup_failed");
    world.send(B, "prices@a", "it still runs");
    world.wait(SECOND);
    only(&mut world, A, "prices");

    world.delete(A, "paid");
    world.wait(SECOND);
    assert_eq!((state(&world, A), has(&world, A, "paid")), ((Applied, 1), true));
}

#[test]
fn a_change_by_hand_is_drift_until_the_next_version() {
    let mut world = relayed();
    let setup = Setup::new([group("a").queue(queue("prices")).queue(queue("stock"))]);
    apply_on(&mut world, R, &setup, &ApplyOptions::new()).unwrap();
    world.set_queue(A, "prices", QueueOptions::new().quota(5));
    world.change_rights(A, "prices", RightsChange::Deny, "*", "send");
    world.delete(A, "stock");
    world.set_queue(A, "plain", QueueOptions::new().quota(5));
    world.restart(A);
    world.wait(SECOND * 10);
    let changed = "queue prices was changed (quota: default -> 5, send for *: default -> deny)";
    assert_eq!(row(&world, A).drift, [changed, "queue stock was removed"]);

    apply_on(&mut world, R, &setup, &ApplyOptions::new()).unwrap();
    assert!(!has(&world, A, "stock"));
    apply_on(&mut world, R, &setup, &ApplyOptions::new().reapply(true)).unwrap();
    assert_eq!((row(&world, A).drift.len(), has(&world, A, "stock")), (0, true));
}

#[test]
fn an_export_without_a_set_up_describes_the_computer_as_it_is() {
    let mut world = relayed();
    world.set_queue(R, "plain", QueueOptions::new().label("x"));
    world.change_rights(R, "plain", RightsChange::Revoke, "*", "send");
    world.change_rights(R, "paid", RightsChange::Grant, "till", "peek");
    world.set_computer(R, ComputerOptions::new().report_queue(name("plain")));
    let (setup, before) = (world.view(R).export_setup().unwrap(), world.view(R).catalog.clone());
    assert_eq!((setup.based_on, setup.groups[0].queues.len()), (Some(0), 2));
    apply_on(&mut world, R, &setup, &ApplyOptions::new()).unwrap();
    let after = &world.view(R).catalog;
    assert!(before.queues().eq(after.queues()) && before.computer == after.computer);
    assert_eq!(state(&world, R), (Applied, 1));
}

#[test]
fn a_set_up_with_a_mistake_is_refused() {
    let world: World = relayed();
    let twice = group("a").queue(queue("x")).topic(SetupTopic::new("X", QueueOptions::new()));
    let right = group("a").queue(queue("x").grant("till", &[Right::Create]));
    for wrong in [twice, right, group("a").queue(queue("x@b")), group("a").user("admin")] {
        let planned =
            world.view(R).plan_setup(&Setup::new([wrong]), &ApplyOptions::new(), &[].into());
        assert_eq!(refusal(planned), ErrorKind::InvalidArgument);
    }
}

#[test]
fn a_sender_knows_the_kind_of_a_declared_queue_though_the_directory_does_not_list_it() {
    let mut world = relayed();
    let of_kind = |kind| SetupQueue::new("Tills", QueueOptions::new().transactional(kind));
    let groups = [
        group("a b r").queue(of_kind(true)),
        group("r").queue(of_kind(false)),
        group("b").queue(queue("tills")),
    ];
    apply(&mut world, groups);
    let view = world.view(A);
    let kind = |computer: &str, queue: &str| {
        let (member, queue) =
            (view.member(computer).unwrap(), name(&format!("{queue}@{computer}")));
        assert!(member.queue(queue.locator()).is_none());
        view.is_transactional_on(member, &queue)
    };
    assert_eq!(
        [kind("b", "tills"), kind("r", "tills"), kind("b", "other")],
        [true, false, false].map(Some)
    );
    assert_eq!(world.send(A, "tills@b", "x").warnings[0].code, "transaction_mismatch");
    assert_eq!(world.pay(A, "tills@b", "x").warnings, []);
}
