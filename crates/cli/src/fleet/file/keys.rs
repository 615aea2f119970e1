//! The tables of the file, and their keys.

use std::mem::take;

use postroad_client::Uuid;
use postroad_model::{
    ComputerOptions, OrderedBy, Pattern, PluginOptions, Privacy, QueueName, QueueOptions,
    QueueProperties, Result, Setup, SetupGroup, SetupPlugin, SetupQueue, SetupSubscription,
    SetupTopic, SetupUser, SubscriberOptions, error,
};
use serde_json::json;

use super::{
    forms::{
        ByName, Computers, Count, Form, List, Name, OrNone, Parsed, PluginSettings, Rights, Size,
        Span, Switch, Text, Whole, Word,
    },
    node::{Node, PluginSource},
    table::{Key, Table, place_of},
};
use crate::plugin::{read_component, usual_name};

/// A key for a field. One with a `?` is for a field that is an `Option`.
macro_rules! field {
    ($name:ident: $form:ty => $($field:ident).+, $about:literal) => {
        Key::<Self> {
            name: stringify!($name),
            about: $about,
            read: |it, node| <$form as Form>::read(node).map(|value| it.$($field).+ = value),
            write: |it| Some(<$form as Form>::write(&it.$($field).+)),
            schema: <$form as Form>::schema,
            clear: None,
        }
    };
    ($name:ident?: $form:ty => $($field:ident).+, $about:literal) => {
        Key::<Self> {
            name: stringify!($name),
            about: $about,
            read: |it, node| <$form as Form>::read(node).map(|value| it.$($field).+ = Some(value)),
            write: |it| it.$($field).+.as_ref().map(<$form as Form>::write),
            schema: <$form as Form>::schema,
            clear: None,
        }
    };
}

/// A key for one of the options that a table has, named like its flag.
macro_rules! property {
    ($name:ident: $form:ty, $about:literal) => {
        Key::<Self> {
            name: stringify!($name),
            about: $about,
            read: |it, node| {
                let value = <$form as Form>::read(node)?;
                it.change(|options| options.$name(value));
                Ok(())
            },
            write: |it| {
                let mut values = Default::default();
                it.options().apply_to(&mut values).ok()?;
                let written = <$form as Form>::write(&values.$name);
                // Setting it again adds a property unless it was set.
                let again = it.options().clone().$name(values.$name);
                (again.to_json().len() == it.options().to_json().len()).then_some(written)
            },
            schema: <$form as Form>::schema,
            clear: Some(|it| {
                it.change(|options| options.$name(<<$form as Form>::Value>::default()))
            }),
        }
    };
}

/// The keys that queues and topics share. Those of rights are a group's too.
macro_rules! shared_keys {
    (rights) => {
        [
            field!(grant: ByName<Rights> => rights.grant, "Rights to allow, by principal: a user of each computer, such as till, or \"ann@hq\", \"*@hq\" or \"*\"."),
            field!(deny: ByName<Rights> => rights.deny, "Rights to deny, whatever else allows them."),
            field!(revoke: ByName<Rights> => rights.revoke, "Rights to neither allow nor deny, such as everyone's right to send to a new queue."),
        ]
    };
    (properties) => {
        [
            property!(transactional: Switch, "Takes only messages sent in transactions. Cannot be changed later."),
            property!(label: Text, "Describes it, in at most 124 characters."),
            property!(require_authentication: Switch, "Takes only signed messages."),
            require_encryption(),
            privacy(),
        ]
    };
}

/// A table whose keys are flags.
trait HasOptions {
    type Options: Default;

    fn options(&self) -> &Self::Options;

    fn change(&mut self, change: impl FnOnce(Self::Options) -> Self::Options);
}

macro_rules! has_options {
    ($($table:ty: $options:ty = $it:ident => $place:expr;)*) => {$(
        impl HasOptions for $table {
            type Options = $options;

            fn options(&self) -> &$options {
                let $it = self;
                &$place
            }

            fn change(&mut self, change: impl FnOnce($options) -> $options) {
                let $it = self;
                $place = change(take(&mut $place));
            }
        }
    )*};
}

has_options! {
    SetupQueue: QueueOptions = it => it.properties;
    SetupTopic: QueueOptions = it => it.properties;
    ComputerOptions: ComputerOptions = it => *it;
}

