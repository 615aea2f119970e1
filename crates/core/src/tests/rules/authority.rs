//! Holders of the authority, roles, and what becomes of changes that two holders make while apart.

use std::sync::Arc;

use postroad_model::{ErrorKind, Right, Role, Timestamp, User, UserInfo};
use postroad_protocol::{Greeting, Signed, call};

use super::{A, B, R, SECOND, refusal, relayed};
use crate::{
    View,
    calls::{Dismissal, Task},
    cluster::{Document, MemberRecord, Removal, UnknownDocument, Unsigned, Verified},
    records::UserRecord,
    session::{Entrance, identify},
};

const ADDED: Timestamp = Timestamp::from_micros(5);

fn at(second: u32) -> Timestamp {
    Timestamp::from_micros(1_800_000_000_000_000) + SECOND * second
}

fn user(name: &str) -> User {
    name.parse().unwrap()
}

pub(super) fn signed(Unsigned { document, text }: &Unsigned) -> Verified {
    let signed = Signed { document: text.clone(), signature: String::new() };
    Verified { document: document.clone(), signed }
}

fn learn(view: &mut View, unsigned: &Unsigned) {
    if view.directory.is_news(&unsigned.document) {
        Arc::make_mut(&mut view.directory).insert(signed(unsigned));
    }
}

fn unsigned(document: Document) -> Unsigned {
    Unsigned { text: document.to_text(), document }
}

fn tell(views: &mut [View], document: &Unsigned) {
    views.iter_mut().for_each(|view| learn(view, document));
}

