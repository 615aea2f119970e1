//! Tests on real components, built from the sources in `plugins/`.

mod cases;
mod chain;
mod faults;
mod loading;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use postroad_model::{Class, Draft, PluginKind as Kind, PluginOptions, Timestamp};

use crate::{Chain, Component, Hop, LoadError, Message, Plugin, Prepared};

const NOW: Timestamp = Timestamp::from_micros(2_000_000);

static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let plugins = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins");
    crate::build(&plugins, false).unwrap_or_else(|error| panic!("{error} (or run scripts/setup)"))
});

static FAULTY_ROUTER: LazyLock<Component> = LazyLock::new(|| compile("faulty-router"));
pub(crate) static FAULTY_REPORTS: LazyLock<Component> = LazyLock::new(|| compile("faulty-reports"));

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

fn plain(component: &Component) -> Plugin {
    start(component, "a", PluginOptions::new()).unwrap()
}

fn chain_of(plugins: impl IntoIterator<Item = Plugin>) -> Chain {
    let chain = Chain::default();
    plugins.into_iter().for_each(|plugin| chain.install(plugin));
    chain
}

fn message(label: &str) -> Message {
    Message {
        id: None,
        class: Class::NORMAL,
        destination: "orders@hq".parse().unwrap(),
        source_computer: "shop1".into(),
        sender: "till@shop1".parse().unwrap(),
        transactional: false,
        hop_count: 0,
        sent_at: Timestamp::from_micros(1_000_000),
        draft: Draft::new("hello").label(label),
    }
}

fn hops() -> Vec<Hop> {
    vec![
        Hop { name: "north".into(), cost: 1, up: false, backlog: 30, is_default: true },
        Hop { name: "south".into(), cost: 7, up: true, backlog: 0, is_default: false },
    ]
}
