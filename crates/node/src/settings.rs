use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use postroad_core::cluster::{Location, MemberRecord};
use postroad_model::{
    Result, error,
    internal::{Address, Scheme, check_computer_name},
    refuse,
};
use postroad_plugin::{Compiler, Component, LoadError};
use postroad_protocol::LinkTerms;

use crate::{
    Keyring, Start, Tracing,
    advertised::{self, Bound},
    plugins,
};

const LARGEST_LINK_COST: u32 = 999_999;
const DEFAULT_SITE: &str = "default";
const ELECTION_TIMEOUTS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(60)..=Duration::from_secs(60);
const SMALLEST_REPLICA_LOG: u64 = 1 << 20;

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
    /// Where to take links and clients over WebSocket too.
    pub websocket: Option<SocketAddr>,
    /// Where others dial this computer. Defaults to where it listens.
    pub advertise: Vec<Address>,
    pub site: String,
    pub via: Vec<String>,
    pub links: BTreeMap<String, u32>,
    /// Whether its links are paid by the byte.
    pub metered: bool,
    /// The most bits a second that each of its links carries, in either direction.
    pub link_rate: Option<u64>,
    /// With fewer bytes than this free on the disk, no new message is taken.
    pub disk_floor: u64,
    /// For when the computer has replicas.
    pub replica: postroad_replica::Settings,
    pub limits: ConnectionLimits,
    /// Where spans go, if anywhere.
    pub tracing: Option<Tracing>,
    /// Those that the configuration file names.
    pub plugins: Vec<postroad_plugin::Prepared>,
    /// A program other than `postroad` must choose [`Compiler::InProcess`] to take plugins.
    pub compiler: Compiler,
}

impl Settings {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            name: None,
            start: Start::Resume,
            listen: (Ipv4Addr::LOCALHOST, 7801).into(),
            websocket: None,
            advertise: Vec::new(),
            site: DEFAULT_SITE.into(),
            via: Vec::new(),
            links: BTreeMap::new(),
            metered: false,
            link_rate: None,
            disk_floor: 256 << 20,
            replica: postroad_replica::Settings::default(),
            limits: ConnectionLimits::default(),
            tracing: None,
            plugins: Vec::new(),
            compiler: Compiler::default(),
        }
    }

    /// The component for one of `plugins`, from the computer's cache if it is there. It blocks, and
    /// changes nothing.
    pub fn compile(&self, file: &[u8]) -> Result<Component, LoadError> {
        let keyring = Keyring::stored(&self.data).ok().flatten();
        let cached =
            keyring.and_then(|it| it.plugin_cache(&self.data)?.get(&Component::digest(file)));
        cached.map_or_else(|| self.compiler.compile(file, &|| false), Ok)
    }

    /// Finds what would keep the computer from starting, and changes nothing.
    pub fn check(&self) -> Result<()> {
        self.check_values()?;
        for plugin in &self.plugins {
            plugins::start_configured(plugin, self.name.as_deref().unwrap_or_default())?;
        }
        if let Some((_, name)) = self.start.ticket(&self.data, self.name.as_deref())? {
            return self.check_role(&name, false);
        }
        let member = Keyring::check(&self.data, self.name.as_deref(), &self.start(), self.listen)?;
        self.check_role(&member.name, member.router)
    }

    /// Whoever goes via a router means to join its cluster, not to found another.
    pub(crate) fn start(&self) -> Start {
        match self.start {
            Start::Resume if !self.via.is_empty() => Start::ResumeVia,
            _ => self.start.clone(),
        }
    }

    pub(crate) fn check_role(&self, name: &str, is_router: bool) -> Result<()> {
        if !is_router && !self.links.is_empty() {
            refuse!(
                InvalidConfiguration,
                "{name} is not a router, so it cannot have links; use --via, or invite it with --router"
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
        if let Some(rate) = self.link_rate.filter(|rate| *rate < LinkTerms::LOWEST_RATE) {
            refuse!(
                InvalidConfiguration,
                "a link cannot work at {rate} bit/s; give it a rate of at least {} bit/s",
                LinkTerms::LOWEST_RATE
            );
        }
        if !ELECTION_TIMEOUTS.contains(&self.replica.election_timeout) {
            refuse!(
                InvalidConfiguration,
                "replicas cannot work with an election timeout of {:?}; give one from 60ms to 60s",
                self.replica.election_timeout
            );
        }
        if self.replica.log_bytes < SMALLEST_REPLICA_LOG {
            refuse!(
                InvalidConfiguration,
                "a replica cannot work with a log of {} bytes; give it at least 1MiB",
                self.replica.log_bytes
            );
        }
        let url = self.advertise.iter().find(|address| address.scheme != Scheme::Udp);
        if let Some(url) = url.filter(|_| self.websocket.is_none()) {
            refuse!(
                InvalidConfiguration,
                "{url} is advertised, but nothing would answer there; give --websocket the TCP address to listen on"
            );
        }
        Ok(())
    }

    pub(crate) fn link_terms(&self) -> LinkTerms {
        LinkTerms { metered: self.metered, rate: self.link_rate }
    }

    /// Those that should be the same on every replica. A replica that joined and sets none of the
    /// first three keeps what the computer has.
    pub(crate) fn common(&self, has_joined: bool, bound: Bound) -> BTreeMap<String, String> {
        let Location { site, via, link_costs, .. } = self.location(bound);
        let place = [("site", site), ("via", via.join(" ")), ("link", format!("{link_costs:?}"))];
        let plugins = self.plugins.iter().map(|it| (&it.name, it.component.sha256(), &it.options));
        let others = [
            ("metered", self.metered.to_string()),
            ("link_rate", format!("{:?}", self.link_rate)),
            ("election_timeout", self.replica.election_timeout.as_millis().to_string()),
            (
                "plugin",
                String::from_utf8_lossy(&postroad_core::records::encode(&Vec::from_iter(plugins)))
                    .into(),
            ),
        ];
        let place = place.into_iter().filter(|_| !self.inherits_place(has_joined));
        place.chain(others).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn inherits_place(&self, has_joined: bool) -> bool {
        has_joined && self.site == DEFAULT_SITE && self.via.is_empty() && self.links.is_empty()
    }

    /// The same as `location`, for a machine that joined as a replica and so may keep the place in
    /// the computer's `record`.
    pub(crate) fn location_after(&self, record: Option<&MemberRecord>, bound: Bound) -> Location {
        let mut location = self.location(bound);
        if let Some(MemberRecord { site, via, link_costs, .. }) =
            record.filter(|_| self.inherits_place(true)).cloned()
        {
            location = Location { site, via, link_costs, ..location };
        }
        location
    }

    /// Where the computer stands, once it is listening at `bound`.
    pub(crate) fn location(&self, bound: Bound) -> Location {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let addresses = advertised::addresses(&self.advertise, bound, &machine);
        Location {
            site: self.site.to_ascii_lowercase(),
            addresses: addresses.iter().map(Address::to_string).collect(),
            via: self.via.iter().map(|router| router.to_ascii_lowercase()).collect(),
            link_costs: self
                .links
                .iter()
                .map(|(router, cost)| (router.to_ascii_lowercase(), *cost))
                .collect(),
        }
    }
}
