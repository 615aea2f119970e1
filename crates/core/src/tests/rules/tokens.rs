//! When a bearer token holds, and what it costs to know its last use.

use std::time::Duration;

use postroad_model::{Result, Timestamp, TokenInfo, User};
use postroad_protocol::call;

use super::{ErrorKind, SECOND, audit::Desk, refusal};
use crate::{
    ledger::{Management, Proposal},
    tokens::{self, Lapse, Standing},
};

const HOUR: Duration = Duration::from_secs(3600);

fn admin() -> User {
    "admin@hq".parse().unwrap()
}

/// Has the user `ann`, as release 0.1.0 stored her, with the token `old`.
fn with_ann() -> Desk {
    let ann =
        r#"{"user":{"name":"ann","secret_hash":"s","token_hashes":["old"],"created_at":null}}"#;
    Desk::new(vec![("user/ann".into(), ann.into())])
}

impl Desk {
    fn manage(&mut self, order: Management) -> Result<()> {
        self.decide(Proposal::Manage(admin(), Box::new(order))).error().cloned().map_or(Ok(()), Err)
    }

    fn add(&mut self, hash: &str, expires: Option<Duration>) -> Result<()> {
        self.manage(Management::AddToken { name: "ann".into(), token_hash: hash.into(), expires })
    }

    fn revoke(&mut self, who: &str, hash: &str) -> Result<()> {
        self.call(who, call::RevokeToken { name: "ann".into(), id: tokens::id(hash) })
    }

    fn standing(&self, hash: &str) -> Option<Result<Standing, Lapse>> {
        Some(self.ledger.view().token(hash, (self.now, self.wall))?.standing)
    }

    fn listed(&self) -> Vec<TokenInfo> {
        let ann = self.ledger.view().user_record(&admin(), "ann").unwrap();
        ann.describe_tokens((self.now, self.wall))
    }
}

#[test]
fn one_token_is_revoked_and_the_others_hold() {
    let mut desk = with_ann();
    desk.add("new", None).unwrap();
    let listed = desk.listed();
    assert_eq!([&listed[0].id, &listed[1].id], [&tokens::id("old"), &tokens::id("new")]);
    assert_eq!([listed[0].created_at, listed[1].created_at], [None, Some(desk.wall)]);

    assert_eq!(refusal(desk.revoke("bob@hq", "old")), ErrorKind::AccessDenied);
    let before = desk.ledger.view().clone();
    desk.revoke("ann@hq", "old").unwrap();
    assert!(!desk.ledger.view().keeps_access_of(&before));
    assert_eq!(desk.standing("old"), Some(Err(Lapse::Revoked)));
    assert!(desk.standing("new").unwrap().is_ok() && desk.standing("never").is_none());
    assert_eq!(refusal(desk.revoke("admin@hq", "old")), ErrorKind::InvalidArgument);
    desk.manage(Management::UseToken("old".into())).unwrap();
    assert_eq!(desk.listed().len(), 1);

    for number in 0..100 {
        desk.wait(SECOND);
        desk.add(&number.to_string(), None).unwrap();
        desk.revoke("ann@hq", &number.to_string()).unwrap();
    }
    assert_eq!([desk.standing("old"), desk.standing("0")], [None, Some(Err(Lapse::Revoked))]);
    desk.call("admin@hq", call::RemoveUser { name: "ann".into() }).unwrap();
    assert_eq!([desk.standing("new"), desk.standing("0")], [None, None]);
}

#[test]
fn a_token_expires_when_either_clock_says_so() {
    let mut desk = with_ann();
    for life in [Duration::ZERO, Duration::MAX] {
        assert_eq!(refusal(desk.add("brief", Some(life))), ErrorKind::InvalidArgument);
    }
    desk.add("brief", Some(HOUR)).unwrap();
    desk.wait(HOUR - SECOND);
    assert_eq!(desk.standing("brief").unwrap().unwrap().remaining, Some(SECOND));
    let (now, wall) = (desk.now, desk.wall);
    for stamp in [(now + SECOND, Timestamp::default()), (now, wall + SECOND)] {
        (desk.now, desk.wall) = stamp;
        assert_eq!(desk.standing("brief"), Some(Err(Lapse::Expired)));
        assert_eq!(Vec::from_iter(desk.listed().iter().map(|it| it.expired)), [false, true]);
    }
}

#[test]
fn a_use_is_stored_once_an_hour_and_ends_no_session() {
    let mut desk = with_ann();
    let (before, first) = (desk.ledger.view().clone(), desk.wall);
    for _ in 0..60 {
        desk.manage(Management::UseToken("old".into())).unwrap();
        assert!(!desk.standing("old").unwrap().unwrap().is_use_news);
        (desk.now, desk.wall) = (desk.now + 60 * SECOND, desk.wall + 60 * SECOND);
    }
    let stores = |commit: &crate::Commit| commit.sync;
    assert_eq!(desk.take_commits().into_iter().filter(stores).count(), 1);
    assert_eq!(desk.listed()[0].last_used_at, Some(first));
    assert!(desk.standing("old").unwrap().unwrap().is_use_news);
    assert!(desk.ledger.view().keeps_access_of(&before));
}
