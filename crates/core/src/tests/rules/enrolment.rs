//! Invites for many computers, and tags.

use postroad_model::{ErrorKind, InviteState, Result};
use postroad_protocol::{Application, call::InviteMany};

use super::{
    A, B, HostId, R, SECOND, World,
    invites::{invite, remove},
    refusal, relayed,
};
use crate::{
    cluster::{Peer, Revocation, Unsigned},
    ledger::Proposal,
    tests::rules::authority::signed,
};

/// The founder has an address to enrol at.
fn dialable() -> World {
    let mut world = relayed();
    world.hosts[R].location.addresses = vec!["r:7801".into()];
    world.restart(R);
    world.wait(SECOND * 5);
    world
}

fn terms(names: &str, uses: Option<u32>) -> InviteMany {
    InviteMany { names: names.into(), uses, expires_seconds: None, tags: vec!["North".into()] }
}

fn publish(world: &mut World, on: HostId, document: Unsigned) {
    world.propose(on, Proposal::Learn(Box::new(signed(&document))));
    world.wait(SECOND);
}

/// Makes an invite on the founder, and returns its id.
fn invite_many(world: &mut World, terms: &InviteMany) -> Result<String> {
    let key = format!("key {}", world.number());
    let (info, document) = world.view(R).invite_many(&world.admin(R), terms, key, world.now)?;
    publish(world, R, document);
    Ok(info.id)
}

fn application(invite: &str, name: &str, key: &str) -> Application {
    let (invite_proof, key_proof) = Default::default();
    Application {
        invite: invite.into(),
        name: name.into(),
        key: key.into(),
        invite_proof,
        key_proof,
    }
}

fn enrol(world: &mut World, on: HostId, invite: &str, name: &str, key: &str) -> Result<Peer> {
    let enrolment =
        world.view(on).enrolment(&application(invite, name, key), |_| true, world.now)?;
    enrolment.note.map(|note| world.manage(on, note)).transpose()?;
    Ok(enrolment.peer)
}

fn join(world: &mut World, peer: Peer) {
    let host = world.add_stopped(peer.into(), world.hosts[A].location.clone());
    world.start(host);
    world.wait(SECOND * 5);
}

fn add_holder(world: &mut World, name: &str) {
    let view = world.view(R).clone();
    let holding = view.start_of_holding(view.member(name).unwrap(), world.now).unwrap().unwrap();
    publish(world, R, holding);
}

#[test]
fn an_application_that_is_repeated_takes_one_use_even_once_the_invite_has_ended() {
    let mut world = dialable();
    let id = invite_many(&mut world, &terms("Shop*", Some(2))).unwrap();
    let first = enrol(&mut world, R, &id, "shop1", "one").unwrap();
    assert_eq!((first.router, &first.tags[..]), (false, &["north".to_owned()][..]));
    world.restart(R);
    assert_eq!(enrol(&mut world, R, &id, "shop1", "one"), Ok(first.clone()));
    assert_eq!(refusal(enrol(&mut world, R, &id, "SHOP1", "copy")), ErrorKind::ComputerExists);
    enrol(&mut world, R, &id, "shop2", "two").unwrap();
    assert!(enrol(&mut world, R, &id, "shop3", "three").unwrap_err().message().contains("used up"));
    assert_eq!(enrol(&mut world, R, &id, "shop1", "one"), Ok(first));

    remove(&mut world, "shop1").unwrap();
    assert_eq!(refusal(enrol(&mut world, R, &id, "shop1", "one")), ErrorKind::InvalidCredentials);
    let listed = world.view(R).invites(world.now);
    assert_eq!((listed.len(), listed[0].used, listed[0].state), (1, 2, InviteState::Used));
}

