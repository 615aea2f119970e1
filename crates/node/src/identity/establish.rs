//! Founding a cluster, joining one, and resuming.

use std::{
    fs,
    io::ErrorKind,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use postroad_core::cluster::require_fit;
use postroad_model::{Error, Result, error, internal::check_computer_name, refuse};
use postroad_plugin::Cache;
use postroad_protocol::Signed;
use postroad_replica::Invitation;
use postroad_transport::{Member, credentials::Kind, local::SOCKET_NAME};

use super::{
    DataDirectory, Keyring, authority,
    credentials::{Credentials, read_file},
    directory::{APPLICANT, FIRST_START, IDENTITY, STORE, UNFINISHED_IDENTITY, shown},
    is_volumes_own,
    ticket::Ticket,
};

/// What to do if the data directory is empty. One that holds a computer is always resumed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// Found a cluster if it listens on loopback only; otherwise refuse.
    #[default]
    Resume,
    /// Refuse, since `--via` names a router, and joining its cluster takes an invite.
    ResumeVia,
    /// Refuse. This suits a service, whose directory is empty only if it has been lost.
    Refuse,
    /// Found a cluster.
    Init,
    /// Join with this invite.
    Join(PathBuf),
}

impl Start {
    /// The invitation in the file to join with, if that can be read and is for a replica.
    pub(crate) fn invitation(&self) -> Option<Invitation> {
        let Self::Join(invite) = self else { return None };
        invited(invite).ok()?.credentials.replica
    }

    /// If the directory holds no computer and the invite is for many, that invite and the name to
    /// enrol under.
    pub(crate) fn ticket(
        &self,
        path: &Path,
        name: Option<&str>,
    ) -> Result<Option<(Ticket, String)>> {
        let Self::Join(invite) = self else { return Ok(None) };
        if stored(path)?.is_some() {
            return Ok(None);
        }
        let Some(ticket) = Ticket::read(invite)? else { return Ok(None) };
        check_empty(path, self)?;
        let own = name.map_or_else(host_name, |name| Ok(name.to_owned()))?.to_ascii_lowercase();
        check_computer_name(&own)?;
        require_fit(&ticket.names, &own).map_err(|cause| match name {
            Some(_) => cause,
            None => cause.prefixed("without --name, the host name is used: "),
        })?;
        Ok(Some((ticket, own)))
    }
}

enum Found {
    Stored(Keyring),
    New(Keyring),
    /// It is saved only once the replica has its files, or it could start as a lone computer.
    Replica(Keyring),
}

impl Keyring {
    /// The identity in the data directory, made first if the directory is empty, and the
    /// directory records that came with its invite. It blocks on the disk. That of a new replica is
    /// not saved yet.
    pub fn establish(
        directory: &DataDirectory,
        name: Option<&str>,
        start: &Start,
        listen: SocketAddr,
    ) -> Result<(Self, Vec<Signed>)> {
        let keyring = match find(directory.path(), name, start, listen)? {
            Found::Stored(keyring) | Found::Replica(keyring) => keyring,
            Found::New(keyring) => {
                directory.begin_first_start()?;
                keyring.save(directory)?;
                keyring
            }
        };
        let records = keyring.credentials.directory.clone();
        Ok((keyring, records))
    }

    /// Fails as [`establish`](Self::establish) would, but changes nothing and needs no lock.
    pub fn check(
        path: impl AsRef<Path>,
        name: Option<&str>,
        start: &Start,
        listen: SocketAddr,
    ) -> Result<Member> {
        let (Found::Stored(keyring) | Found::New(keyring) | Found::Replica(keyring)) =
            find(path.as_ref(), name, start, listen)?;
        Ok(keyring.member().clone())
    }

    /// The identity in a directory, if it has one.
    pub(crate) fn stored(directory: &Path) -> Result<Option<Self>> {
        stored(directory)
    }

