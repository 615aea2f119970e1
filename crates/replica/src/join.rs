//! Asking a computer's leader to be admitted as a replica.

use std::{collections::BTreeSet, path::Path, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use postroad_model::{Error, ErrorKind, Result, error};
use postroad_transport::{Tls, UdpEndpoint};
use tokio::time::{Instant, sleep};

use crate::{
    Invitation,
    credential::SecretKey,
    damage::of_files,
    files,
    handshake::{self, Answer, Application, Opening, Side},
    log::Identity,
    roster::{Member, PlacedRoster, dialable},
    wire,
};

/// Enough for an election, and for the leader to notice that an earlier holder of the name is gone.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(200);

/// A place as a learner, under a new id.
pub struct Admission {
    identity: Identity,
    roster: PlacedRoster,
}

impl Admission {
    /// Makes the replica's files. Any earlier ones are kept aside until it votes. It blocks.
    pub fn save(self, data: &Path) -> Result<()> {
        files::create(data, self.identity, &self.roster).map_err(of_files)
    }
}

/// `addresses` are where the others can dial this process. It changes no file.
pub async fn join(
    invitation: &Invitation,
    (tls, endpoint): (&Tls, &UdpEndpoint),
    addresses: &[String],
) -> Result<Admission> {
    let mut known =
        BTreeSet::from_iter(dialable(&invitation.addresses).into_iter().map(String::from));
    let (deadline, mut best) = (Instant::now() + PATIENCE, None::<Error>);
    loop {
        let others = known.iter().filter(|address| !addresses.contains(address)).cloned();
        let dial = async |address| handshake::dial(tls, endpoint, &[address]).await;
        let mut dials: FuturesUnordered<_> = others.map(dial).collect();
        let mut leader = None;
        // One application at a time, since each that is admitted revokes the one before.
        while leader.is_none()
            && let Some(dialled) = dials.next().await
        {
            let (id, key) = (rand::random(), SecretKey::generate());
            let (name, addresses) = (invitation.name.clone(), addresses.to_vec());
            let member = Member { name, key: key.public(), addresses, ..Member::default() };
            let applying = async {
                let connection = dialled?;
                let proof = handshake::prove(&invitation.key, &connection, Side::Dialler);
                let application =
                    Application { group: invitation.group.clone(), id, member, proof };
                handshake::ask(&connection, Opening::Join(application)).await
            };
            match wire::within(2 * handshake::PATIENCE, applying).await {
                Ok(Answer::Admitted { group, roster })
                    if roster.roster.members.contains_key(&id) =>
                {
                    let member =
                        Member { addresses: Vec::new(), ..roster.roster.members[&id].clone() };
                    return Ok(Admission { identity: Identity { group, id, key, member }, roster });
                }
                Ok(Answer::AskLeader(at)) => {
                    best.get_or_insert(error!(NoQuorum, "its replicas have no leader"));
                    leader = at.into_iter().find(|it| !known.contains(it));
                }
                Ok(Answer::Refused(error)) if !is_passing(&error) => return Err(error),
                Ok(Answer::Refused(error)) => best = Some(error),
                Ok(_) => best = Some(error!(Protocol, "its answer does not fit")),
                Err(error) if error.kind() == ErrorKind::UnsupportedVersion => return Err(error),
                Err(error) => drop(best.get_or_insert(error)),
            }
        }
        known.extend(leader);
        if Instant::now() >= deadline {
            return Err(gave_up(&tls.member().name, best));
        }
        sleep(PAUSE).await;
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Busy | ErrorKind::OutcomeUnknown)
}

fn gave_up(computer: &str, cause: Option<Error>) -> Error {
    match cause {
        Some(cause) if is_passing(&cause) => cause,
        cause => error!(
            ComputerUnreachable,
            "cannot join {computer} as a replica ({}); check that most of its replicas run, or make a new invite if they have moved",
            cause.map_or_else(
                || "the invite has no other replica's address".into(),
                |it| it.to_string()
            )
        ),
    }
}
