//! What a new set-up changes, who may replace the current one, and the document that does so.

use std::collections::{BTreeMap, BTreeSet};

use postroad_model::{
    ApplyOptions, ComputerId, QueueName, Result, Setup, SetupAction, SetupChange, SetupGroup,
    SetupItem, SetupPlan, Timestamp, User, Warning, internal::Host, refuse,
};
use serde_json::json;

use super::{
    document::{Component, Issued},
    fields::{differences, listed},
    share::{Key, Share, fitting, key_of},
};
use crate::{
    View,
    state::directory::{MemberRecord, Unsigned},
};

/// How many earlier versions a set-up names. A holder that is further behind cannot tell whether
/// its own was lost.
const ANCESTRY: usize = 64;

/// The computers that each change concerns.
type Changes = BTreeMap<(Key, SetupAction, String), BTreeSet<String>>;

impl View {
    /// Says what applying a set-up would do. It has a higher version only if there is one to issue.
    pub fn plan_setup(
        &self,
        setup: &Setup,
        options: &ApplyOptions,
        reachable: &BTreeSet<ComputerId>,
    ) -> Result<SetupPlan> {
        setup.check()?;
        let earlier = self.readable_setup()?.map_or(&[][..], |it| &it.groups);
        let mut changes = self.changes_for_members(earlier, &setup.groups);
        changes.extend(self.changes_for_nobody(earlier, &setup.groups, &changes));
        if options.prune {
            self.add_kept_queues(&setup.groups, reachable, &mut changes);
        }
        let mut plan = SetupPlan::default();
        let is_reachable =
            |name: &str| self.member(name).is_ok_and(|it| reachable.contains(&it.id));
        let mut unasked = BTreeSet::new();
        for ((key, action, detail), computers) in changes {
            if let (Key::Queue(_), SetupAction::Remove) = (&key, action) {
                unasked.extend(computers.iter().filter(|name| !is_reachable(name)).cloned());
            }
            let mut change = SetupChange::new(action, key.item(), key.name(), detail);
            change.computers.extend(computers);
            plan.changes.push(change);
        }
        if plan.changes.is_empty() && json!(earlier) != json!(setup.groups) {
            let (name, detail) = ("list".into(), "no member's share changes today".into());
            plan.changes.push(SetupChange::new(
                SetupAction::Change,
                SetupItem::Group,
                name,
                detail,
            ));
        }
        plan.unasked.extend(unasked);
        let digests = BTreeSet::from_iter(setup.plugins().map(|plugin| plugin.sha256.clone()));
        plan.missing_plugins
            .extend(digests.into_iter().filter(|it| self.component_or_loaded(it).is_none()));
        plan.warnings = self.doubts_about(setup);
        let is_news = !plan.changes.is_empty() || options.reapply || !self.lost_setups().is_empty();
        plan.previous_version = self.setup_rank().0;
        plan.version = plan.previous_version + u64::from(is_news);
        Ok(plan)
    }

    /// Checks that a new version would overwrite nothing that the user has not seen.
    pub fn require_latest(&self, user: &User, setup: &Setup, options: &ApplyOptions) -> Result<()> {
        let (version, _) = self.setup_rank();
        let current = match self.setup() {
            Some(it) => format!("{} applied version {version} of the set-up at {}", it.by, it.at),
            None => "the cluster has no set-up".to_owned(),
        };
        let way_out =
            format!("export that and make your changes there, or overwrite version {version}");
        if let Some(planned) = options.planned_on.filter(|planned| *planned != version) {
            refuse!(
                SetupConflict,
                "{current}, after this was planned on version {planned}; plan it again"
            );
        }
        // Two versions may have had this number, and the file may come from the one that was lost.
        let is_ambiguous = |base: u64| self.lost_setups().keys().any(|lost| lost.0 == base);
        match (options.overwrite, setup.based_on) {
            (Some(named), _) if named == version => Ok(()),
            (Some(named), _) => {
                refuse!(
                    SetupConflict,
                    "{current}, so version {named} cannot be overwritten; {way_out}"
                )
            }
            (None, Some(base)) if base != version => {
                refuse!(SetupConflict, "{current}, and this is based on version {base}; {way_out}")
            }
            (None, Some(base)) if !is_ambiguous(base) => Ok(()),
            _ if self.setup().is_none_or(|it| it.by == *user) => Ok(()),
            _ if is_ambiguous(version) => refuse!(
                SetupConflict,
                "{current}, and another of that number was lost to it; merge the two, and overwrite version {version}"
            ),
            _ => refuse!(SetupConflict, "{current}, which this would replace unseen; {way_out}"),
        }
    }