/// Where a key belongs that is in the wrong table.
pub(super) fn home_of(key: &str) -> Option<&'static str> {
    match key {
        "queue" | "topic" | "user" | "plugin" => Some("in a group, like [[group.queue]]"),
        "quota" | "journal_quota" => Some("under [[group.queue]] or [group.settings]"),
        _ => place_of::<Setup>(key)
            .or_else(|| place_of::<SetupGroup>(key))
            .or_else(|| place_of::<SetupQueue>(key))
            .or_else(|| place_of::<ComputerOptions>(key))
            .or_else(|| place_of::<SetupPlugin>(key))
            .or_else(|| place_of::<SetupSubscription>(key)),
    }
}

impl Table for Setup {
    const NAME: &str = "file";
    const PLACE: &str = "at the top of the file, before the first [[group]]";
    // An empty file would otherwise take everything out of the set-up.
    const REQUIRED: Option<&str> = Some("group");

    fn blank() -> Self {
        Self::default()
    }

    fn keys() -> Vec<Key<Self>> {
        vec![
            field!(based_on?: Count => based_on, "The version that this file was made from, which must still be the cluster's. 0 stands for none."),
            field!(group: List<SetupGroup> => groups, "A [[group]] for each kind of computer, or group = [] to declare nothing."),
        ]
    }
}

impl Table for SetupGroup {
    const NAME: &str = "group";
    const PLACE: &str = "right under a line [[group]]";
    const REQUIRED: Option<&str> = Some("computers");

    fn blank() -> Self {
        Self::default()
    }

    fn keys() -> Vec<Key<Self>> {
        let own = [
            field!(computers: List<Computers> => computers, "A list of names, patterns and tags, like [\"hq\", \"shop*\", \"tag:north\"]."),
            field!(settings: ComputerOptions => settings, "The flags of `computer set`."),
        ];
        let parts = [
            field!(user: List<SetupUser> => users, "The users of each computer."),
            field!(topic: List<SetupTopic> => topics, "The topics of each computer."),
            field!(queue: List<SetupQueue> => queues, "The queues of each computer."),
            field!(plugin: List<SetupPlugin> => plugins, "The plugins of each computer."),
        ];
        own.into_iter().chain(shared_keys!(rights)).chain(parts).collect()
    }

    fn verify(&self) -> Result<()> {
        self.check()
    }
}

impl Table for ComputerOptions {
    const NAME: &str = "settings";
    const PLACE: &str = "under a line [group.settings]";

    fn blank() -> Self {
        Self::new()
    }

    fn keys() -> Vec<Key<Self>> {
        vec![
            property!(report_queue: OrNone<Parsed<QueueName>>, "Where the route reports of the computer's traced messages go."),
            property!(quota: OrNone<Size>, "The most that all the computer's queues may hold together."),
            property!(journal_quota: OrNone<Size>, "The most that system:journal may hold."),
            property!(dead_letter_quota: OrNone<Size>, "Local sends are refused when the dead letters take up this much."),
            property!(transit_quota: OrNone<Size>, "The most that a router holds for any one other computer."),
            property!(journal_forwarded: Switch, "Whether a router journals the forwarded messages that ask for it."),
            property!(audit_retention: OrNone<Span>, "How long audit records are kept: at least 30d, or false for ever."),
        ]
    }
}

impl Table for SetupUser {
    const NAME: &str = "user";
    const PLACE: &str = "under a line [[group.user]]";
    const REQUIRED: Option<&str> = Some("name");
    const HAS_SHORT_FORM: bool = true;

    fn blank() -> Self {
        Self::new("")
    }

    fn keys() -> Vec<Key<Self>> {
        vec![field!(name: Name => name, "A name without a computer, like \"till\".")]
    }

    fn verify(&self) -> Result<()> {
        self.check()
    }

    fn unique_name(&self) -> Option<String> {
        Some(self.name.to_ascii_lowercase())
    }
}

impl Table for SetupQueue {
    const NAME: &str = "queue";
    const PLACE: &str = "under a line [[group.queue]]";
    const REQUIRED: Option<&str> = Some("name");

    fn blank() -> Self {
        Self::new("", QueueOptions::new())
    }

