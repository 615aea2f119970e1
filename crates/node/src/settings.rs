use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use postroad_core::cluster::Location;
use postroad_model::{Result, error, internal::check_computer_name, refuse};
use postroad_transport::Member;

use crate::{Keyring, Start, Tracing, plugins};

const LARGEST_LINK_COST: u32 = 999_999;

/// The most connections that are taken over the network.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimits {
    /// For those that have yet to prove who they are.
    pub strangers: usize,
    pub clients: usize,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self { strangers: 1024, clients: 8192 }
    }
}

/// How to run a computer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub data: PathBuf,
    /// Defaults to the stored name, the invite's, or the machine's host name.
    pub name: Option<String>,
    pub start: Start,
    pub listen: SocketAddr,
    /// Where others dial this computer, as `host:port`. Defaults to where it listens.
    pub advertise: Vec<String>,
    pub site: String,
    pub via: Vec<String>,
    pub links: BTreeMap<String, u32>,
    /// With fewer bytes than this free on the disk, no new message is taken.
    pub disk_floor: u64,
    pub limits: ConnectionLimits,
    /// Where spans go, if anywhere.
    pub tracing: Option<Tracing>,
    /// Those that the configuration file names.
    pub plugins: Vec<postroad_plugin::Prepared>,
}

impl Settings {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            name: None,
            start: Start::Resume,
            listen: (Ipv4Addr::LOCALHOST, 7801).into(),
            advertise: Vec::new(),
            site: "default".into(),
            via: Vec::new(),
            links: BTreeMap::new(),
            disk_floor: 256 << 20,
            limits: ConnectionLimits::default(),
            tracing: None,
            plugins: Vec::new(),
        }
    }

    /// Finds what would keep the computer from starting, and changes nothing.
    pub fn check(&self) -> Result<()> {
        self.check_values()?;
        for plugin in &self.plugins {
            plugins::start_configured(plugin, self.name.as_deref().unwrap_or_default())?;
        }
        self.check_role(&Keyring::check(
            &self.data,
            self.name.as_deref(),
            &self.start(),
            self.listen,
        )?)
    }

    /// Whoever goes via a router means to join its cluster, not to found another.
    pub(crate) fn start(&self) -> Start {
        match self.start {
            Start::Resume if !self.via.is_empty() => Start::ResumeVia,
            _ => self.start.clone(),
        }
    }

    pub(crate) fn check_role(&self, member: &Member) -> Result<()> {
        if !member.router && !self.links.is_empty() {
            refuse!(
                InvalidConfiguration,
                "{} is not a router, so it cannot have links; use --via, or invite it with --router",
                member.name
            );
        }
        Ok(())
    }

    pub(crate) fn check_values(&self) -> Result<()> {
        self.tracing.iter().try_for_each(Tracing::check)?;
        check_computer_name(&self.site).map_err(|_| {
            error!(
                InvalidConfiguration,
                "{:?} is not a site's name; use letters, digits, '-', '_' and '.'", self.site
            )
        })?;
        self.via
            .iter()
            .chain(self.links.keys())
            .try_for_each(|router| check_computer_name(router))?;
        if let Some((router, cost)) =
            self.links.iter().find(|(_, cost)| !(1..=LARGEST_LINK_COST).contains(cost))
        {
            refuse!(
                InvalidConfiguration,
                "the link to {router} costs {cost}; give it a cost from 1 to {LARGEST_LINK_COST}"
            );
        }
        let dialable = |address: &&String| {
            let usable_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port != 0);
            address
                .rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && usable_port(port))
        };
        if let Some(address) = self.advertise.iter().find(|address| !dialable(address)) {
            refuse!(
                InvalidConfiguration,
                "{address:?} cannot be advertised; write HOST:PORT, as in hq.example.com:7801"
            );
        }
        Ok(())
    }

    /// Where the computer stands, once it is listening at `bound`.
    pub(crate) fn location(&self, bound: SocketAddr) -> Location {
        let addresses = match self.advertise.as_slice() {
            [] if bound.ip().is_unspecified() => {
                vec![format!(
                    "{}:{}",
                    rustix::system::uname().nodename().to_string_lossy(),
                    bound.port()
                )]
            }
            [] => vec![bound.to_string()],
            advertised => advertised.to_vec(),
        };
        Location {
            site: self.site.to_ascii_lowercase(),
            addresses,
            via: self.via.iter().map(|router| router.to_ascii_lowercase()).collect(),
            link_costs: self
                .links
                .iter()
                .map(|(router, cost)| (router.to_ascii_lowercase(), *cost))
                .collect(),
        }
    }
}
