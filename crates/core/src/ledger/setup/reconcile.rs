//! Bringing the computer into line with its share, and working out its status.

use std::{collections::BTreeMap, sync::Arc};

use postroad_model::{SetupPlugin, SetupState};

use super::things::Removal;
use crate::{
    View,
    audit::{Caller, Deed},
    ledger::{decider::Decider, parts::following::Touched},
    setup::{
        APPLIED, Applied, Issued, Key, PLUGIN_JOBS, PluginJob, Share, Status, Want, differences,
    },
};

/// A status names this many failures or changes by hand, and counts the rest.
const NAMED: usize = 8;
const SENTENCE_CHARACTERS: usize = 300;
/// Any further kept queues are named once these have been pruned.
const NAMED_QUEUES: usize = 100;

/// One pass over the computer's duties.
struct Pass<'a> {
    setup: &'a Issued,
    /// Whether this version has not been applied before.
    is_new: bool,
    applied: Applied,
    failures: BTreeMap<Key, String>,
    jobs: BTreeMap<String, PluginJob>,
    done: Vec<String>,
    drift: Vec<String>,
    kept: Vec<String>,
}

impl Decider<'_> {
    pub(super) fn reconcile(&mut self) {
        let view = self.view().clone();
        let (rank, mut applied) = (view.setup_rank(), view.applied());
        let setup = match view.readable_setup() {
            Ok(Some(setup)) => setup,
            Ok(None) => return,
            Err(error) => {
                let (state, reason) = (SetupState::Failed, Some(error.message().to_owned()));
                let (drift, kept, lost) = Default::default();
                return self.set_status(Status { rank, state, reason, drift, kept, lost });
            }
        };
        let duties = self.duties(&view, setup);
        let is_new = applied.rank != rank || applied.tags != view.tags();
        let failures =
            std::mem::take(&mut applied.failures).into_iter().filter(|_| !is_new).collect();
        let jobs = view.plugin_jobs().into_iter().map(|job| (job.name.clone(), job)).collect();
        let (done, drift, kept) = Default::default();
        let mut pass = Pass { setup, is_new, applied, failures, jobs, done, drift, kept };
        if is_new {
            self.following.note_progress();
            self.adopt_loaded_components();
            self.drop_unneeded_components();
        }
        self.remove_leavers(&duties, &mut pass);
        duties.0.iter().for_each(|(key, want)| self.bring_about(key, want, &mut pass));
        pass.failures
            .retain(|key, _| duties.0.contains_key(key) || pass.applied.managed.contains(key));

        self.set_status(pass.status(rank));
        if is_new || !pass.done.is_empty() {
            self.audit_setup(setup, rank.0, &pass.done);
        }
        let Pass { applied, failures, jobs, .. } = pass;
        let (tags, failures) = (view.tags().to_vec(), failures.into_iter().collect());
        self.keep_json(APPLIED, Some(&Applied { rank, tags, failures, ..applied }));
        self.keep_jobs(jobs.into_values().collect());
    }

    fn audit_setup(&mut self, setup: &Issued, version: u64, done: &[String]) {
        let deed = Deed::new("setup_apply", "").detail(format_args!("version {version}"));
        self.record(Caller::from(setup.by.clone()).does(deed.detail(done.join(", "))));
    }

    fn duties(&mut self, view: &View, setup: &Issued) -> Arc<Share> {
        self.following.duties(view).unwrap_or_else(|| {
            let me = (&*view.me.name, view.tags());
            let duties = Arc::new(Share::of_duties(&setup.groups, me, view.directory.members()));
            self.following.set_duties(view, duties.clone());
            duties
        })
    }

    fn remove_leavers(&mut self, Share(duties): &Share, pass: &mut Pass<'_>) {
        let leavers = pass.applied.managed.iter().rev().filter(|key| !duties.contains_key(key));
        for key in Vec::from_iter(leavers.cloned()) {
            let removal = match &key {
                Key::Plugin(name) if pass.is_new => {
                    pass.add_job(name, None);
                    continue;
                }
                Key::Plugin(_) => continue,
                // A queue that has been emptied since stays until the next version, as it may be
                // in use.
                Key::Queue(name) if !pass.is_new => match self.view().declared_queue(name) {
                    Some(_) => Ok(Removal::Kept),
                    None => Ok(Removal::Absent),
                },
                _ => self.remove_thing(&key, pass.setup),
            };
            match removal {
                Ok(Removal::Kept) => pass.kept.insert(0, key.name()),
                Ok(removal) => {
                    pass.done.extend((removal == Removal::Done).then(|| format!("remove {key}")));
                    pass.applied.managed.remove(&key);
                }
                Err(error) => drop(pass.failures.insert(key, error.message().to_owned())),
            }
        }
    }

    fn bring_about(&mut self, key: &Key, want: &Want, pass: &mut Pass<'_>) {
        let (wanted, actual) = self.view().compare(key, want);
        let has_job = matches!(key, Key::Plugin(name) if pass.jobs.contains_key(name));
        let is_right = actual.as_ref() == Some(&wanted) && !has_job;
        let is_settled = pass.applied.managed.contains(key) && !pass.failures.contains_key(key);
        match want {
            _ if is_right => drop(pass.failures.remove(key)),
            Want::Plugin(plugin) if pass.is_new => pass.add_job(&plugin.name, Some(plugin)),
            Want::Plugin(_) if has_job || !is_settled => {}
            _ if is_settled && !pass.is_new => pass.drift.push(match actual {
                // Viewers see the drift, and a plugin's settings are for administrators.
                Some(_) if matches!(want, Want::Plugin(_)) => format!("{key} was changed"),
                Some(actual) => format!("{key} was changed ({})", differences(&wanted, &actual)),
                None => format!("{key} was removed"),
            }),
            _ => {
                if let Err(error) = self.make_thing(key, want) {
                    pass.failures.insert(key.clone(), error.message().to_owned());
                    return;
                }
                pass.failures.remove(key);
                pass.done
                    .push(format!("{} {key}", if actual.is_some() { "change" } else { "add" }));
            }
        }
        pass.applied.managed.insert(key.clone());
    }

    /// A job that a later version has replaced counts for nothing.
    pub(super) fn finish_plugin_job(&mut self, done: &PluginJob, failure: Option<String>) {
        let mut jobs = self.view().plugin_jobs();
        let is_it = |job: &PluginJob| job.name == done.name && job.plugin == done.plugin;
        let Some(at) = jobs.iter().position(is_it) else { return };
        jobs.remove(at);
        self.keep_jobs(jobs);
        self.following.note_progress();
        self.set_plugin_failure(done, failure);
    }

    pub(super) fn set_plugin_failure(&mut self, job: &PluginJob, failure: Option<String>) {
        let (mut applied, key) = (self.view().applied(), Key::Plugin(job.name.clone()));
        applied.failures.retain(|(failed, _)| *failed != key);
        match failure {
            Some(reason) => applied.failures.push((key, reason)),
            None if job.plugin.is_none() => drop(applied.managed.remove(&key)),
            None => {}
        }
        self.keep_json(APPLIED, Some(&applied));
        self.following.touch(Touched::Catalog);
    }

    pub(super) fn keep_jobs(&mut self, jobs: Vec<PluginJob>) {
        self.keep_json(PLUGIN_JOBS, Some(&jobs).filter(|jobs| !jobs.is_empty()));
    }
}