    fn keys() -> Vec<Key<Self>> {
        let first = [
            field!(name: Name => name, "A name like \"orders\", or \"./orders\" for a public queue."),
            report(),
        ];
        let own = [
            property!(journal: Switch, "Keeps a copy of each received message in the queue's journal."),
            property!(service_type: OrNone<Parsed<Uuid>>, "A GUID that names the kind of service behind the queue."),
            property!(quota: OrNone<Size>, "The most that the queue and its subqueues may hold."),
            property!(journal_quota: OrNone<Size>, "The most that its journal may hold."),
            property!(base_priority: Whole<i16, { i16::MIN as i64 }, { i16::MAX as i64 }>, "Ranks traffic to a public queue against other traffic on the way."),
            property!(retry_limit: OrNone<Whole<u32, 0, { u32::MAX as i64 }>>, "A message moves to the poison subqueue when this many retries have failed too."),
            property!(retry_delay: OrNone<Span>, "How long an aborted message is kept from readers."),
            property!(ordered_by: OrNone<Word<OrderedBy>>, "Readers get the messages of one group, or of one source computer, one at a time and in order."),
            property!(retain_age: OrNone<Span>, "Journal copies are dropped at this age."),
            property!(retain_size: OrNone<Size>, "The oldest journal copies are dropped past this size."),
            field!(subscribe: List<SetupSubscription> => subscribe, "The topics that give it copies."),
        ];
        let keys = first.into_iter().chain(shared_keys!(properties));
        keys.chain(own).chain(shared_keys!(rights)).collect()
    }

    fn verify(&self) -> Result<()> {
        self.check()
    }

    fn unique_name(&self) -> Option<String> {
        queue_key(&self.name)
    }
}

impl Table for SetupTopic {
    const NAME: &str = "topic";
    const PLACE: &str = "under a line [[group.topic]]";
    const REQUIRED: Option<&str> = Some("name");

    fn blank() -> Self {
        Self::new("", QueueOptions::new())
    }

    fn keys() -> Vec<Key<Self>> {
        let name = [field!(name: Name => name, "A name like \"prices\".")];
        name.into_iter().chain(shared_keys!(properties)).chain(shared_keys!(rights)).collect()
    }

    fn verify(&self) -> Result<()> {
        self.check()
    }

    fn unique_name(&self) -> Option<String> {
        queue_key(&self.name)
    }
}

impl Table for SetupSubscription {
    const NAME: &str = "subscription";
    const PLACE: &str = "in a queue's subscribe = [{ topic = \"prices@hq\", ... }]";
    const REQUIRED: Option<&str> = Some("topic");
    const HAS_SHORT_FORM: bool = true;
    const IS_WRITTEN_SHORT: bool = true;

    fn blank() -> Self {
        Self::new("", SubscriberOptions::new())
    }

    fn keys() -> Vec<Key<Self>> {
        vec![
            field!(topic: Name => topic, "A name like \"prices@hq\", or without a computer for a topic on the queue's own."),
            field!(label?: Parsed<Pattern, false> => options.label, "Only messages whose label fits, where * is any text."),
            field!(header: ByName<Parsed<Pattern, false>> => options.headers, "Only messages that have each of these headers, with a value that fits."),
            field!(quota?: Size => options.quota, "The queue's copies are discarded while this much waits for it."),
        ]
    }

    fn verify(&self) -> Result<()> {
        self.check()
    }

    fn unique_name(&self) -> Option<String> {
        queue_key(&self.topic)
    }
}

impl Table for SetupPlugin {
    const NAME: &str = "plugin";
    const PLACE: &str = "under a line [[group.plugin]]";

    fn blank() -> Self {
        Self::new("", "", PluginOptions::new())
    }

    fn keys() -> Vec<Key<Self>> {
        vec![
            field!(name: Name => name, "What to call it. The default is the file's name, without .wasm."),
            field!(sha256: Name => sha256, "The SHA-256 that the file must have. Without a file, it names a plugin that the cluster has."),
            Key {
                name: "file",
                about: "The .wasm file. A relative path begins in this file's directory.",
                read: read_plugin,
                write: |_| None,
                schema: Text::schema,
                clear: None,
            },
            field!(order: Whole<i32, { i32::MIN as i64 }, { i32::MAX as i64 }> => options.order, "Plugins are asked from the lowest order up."),
            field!(settings: PluginSettings => options.settings, "Given to the plugin, which says what they mean."),
            field!(fuel?: Count => options.fuel, "About how many instructions one call may run."),
            field!(memory?: Size => options.memory_bytes, "How much memory one instance may have."),
            field!(deadline?: Span => options.deadline, "How long one call may take."),
            field!(state_quota?: Size => options.state_quota, "How large its state may grow."),
            field!(shadow: Switch => options.shadow, "Its answers are only counted, and not carried out."),
        ]
    }

