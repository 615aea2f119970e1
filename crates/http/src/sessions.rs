//! Sign-in links and sessions of the web console. They are kept only in memory.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_client::{
    User,
    front_door::{Bearer, Console},
};
use ring::digest::{Digest, SHA256, digest};
use tokio_util::sync::CancellationToken;

const TICKET_LIFE: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// The most unused links, and the most sessions, of one user. A further one ends the oldest.
const PASSES_PER_USER: usize = 64;

pub(crate) struct Sessions {
    /// Where browsers find the console.
    url: String,
    passes: Mutex<Passes>,
}

/// Under one lock, so that a ticket cannot become a session while its user is being signed out.
#[derive(Default)]
struct Passes {
    tickets: VecDeque<Pass>,
    sessions: VecDeque<Pass>,
}

/// The ticket in a link, or the token of a session.
struct Pass {
    /// Hashes are compared, so the time that a comparison takes tells nothing of the secret.
    hash: Digest,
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
        let Passes { tickets, sessions } = &mut *self.passes.lock();
        let used = tickets.remove(find(tickets, ticket)?)?;
        Some(issue(sessions, &used.user, SESSION_LIFE))
    }

    /// Ends the session with this token. A token of the HTTP API stays valid.
    pub(crate) fn sign_out(&self, token: &str) {
        let sessions = &mut self.passes.lock().sessions;
        if let Some(at) = find(sessions, token) {
            sessions.remove(at);
        }
    }

    pub(crate) fn authenticate(&self, token: &str) -> Option<Bearer> {
        let sessions = &self.passes.lock().sessions;
        let Pass { user, ended, .. } = &sessions[find(sessions, token)?];
        Some(Bearer { user: user.clone(), revoked: Box::pin(ended.clone().cancelled_owned()) })
    }
}

impl Console for Sessions {
    fn link(&self, user: &User) -> String {
        let ticket = issue(&mut self.passes.lock().tickets, user, TICKET_LIFE);
        format!("{}#ticket={ticket}", self.url)
    }

    fn sign_out_everywhere(&self, name: &str) {
        let Passes { tickets, sessions } = &mut *self.passes.lock();
        for passes in [tickets, sessions] {
            passes.retain(|pass| !pass.user.name().eq_ignore_ascii_case(name));
        }
    }

    fn sign_out_everyone(&self) {
        *self.passes.lock() = Passes::default();
    }
}

/// Adds a pass, and returns its secret.
fn issue(passes: &mut VecDeque<Pass>, user: &User, life: Duration) -> String {
    let now = Instant::now();
    passes.retain(|pass| pass.until > now);
    let is_theirs = |pass: &Pass| pass.user == *user;
    if passes.iter().filter(|pass| is_theirs(pass)).count() >= PASSES_PER_USER
        && let Some(oldest) = passes.iter().position(is_theirs)
    {
        passes.remove(oldest);
    }
    let secret = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    let (hash, ended) = (digest(&SHA256, secret.as_bytes()), CancellationToken::new());
    passes.push_back(Pass { hash, user: user.clone(), until: now + life, ended });
    secret
}

fn find(passes: &VecDeque<Pass>, secret: &str) -> Option<usize> {
    let (hash, now) = (digest(&SHA256, secret.as_bytes()), Instant::now());
    passes.iter().position(|pass| pass.hash.as_ref() == hash.as_ref() && pass.until > now)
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
        let mut passes = VecDeque::new();
        let brief = issue(&mut passes, &ann, Duration::ZERO);
        assert_eq!(find(&passes, &brief), None);
        let anns = issue(&mut passes, &ann, TICKET_LIFE);
        let bobs: Vec<_> =
            (0..=PASSES_PER_USER).map(|_| issue(&mut passes, &bob, TICKET_LIFE)).collect();
        let valid = [&anns, &bobs[0], &bobs[1]].map(|secret| find(&passes, secret).is_some());
        assert_eq!(valid, [true, false, true]);
    }

    #[test]
    fn signing_a_user_out_ends_their_running_requests_and_nobody_elses() {
        let (sessions, users) = (Sessions::new(String::new()), users());
        let requests = users.each_ref().map(|user| {
            let token = sessions.sign_in(&sessions.link(user)["#ticket=".len()..]).unwrap();
            sessions.authenticate(&token).unwrap().revoked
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
        assert!(sessions.authenticate(&token).is_none() && sessions.sign_in(&unused).is_none());
    }
}