impl Pass<'_> {
    fn add_job(&mut self, name: &str, plugin: Option<&SetupPlugin>) {
        let judges = |it: &SetupPlugin| {
            !it.options.shadow
                && self.setup.components.get(&it.sha256).is_some_and(|it| it.judges_arrivals)
        };
        let (name, holds_arrivals) = (name.to_owned(), plugin.is_some_and(judges));
        self.done
            .push(format!("{} plugin {name}", if plugin.is_some() { "load" } else { "unload" }));
        self.jobs.insert(name.clone(), PluginJob { name, plugin: plugin.cloned(), holds_arrivals });
    }

    fn status(&self, rank: postroad_protocol::Rank) -> Status {
        let failures = self.failures.iter().map(|(key, why)| format!("{key}: {why}"));
        let waits = self.jobs.keys().map(|name| format!("plugin {name} is not ready yet"));
        let kept = self.kept.iter().map(|name| {
            format!("queue {name} has left the set-up, and was kept for its messages; prune it")
        });
        let (state, reasons): (_, Vec<_>) = if !self.failures.is_empty() {
            (SetupState::Failed, failures.chain(kept).collect())
        } else if !self.jobs.is_empty() {
            (SetupState::Pending, waits.collect())
        } else {
            (SetupState::Applied, kept.collect())
        };
        Status {
            rank,
            state,
            reason: (!reasons.is_empty()).then(|| first_few(&reasons).join(". ")),
            drift: first_few(&self.drift),
            kept: self.kept.iter().take(NAMED_QUEUES).cloned().collect(),
            lost: self.applied.lost.clone(),
        }
    }
}

fn first_few(all: &[String]) -> Vec<String> {
    let named = all.iter().take(NAMED).map(|it| it.chars().take(SENTENCE_CHARACTERS).collect());
    named.chain((all.len() > NAMED).then(|| format!("and {} more", all.len() - NAMED))).collect()
}