    fn verify(&self) -> Result<()> {
        let name = if self.name.is_empty() { "unnamed" } else { &self.name };
        postroad_plugin::check_options(name, &self.options)
            .map_err(|cause| error!(InvalidPlugin, "{cause}"))
    }

    fn finish(&self, node: Node<'_>) -> Result<()> {
        if self.name.is_empty() || self.sha256.is_empty() {
            let cure = "give one like file = \"off-peak.wasm\", or else a name and a sha256";
            return Err(node.mistake(format_args!("the plugin has no file; {cure}")));
        }
        let named = PluginSource { sha256: self.sha256.clone(), file: None, offset: node.offset() };
        node.source.plugins.borrow_mut().push(named);
        self.check().map_err(|cause| node.mistake(cause))
    }

    fn unique_name(&self) -> Option<String> {
        Some(self.name.clone())
    }
}

/// Only the digest is kept, since a file may name many large plugins that need no upload.
fn read_plugin(plugin: &mut SetupPlugin, node: Node<'_>) -> Result<()> {
    let (own, mut plugins) = (&node.source.path, node.source.plugins.borrow_mut());
    let file = own.parent().unwrap_or(own).join(Name::read(node)?);
    let sha256 = match plugins.iter().find(|known| known.file.as_ref() == Some(&file)) {
        Some(known) => known.sha256.clone(),
        None => SetupPlugin::digest(&read_component(&file).map_err(|cause| node.mistake(cause))?),
    };
    if !plugin.sha256.is_empty() && !plugin.sha256.eq_ignore_ascii_case(&sha256) {
        let (file, cure) = (file.display(), "put the right file there, or change sha256");
        return Err(node.mistake(format_args!("{file} has the SHA-256 {sha256}; {cure}")));
    }
    if plugin.name.is_empty() {
        plugin.name = usual_name(&file);
    }
    plugin.sha256.clone_from(&sha256);
    plugins.push(PluginSource { sha256, file: Some(file), offset: node.offset() });
    Ok(())
}

fn queue_key(name: &str) -> Option<String> {
    Some(name.parse::<QueueName>().ok()?.key())
}

/// It comes before `label` and `service_type`, which it sets and which are written in its place.
fn report() -> Key<SetupQueue> {
    fn turn(queue: &mut SetupQueue, on: bool) {
        queue.change(|it| if on { it.report() } else { it.label("").service_type(None) });
    }
    Key {
        name: "report",
        about: "Gives the queue the label and type of a report queue.",
        read: |queue, node| Switch::read(node).map(|on| turn(queue, on)),
        write: |_| None,
        schema: Switch::schema,
        clear: Some(|queue| turn(queue, false)),
    }
}

fn privacy_of(options: &QueueOptions) -> Option<Privacy> {
    let mut values = QueueProperties::default();
    options.apply_to(&mut values).ok()?;
    options.to_json().contains_key("privacy").then_some(values.privacy)
}

fn require_encryption<T: HasOptions<Options = QueueOptions>>() -> Key<T> {
    Key {
        name: "require_encryption",
        about: "Takes only encrypted messages.",
        read: |it, node| {
            let privacy = if Switch::read(node)? { Privacy::Encrypted } else { Privacy::Either };
            it.change(|options| options.privacy(privacy));
            Ok(())
        },
        write: |it| {
            let privacy = privacy_of(it.options()).filter(|privacy| *privacy != Privacy::Clear)?;
            Some(json!(privacy == Privacy::Encrypted))
        },
        schema: Switch::schema,
        clear: Some(|it| it.change(|options| options.privacy(Privacy::Either))),
    }
}

/// No flag makes a queue refuse encrypted messages, but the clients can.
fn privacy<T: HasOptions<Options = QueueOptions>>() -> Key<T> {
    Key {
        name: "privacy",
        about: "Which bodies it takes. This is require_encryption with a third choice.",
        read: |it, node| {
            let privacy = Word::<Privacy>::read(node)?;
            if privacy_of(it.options()).is_some_and(|required| required != privacy) {
                return Err(node.bad_value("require_encryption says otherwise; keep one"));
            }
            it.change(|options| options.privacy(privacy));
            Ok(())
        },
        write: |it| privacy_of(it.options()).filter(|it| *it == Privacy::Clear).map(|it| json!(it)),
        schema: Word::<Privacy>::schema,
        clear: None,
    }
}
