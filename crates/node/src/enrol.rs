//! Joining with an invite for many computers, before the host opens.

use std::time::Duration;

use futures_util::future::select_all;
use postroad_model::{ErrorKind, Result, error, refuse, text};
use postroad_protocol::{Enrolled, LinkPacket, MAX_FRAME_BYTES, PartialDocument, Signed};
use postroad_transport::{Applicant, FrameReader, lost, while_moving, write_one};
use quinn::Connection;
use tokio::time::sleep;

use crate::{
    DataDirectory, Keyring, Settings,
    identity::{Candidate, Door, Ticket},
};

/// The head start that each member in the invite has on the next.
const STAGGER: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Longer than a router tries the holders.
const SILENCE: Duration = Duration::from_secs(90);
/// What still fits the identity's file.
const DIRECTORY_BYTES: usize = 48 << 20;

/// Gives an empty data directory its identity, if the invite is for many computers. It tries until
/// it is enrolled or refused, and logs why it waits. Cancelling it is safe.
pub async fn enrol(settings: &Settings) -> Result<()> {
    let ticket = || settings.start.ticket(&settings.data, settings.name.as_deref());
    if ticket()?.is_none() {
        return Ok(());
    }
    settings.check_values()?;
    let directory = DataDirectory::lock(&settings.data)?;
    // Another process may have enrolled before this one had the lock.
    let Some((ticket, name)) = ticket()? else { return Ok(()) };
    settings.check_role(&name, false)?;
    let enrolling = Enrolling {
        applicant: Applicant::new(ticket.authority())?,
        candidate: ticket.candidate(&directory, &name)?,
        ticket,
    };
    let mut doors = Vec::from_iter(&enrolling.ticket.dial);
    if doors.is_empty() {
        refuse!(InvalidCredentials, "the invite has nowhere to dial; make another");
    }
    let place =
        |door: &&Door| settings.via.iter().position(|it| it.eq_ignore_ascii_case(&door.name));
    doors.sort_by_key(|door| place(door).unwrap_or(usize::MAX));
    tracing::info!("enrolling as {name}, with the invite {}", enrolling.ticket.id);
    let attempts = (0..).zip(doors).map(|(place, door)| enrolling.persist(door, STAGGER * place));
    let (keyring, ..) = select_all(attempts.map(Box::pin)).await;
    keyring?.save_enrolled(directory)?;
    tracing::info!("{name} is enrolled");
    Ok(())
}

/// Whether asking again, or asking another holder, would bring the same refusal.
pub(crate) fn is_final(kind: ErrorKind) -> bool {
    use ErrorKind::{ComputerExists, InvalidCredentials, InvalidName};
    matches!(kind, ComputerExists | InvalidCredentials | InvalidName)
}

struct Enrolling {
    applicant: Applicant,
    candidate: Candidate,
    ticket: Ticket,
}

impl Enrolling {
    async fn persist(&self, door: &Door, delay: Duration) -> Result<Keyring> {
        sleep(delay).await;
        let (mut pause, mut logged) = (FIRST_PAUSE, None);
        loop {
            let cause = match self.ask(door).await {
                Ok(Ok(keyring)) => return Ok(keyring),
                Ok(Err(refusal)) if is_final(refusal.kind()) => return Err(refusal),
                Ok(Err(cause)) | Err(cause) => cause,
            };
            if logged.replace(cause.clone()).as_ref() != Some(&cause) {
                let line =
                    format!("cannot enrol through {} yet, and will try again: {cause}", door.name);
                tracing::warn!("{}", text::escape_control(&line));
            }
            // Shops that start together must not come back together.
            sleep(pause.mul_f64(0.5 + rand::random::<f64>())).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The inner error is the member's answer.
    async fn ask(&self, door: &Door) -> Result<Result<Keyring>> {
        let connection = self.applicant.dial(&door.addresses, door.id).await?;
        let answer = while_moving(&connection, SILENCE, self.exchange(&connection)).await;
        match answer.ok_or_else(|| error!(ComputerUnreachable, "it did not answer"))?? {
            Ok((issued, directory)) => {
                self.ticket.keyring(&self.candidate, &issued, directory).map(Ok)
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    async fn exchange(&self, connection: &Connection) -> Result<Result<(String, Vec<Signed>)>> {
        let (mut send, receive) = connection.open_bi().await.map_err(lost)?;
        write_one(&mut send, &self.candidate.application).await?;
        let mut frames = FrameReader::new(receive, MAX_FRAME_BYTES);
        let Enrolled { certificate, documents } = match frames.next::<Result<Enrolled>>().await? {
            Some(Ok(enrolled)) => enrolled,
            Some(Err(refusal)) => return Ok(Err(refusal)),
            None => refuse!(ComputerUnreachable, "it hung up"),
        };
        let (mut directory, mut partial, mut bytes) = (Vec::new(), PartialDocument::default(), 0);
        while let Some(packet) = frames.next().await? {
            let LinkPacket::Document(part) = packet else { continue };
            let Some(signed) = partial.add(part) else { continue };
            bytes += signed.document.len() + signed.signature.len();
            // The first link brings the rest.
            directory.extend((bytes <= DIRECTORY_BYTES).then_some(signed));
        }
        if directory.len() < documents && bytes <= DIRECTORY_BYTES {
            refuse!(ComputerUnreachable, "it hung up within the directory");
        }
        Ok(Ok((certificate, directory)))
    }
}
