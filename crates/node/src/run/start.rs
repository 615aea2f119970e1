//! Wires a run together. This is the one place that sees all of its parts.

use std::sync::Arc;

use postroad_core::{
    Computer, Machines, View,
    cluster::{MemberRecord, Topology},
    pipeline::CommitLog,
};
use postroad_model::{Result, Warning, error};
use postroad_protocol::Epoch;
use postroad_store::Store;
use postroad_transport::Line;
use tokio::sync::{mpsc, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Run,
    actors::{ComputerActor, Dispatcher, OutgoingHandles, Queues},
    ending::Ending,
    entrance,
    handles::{
        Changes, ComputerMessage, Latest, Loader, Mailboxes, RunFailure, StorePages, Writer,
    },
    health::HealthCheck,
    holders::Holders,
    import::Importer,
    link::{Components, Linker, Links, exchange_starts},
    metrics::Metrics,
    policy::Policies,
    recover::recover,
    routing::Departures,
    session::{
        Applicants, AuditCalls, Calls, CertificateCalls, ClusterCalls, ComputerCalls,
        Conversations, PluginCalls, QueueCalls, ReplyHandles, RequestHandles, Sessions, TraceCalls,
        UserCalls, do_holders_duties, follow_setup,
    },
    tunnel::Tunnels,
    writer::WriterThread,
};
use crate::{
    Sampler, Wake,
    clock::wall_time,
    host::{Host, farewell},
    maintenance::left_acts,
    plugins::Asker,
    replication::Presence,
    tasks::Tasks,
};

impl Run {
    /// Recovers a run from the host's store, once the last has ended, and returns when it takes
    /// connections. Cancelling it aborts the run.
    pub(crate) async fn start<L: CommitLog + Send + 'static>(
        host: &Arc<Host>,
        epoch: Epoch,
        log: impl FnOnce(Arc<Store>, Wake) -> Result<L>,
    ) -> Result<Self> {
        let permit = host.admit_run().await?;
        // The last run may have ended between revoking a user's tokens and telling the console.
        host.console.shut_out_everyone();
        let (store, started_at, reading) = (host.store.get()?, wall_time(), host.clone());
        let recovering = tokio::task::spawn_blocking(move || (recover(&reading, epoch), permit));
        let (recovered, permit) = recovering
            .await
            .map_err(|cause| error!(Storage, "cannot recover the store: {cause}"))?;
        let (Machines { ledger, queues, outgoing }, plugins) = recovered?;
        let (writer, inbox) = Writer::new();
        let log = log(store.clone(), writer.waker())?;

        let view = ledger.view().clone();
        let live_epochs = ledger.live_epochs();
        let record =
            MemberRecord { epoch, started_at, live_epochs, ..host.keyring().blank_record() };
        let earlier =
            view.directory.get(record.id).filter(|_| host.keyring().joined_as().is_some());
        let mut location = host.settings.location_after(earlier, host.bound);
        let (own_addresses, presence) =
            (location.addresses.clone(), host.replication.presence.borrow().clone());
        location.addresses = presence.addresses.unwrap_or(location.addresses);
        let record = MemberRecord { tenure: presence.tenure, ..record };
        let mut computer = Computer::new(record, location, view.clone());
        computer.set_metered(host.settings.metered);
        let addresses_to_tell = computer.addresses_to_tell();
        let view = watch::Sender::new(view);
        let topology = watch::Sender::new(Arc::new(computer.topology().clone()));
        let tasks = Tasks::default();
        let failure = RunFailure::new(tasks.clone());
        let (clock, links, totals) =
            (host.clock.clone(), Arc::<Links>::default(), Default::default());
        let asker =
            Arc::new(Asker::new(plugins.into(), clock.clone(), ledger.plugin_state().clone()));
        let wiring = Wiring {
            host,
            epoch,
            loader: Arc::new(Loader::new(store.clone(), tasks.clone(), failure.clone())),
            departures: Arc::new(Departures {
                asker: asker.clone(),
                clock,
                links: links.clone(),
                totals,
            }),
            asker,
            views: Latest::of(&view),
            changes: Changes::default(),
            topologies: Latest::of(&topology),
            mailboxes: Arc::default(),
            links,
            actors: TaskTracker::new(),
            presence: Latest::of(&host.replication.presence),
            store,
            tasks,
            failure,
            writer,
        };

        let (new_links, links) = mpsc::unbounded_channel();
        let (linker, tunnels) = (wiring.linker(new_links), wiring.tunnels());
        let (dispatcher, run) = (wiring.dispatcher(view), wiring.run());
        let sessions = wiring.sessions(&dispatcher.queues, &tunnels, &run.health);
        dispatcher.start(wiring.computer_actor(&linker, topology), computer, queues, outgoing);

        let writer_thread = TaskTracker::new();
        let started = wiring.writer_thread(dispatcher).start(ledger, log, inbox, &writer_thread);
        let (ending, ended) = (wiring.ending(writer_thread, permit), run.ended.clone());
        tokio::spawn(async move {
            let _ended = ended.drop_guard();
            ending.run().await;
        });
        started?;

        wiring.first_record().await?;
        wiring.record_offline_acts().await?;
        wiring.warn_of_unknown_routers();
        wiring.follow_replicas(own_addresses);
        let (tasks, arrivals) = (wiring.tasks, host.arrivals.receive());
        tasks.spawn(entrance::serve_tunnels(links, tunnels, sessions.clone(), tasks.clone()));
        let calls = sessions.conversations.requests.calls.clone();
        follow_setup(&calls, &tasks);
        let handles = (wiring.links, wiring.mailboxes);
        tasks.spawn(linker.components.clone().keep_asking(
            wiring.topologies,
            handles,
            tasks.clone(),
        ));
        tasks.spawn(do_holders_duties(calls, host.directory.clone()));
        tasks.spawn(exchange_starts(linker.clone(), addresses_to_tell));
        tasks.spawn(entrance::serve_arrivals(arrivals, sessions, linker, tasks.clone()));
        Ok(run)
    }
}