fn add_user(view: &mut View, name: &str, created_at: Timestamp) {
    let record = format!(r#"{{"name":"{name}","secret_hash":null,"token_hashes":[]}}"#);
    let record: UserRecord = serde_json::from_str(&record).unwrap();
    Arc::make_mut(&mut view.catalog)
        .put_user(UserRecord { created_at: Some(created_at), ..record });
}

fn start_holding(view: &View, name: &str, second: u32) -> Unsigned {
    view.start_of_holding(view.member(name).unwrap(), at(second)).unwrap().unwrap()
}

fn end_holding(view: &View, name: &str, second: u32) -> Unsigned {
    view.end_of_holding(view.member(name).unwrap().id, at(second)).unwrap().unwrap()
}

fn grant(view: &View, name: &str, role: Role, second: u32) -> Unsigned {
    let mut info = UserInfo::default();
    (info.name, info.created_at) = (name.into(), Some(ADDED));
    view.appointment((&user(name), role), &[info], &user("admin@r"), at(second)).unwrap().unwrap()
}

fn revoke(view: &View, name: &str, second: u32) -> Unsigned {
    view.end_of_role(&user(name), at(second)).unwrap()
}

fn holders(view: &View) -> Vec<&str> {
    let mut names = Vec::from_iter(view.holders().map(|it| it.name.as_str()));
    names.sort_unstable();
    names
}

/// The views of the founder `r`, the holder `a` with its users `ann` and `bob`, and the shop `b`.
fn two_holders() -> [View; 3] {
    let world = relayed();
    let mut views = [R, A, B].map(|host| world.view(host).clone());
    let holding = start_holding(&views[R], "a", 0);
    tell(&mut views, &holding);
    ["ann", "bob"].into_iter().for_each(|name| add_user(&mut views[A], name, ADDED));
    views
}

fn with_ann_as(role: Role) -> [View; 3] {
    let mut views = two_holders();
    let granted = grant(&views[R], "ann@a", role, 1);
    tell(&mut views, &granted);
    views
}

/// Makes changes on a holder that is cut off, and returns them.
fn apart(view: &View, changes: &[&dyn Fn(&View) -> Unsigned]) -> Vec<Unsigned> {
    let mut view = view.clone();
    let make = |change: &&dyn Fn(&View) -> Unsigned| {
        let document = change(&view);
        learn(&mut view, &document);
        document
    };
    changes.iter().map(make).collect()
}

/// What a shop makes of two lists of changes. It must not depend on which comes first.
fn merged<T: PartialEq + std::fmt::Debug>(
    shop: &View,
    [one, other]: [Vec<Unsigned>; 2],
    look: impl Fn(&View) -> T,
) -> T {
    let [forwards, backwards] = [[&one, &other], [&other, &one]].map(|lists| {
        let mut view = shop.clone();
        lists.into_iter().flatten().for_each(|document| learn(&mut view, document));
        look(&view)
    });
    assert_eq!(forwards, backwards);
    forwards
}

#[test]
fn the_admin_of_a_holder_administers_every_computer_until_it_is_one_no_more() {
    let mut views = two_holders();
    assert_eq!(holders(&views[B]), ["a", "r"]);
    assert!(views[B].is_administrator(&user("admin@a")));
    assert!(!views[B].is_administrator(&user("ann@a")));
    assert!(!views[A].is_administrator(&user("admin@b")));
    assert_eq!(views[A].require_authority(&user("admin@a")), Ok(()));
    let refused = views[B].require_authority(&user("admin@b")).unwrap_err();
    assert!(refused.message().contains("run this on"), "{refused}");

    let (before, ended) = (views[B].clone(), end_holding(&views[A], "r", 1));
    tell(&mut views, &ended);
    assert!(!views[B].keeps_access_of(&before));
    assert!(!views[B].is_administrator(&user("admin@r")));
    assert!(views[R].is_administrator(&user("admin@r")) && views[R].must_give_up_authority());
    assert!(!views[A].must_give_up_authority());
}

#[test]
fn the_last_holder_stays_and_any_other_is_removed_by_another() {
    let mut views = two_holders();
    let remove = |view: &View, name: &str| {
        call::RemoveHolder { computer: name.into() }.plan(view, &user("admin@a"))
    };
    assert_eq!(remove(&views[A], "a"), Ok(Dismissal::Ask(vec!["r".into()])));
    assert_eq!(remove(&views[A], "r"), Ok(Dismissal::Sign(views[R].me.id)));
    assert_eq!(refusal(remove(&views[A], "b")), ErrorKind::InvalidArgument);
    assert_eq!(views[A].removals(&user("admin@a"), "r").unwrap().len(), 1);

    let removal = Removal { id: views[R].me.id, name: "r".into() };
    tell(&mut views, &unsigned(Document::Removal(removal)));
    assert_eq!(holders(&views[B]), ["a"]);
    assert_eq!(refusal(remove(&views[A], "a")), ErrorKind::UnsupportedOperation);
    assert_eq!(refusal(views[A].removals(&user("admin@a"), "a")), ErrorKind::UnsupportedOperation);
}

#[test]
fn holders_that_removed_each_other_keep_the_key_and_can_take_the_authority_back() {
    let mut views = two_holders();
    for ended in [end_holding(&views[R], "a", 1), end_holding(&views[A], "r", 1)] {
        tell(&mut views, &ended);
    }
    assert!(holders(&views[A]).is_empty() && !views[A].must_give_up_authority());
    let add =
        |name: &str| call::AddHolder { computer: name.into() }.plan(&views[A], &user("admin@a"));
    assert_eq!(refusal(add("b")), ErrorKind::UnsupportedOperation);
    assert_eq!(add("a").unwrap().name, "a");
}

#[test]
fn a_replacement_is_no_holder_but_a_rotated_key_is() {
    let views = with_ann_as(Role::Viewer);
    let record = views[B].member("a").unwrap().clone();
    let new_key = unsigned(Document::Member(Box::new(MemberRecord { version: 7 << 36, ..record })));
    let (mut replaced, mut rotated) = (views[B].clone(), views[B].clone());
    learn(&mut replaced, &new_key);
    assert_eq!((holders(&replaced), replaced.role_of(&user("ann@a"))), (vec!["r"], None));
    let again = start_holding(&replaced, "a", 2);
    learn(&mut replaced, &again);
    assert_eq!((holders(&replaced), replaced.role_of(&user("ann@a"))), (vec!["a", "r"], None));

    learn(&mut rotated, &views[R].holding_for_new_key(views[A].me.id, 7, at(2)).unwrap().unwrap());
    learn(&mut rotated, &new_key);
    assert_eq!(rotated.role_of(&user("ann@a")), Some(Role::Viewer));
}

#[test]
fn each_role_has_its_rights_and_no_more() {
    for (role, steers, administers) in
        [(Role::Viewer, false, false), (Role::Operator, true, false), (Role::Admin, true, true)]
    {
        let (mut shop, ann) = (with_ann_as(role)[B].clone(), user("ann@a"));
        Arc::make_mut(&mut Arc::make_mut(&mut shop.catalog).computer).permissions =
            Vec::new().into();
        assert_eq!(shop.require_on_computer(&ann, Right::Read), Ok(()));
        assert_eq!(
            refusal(shop.require_on_computer(&user("bob@a"), Right::Read)),
            ErrorKind::AccessDenied
        );
        assert_eq!(shop.require_operator(&ann).is_ok(), steers, "{role}");
        for right in [Right::Manage, Right::Create, Right::Receive, Right::ReceiveJournal] {
            assert_eq!(
                shop.require_on_computer(&ann, right).is_ok(),
                administers,
                "{role} {right}"
            );
        }
    }
}

#[test]
fn only_an_added_user_of_a_holder_can_have_a_role() {
    let views = two_holders();
    let grant = |name: &str, by: &str| {
        let (subject, role) =
            call::GrantRole { user: name.into(), role: Role::Admin }.plan(&views[R], &user(by))?;
        views[R].appointment((&subject, role), &[], &user(by), at(1))
    };
    assert_eq!(refusal(grant("till@b", "admin@r")), ErrorKind::UnsupportedOperation);
    assert_eq!(refusal(grant("admin@a", "admin@r")), ErrorKind::UnsupportedOperation);
    assert_eq!(refusal(grant("nobody", "admin@r")), ErrorKind::UserNotFound);
    assert_eq!(refusal(grant("ann@a", "admin@b")), ErrorKind::AccessDenied);
    assert_eq!(refusal(views[R].end_of_role(&user("ann@a"), at(1))), ErrorKind::UserNotFound);
}

#[test]
fn a_role_lapses_for_good_with_its_computers_authority() {
    let mut views = with_ann_as(Role::Admin);
    let ended = end_holding(&views[R], "a", 2);
    tell(&mut views, &ended);
    assert_eq!(views[B].role_of(&user("ann@a")), None);
    let again = start_holding(&views[R], "a", 3);
    tell(&mut views, &again);
    assert_eq!((views[B].role_of(&user("ann@a")), views[B].roles()), (None, vec![]));
    let granted = grant(&views[R], "ann@a", Role::Viewer, 4);
    tell(&mut views, &granted);
    assert_eq!(views[B].role_of(&user("ann@a")), Some(Role::Viewer));
}

#[test]
fn a_later_user_of_the_name_inherits_no_role_even_where_the_news_is_late() {
    let mut views = with_ann_as(Role::Admin);
    let sign_in = |views: &[View; 3], user_since| {
        let greeting = Greeting { user: Some("ann".into()), user_since, ..Greeting::default() };
        identify(&views[B], &greeting, Entrance::Tunnel((*views[A].me).clone()), str::to_owned)
            .map(drop)
    };
    assert_eq!(sign_in(&views, Some(ADDED)), Ok(()));
    assert!(views[A].ends_of_lapsed_roles(at(2)).unwrap().is_empty());

    add_user(&mut views[A], "ann", at(2));
    assert_eq!(views[A].role_of(&user("ann@a")), None);
    assert_eq!(refusal(sign_in(&views, Some(at(2)))), ErrorKind::AccessDenied);
    for ended in views[A].ends_of_lapsed_roles(at(3)).unwrap() {
        tell(&mut views, &ended);
    }
    assert_eq!((sign_in(&views, Some(at(2))), views[B].role_of(&user("ann@a"))), (Ok(()), None));
}

#[test]
fn changes_to_different_users_and_holders_all_survive() {
    let views = with_ann_as(Role::Admin);
    let on_r = apart(&views[R], &[&|it| revoke(it, "ann@a", 2), &|it| start_holding(it, "b", 3)]);
    let on_a = apart(&views[A], &[&|it| grant(it, "bob@a", Role::Viewer, 4)]);
    let look =
        |it: &View| (holders(it).len(), ["ann@a", "bob@a"].map(|name| it.role_of(&user(name))));
    assert_eq!(merged(&views[B], [on_r, on_a], look), (3, [None, Some(Role::Viewer)]));
}

#[test]
fn of_two_changes_to_one_user_the_lesser_power_wins() {
    let views = with_ann_as(Role::Operator);
    let make = |role, second| move |it: &View| grant(it, "ann@a", role, second);
    let end = |second| move |it: &View| revoke(it, "ann@a", second);
    let outcome = |on_r: &[&dyn Fn(&View) -> Unsigned], on_a: &[&dyn Fn(&View) -> Unsigned]| {
        let changes = [apart(&views[R], on_r), apart(&views[A], on_a)];
        merged(&views[B], changes, |it| it.role_of(&user("ann@a")))
    };
    let busy: [&dyn Fn(&View) -> Unsigned; 3] =
        [&make(Role::Admin, 7), &make(Role::Viewer, 8), &make(Role::Admin, 9)];
    assert_eq!(outcome(&[&end(2)], &busy), None);
    assert_eq!(outcome(&[&make(Role::Viewer, 2)], &[&make(Role::Admin, 9)]), Some(Role::Viewer));
    // A holder that has missed a revocation and a new grant can still revoke.
    assert_eq!(outcome(&[&end(2), &make(Role::Admin, 3)], &[&end(9)]), None);
}

#[test]
fn a_stale_holder_cannot_bring_a_removed_one_back() {
    let mut views = two_holders();
    let news = apart(&views[R], &[&|it| start_holding(it, "b", 1), &|it| end_holding(it, "b", 2)]);
    let stale = start_holding(&views[A], "b", 9);
    news.iter().for_each(|document| learn(&mut views[B], document));
    let refused = views[B].require_new_holding(Some(&stale.document));
    assert_eq!(refusal(refused), ErrorKind::UnsupportedOperation);
    assert_eq!(merged(&views[R], [news, vec![stale]], |it| holders(it).len()), 2);
}

#[test]
fn the_same_words_from_a_member_give_no_power() {
    let mut views = two_holders();
    let shop = views[B].me.id;
    for Unsigned { document, text } in
        [start_holding(&views[R], "b", 1), grant(&views[R], "ann@a", Role::Admin, 1)]
    {
        let Document::Unknown(header) = document else { panic!("{document:?}") };
        let document = Document::Unknown(UnknownDocument { id: shop, ..header });
        tell(&mut views, &Unsigned { document, text });
    }
    assert_eq!((holders(&views[R]), views[R].roles()), (vec!["a", "r"], vec![]));
}
