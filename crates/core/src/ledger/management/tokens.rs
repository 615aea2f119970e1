//! Making, using and revoking bearer tokens.

use std::time::Duration;

use postroad_model::{Result, Timestamp, User, refuse};
use postroad_protocol::call;

use super::{rule::Rule, users::require_active};
use crate::{
    ledger::decider::Decider,
    records::{TokenRecord, UserRecord},
    tokens,
};

const TOKENS_PER_USER: usize = 1_000;
/// The holders of a user's last revoked tokens are told why they are refused.
const REMEMBERED_REVOCATIONS: usize = 100;
const LONGEST_LIFE_YEARS: u64 = 100;

impl Rule for call::RevokeTokens {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let mut record = ledger.view().user_record(user, &self.name)?;
        revoke(&mut record, ledger.wall, |_, _| true);
        ledger.catalog.put_user(ledger.batch, record);
        Ok(())
    }
}

impl Rule for call::RevokeToken {
    fn decide(self, ledger: &mut Decider<'_>, user: &User) -> Result<()> {
        let mut record = ledger.view().user_record(user, &self.name)?;
        let (id, name) = (self.id.trim().to_ascii_lowercase(), record.name.clone());
        if revoke(&mut record, ledger.wall, |hash, _| tokens::id(hash) == id) == 0 {
            refuse!(
                InvalidArgument,
                "{name} has no token with that id; list the user's tokens, and give the id of one"
            );
        }
        ledger.catalog.put_user(ledger.batch, record);
        Ok(())
    }
}

impl Decider<'_> {
    pub(super) fn add_token(
        &mut self,
        user: &User,
        name: &str,
        token_hash: String,
        expires: Option<Duration>,
    ) -> Result<()> {
        let (mut record, (now, wall)) =
            (self.view().user_record(user, name)?, (self.now, self.wall));
        require_active(&record)?;
        if expires
            .is_some_and(|it| it.is_zero() || it.as_secs() > LONGEST_LIFE_YEARS * 366 * 86_400)
        {
            refuse!(
                InvalidArgument,
                "a token expires after more than no time and at most {LONGEST_LIFE_YEARS} years; choose such a time, or none"
            );
        }
        if record.token_hashes.len() >= TOKENS_PER_USER
            && revoke(&mut record, wall, |_, token| token.has_expired((now, wall))) == 0
        {
            refuse!(
                LimitExceeded,
                "{name} has {TOKENS_PER_USER} tokens, which is the limit; revoke them first"
            );
        }
        let token = TokenRecord {
            created_at: Some(wall),
            expires_at: expires.map(|life| wall + life),
            steady_end: expires.map(|life| (now + life).as_micros()),
            ..TokenRecord::default()
        };
        record.token_hashes.insert(token_hash.clone());
        record.tokens.insert(token_hash, token);
        self.catalog.put_user(self.batch, record);
        Ok(())
    }

    pub(super) fn use_token(&mut self, hash: &str) {
        let owner = self.view().catalog.owner_of_token(hash);
        let is_news = |it: &&UserRecord| {
            it.token(hash).is_use_news(self.wall) && it.token_hashes.contains(hash)
        };
        let Some(mut record) = owner.map(|it| &**it).filter(is_news).cloned() else { return };
        record.tokens.entry(hash.to_owned()).or_default().last_used_at = Some(self.wall);
        self.catalog.put_user(self.batch, record);
    }
}

/// Revokes the chosen tokens, and says how many they were.
fn revoke(
    record: &mut UserRecord,
    wall: Timestamp,
    is_chosen: impl Fn(&str, TokenRecord) -> bool,
) -> usize {
    let chosen = record.token_hashes.iter().filter(|hash| is_chosen(hash, record.token(hash)));
    let chosen = Vec::from_iter(chosen.cloned());
    for hash in &chosen {
        record.token_hashes.remove(hash);
        record.tokens.entry(hash.clone()).or_default().revoked_at = Some(wall);
    }
    let revoked =
        record.tokens.iter().filter_map(|(hash, it)| Some((it.revoked_at?, hash.clone())));
    let mut revoked = Vec::from_iter(revoked);
    revoked.sort();
    for (_, hash) in revoked.iter().rev().skip(REMEMBERED_REVOCATIONS) {
        record.tokens.remove(hash);
    }
    // A suspension guards restored credentials, and ends with the last of them.
    record.suspended &= record.has_credentials();
    chosen.len()
}
