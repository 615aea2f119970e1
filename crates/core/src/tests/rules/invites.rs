//! Who may invite and remove whom. `replacement.rs` has what follows from `--replace`.

use postroad_model::{ComputerId, ErrorKind, Result, User};
use uuid::Uuid;

use super::{A, B, R, SECOND, World, refusal, relayed};
use crate::{
    cluster::{Document, Invitation},
    tests::rig::FakeKeys,
};

/// Does on the founder what `postroad invite` does.
pub(super) fn invite(world: &mut World, name: &str, replace: bool) -> Result<Invitation> {
    let (admin, fresh) = (world.admin(R), ComputerId(Uuid::from_u128(world.random.u128(..))));
    let invitation = world.view(R).invitation(&admin, name, false, replace, fresh, world.now)?;
    world.manage(R, invitation.note())?;
    if let Some(record) = invitation.first_record(FakeKeys::blank_record(&invitation.peer)) {
        world.publish(R, Document::Member(Box::new(record)));
    }
    invitation.removals().into_iter().for_each(|it| world.publish(R, Document::Removal(it)));
    world.wait(SECOND);
    Ok(invitation)
}

/// Does on the founder what `postroad computer remove` does, and returns whom it removed.
pub(super) fn remove(world: &mut World, name: &str) -> Result<Vec<ComputerId>> {
    let removals = world.view(R).removals(&world.admin(R), name)?;
    let ids = removals.iter().map(|removal| removal.id).collect();
    removals.into_iter().for_each(|it| world.publish(R, Document::Removal(it)));
    world.wait(SECOND);
    Ok(ids)
}

#[test]
fn only_an_administrator_on_the_founder_invites_and_removes() {
    let world = relayed();
    let clerk: User = "clerk@r".parse().unwrap();
    for (host, user, kind) in [
        (R, clerk, ErrorKind::AccessDenied),
        (R, world.admin(A), ErrorKind::AccessDenied),
        (A, world.admin(A), ErrorKind::UnsupportedOperation),
        (A, world.admin(R), ErrorKind::UnsupportedOperation),
    ] {
        let (view, fresh) = (world.view(host), ComputerId(Uuid::max()));
        assert_eq!(refusal(view.invitation(&user, "c", false, false, fresh, world.now)), kind);
        assert_eq!(refusal(view.removals(&user, "b")), kind);
    }
}

#[test]
fn a_member_is_removed_by_name_or_guid_but_never_the_founder() {
    let mut world = relayed();
    let [a, b] = [A, B].map(|host| world.hosts[host].peer.id);
    assert_eq!(refusal(remove(&mut world, "r")), ErrorKind::UnsupportedOperation);
    assert_eq!(refusal(remove(&mut world, "nobody")), ErrorKind::ComputerNotFound);
    assert_eq!(remove(&mut world, "A"), Ok(vec![a]));
    assert!(world.view(B).directory.is_removed(a));
    assert_eq!(world.link_between(R, A), None);
    assert_eq!(remove(&mut world, &b.to_string()), Ok(vec![b]));
    assert_eq!(world.view(R).directory.name_of(b), Some("b"));
}

#[test]
fn removing_a_name_revokes_its_unused_invite_and_frees_it() {
    let mut world = relayed();
    let unused = invite(&mut world, "c", false).unwrap().peer;
    assert_eq!(remove(&mut world, "c"), Ok(vec![unused.id]));
    let holder = world.add_stopped(unused.clone().into(), world.hosts[A].location.clone());
    world.start(holder);
    world.wait(SECOND * 5);
    assert_eq!(world.link_between(R, holder), None);
    assert_ne!(invite(&mut world, "c", false).unwrap().peer.id, unused.id);
}

#[test]
fn an_invite_warns_while_every_router_has_only_loopback_addresses() {
    let mut world = relayed();
    for (addresses, warnings) in [(["127.0.0.1:1", "localhost:1"], 1), (["[::1]:1", "hq:1"], 0)] {
        world.hosts[R].location.addresses = addresses.map(str::to_owned).into();
        world.restart(R);
        world.wait(SECOND);
        assert_eq!(world.view(R).invite_warnings().len(), warnings, "{addresses:?}");
    }
}
