//! What a run reads from the store before anything of it starts.

use postroad_core::{
    Ledger, Machines, Recovery,
    cluster::{Document, Notary},
    ledger::{Context, Proposal},
    policy::BuiltIn,
};
use postroad_model::{Redirected, Result};
use postroad_protocol::Epoch;
use postroad_store::Store;
use tokio::sync::oneshot;

use super::handles::ReadTicket;
use crate::{host::Host, identity::signing, maintenance, plugins::Plugins, reads::Reads};

pub(super) type Recovered = Machines<ReadTicket, oneshot::Sender<u64>, oneshot::Sender<Redirected>>;

/// It blocks for as long as reading the catalog and compiling the plugins take.
pub(super) fn recover(host: &Host, epoch: Epoch) -> Result<(Recovered, Plugins)> {
    let store = &*host.store.get()?;
    host.clock.reload(store)?;
    let state = store.state()?;
    host.take_rotated_keys(&state)?;
    let keyring = host.keyring();
    let me = keyring.member();
    let (is_joining, skip) = (state.is_empty() && !me.founder, host.id_floor.skip(&state));
    let mut recovery = Recovery::new(signing::peer(me), epoch, state)?;
    if is_joining {
        recovery.randomize_message_ids();
    }
    let first_message = recovery.skip_ids(skip.messages, skip.lookups);
    store.summaries(|group, summary| recovery.add(&group, &summary))?;
    let mut machines = recovery.finish();
    begin_first_batch(&mut machines.ledger, host, store, epoch)?;
    let attachments = &machines.ledger.view().catalog.attachments;
    let plugins = Plugins::start(&me.name, &host.settings.plugins, attachments, &host.compiled)?;
    host.compiled.keep(plugins.describe().into_iter().map(|plugin| plugin.sha256));
    host.note_recovery(first_message)?;
    Ok((machines, plugins))
}

/// Notes this run, and the records that came with the invite, for the writer's first commit.
fn begin_first_batch(ledger: &mut Ledger, host: &Host, store: &Store, epoch: Epoch) -> Result<()> {
    let (keyring, disk, (now, wall)) = (&*host.keyring(), Reads::new(store), host.clock.stamp());
    let context = Context { now, wall, disk: &disk, keys: keyring, policy: &BuiltIn };
    maintenance::claim(ledger, epoch, context)?;
    for signed in keyring.invited_with() {
        let document = Document::parse(&signed.document)?;
        if ledger.view().directory.is_news(&document) {
            let verified = keyring.verify_document(document, signed.clone())?;
            ledger.decide(Proposal::Learn(Box::new(verified)), context);
        }
    }
    Ok(())
}
