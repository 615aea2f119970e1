//! Tests on real components, built from the sources in `plugins/`.

mod cases;
mod chain;
mod deadlines;
mod faults;
mod figures;
mod joining;
mod loading;
mod messages;
mod released;
mod state;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use postroad_model::inquiry::{Hop, Passage, Refusal, Routing, State, Subject, Verdict};
use postroad_model::{Class, Draft, PluginKind as Kind, PluginOptions, QueueName, Timestamp};

use crate::question::{Question, Topic};
use crate::{
    Answer, Call, Chain, Component, Fault, LoadError, Moment, Panel, Patience, Plugin, Prepared,
};

const NOW: Timestamp = Timestamp::from_micros(2_000_000);
/// Steady time differs from the wall clock, so that no test can confuse them.
const MOMENT: Moment = Moment { now: Timestamp::from_micros(900_000_000), wall: NOW };

static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let plugins = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins");
    crate::build(&plugins, false).unwrap_or_else(|error| panic!("{error} (or run scripts/setup)"))
});

static FAULTY_ROUTER: LazyLock<Component> = LazyLock::new(|| compile("faulty-router"));
pub(crate) static FAULTY_REPORTS: LazyLock<Component> = LazyLock::new(|| compile("faulty-reports"));
static SCRIPTED_ROUTER: LazyLock<Component> = LazyLock::new(|| compile("scripted-router"));
static SCRIPTED_REPORTS: LazyLock<Component> = LazyLock::new(|| compile("scripted-reports"));

fn path(name: &str) -> &'static Path {
    BUILT.iter().find(|path| path.file_stem().unwrap() == name).unwrap()
}

fn compile(name: &str) -> Component {
    Component::compile(&Component::read(path(name)).unwrap()).unwrap()
}

fn set(key: &str, value: &str) -> PluginOptions {
    PluginOptions::new().set(key, value)
}

fn start(component: &Component, name: &str, options: PluginOptions) -> Result<Plugin, LoadError> {
    Plugin::new(Prepared { name: name.into(), component: component.clone(), options }, "hub")
}

fn router(name: &str, options: PluginOptions) -> Plugin {
    start(&FAULTY_ROUTER, name, options).unwrap()
}

/// It obeys scripts: see `plugins/testing/scripted-router`.
fn scripted(name: &str, options: PluginOptions) -> Plugin {
    start(&SCRIPTED_ROUTER, name, options).unwrap()
}

fn plain(component: &Component) -> Plugin {
    start(component, "a", PluginOptions::new()).unwrap()
}

fn chain_of(plugins: impl IntoIterator<Item = Plugin>) -> Chain {
    let chain = Chain::default();
    plugins.into_iter().for_each(|plugin| chain.install(plugin));
    chain
}

fn message(label: &str) -> Subject {
    Subject {
        id: None,
        class: Class::NORMAL,
        destination: "orders@hq".parse().unwrap(),
        redirected_from: None,
        source_computer: "shop1".into(),
        sender: "till@shop1".parse().unwrap(),
        transactional: false,
        readmitted: false,
        hop_count: 0,
        sent_at: Timestamp::from_micros(1_000_000),
        draft: Draft::new("hello").label(label),
    }
}

/// A message with a script for one question.
fn told(question: &str, script: &str) -> Subject {
    let message = message("");
    Subject { draft: message.draft.header(question, script), ..message }
}

fn queue(name: &str) -> QueueName {
    name.parse().unwrap()
}

fn hops() -> Arc<[Hop]> {
    let hop = |name: &str, cost| Hop { name: name.into(), cost, ..Hop::default() };
    [Hop { backlog: 30, is_default: true, ..hop("north", 1) }, Hop { up: true, ..hop("south", 7) }]
        .into()
}

/// Asks one plugin, with no state.
fn ask(plugin: &Plugin, topic: Topic, message: Subject) -> Call<Option<Answer>> {
    let (subject, state) = (Arc::new(message), State::default());
    plugin.ask(&Question { topic, subject, state, moment: MOMENT, patience: Patience::Full })
}

fn panel(chain: &Chain) -> Panel<'static> {
    chain.panel("hub", MOMENT, Patience::Full)
}

fn admit(chain: &Chain, message: Subject) -> Verdict {
    *panel(chain).admit(&message.into(), &State::default()).unwrap().unwrap_or_default()
}

fn arrive(chain: &Chain, message: Subject) -> Verdict {
    *panel(chain).arrive(&message.into(), &State::default()).unwrap().unwrap_or_default()
}

fn route(chain: &Chain, message: Subject) -> Routing {
    panel(chain).route(&message.into(), &hops(), &State::default()).unwrap()
}

fn reports(chain: &Chain, message: Subject, passage: Passage) -> Verdict {
    let verdict = panel(chain).reports(&message.into(), &passage.into(), &State::default());
    *verdict.unwrap().unwrap_or_default()
}

/// Each like `plugin key=value`.
fn writes(verdict: &Verdict) -> Vec<String> {
    let all = verdict.accesses.iter().flat_map(|access| access.writes());
    all.map(|(key, slot)| {
        format!("{} {}={}", key.store, key.key, slot.unwrap().value.escape_ascii())
    })
    .collect()
}

fn carry_out(verdict: &Verdict) {
    verdict.tallies.iter().for_each(|tally| tally.0());
}

/// Each like `plugin decision=count`.
fn decisions(chain: &Chain) -> Vec<String> {
    let of = |info: postroad_model::PluginInfo| {
        info.decisions.into_iter().map(move |(kind, count)| format!("{} {kind}={count}", info.name))
    };
    chain.list().into_iter().flat_map(of).collect()
}

fn rejection(plugin: &str, reason: &str) -> Refusal {
    Refusal::Rejected(format!("plugin {plugin} on hub refused the message: {reason}"))
}
