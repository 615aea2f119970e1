//! Sign-in links and sessions of the web console. They are kept only in memory.

use std::{
    collections::{HashMap, VecDeque},
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_client::{
    AuditOrigin, AuditWay, User,
    front_door::{Bearer, Console},
};
use ring::digest::{SHA256, digest};
use tokio_util::sync::CancellationToken;

const TICKET_LIFE: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// The most unused links, and the most sessions, of one user. A further one ends the oldest.
const PASSES_PER_USER: usize = 64;

pub(crate) struct Sessions {
    /// Where browsers find the console.
    url: String,
    passes: Mutex<AllPasses>,
}

/// Under one lock, so that a ticket cannot become a session while its user is being signed out.
#[derive(Default)]
struct AllPasses {
    tickets: Passes,
    sessions: Passes,
}

/// Secrets are looked up by their hashes, so the time that it takes tells nothing of them.
type Hash = Box<[u8]>;

#[derive(Default)]
struct Passes {
    by_hash: HashMap<Hash, Pass>,
    /// By the user's name, oldest first. Some may have been used up.
    by_user: HashMap<String, VecDeque<Hash>>,
}

/// The ticket in a link, or the token of a session.
struct Pass {
    user: User,
    until: Instant,
    ended: CancellationToken,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl Sessions {
    pub(crate) fn new(url: String) -> Self {
        Self { url, passes: Mutex::default() }
    }

    /// Uses up the ticket of a link, and returns the token of a new session.
    pub(crate) fn sign_in(&self, ticket: &str) -> Option<String> {
        let AllPasses { tickets, sessions } = &mut *self.passes.lock();
        let user = tickets.find(ticket)?.user.clone();
        tickets.end(ticket);
        Some(sessions.issue(&user, SESSION_LIFE))
    }

    /// Ends the session with this token. A token of the HTTP API stays valid.
    pub(crate) fn sign_out(&self, token: &str) {
        self.passes.lock().sessions.end(token);
    }

    pub(crate) fn authenticate(&self, token: &str, address: Option<IpAddr>) -> Option<Bearer> {
        let sessions = &self.passes.lock().sessions;
        let Pass { user, until, ended } = sessions.find(token)?;
        let (until, ended) = ((*until).into(), ended.clone().cancelled_owned());
        Some(Bearer {
            user: user.clone(),
            id: format!("{:02x?}", hash(token)),
            origin: AuditOrigin::new(AuditWay::Console, address),
            revoked: Box::pin(
                async move { tokio::time::timeout_at(until, ended).await.unwrap_or(()) },
            ),
        })
    }
}

impl Console for Sessions {
    fn link(&self, user: &User) -> String {
        let ticket = self.passes.lock().tickets.issue(user, TICKET_LIFE);
        format!("{}#ticket={ticket}", self.url)
    }

    fn sign_out_everywhere(&self, name: &str) {
        let AllPasses { tickets, sessions } = &mut *self.passes.lock();
        for Passes { by_hash, by_user } in [tickets, sessions] {
            for hash in by_user.remove(&name.to_ascii_lowercase()).unwrap_or_default() {
                by_hash.remove(&hash);
            }
        }
    }

    fn sign_out_everyone(&self) {
        *self.passes.lock() = AllPasses::default();
    }
}

impl Passes {
    /// Adds a pass, and returns its secret.
    fn issue(&mut self, user: &User, life: Duration) -> String {
        let (now, Self { by_hash, by_user }) = (Instant::now(), self);
        let theirs = by_user.entry(user.name().to_owned()).or_default();
        theirs.retain(|hash| by_hash.contains_key(hash));
        while let Some(oldest) = theirs.front()
            && (theirs.len() >= PASSES_PER_USER || by_hash[oldest].until <= now)
        {
            by_hash.remove(oldest);
            theirs.pop_front();
        }
        let secret = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
        let pass = Pass { user: user.clone(), until: now + life, ended: CancellationToken::new() };
        by_hash.insert(hash(&secret), pass);
        theirs.push_back(hash(&secret));
        secret
    }

    fn find(&self, secret: &str) -> Option<&Pass> {
        self.by_hash.get(&hash(secret)).filter(|pass| pass.until > Instant::now())
    }

    fn end(&mut self, secret: &str) {
        self.by_hash.remove(&hash(secret));
    }
}

fn hash(secret: &str) -> Hash {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn users() -> [User; 2] {
        ["ann@hq", "bob@hq"].map(|name| name.parse().unwrap())
    }

    #[test]
    fn a_pass_ends_with_its_life_or_when_its_user_has_too_many() {
        let [ann, bob] = users();
        let mut passes = Passes::default();
        let brief = passes.issue(&ann, Duration::ZERO);
        assert!(passes.find(&brief).is_none());
        let anns = passes.issue(&ann, TICKET_LIFE);
        let bobs: Vec<_> = (0..=PASSES_PER_USER).map(|_| passes.issue(&bob, TICKET_LIFE)).collect();
        let valid = [&anns, &bobs[0], &bobs[1]].map(|secret| passes.find(secret).is_some());
        assert_eq!(valid, [true, false, true]);
    }

    #[tokio::test]
    async fn signing_a_user_out_ends_their_running_requests_and_nobody_elses() {
        let (sessions, users) = (Sessions::new(String::new()), users());
        let requests = users.each_ref().map(|user| {
            let token = sessions.sign_in(&sessions.link(user)["#ticket=".len()..]).unwrap();
            sessions.authenticate(&token, None).unwrap().revoked
        });
        sessions.sign_out_everywhere("Ann");
        assert_eq!(requests.map(|revoked| revoked.now_or_never().is_some()), [true, false]);
    }

    #[test]
    fn signing_everyone_out_ends_links_and_sessions() {
        let (sessions, [ann, bob]) = (Sessions::new(String::new()), users());
        let ticket = |user| sessions.link(user)["#ticket=".len()..].to_owned();
        let (token, unused) = (sessions.sign_in(&ticket(&ann)).unwrap(), ticket(&bob));
        sessions.sign_out_everyone();
        assert!(
            sessions.authenticate(&token, None).is_none() && sessions.sign_in(&unused).is_none()
        );
    }
}
