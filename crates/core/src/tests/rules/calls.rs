//! Who may make which call, and what each is shown.

use postroad_model::{QueueOptions, Result, Right, RightsChange, Timestamp, User};
use postroad_protocol::call;

use super::{ErrorKind, HQ, World, alone, refusal};
use crate::{
    Disk, Key,
    calls::{Query, Task},
    tests::rig::name,
};

fn user(text: &str) -> User {
    text.parse().unwrap()
}

fn ask<Q: Query>(world: &World, who: &str, query: Q) -> Result<Q::Answer> {
    query.answer(world.view(HQ), &user(who))
}

fn plan<T: Task>(world: &World, who: &str, task: T) -> Result<T::Plan> {
    task.plan(world.view(HQ), &user(who))
}

fn listed(world: &World, who: &str, system: bool, after: Option<&str>) -> Vec<String> {
    let plans = plan(world, who, call::ListQueues { system, after: after.map(name) }).unwrap();
    plans.iter().map(|plan| plan.info.path.to_string()).collect()
}

fn paths(queues: &[&str]) -> Vec<String> {
    queues.iter().map(|queue| name(queue).to_string()).collect()
}

/// Whether the user gets past the rights of each call about the computer: those that read it,
/// those that manage its outgoing queues, and those of an administrator.
fn allowed(world: &World, who: &str) -> [Vec<bool>; 3] {
    fn passes<T>(outcome: Result<T>) -> bool {
        !outcome.is_err_and(|error| error.kind() == ErrorKind::AccessDenied)
    }
    let (destination, to, text) = (|| name("a@shop"), name("b@shop"), String::new);
    let reading = vec![
        passes(ask(world, who, call::ListPublicQueues {})),
        passes(ask(world, who, call::Permissions { queue: None })),
        passes(plan(world, who, call::Status {})),
        passes(plan(world, who, call::ShowHealth {})),
        passes(plan(world, who, call::ListComputers {})),
        passes(plan(world, who, call::ListLinks {})),
        passes(plan(world, who, call::ListOutgoing {})),
    ];
    let redirect = call::Redirect { destination: destination(), to, include_in_doubt: false };
    let managing = vec![
        passes(plan(world, who, call::PurgeOutgoing { destination: destination() })),
        passes(plan(world, who, redirect)),
    ];
    let options = Default::default();
    let load = call::LoadPlugin { name: text(), upload: None, last_base64: text(), options };
    let administering = vec![
        passes(ask(world, who, call::ListUsers {})),
        passes(plan(world, who, call::Snapshot {})),
        passes(plan(world, who, call::ListPlugins {})),
        passes(plan(world, who, call::UploadPlugin { upload: None, part_base64: text() })),
        passes(plan(world, who, load)),
        passes(plan(world, who, call::UnloadPlugin { name: text() })),
        passes(plan(world, who, call::RemoveComputer { name: text() })),
        passes(plan(
            world,
            who,
            call::Invite { name: text(), router: false, replace: false, tags: Vec::new() },
        )),
    ];
    [reading, managing, administering]
}

#[test]
fn each_call_about_the_computer_needs_its_right() {
    let mut world = alone();
    for (who, change, right) in
        [("eve", RightsChange::Deny, Right::Read), ("max", RightsChange::Grant, Right::Manage)]
    {
        let (principal, rights) = (who.to_owned(), vec![right]);
        world.call(HQ, call::ChangeRights { queue: None, change, principal, rights }).unwrap();
    }
    for (who, expected) in [
        ("eve@hq", [false, false, false]),
        ("bob@hq", [true, false, false]),
        ("max@hq", [true, true, false]),
        ("admin@hq", [true, true, true]),
    ] {
        for (group, expected) in allowed(&world, who).into_iter().zip(expected) {
            assert!(group.iter().all(|passes| *passes == expected), "{who}: {group:?}");
        }
    }
}

#[test]
fn a_queue_that_a_user_may_not_read_is_neither_listed_nor_shown() {
    let mut world = alone();
    world.change_rights(HQ, "paid", RightsChange::Deny, "bob", "read");
    assert_eq!(listed(&world, "bob@hq", false, None), paths(&["plain@hq"]));
    assert_eq!(listed(&world, "ann@hq", false, None), paths(&["paid@hq", "plain@hq"]));
    let shown = plan(&world, "bob@hq", call::ShowQueue { queue: name("paid") });
    assert_eq!(refusal(shown), ErrorKind::AccessDenied);
    let permissions = ask(&world, "bob@hq", call::Permissions { queue: Some(name("paid")) });
    assert_eq!(refusal(permissions), ErrorKind::AccessDenied);
}

#[test]
fn a_long_list_of_queues_goes_on_after_the_last_one_given() {
    let mut world = alone();
    for number in 0..300 {
        world.create(HQ, &format!("q{number}"), QueueOptions::new());
    }
    let first = listed(&world, "admin@hq", true, None);
    let second = listed(&world, "admin@hq", true, first.last().map(String::as_str));
    // Each queue has a journal, and the computer has three queues of its own.
    assert_eq!((first.len(), second.len()), (500, 2 * 302 + 3 - 500));
    assert!(second.iter().all(|path| !first.contains(path)));
    assert_eq!(listed(&world, "admin@hq", true, second.last().map(String::as_str)), [""; 0]);
}

#[test]
fn only_a_computers_own_users_sign_in_to_its_console() {
    let world = alone();
    plan(&world, "bob@hq", call::ConsoleLink {}).unwrap();
    assert_eq!(refusal(plan(&world, "admin@shop", call::ConsoleLink {})), ErrorKind::AccessDenied);
}

#[test]
fn a_search_shows_a_message_only_to_those_who_may_see_it() {
    let mut world = alone();
    let id = world.send(HQ, "plain", "x").ids[0];
    world.change_rights(HQ, "plain", RightsChange::Grant, "ann", "peek");
    world.change_rights(HQ, "plain", RightsChange::Deny, "eve", "read");
    let lookup = world.peek_all(HQ, "plain")[0].lookup_id();
    let queue = world.view(HQ).local(&name("plain")).unwrap();
    let stored = world.hosts[HQ].disk.message(Key { queue: queue.id, lookup }).unwrap();
    let find = |who| {
        let mut search = plan(&world, who, call::Find { id, stored: true }).unwrap();
        search.add_queued(&stored, Timestamp::from_micros(1), &queue, (None, lookup));
        let findings = search.finish();
        (findings.sightings.len(), findings.withheld.map(|why| why.contains("plain")))
    };
    assert_eq!([find("admin@hq"), find("ann@hq")], [(1, None); 2]);
    assert_eq!(find("bob@hq"), (0, Some(true)));
    assert_eq!(find("eve@hq"), (0, Some(false)), "not even the queue's name");
}
