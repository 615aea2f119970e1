//! Bearer tokens: their ids, how long they hold, and what their holders are told.

use std::time::Duration;

use postroad_model::{
    Error, Result, Timestamp, TokenInfo, User, error, internal::body_digest, refuse,
};

use crate::{
    View,
    records::{TokenRecord, UserRecord},
};

/// A use is stored only if the last that was stored is this long ago.
const USE_INTERVAL: Duration = Duration::from_secs(3600);
const ID_BYTES: usize = 8;
/// What each token and each profile's secret begins with.
pub const SECRET_PREFIX: &str = "postroad_";

/// Steady time, and the same moment by the wall clock.
type Stamp = (Timestamp, Timestamp);

/// A hash of the token's hash. So it tells nothing, and the tokens of any release have one.
pub fn id(token_hash: &str) -> String {
    let digest = body_digest(format!("token id {token_hash}").as_bytes());
    digest[..ID_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl TokenRecord {
    /// It ends when either clock says so. Setting the wall clock back cannot prolong it, and nor
    /// can time switched off, which steady time may miss.
    fn remaining(&self, (now, wall): Stamp) -> Option<Duration> {
        let steady = self.steady_end.map(|end| Timestamp::from_micros(end).since(now));
        steady.into_iter().chain(self.expires_at.map(|end| end.since(wall))).min()
    }

    pub(crate) fn has_expired(&self, stamp: Stamp) -> bool {
        self.remaining(stamp) == Some(Duration::ZERO)
    }

    pub(crate) fn is_use_news(&self, wall: Timestamp) -> bool {
        self.last_used_at.is_none_or(|last| wall.since(last).max(last.since(wall)) >= USE_INTERVAL)
    }
}

impl UserRecord {
    pub(crate) fn token(&self, hash: &str) -> TokenRecord {
        self.tokens.get(hash).copied().unwrap_or_default()
    }

    pub fn describe_token(&self, hash: &str, stamp: Stamp) -> TokenInfo {
        let (token, mut info) = (self.token(hash), TokenInfo::default());
        (info.id, info.expired) = (id(hash), token.has_expired(stamp));
        (info.created_at, info.expires_at, info.last_used_at) =
            (token.created_at, token.expires_at, token.last_used_at);
        info
    }

    /// Oldest first.
    pub fn describe_tokens(&self, stamp: Stamp) -> Vec<TokenInfo> {
        let tokens = self.token_hashes.iter().map(|hash| self.describe_token(hash, stamp));
        let mut tokens = Vec::from_iter(tokens);
        tokens.sort_by_key(|token| token.created_at);
        tokens
    }
}

/// A token that this computer made.
#[derive(Debug)]
pub struct KnownToken {
    pub user: User,
    pub standing: Result<Standing, Lapse>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Standing {
    /// How much longer it holds, unless that is for ever.
    pub remaining: Option<Duration>,
    /// Whether to propose `Management::UseToken`.
    pub is_use_news: bool,
}

/// Why a token no longer holds. Only someone who has the token is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    Expired,
    Revoked,
    Suspended,
}

impl Lapse {
    pub fn words(self) -> &'static str {
        match self {
            Self::Expired => "the token has expired",
            Self::Revoked => "the token has been revoked",
            Self::Suspended => "the token's user has been suspended since a restore or a salvage",
        }
    }

    pub fn error(self, user: &User) -> Error {
        let (words, name) = (self.words(), user.name().to_owned());
        match self {
            Self::Suspended => error!(
                InvalidCredentials,
                [ListUsers, ResumeUser { user: name }],
                "{words}; ask an administrator to resume {user}"
            ),
            _ => error!(InvalidCredentials, "{words}; make a new one for {user}"),
        }
    }
}

impl View {
    /// `None` for a token that this computer never made, or has forgotten.
    pub fn token(&self, hash: &str, stamp: Stamp) -> Option<KnownToken> {
        let record = self.catalog.owner_of_token(hash)?;
        let token = record.token(hash);
        let standing = if token.has_expired(stamp) {
            Err(Lapse::Expired)
        } else if !record.token_hashes.contains(hash) {
            Err(Lapse::Revoked)
        } else if record.suspended {
            Err(Lapse::Suspended)
        } else {
            Ok(Standing {
                remaining: token.remaining(stamp),
                is_use_news: token.is_use_news(stamp.1),
            })
        };
        Some(KnownToken { user: User::new(&record.name, &self.me.name).ok()?, standing })
    }

    /// The record of a user of this computer, for that user or an administrator.
    pub fn user_record(&self, asking: &User, name: &str) -> Result<UserRecord> {
        let subject = self.own_user(name)?;
        if subject != *asking {
            self.require_administrator(asking)?;
        }
        match self.catalog.users.get(subject.name()) {
            Some(record) => Ok((**record).clone()),
            None if subject.name() == User::ADMIN => {
                Ok(UserRecord { name: User::ADMIN.into(), ..UserRecord::default() })
            }
            None => refuse!(UserNotFound, [AddUser], "there is no user {subject}; add one"),
        }
    }
}