    /// The next version, for the authority to sign.
    pub fn next_setup(
        &self,
        user: &User,
        (setup, options): (Setup, &ApplyOptions),
        components: BTreeMap<String, Component>,
        now: Timestamp,
    ) -> Result<Unsigned> {
        let rank = self.setup_rank();
        let mut ancestry = BTreeSet::from_iter(self.lost_setups().into_keys());
        if let Some(current) = self.setup() {
            ancestry.extend(current.ancestry.iter().chain([&rank]));
        }
        let mut prune = BTreeMap::<_, BTreeSet<_>>::new();
        for held in options.delete.iter().filter(|_| options.prune) {
            let computer = self.member(&held.computer)?.name.clone();
            prune.entry(key_of(&held.queue.parse()?)).or_default().insert(computer);
        }
        let forgotten = ancestry.len().saturating_sub(ANCESTRY);
        let issued = Issued {
            groups: setup.groups,
            components,
            prune,
            ancestry: ancestry.into_iter().skip(forgotten).collect(),
            by: user.clone(),
            at: now,
            origin: self.me.id,
            kinds: Default::default(),
        };
        Unsigned::new(&issued, (rank.0 + 1, now.as_micros()))
    }

    pub(crate) fn readable_setup(&self) -> Result<Option<&Issued>> {
        if self.setup().is_none() && self.setup_rank().0 > 0 {
            let me = &self.me.name;
            refuse!(UnsupportedVersion, "a later release wrote the set-up; upgrade {me}");
        }
        Ok(self.setup())
    }

    fn changes_for_members(&self, before: &[SetupGroup], after: &[SetupGroup]) -> Changes {
        let mut alike = BTreeMap::<_, Vec<&MemberRecord>>::new();
        for member in self.directory.members() {
            let groups = [before, after].map(|groups| fitting(groups, &member.name, &member.tags));
            alike.entry(groups).or_default().push(member);
        }
        let mut changes = Changes::new();
        for members in alike.values() {
            let [old, new] =
                [before, after].map(|it| Share::of(it, &members[0].name, &members[0].tags));
            for change in between(&old, &new) {
                changes.entry(change).or_default().extend(members.iter().map(|it| it.name.clone()));
            }
        }
        changes
    }

    /// Those to groups that have no member yet. They are paired by how they choose their computers.
    fn changes_for_nobody(
        &self,
        before: &[SetupGroup],
        after: &[SetupGroup],
        known: &Changes,
    ) -> Changes {
        let mut changes = Changes::new();
        for group in before.iter().chain(after).filter(|group| self.has_no_member(group)) {
            let [old, new] = [before, after].map(|groups| {
                Share::merging(groups.iter().filter(|other| other.computers == group.computers))
            });
            let news = between(&old, &new).filter(|change| !known.contains_key(change));
            changes.extend(news.map(|change| (change, BTreeSet::new())));
        }
        changes
    }

    /// The queues that left the set-up earlier. Only a reachable computer can say what they hold.
    fn add_kept_queues(
        &self,
        groups: &[SetupGroup],
        reachable: &BTreeSet<ComputerId>,
        changes: &mut Changes,
    ) {
        for member in reachable.iter().filter_map(|id| self.directory.get(*id)) {
            let kept = self.current_status(member.id).map(|it| it.kept).unwrap_or_default();
            if kept.is_empty() {
                continue;
            }
            let share = Share::of(groups, &member.name, &member.tags);
            let kept = kept.iter().filter_map(|name| Some(Key::Queue(key_of(&name.parse().ok()?))));
            for key in kept.filter(|key| !share.0.contains_key(key)) {
                let change = (key, SetupAction::Remove, String::new());
                changes.entry(change).or_default().insert(member.name.clone());
            }
        }
    }

    fn has_no_member(&self, group: &SetupGroup) -> bool {
        !self.directory.members().any(|member| group.fits(&member.name, &member.tags))
    }

    fn doubts_about(&self, setup: &Setup) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for group in setup.groups.iter().filter(|group| self.has_no_member(group)) {
            let chosen = Vec::from_iter(group.computers.iter().map(|it| it.to_string())).join(", ");
            let message =
                format!("no member fits {chosen}, so that group waits for one; check the spelling");
            warnings.push(Warning::new("empty_group", message));
        }
        let queues = setup.groups.iter().flat_map(|group| &group.queues);
        let topics = BTreeSet::from_iter(queues.flat_map(|it| &it.subscribe).map(|it| &it.topic));
        for topic in topics {
            let host = topic.parse().ok().and_then(|name: QueueName| name.locator().host());
            let is_known = match host {
                Some(Host::Name(name)) => self.directory.named(&name).next().is_some(),
                host => host == Some(Host::Local),
            };
            if !is_known {
                let message = format!(
                    "no member has the name in {topic}, so nothing subscribes to it yet; check the spelling"
                );
                warnings.push(Warning::new("unknown_computer", message));
            }
        }
        warnings
    }
}

fn between<'a>(
    Share(before): &'a Share,
    Share(after): &'a Share,
) -> impl Iterator<Item = (Key, SetupAction, String)> + 'a {
    BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(move |key| {
        let (action, detail) = match [before, after].map(|it| it.get(key).map(|want| want.fields()))
        {
            [None, Some(new)] => (SetupAction::Add, listed(&new)),
            [Some(old), Some(new)] if old != new => (SetupAction::Change, differences(&old, &new)),
            [Some(_), None] => (SetupAction::Remove, String::new()),
            _ => return None,
        };
        Some((key.clone(), action, detail))
    })
}
