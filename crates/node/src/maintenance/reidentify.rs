//! Giving a stopped computer a new identity, and its store to that identity.
//!
//! The identity is replaced first. A note in the store says whose the store is, so if the process
//! dies halfway, the next start finishes the work before anything else happens.

use std::path::Path;

use postroad_core::{
    Disk, Key, Ledger, QueueId, Recovery,
    audit::Deed,
    cluster::{Document, Notary},
    ledger::{Context, FormerIdentity, Handover, Management, Proposal},
    policy::BuiltIn,
};
use postroad_model::{ComputerId, Result, User};
use postroad_protocol::Epoch;
use postroad_store::Store;
use postroad_transport::Member;
use serde::{Deserialize, Serialize};

use super::left_acts;
use crate::{DataDirectory, Keyring, clock::Clock, identity::signing, reads::Reads};

/// The name of the attachment, a blob in the catalog, that holds the store's [`Owner`].
const OWNER: &str = "owner";
const BATCH_BYTES: u64 = 8 << 20;

/// The identity and the run that last used the store.
#[derive(Serialize, Deserialize)]
struct Owner {
    id: ComputerId,
    epoch: Epoch,
}

/// A new identity that has been checked, and has changed nothing yet. It holds the directory.
#[derive(Debug)]
pub struct Reidentification {
    directory: DataDirectory,
    former: Member,
    keyring: Keyring,
}

/// What a new identity came to.
#[derive(Clone, Debug, Serialize)]
pub struct Reidentified {
    pub name: String,
    pub id: ComputerId,
    pub former_name: String,
    /// Messages that go out from the new identity.
    pub waiting: u64,
    /// Messages that became dead letters, as they may have been sent under the old one.
    pub in_doubt: u64,
}

impl Reidentification {
    /// Checks that the stopped computer in `data` can become the one in `invite`. It blocks.
    pub fn prepare(data: &Path, invite: &Path) -> Result<Self> {
        let directory = DataDirectory::lock(data)?;
        let (former, keyring) = Keyring::successor(&directory, invite)?;
        Ok(Self { directory, former, keyring })
    }

    /// Whether this copy of the cluster's authority would be destroyed.
    pub fn gives_up_authority(&self) -> bool {
        self.former.founder
    }

    /// It blocks for as long as rewriting the waiting messages takes.
    pub fn carry_out(self) -> Result<Reidentified> {
        let Self { directory, former, keyring } = self;
        let store = directory.open_store()?;
        let outcomes = keyring.save(&directory).and_then(|()| hand_over(&store, &keyring));
        drop(store);
        directory.leave_to_owner()?;
        let outcomes = outcomes?;
        let count = |kind| outcomes.iter().filter(|outcome| **outcome == kind).count() as u64;
        Ok(Reidentified {
            name: keyring.member().name.clone(),
            id: keyring.member().id,
            former_name: former.name,
            waiting: count(Handover::Waiting),
            in_doubt: count(Handover::InDoubt),
        })
    }
}

/// Notes in the ledger's open batch that the store is this identity's, and this run's.
pub(crate) fn claim(ledger: &mut Ledger, epoch: Epoch, context: Context<'_>) -> Result<()> {
    let me = ledger.view().me.clone();
    let owner = postroad_core::records::encode(&Owner { id: me.id, epoch });
    let note = Box::new(Management::Attach(OWNER.to_owned(), Some(owner)));
    ledger.decide(Proposal::Manage(User::new(User::ADMIN, &me.name)?, note), context);
    Ok(())
}

/// Rewrites what a former identity left in the store, unless that is done.
pub(crate) fn hand_over(store: &Store, keyring: &Keyring) -> Result<Vec<Handover>> {
    let (me, former, epoch) = (keyring.member(), keyring.former_members()?, rand::random());
    if former.is_empty() {
        return Ok(Vec::new());
    }
    let (now, wall) = Clock::recover(store)?.stamp();
    let mut recovery: Recovery<(), (), ()> =
        Recovery::new(signing::peer(me), epoch, store.state()?)?;
    let owner = recovery.view().catalog.attachments.get(OWNER);
    let owner =
        owner.map(|owner| postroad_core::records::decode::<Owner>(OWNER, owner)).transpose()?;
    if owner.as_ref().is_some_and(|owner| owner.id == me.id) {
        return Ok(Vec::new());
    }
    let mut waiting: Vec<Key> = Vec::new();
    store.entries(|key, _| {
        waiting.extend(matches!(key.queue, QueueId::Outgoing(_)).then_some(key));
        Ok(())
    })?;
    store.summaries(|group, summary| recovery.add(&group, &summary))?;
    let mut ledger = recovery.finish().ledger;
    let disk = Reads::new(store);
    let context = Context { now, wall, disk: &disk, keys: keyring, policy: &BuiltIn };
    let commit = |ledger: &mut Ledger| {
        ledger.finish(context);
        disk.check()?;
        let Some(commit) = ledger.overlay().seal() else { return Ok(()) };
        store.write(&commit.changes, commit.sync)?;
        disk.refresh();
        ledger.overlay().forget_through(commit.number);
        Result::Ok(())
    };

    let former: Vec<_> = former.iter().map(signing::peer).collect();
    let mut known: Vec<Document> =
        ledger.view().directory.documents().map(|known| known.document.clone()).collect();
    for signed in keyring.invited_with() {
        let document = Document::parse(&signed.document)?;
        known.push(document.clone());
        let verified = keyring.verify_document(document, signed.clone())?;
        ledger.decide(Proposal::Learn(Box::new(verified)), context);
    }
    // A directory record of the former identity that this store's last run did not write comes from
    // a clone, which may have sent the same messages.
    let rivals = known.into_iter().filter_map(|document| match document {
        Document::Member(record) if former.iter().any(|was| was.id == record.id) => {
            owner.as_ref().is_none_or(|owner| owner.epoch != record.epoch).then_some(record)
        }
        _ => None,
    });
    let shared_epochs = rivals.flat_map(|record| record.live_epochs).collect();
    let identity = FormerIdentity { former, shared_epochs };

    let mut outcomes = Vec::with_capacity(waiting.len());
    for key in waiting {
        outcomes.push(ledger.reidentify_message(key, &identity, context));
        if ledger.batch_bytes() >= BATCH_BYTES {
            commit(&mut ledger)?;
        }
    }
    ledger.reidentify_catalog(&identity);
    let deed = (identity.former.iter()).fold(Deed::new("computer_reidentify", ""), |deed, was| {
        deed.detail(format_args!("was {}", was.name))
    });
    ledger.decide(Proposal::Record(left_acts::offline(&me.name, deed)?), context);
    claim(&mut ledger, epoch, context)?;
    commit(&mut ledger)?;
    Ok(outcomes)
}