    fn without_invitation(mut self) -> Result<Self> {
        let Some(invitation) = self.credentials.replica.take() else { return Ok(self) };
        Self::new(Credentials { joined_as: Some(invitation.name), ..self.credentials })
    }

    fn is_called(&self, name: &str) -> bool {
        let mut names = self.joined_as().into_iter().chain([&*self.member().name]);
        names.any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Saves the identity of a computer that has enrolled. It has taken a use of its invite, so a
    /// start that fails afterwards does not remove it.
    pub(crate) fn save_enrolled(&self, mut directory: DataDirectory) -> Result<()> {
        directory.begin_first_start()?;
        self.save(&directory)?;
        directory.keep_identity();
        Ok(())
    }

    pub(crate) fn save(&self, directory: &DataDirectory) -> Result<()> {
        let comment = format!(
            "The identity of the Postroad computer {}. Keep it secret, and do not edit it.",
            self.member().name
        );
        directory.write_secret(IDENTITY, &self.credentials.to_text(Kind::Identity, &comment))
    }
}

fn find(path: &Path, name: Option<&str>, start: &Start, listen: SocketAddr) -> Result<Found> {
    name.map(check_computer_name).transpose()?;
    if let Some(stored) = stored(path)? {
        check_resume(path, &stored, name, start)?;
        if let Start::Join(invite) = start
            && let Some(rekeyed) = stored.rekeyed(invite)?
        {
            refuse_replica(path)?;
            return Ok(Found::New(rekeyed));
        }
        return Ok(Found::Stored(stored));
    }
    check_empty(path, start)?;
    let keyring = match start {
        Start::Join(invite) => invited(invite)?,
        Start::ResumeVia => refuse!(
            InvalidConfiguration,
            "{} holds no computer, yet --via names a router; add --join FILE, with an invite from the founder",
            shown(path)
        ),
        Start::Refuse => return Err(no_computer(path, "")),
        Start::Resume if !listen.ip().is_loopback() => {
            return Err(no_computer(path, " (or add --init, for a throwaway one)"));
        }
        Start::Resume | Start::Init => {
            let name = name.map_or_else(host_name, |name| Ok(name.to_owned()))?;
            Keyring::new(authority::found(&name)?)?
        }
    };
    let is_replica = keyring.credentials.replica.is_some();
    let keyring = keyring.without_invitation()?;
    let invited = &keyring.member().name;
    if let Some(name) = name.filter(|name| !keyring.is_called(name)) {
        refuse!(
            InvalidConfiguration,
            "the invite is for {invited}, not {name}; leave --name out, or use the invite for {name}"
        );
    }
    Ok(if is_replica { Found::Replica(keyring) } else { Found::New(keyring) })
}

/// The replicas of a computer share its keys, so one of them cannot take others.
pub(super) fn refuse_replica(data: &Path) -> Result<()> {
    if postroad_replica::is_replica(data) {
        refuse!(
            InvalidConfiguration,
            "{} holds a replica, which cannot change its keys alone; remove all other replicas first, and invite them again afterwards",
            shown(data)
        );
    }
    Ok(())
}

fn no_computer(path: &Path, or_else: &str) -> Error {
    error!(
        InvalidConfiguration,
        "{} holds no computer; check that the right volume is mounted, or restore a backup; to found a new cluster run `postroad init` once{or_else}, and to join one add --join FILE",
        shown(path)
    )
}

fn stored(directory: &Path) -> Result<Option<Keyring>> {
    let path = directory.join(IDENTITY);
    match read_file(&path) {
        Ok(saved) => parse(Kind::Identity, &path, &saved).map(Some),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => refuse!(
            Io,
            "cannot read {}: {cause}; check --data, and run as the directory's owner",
            shown(&path)
        ),
    }
}

pub(super) fn invited(path: &Path) -> Result<Keyring> {
    let saved = read_file(path).map_err(|cause| {
        error!(
            Io,
            "cannot read the invite {}: {cause}; give the file that `postroad invite` wrote",
            shown(path)
        )
    })?;
    parse(Kind::Invite, path, &saved).map_err(|cause| match Ticket::is_in(&saved) {
        true => error!(
            InvalidConfiguration,
            "{} is an invite for many computers, which only an empty data directory can use; invite this computer by name",
            shown(path)
        ),
        false => cause,
    })
}

fn parse(kind: Kind, path: &Path, saved: &[u8]) -> Result<Keyring> {
    let keyring = Credentials::parse(kind, saved).and_then(|credentials| {
        Keyring::new(credentials).map_err(|cause| kind.damaged(cause.message()))
    });
    keyring.map_err(|cause| cause.prefixed(format_args!("{}: ", shown(path))))
}

fn check_resume(path: &Path, stored: &Keyring, name: Option<&str>, start: &Start) -> Result<()> {
    let (path, member) = (shown(path), stored.member());
    if let Some(name) = name.filter(|name| !stored.is_called(name)) {
        refuse!(
            InvalidConfiguration,
            "{path} holds the computer {}, not {name}; leave --name out, or choose another directory with --data",
            member.name
        );
    }
    match start {
        Start::Init if !member.founder => refuse!(
            InvalidConfiguration,
            "{path} holds {}, which has joined a cluster; leave --init out, or choose another directory with --data",
            member.name
        ),
        Start::Join(invite) => {
            // A used invite is often deleted, emptied or locked away, and is no longer needed.
            let invited = invited(invite).ok();
            let ticket = invited.is_none().then(|| Ticket::read(invite).ok()?).flatten();
            let authority = invited.as_ref().map(Keyring::authority);
            let authority = authority.or(ticket.as_ref().map(Ticket::authority));
            let other = if authority.is_some_and(|it| it != stored.authority()) {
                "another cluster".to_owned()
            } else if let Some(invited) = invited.filter(|it| it.member().id != member.id) {
                format!("another computer, {} ({})", invited.member().name, invited.member().id)
            } else {
                return Ok(());
            };
            refuse!(
                InvalidConfiguration,
                "{path} holds the computer {} and the invite is for {other}; to join, move that directory aside or choose another with --data, and to stay as it is, leave --join out",
                member.name
            )
        }
        Start::Resume | Start::ResumeVia | Start::Refuse | Start::Init => Ok(()),
    }
}

fn check_empty(path: &Path, start: &Start) -> Result<()> {
    let entries = match fs::read_dir(path) {
        Ok(entries) => entries,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        Err(cause) => refuse!(Io, "cannot list {}: {cause}; check --data", shown(path)),
    };
    if path.join(STORE).exists() {
        refuse!(
            InvalidConfiguration,
            "{} has a store but no {IDENTITY}; put that file back from a backup, or choose another directory with --data",
            shown(path)
        );
    }
    let invite = match start {
        Start::Join(invite) => invite.canonicalize().ok(),
        Start::Resume | Start::ResumeVia | Start::Refuse | Start::Init => None,
    };
    let is_for_replica = start.invitation().is_some();
    for entry in entries.flatten() {
        let name = entry.file_name();
        let is_expected = is_volumes_own(&name)
            // From an attempt to join that was cut short.
            || (is_for_replica && postroad_replica::is_own_file(&name))
            || [APPLICANT, FIRST_START, UNFINISHED_IDENTITY, SOCKET_NAME, Cache::DIRECTORY].iter().any(|n| name == *n);
        if !is_expected && (invite.is_none() || entry.path().canonicalize().ok() != invite) {
            refuse!(
                InvalidConfiguration,
                "{} is not empty (it has {}) and holds no computer; choose an empty or new directory with --data",
                shown(path),
                shown(name.as_ref())
            );
        }
    }
    Ok(())
}

fn host_name() -> Result<String> {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    let name = host.split('.').next().unwrap_or_default();
    match check_computer_name(name) {
        Ok(()) => Ok(name.to_owned()),
        Err(_) => refuse!(
            InvalidConfiguration,
            "the host name {host:?} cannot be a computer's name; choose one with --name"
        ),
    }
}