/// The handles that more than one part gets. It lasts only while the run starts.
struct Wiring<'a> {
    host: &'a Host,
    epoch: Epoch,
    store: Arc<Store>,
    presence: Latest<Presence>,
    tasks: Tasks,
    failure: RunFailure,
    writer: Writer,
    views: Latest<View>,
    changes: Changes,
    topologies: Latest<Arc<Topology>>,
    mailboxes: Arc<Mailboxes>,
    actors: TaskTracker,
    links: Arc<Links>,
    loader: Arc<Loader>,
    asker: Arc<Asker>,
    departures: Arc<Departures>,
}

impl Wiring<'_> {
    fn linker(&self, new_links: mpsc::UnboundedSender<Line>) -> Arc<Linker> {
        Arc::new(Linker {
            epoch: self.epoch,
            presence: self.presence.clone(),
            clock: self.host.clock.clone(),
            terms: self.host.settings.link_terms(),
            keyring: self.host.keyring(),
            endpoint: self.host.endpoint.clone(),
            views: self.views.clone(),
            changes: self.changes.clone(),
            writer: self.writer.clone(),
            mailboxes: self.mailboxes.clone(),
            links: self.links.clone(),
            tasks: self.tasks.clone(),
            asker: self.asker.clone(),
            components: Arc::new(Components::new(self.views.clone(), self.writer.clone())),
            new_links,
        })
    }

    fn tunnels(&self) -> Arc<Tunnels> {
        Arc::new(Tunnels {
            keyring: self.host.keyring(),
            views: self.views.clone(),
            topologies: self.topologies.clone(),
            mailboxes: self.mailboxes.clone(),
            links: self.links.clone(),
            tasks: self.tasks.clone(),
            stalled: Default::default(),
        })
    }

    fn computer_actor(
        &self,
        linker: &Arc<Linker>,
        topology: watch::Sender<Arc<Topology>>,
    ) -> ComputerActor {
        ComputerActor {
            clock: self.host.clock.clone(),
            keyring: self.host.keyring(),
            status: self.host.status.clone(),
            views: self.views.clone(),
            topology,
            writer: self.writer.clone(),
            mailboxes: self.mailboxes.clone(),
            linker: linker.clone(),
            tasks: self.tasks.clone(),
            failure: self.failure.clone(),
            _alive: self.actors.token(),
        }
    }

    fn dispatcher(&self, view: watch::Sender<View>) -> Dispatcher {
        let pages = Arc::new(StorePages::new(self.store.clone(), self.failure.clone()));
        let queues = Queues {
            pages: pages.clone(),
            clock: self.host.clock.clone(),
            views: self.views.clone(),
            writer: self.writer.clone(),
            mailboxes: self.mailboxes.clone(),
            actors: self.actors.clone(),
        };
        let outgoing = OutgoingHandles {
            pages,
            clock: self.host.clock.clone(),
            keyring: self.host.keyring(),
            views: self.views.clone(),
            topologies: self.topologies.clone(),
            departures: self.departures.clone(),
            writer: self.writer.clone(),
            mailboxes: self.mailboxes.clone(),
            links: self.links.clone(),
            loader: self.loader.clone(),
            tasks: self.tasks.clone(),
        };
        let (queues, outgoing) = (Arc::new(queues), Arc::new(outgoing));
        Dispatcher { epoch: self.epoch, view, changes: self.changes.clone(), queues, outgoing }
    }

    fn writer_thread(&self, dispatcher: Dispatcher) -> WriterThread {
        let tracing = self.host.settings.tracing.as_ref();
        let sampler = tracing.map_or(Sampler::PARENT_ONLY, |set| set.sampler);
        WriterThread {
            store: self.store.clone(),
            clock: self.host.clock.clone(),
            keyring: self.host.keyring(),
            status: self.host.status.clone(),
            telemetry: self.host.telemetry.clone(),
            disk_floor: self.host.settings.disk_floor,
            presence: self.presence.clone(),
            policies: Policies { plugins: self.asker.plugins.clone(), sampler },
            asker: self.asker.clone(),
            writer: self.writer.clone(),
            tasks: self.tasks.clone(),
            mailboxes: self.mailboxes.clone(),
            failure: self.failure.clone(),
            dispatcher,
        }
    }

    fn sessions(
        &self,
        queues: &Arc<Queues>,
        tunnels: &Arc<Tunnels>,
        health: &Arc<HealthCheck>,
    ) -> Arc<Sessions> {
        let calls = Arc::new(self.calls(queues, tunnels, health));
        let conversations = Conversations {
            views: self.views.clone(),
            changes: self.changes.clone(),
            writer: self.writer.clone(),
            tasks: self.tasks.clone(),
            asker: self.asker.clone(),
            begun: Default::default(),
            resources: Default::default(),
            requests: RequestHandles {
                queues: queues.clone(),
                calls: calls.clone(),
                tasks: self.tasks.clone(),
            },
            replies: ReplyHandles {
                clock: self.host.clock.clone(),
                keyring: self.host.keyring(),
                loader: self.loader.clone(),
            },
        };
        Arc::new(Sessions {
            views: self.views.clone(),
            replication: self.host.replication.clone(),
            budgets: Default::default(),
            tunnels: tunnels.clone(),
            conversations,
            applicants: Applicants::new(calls),
        })
    }

    fn calls(
        &self,
        queues: &Arc<Queues>,
        tunnels: &Arc<Tunnels>,
        health: &Arc<HealthCheck>,
    ) -> Calls {
        Calls {
            last_seen: Default::default(),
            audit: AuditCalls {
                clock: self.host.clock.clone(),
                writer: self.writer.clone(),
                loader: self.loader.clone(),
            },
            queues: QueueCalls {
                clock: self.host.clock.clone(),
                mailboxes: self.mailboxes.clone(),
                queues: queues.clone(),
            },
            computer: ComputerCalls {
                status: self.host.status.clone(),
                health: health.clone(),
                views: self.views.clone(),
                topologies: self.topologies.clone(),
                links: self.links.clone(),
                loader: self.loader.clone(),
            },
            cluster: ClusterCalls {
                keyring: self.host.keyring(),
                views: self.views.clone(),
                writer: self.writer.clone(),
                changes: self.changes.clone(),
                clients: self.host.clients(),
                authority: Default::default(),
            },
            certificates: CertificateCalls {
                clock: self.host.clock.clone(),
                holders: Holders { topologies: self.topologies.clone(), tunnels: tunnels.clone() },
                rotating: Default::default(),
            },
            users: UserCalls {
                keyring: self.host.keyring(),
                clock: self.host.clock.clone(),
                console: self.host.console.clone(),
                views: self.views.clone(),
                writer: self.writer.clone(),
            },
            trace: TraceCalls {
                clock: self.host.clock.clone(),
                telemetry: self.host.telemetry.clone(),
                views: self.views.clone(),
                topologies: self.topologies.clone(),
                departures: self.departures.clone(),
                writer: self.writer.clone(),
                mailboxes: self.mailboxes.clone(),
                loader: self.loader.clone(),
            },
            plugins: PluginCalls {
                asker: self.asker.clone(),
                clock: self.host.clock.clone(),
                compiled: self.host.compiled.clone(),
                plugins: self.asker.plugins.clone(),
                writer: self.writer.clone(),
                mailboxes: self.mailboxes.clone(),
                tasks: self.tasks.clone(),
            },
            replication: self.host.replication.clone(),
            views: self.views.clone(),
        }
    }

    fn run(&self) -> Run {
        let health = HealthCheck {
            replication: self.host.replication.clone(),
            status: self.host.status.clone(),
            telemetry: self.host.telemetry.clone(),
            views: self.views.clone(),
            topologies: self.topologies.clone(),
            plugins: self.asker.plugins.clone(),
            writer: self.writer.clone(),
            mailboxes: self.mailboxes.clone(),
            tasks: self.tasks.clone(),
        };
        let metrics = Metrics {
            clock: self.host.clock.clone(),
            status: self.host.status.clone(),
            views: self.views.clone(),
            topologies: self.topologies.clone(),
            asker: self.asker.clone(),
            mailboxes: self.mailboxes.clone(),
            links: self.links.clone(),
        };
        Run {
            views: self.views.clone(),
            changes: self.changes.clone(),
            health: Arc::new(health),
            metrics,
            importer: Importer { writer: self.writer.clone(), loader: self.loader.clone() },
            tasks: self.tasks.clone(),
            writer: self.writer.clone(),
            failure: self.failure.clone(),
            ended: CancellationToken::new(),
        }
    }

    fn ending(
        &self,
        writer_thread: TaskTracker,
        permit: tokio::sync::OwnedSemaphorePermit,
    ) -> Ending {
        Ending {
            tasks: self.tasks.clone(),
            failure: self.failure.clone(),
            links: self.links.clone(),
            farewell: farewell(self.host.name()),
            writer: self.writer.clone(),
            writer_thread,
            mailboxes: self.mailboxes.clone(),
            actors: self.actors.clone(),
            _permit: permit,
        }
    }

    /// Waits until this run's record is stored, since routes and invites depend on it.
    async fn first_record(&self) -> Result<()> {
        let (id, mut topologies) = (self.host.keyring().member().id, self.topologies.subscribe());
        let stored = topologies.wait_for(|topology| {
            let record = topology.view.directory.get(id);
            topology.shut_out.is_some() || record.is_some_and(|record| record.epoch == self.epoch)
        });
        tokio::select! {
            _ = stored => Ok(()),
            error = self.failure.wait() => Err(error),
        }
    }

    async fn record_offline_acts(&self) -> Result<()> {
        let data = &self.host.settings.data;
        for act in left_acts::read(data) {
            self.writer.record(act).await?;
        }
        left_acts::remove(data);
        Ok(())
    }

    /// Keeps the computer's record true as replicas come and go.
    fn follow_replicas(&self, own_addresses: Vec<String>) {
        let (mut presences, mailboxes) = (self.presence.subscribe(), self.mailboxes.clone());
        self.tasks.spawn(async move {
            loop {
                let Presence { tenure, addresses, .. } = presences.borrow_and_update().clone();
                let addresses = addresses.unwrap_or_else(|| own_addresses.clone());
                mailboxes.tell_computer(ComputerMessage::Replicas(tenure, addresses));
                presences.changed().await.ok();
            }
        });
    }

    /// A mistyped router is not an error, as it may be one that has yet to join.
    fn warn_of_unknown_routers(&self) {
        let (view, settings) = (self.views.get(), &self.host.settings);
        for name in settings.via.iter().chain(settings.links.keys()) {
            match view.member(name) {
                Ok(member) if member.router => {}
                Ok(_) => self.host.status.report(Warning::new(
                    "not_a_router",
                    format!("{name} is not a router, so nothing can go through it; name a computer that was invited as one"),
                )),
                Err(_) => tracing::warn!("no router named {name} is known yet; check the name if it should be"),
            }
        }
    }
}
