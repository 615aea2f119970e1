//! Today's set-up, for an administrator to edit.

use postroad_model::{
    ComputerOptions, ComputerProperties, Permission, Principal, QueueOptions, QueueProperties,
    Result, RightsChange, Setup, SetupGroup, SetupPlugin, SetupQueue, SetupRights,
    SetupSubscription, SetupTopic, SetupUser, User, internal::Host,
};

use super::{
    actual::changes_from,
    share::{short, with_host},
};
use crate::{
    View,
    records::{PLUGIN_PREFIX, QueueRecord},
    state::access,
};

impl View {
    /// If none was ever applied, it has one group with what this computer has.
    pub fn export_setup(&self) -> Result<Setup> {
        let mut setup = match self.readable_setup()? {
            Some(issued) => Setup::new(issued.groups.clone()),
            None => Setup::new([self.own_group()?]),
        };
        setup.based_on = Some(self.setup_rank().0);
        Ok(setup)
    }

    fn own_group(&self) -> Result<SetupGroup> {
        let (catalog, mut group) = (&self.catalog, SetupGroup::new([self.me.name.parse()?]));
        group.settings =
            ComputerOptions::between(&ComputerProperties::default(), &catalog.computer.properties);
        group.rights =
            self.rights_beyond(&access::of_new_computer(&self.me.name), self.permissions(None));
        group
            .users
            .extend(catalog.users.keys().filter(|it| *it != User::ADMIN).map(SetupUser::new));
        let name = |queue: &QueueRecord| short(&with_host(&self.path(queue), Host::Local));
        for record in catalog.queues() {
            let options = QueueOptions::between(&QueueProperties::default(), &record.properties);
            let rights = self.rights_beyond(&self.new_queues_permissions(), &record.permissions);
            if record.topic.is_some() {
                let mut topic = SetupTopic::new(name(record), options);
                topic.rights = rights;
                group.topics.push(topic);
                continue;
            }
            let (mut queue, path) = (SetupQueue::new(name(record), options), self.path(record));
            queue.rights = rights;
            queue.subscribe.extend(catalog.topics().filter_map(|topic| {
                let options = catalog.subscriber(topic.number, &path)?.options.clone();
                Some(SetupSubscription::new(name(topic), options))
            }));
            group.queues.push(queue);
        }
        group.plugins.extend(self.attached(PLUGIN_PREFIX).filter_map(|(name, _)| {
            let (options, file) = self.loaded_plugin(name)?;
            Some(SetupPlugin::new(name, SetupPlugin::digest(&file), options))
        }));
        Ok(group)
    }

    fn rights_beyond(&self, usual: &[Permission], actual: &[Permission]) -> SetupRights {
        let mut rights = SetupRights::default();
        for ((principal, right), change) in changes_from(usual, actual) {
            let list = match change {
                RightsChange::Grant => &mut rights.grant,
                RightsChange::Deny => &mut rights.deny,
                RightsChange::Revoke => &mut rights.revoke,
            };
            let name = match &principal {
                Principal::User(user) if *user.computer() == *self.me.name => user.name().into(),
                _ => principal.to_string(),
            };
            list.entry(name).or_default().push(right);
        }
        rights
    }
}
