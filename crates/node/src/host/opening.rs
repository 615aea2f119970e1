//! Opening what a data directory holds: a lone computer's store, or a replica, which may first have
//! to join.

use std::sync::Arc;

use postroad_model::Result;
use postroad_replica::{
    Found, Invitation, Relayed, Replica, SharedStore, Site, for_replica, is_damage,
};
use postroad_transport::UdpEndpoint;
use tokio::{runtime::Handle, sync::mpsc};

use crate::{DataDirectory, Keyring, Settings, advertised::Bound, clock::Clock};

pub(super) struct Opening<'a> {
    pub(super) settings: &'a Settings,
    pub(super) directory: &'a DataDirectory,
    pub(super) keyring: &'a Keyring,
    pub(super) endpoint: &'a UdpEndpoint,
    pub(super) bound: Bound,
    pub(super) relayed: mpsc::UnboundedSender<Relayed>,
}

type Opened = (Site, Option<Replica>);

impl Opening<'_> {
    /// With the invite of a replica, one that is wiped, damaged or removed joins again under a new
    /// id. It blocks, and needs a runtime.
    pub(super) fn open(&self) -> Result<Opened> {
        let Some(invitation) = self.settings.start.invitation() else { return self.resume() };
        if Keyring::stored(self.directory.path())?.is_none() {
            return self.join(&invitation);
        }
        let resumed = self.resume().and_then(|(site, replica)| {
            if let Some(replica) = &replica
                && let Err(error) = replica.await_first_contact()
            {
                let error = replica.condemn_if_damaged(error);
                replica.stop();
                return Err(error);
            }
            Ok((site, replica))
        });
        match resumed {
            Err(error) if is_damage(&error) => {
                let cause = error.cause();
                tracing::warn!("{cause}; it joins again, and gets a new copy of the store");
                self.join(&invitation).map_err(|it| it.prefixed(format_args!("{cause}, and ")))
            }
            // The computer was recovered, unless it is the invite that is out of date.
            Ok((site, Some(replica)))
                if !replica.is_in_group_of(&invitation) && !replica.has_majority() =>
            {
                replica.stop();
                drop((site, replica));
                self.join(&invitation).or_else(|error| {
                    tracing::warn!("this replica stays as it is: {error}");
                    self.resume()
                })
            }
            resumed => resumed,
        }
    }

    fn resume(&self) -> Result<Opened> {
        let (data, settings) = (self.directory.path(), self.settings);
        self.directory.begin_writing();
        let (store, files) =
            match Found::open(data, &settings.replica, || self.directory.open_store())? {
                Found::Lone(store) => (store, None),
                Found::Replica(store, files) => (store, Some(*files)),
            };
        if files.is_some() {
            // The host reads these next. Damage must show here, where the replica can join again.
            store.state().and_then(|_| Clock::recover(&store)).map_err(for_replica)?;
        }
        let site = Site {
            data: data.to_owned(),
            store: Arc::new(SharedStore::new(store)),
            tls: self.keyring.tls().clone(),
            endpoint: self.endpoint.clone(),
            addresses: settings.location(self.bound).addresses,
            common: settings.common(self.keyring.joined_as().is_some(), self.bound),
            disk_floor: settings.disk_floor,
            settings: settings.replica,
        };
        let start = |files| Replica::start(site.clone(), files, self.relayed.clone());
        files.map(start).transpose().map(|replica| (site, replica))
    }

    fn join(&self, invitation: &Invitation) -> Result<Opened> {
        let addresses = self.settings.location(self.bound).addresses;
        let joining =
            postroad_replica::join(invitation, (self.keyring.tls(), self.endpoint), &addresses);
        let admission = Handle::current().block_on(joining)?;
        self.directory.begin_writing();
        admission.save(self.directory.path())?;
        self.keyring.save(self.directory)?;
        self.resume()
    }
}
