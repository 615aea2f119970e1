//! Sign-in links and sessions of the web console. They are kept only in memory.

use std::{
    collections::VecDeque,
    sync::OnceLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use postroad_model::{Result, User, refuse};

use crate::identity::signing;

const TICKET_LIFE: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
/// The most unused links, and the most sessions, of one user. A further one ends the oldest.
const PASSES_PER_USER: usize = 64;

#[derive(Default)]
pub(crate) struct Console {
    url: OnceLock<String>,
    passes: Mutex<Passes>,
}

/// Under one lock, so that a ticket cannot become a session while its user is being shut out.
#[derive(Default)]
struct Passes {
    tickets: VecDeque<Pass>,
    sessions: VecDeque<Pass>,
}

struct Pass {
    hash: String,
    user: User,
    until: Instant,
}

impl Console {
    pub(crate) fn link(&self, user: &User, computer: &str) -> Result<String> {
        let Some(url) = self.url.get() else {
            refuse!(ServiceUnavailable, "{computer} is not serving HTTP yet; try again");
        };
        // Only a user's own computer learns of their removal.
        if !user.computer().eq_ignore_ascii_case(computer) {
            refuse!(AccessDenied, "{user} signs in on {}; use its console", user.computer());
        }
        let ticket = issue(&mut self.passes.lock().tickets, user.clone(), TICKET_LIFE);
        Ok(format!("{url}#ticket={ticket}"))
    }

    pub(crate) fn user(&self, token: &str) -> Option<User> {
        let sessions = &self.passes.lock().sessions;
        find(sessions, token).map(|at| sessions[at].user.clone())
    }

    /// Ends the links and sessions of the user with this name, which may go on with `@computer`.
    pub(crate) fn shut_out(&self, name: &str) {
        let name = name.trim().split('@').next().unwrap_or_default();
        let Passes { tickets, sessions } = &mut *self.passes.lock();
        for passes in [tickets, sessions] {
            passes.retain(|pass| !pass.user.name().eq_ignore_ascii_case(name));
        }
    }

    /// Says where browsers find the console.
    pub(crate) fn offer(&self, url: String) {
        self.url.get_or_init(|| url);
    }

    /// Uses up the ticket of a sign-in link, and returns the bearer token of a new session.
    pub(crate) fn sign_in(&self, ticket: &str) -> Option<String> {
        let Passes { tickets, sessions } = &mut *self.passes.lock();
        let used = tickets.remove(find(tickets, ticket)?)?;
        Some(issue(sessions, used.user, SESSION_LIFE))
    }

    /// Ends the session with this token. A token of the HTTP API stays valid.
    pub(crate) fn sign_out(&self, token: &str) {
        let sessions = &mut self.passes.lock().sessions;
        if let Some(at) = find(sessions, token) {
            sessions.remove(at);
        }
    }
}

fn issue(passes: &mut VecDeque<Pass>, user: User, life: Duration) -> String {
    let now = Instant::now();
    let mut excess = (passes.iter().filter(|pass| pass.user == user).count() + 1)
        .saturating_sub(PASSES_PER_USER);
    passes.retain(|pass| {
        let ousted = pass.user == user && excess > 0;
        excess -= usize::from(ousted);
        !ousted && pass.until > now
    });
    let secret = signing::new_secret().0;
    passes.push_back(Pass { hash: signing::hash(&secret), user, until: now + life });
    secret
}

fn find(passes: &VecDeque<Pass>, secret: &str) -> Option<usize> {
    let (hash, now) = (signing::hash(secret), Instant::now());
    passes.iter().position(|pass| pass.hash == hash && pass.until > now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_ends_with_its_life_or_when_its_user_has_too_many() {
        let [ann, bob] = ["ann@hq", "bob@hq"].map(|name| name.parse::<User>().unwrap());
        let mut passes = VecDeque::new();
        let brief = issue(&mut passes, ann.clone(), Duration::ZERO);
        assert_eq!(find(&passes, &brief), None);
        let anns = issue(&mut passes, ann, TICKET_LIFE);
        let bobs: Vec<_> =
            (0..=PASSES_PER_USER).map(|_| issue(&mut passes, bob.clone(), TICKET_LIFE)).collect();
        let valid = [&anns, &bobs[0], &bobs[1]].map(|secret| find(&passes, secret).is_some());
        assert_eq!(valid, [true, false, true]);
    }
}