#[test]
fn a_name_must_fit_and_be_free_and_the_invite_genuine_and_current() {
    let mut world = dialable();
    invite(&mut world, "depot", false).unwrap();
    let [any, shops] = ["*", "shop*"].map(|it| invite_many(&mut world, &terms(it, None)).unwrap());
    for taken in ["a", "r", "depot", &world.hosts[B].peer.id.to_string()] {
        assert_eq!(refusal(enrol(&mut world, R, &any, taken, "key")), ErrorKind::ComputerExists);
    }
    for unfit in ["till", "shop 1", "shop/1"] {
        assert_eq!(refusal(enrol(&mut world, R, &shops, unfit, "key")), ErrorKind::InvalidName);
    }
    assert_eq!(refusal(enrol(&mut world, R, "0", "shop1", "key")), ErrorKind::Busy);
    assert_eq!(
        refusal(enrol(&mut world, A, &shops, "shop1", "key")),
        ErrorKind::UnsupportedOperation
    );

    let (view, asked) = (world.view(R).clone(), application(&shops, "shop1", "key"));
    assert_eq!(
        refusal(view.enrolment(&asked, |_| false, world.now)),
        ErrorKind::InvalidCredentials
    );
    assert!(world.view(A).require_invited(&asked, |_| false).is_err());
    let on_day = |day| view.enrolment(&asked, |_| true, world.now + SECOND * 86_400 * day);
    assert!(on_day(6).is_ok() && on_day(7).unwrap_err().message().contains("expired"));

    let Ok(Revocation::OfMany(revoked)) = view.invite_revocation(&world.admin(R), &shops) else {
        panic!("it is an invite for many");
    };
    publish(&mut world, R, revoked);
    assert!(
        enrol(&mut world, R, &shops, "shop1", "key").unwrap_err().message().contains("revoked")
    );
}

#[test]
fn terms_that_make_no_sense_are_refused() {
    let mut world = dialable();
    let with_tag = |tag: &str| InviteMany { tags: vec![tag.into()], ..terms("*", None) };
    let lasting = |seconds| InviteMany { expires_seconds: Some(seconds), ..terms("*", None) };
    let bad = [terms("", None), terms("shop?", None), terms("*", Some(0)), with_tag("a,b")];
    for bad in bad.into_iter().chain([with_tag(""), lasting(0), lasting(u64::MAX)]) {
        assert_eq!(refusal(invite_many(&mut world, &bad)), ErrorKind::InvalidArgument, "{bad:?}");
    }
}

#[test]
fn another_holder_gives_the_same_certificate_and_counts_from_the_directory() {
    let mut world = dialable();
    invite(&mut world, "shop9", false).unwrap();
    assert!(world.view(R).invites_to_share(world.now).unwrap().is_empty());
    add_holder(&mut world, "b");
    for invited in world.view(R).invites_to_share(world.now).unwrap() {
        publish(&mut world, R, invited);
    }
    assert!(world.view(R).invites_to_share(world.now).unwrap().is_empty());
    let id = invite_many(&mut world, &terms("shop*", Some(2))).unwrap();
    assert_eq!(refusal(enrol(&mut world, B, &id, "shop9", "key")), ErrorKind::ComputerExists);

    let documents = world.view(A).directory.all_documents().count();
    let first = enrol(&mut world, R, &id, "shop1", "one").unwrap();
    assert_eq!(enrol(&mut world, B, &id, "shop1", "one"), Ok(first.clone()));
    join(&mut world, first);
    assert_eq!(world.view(A).directory.all_documents().count(), documents + 1);

    let second = enrol(&mut world, R, &id, "shop2", "two").unwrap();
    join(&mut world, second);
    remove(&mut world, "shop2").unwrap();
    assert_eq!(refusal(enrol(&mut world, B, &id, "shop3", "key")), ErrorKind::InvalidCredentials);
}

#[test]
fn a_replacement_keeps_its_tags_unless_it_is_given_others() {
    let mut world = dialable();
    let id = invite_many(&mut world, &terms("shop*", None)).unwrap();
    let joined = enrol(&mut world, R, &id, "shop1", "one").unwrap();
    join(&mut world, joined);
    enrol(&mut world, R, &id, "shop2", "two").unwrap();
    for name in ["shop1", "shop2"] {
        let replacement = invite(&mut world, name, true).unwrap();
        assert_eq!(world.view(A).member(name).unwrap().tags, ["north"]);
        assert_eq!(replacement.tagged(&["b".into(), "A".into()]).unwrap().peer.tags, ["a", "b"]);
    }
}

#[test]
fn an_application_with_the_guid_of_a_member_gets_no_other_name() {
    let mut world = dialable();
    let id = invite_many(&mut world, &terms("*", None)).unwrap();
    let asked = application(&id, "till", "key");
    let peer = world.view(R).enrolment(&asked, |_| true, world.now).unwrap().peer;
    join(&mut world, Peer { name: "shop1".into(), ..peer });
    assert_eq!(refusal(enrol(&mut world, R, &id, "till", "key")), ErrorKind::ComputerExists);
}
