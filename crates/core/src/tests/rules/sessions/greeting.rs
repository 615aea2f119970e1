//! Who a greeting may claim to be.

use postroad_model::{ErrorKind, Result};
use postroad_protocol::{Greeting, Secret, call};

use crate::{
    cluster::Peer,
    ledger::{Management, Proposal},
    session::{Entrance, identify},
    tests::{
        rig::{HostId, World},
        rules::{A, B, HQ, alone, refusal, relayed},
    },
};

fn claiming(user: &str, secret: Option<&str>) -> Greeting {
    let secret = secret.map(|secret| Secret(secret.into()));
    Greeting { user: Some(user.into()), secret, ..Greeting::default() }
}

fn who(world: &World, host: HostId, greeting: &Greeting, entrance: Entrance) -> Result<String> {
    let sign_in = identify(world.view(host), greeting, entrance, str::to_uppercase)?;
    Ok(sign_in.user.to_string())
}

fn add_bob(world: &mut World, secret: &str) {
    let secret_hash = secret.to_uppercase();
    world.manage(HQ, Management::AddProfile { name: "bob".into(), secret_hash }).unwrap();
}

#[test]
fn a_client_from_the_network_is_the_user_whose_secret_it_has() {
    let mut world = alone();
    add_bob(&mut world, "right");
    let who = |user, secret| {
        who(&world, HQ, &claiming(user, secret), Entrance::Network([10, 0, 0, 7].into()))
    };
    assert_eq!(who("bob", Some("right")).unwrap(), "bob@hq");
    let refused = who("bob", Some("wrong")).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidCredentials);
    for (user, secret) in
        [("bob", None), ("admin", None), ("eve", Some("right")), ("bob@shop", Some("right"))]
    {
        assert_eq!(who(user, secret).unwrap_err(), refused, "{user}");
    }
}

#[test]
fn what_a_greeting_claims_is_ignored_where_the_entrance_tells() {
    let mut world = alone();
    add_bob(&mut world, "right");
    let as_bob = claiming("bob", None);
    assert_eq!(who(&world, HQ, &as_bob, Entrance::DataDirectory).unwrap(), "admin@hq");
    let entrance = |user: &str| Entrance::InProcess(user.parse().unwrap());
    let as_admin = claiming("admin", None);
    assert_eq!(who(&world, HQ, &as_admin, entrance("bob@hq")).unwrap(), "bob@hq");
    let unknown = who(&world, HQ, &as_admin, entrance("eve@hq"));
    assert_eq!(refusal(unknown), ErrorKind::InvalidCredentials);
}

#[test]
fn a_member_vouches_only_for_its_own_users() {
    let world = relayed();
    let a = (*world.hosts[A].peer).clone();
    let who =
        |greeting: &Greeting, peer: &Peer| who(&world, B, greeting, Entrance::Tunnel(peer.clone()));
    assert_eq!(who(&claiming("admin", None), &a).unwrap(), "admin@a");
    assert!(who(&claiming("admin@b", None), &a).is_err());
    let under_another_name = Peer { name: "r".into(), ..a.clone() };
    assert_eq!(
        refusal(who(&claiming("admin", None), &under_another_name)),
        ErrorKind::AccessDenied
    );
    let onward = Greeting { computer: Some("r".into()), ..claiming("admin", None) };
    assert_eq!(refusal(who(&onward, &a)), ErrorKind::Protocol);
}

#[test]
fn a_session_is_relayed_only_to_another_member() {
    let world = relayed();
    let relay_to = |computer: &str| {
        let greeting = Greeting { computer: Some(computer.into()), ..Greeting::default() };
        let sign_in = identify(world.view(A), &greeting, Entrance::DataDirectory, str::to_owned);
        sign_in.map(|it| it.relay_to)
    };
    assert_eq!(relay_to("b"), Ok(Some((world.hosts[B].peer.id, "b".into()))));
    assert_eq!(relay_to("a"), Ok(None));
    assert!(relay_to("nowhere").is_err());
}

#[test]
fn the_users_of_another_computer_share_one_account() {
    let world = relayed();
    let account = |user, entrance| {
        let sign_in = identify(world.view(B), &claiming(user, None), entrance, str::to_owned);
        sign_in.unwrap().account().to_owned()
    };
    let from_a = Entrance::Tunnel((*world.hosts[A].peer).clone());
    assert_eq!(["one", "two"].map(|user| account(user, from_a.clone())), ["a", "a"]);
    assert_eq!(account("one", Entrance::DataDirectory), "admin@b");
}

#[test]
fn a_session_does_not_pass_to_a_new_user_of_the_same_name() {
    let mut world = alone();
    add_bob(&mut world, "first");
    let client = world
        .greet(HQ, &claiming("bob", Some("first")), Entrance::Network([10, 0, 0, 7].into()))
        .unwrap();
    // In one batch, so that no view is without a user of that name.
    let removal = Box::new(call::RemoveUser { name: "bob".into() }.into());
    world.propose(HQ, Proposal::Call(world.admin(HQ).into(), removal));
    add_bob(&mut world, "second");
    assert!(!world.is_connected(client));
}
