//! The set-up's file, and the commands that read and write it.

use std::fs;

use postroad_client::{
    ApplyOptions, ComputerOptions, PluginOptions, QueueOptions, Setup, SetupGroup, SetupPlugin,
    SetupQueue, SetupSubscription, SubscriberOptions,
};
use serde_json::{Value, json};

use crate::{plugins::BUILT, support::*, terminal::on_terminal};

const SAMPLE: &str = include_str!("../../config/fleet.toml");
const SCHEMA: &str = "config/fleet.schema.json";
const HQ: &str = "[[group]]\ncomputers = ['hq']\n";

pub(super) fn off_peak() -> Vec<u8> {
    fs::read(BUILT.iter().find(|path| path.ends_with("off-peak.wasm")).unwrap()).unwrap()
}

/// Writes `fleet.toml`, and gives the command that applies it.
pub(super) fn apply(holder: &Computer, text: impl AsRef<[u8]>, flags: &str) -> Command {
    holder.write("fleet.toml", text);
    holder.command(&format!("apply fleet.toml {flags}"))
}

pub(super) fn await_states(holder: &Computer, states: &[&str]) -> Vec<Value> {
    wait_for(&format!("the states {states:?}"), || {
        Some(holder.json("fleet status")).filter(|rows| column(rows, "state") == states)
    })
}

#[track_caller]
fn assert_changes_nothing(command: Command) {
    assert_has(&command.json()[0], json!({ "changed": false, "changes": [] }));
}

/// What a validator says against each file, by the shipped schema.
fn schema_errors(files: &[&str]) -> Vec<String> {
    let script = "import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
for file in json.load(sys.stdin):
    print([error.message for error in jsonschema.Draft7Validator(schema).iter_errors(file)] or '')";
    let files = Vec::from_iter(files.iter().map(|text| text.parse::<toml::Table>().unwrap()));
    // Debian installs the library for its own Python, which may not be the first on the path.
    let python =
        Command::from(supervised("python3")).env("PATH", format!("/usr/bin:{}", env!("PATH")));
    let python = python.args(["-c", script]).arg(repository().join(SCHEMA));
    python.stdin(json!(files).to_string()).run().text().lines().map(Into::into).collect()
}

#[test]
fn the_shipped_schema_is_current_and_tells_the_sample_from_mistakes() {
    assert!(
        postroad("fleet schema").run().stdout == fs::read(repository().join(SCHEMA)).unwrap(),
        "run `postroad fleet schema > {SCHEMA}`"
    );
    let changed = |from, to| SAMPLE.replace(from, to);
    let errors = schema_errors(&[
        SAMPLE,
        &changed("retry_limit = 5", "retry-limit = 5\nno-quota = true"),
        &changed("retry_limit", "retry_limt"),
        &changed("retry_limit = 5", "retry-limit = -5"),
        &changed("receive-journal", "recieve"),
    ]);
    assert_eq!(errors[..2], ["", ""]);
    for (error, named) in errors[2..].iter().zip(["retry_limt", "-5", "recieve"]) {
        assert_says(error, &[named]);
    }
}

#[test]
fn every_flag_of_a_queue_a_computer_and_a_plugin_is_a_key() {
    let schema = &postroad("fleet schema").json()[0]["definitions"];
    for (command, table) in
        [("queue create", "queue"), ("computer set", "settings"), ("plugin load", "plugin")]
    {
        let help = postroad(&format!("{command} --help")).run().text();
        let own = help.split_once("Options:").unwrap().1.split("\n\n").next().unwrap();
        let flags = own.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
        let keys = Vec::from_iter(flags.map(|flag| flag.replace('-', "_")));
        assert!(keys.len() >= 5, "{help}");
        for key in keys.iter().filter(|key| *key != "set") {
            assert!(schema[table]["properties"][key].is_object(), "the {table} lacks {key}");
        }
    }
}

#[test]
fn the_sample_sets_up_a_shop_and_its_export_changes_nothing() {
    let hq = Computer::alone();
    fs::create_dir(hq.path("chain")).unwrap();
    hq.write("chain/fleet.toml", SAMPLE);
    hq.write("chain/off-peak.wasm", off_peak());
    let dry = hq.run("apply chain/fleet.toml --dry-run");
    assert_says(&dry.text(), &["add queue sales", "on hq", "add user till, for no member today"]);
    assert_says(&dry.stderr, &["fleet.toml line 34: no member fits shop*", "tag:satellite"]);
    assert_says(&hq.run("fleet status").text(), &["no set-up"]);

    let shop = hq.invite("shop1", "--tag satellite").started();
    Computer::await_cluster(&[&hq, &shop]);
    let applied = hq.run("apply chain/fleet.toml");
    assert_says(&applied.text(), &["add plugin off-peak", "on shop1", "Applied version 1"]);
    assert_eq!(applied.stderr, "");
    let rows = await_states(&hq, &["applied", "applied"]);
    assert_has(&rows[1], json!({ "computer": "shop1", "version": 1, "reason": null, "drift": [] }));
    assert!(rows[1]["last_seen_at"].is_string());
    assert_has(
        &shop.one("queue show prices"),
        json!({ "retry_limit": 5, "retry_delay_seconds": 30.0 }),
    );
    assert_has(
        &shop.one("queue show notices"),
        json!({ "quota": null, "label": "Notices for the staff" }),
    );
    assert_eq!(shop.one("computer show")["quota"], 2u64 << 30);
    assert_eq!(shop.one("plugin list")["name"], "off-peak");
    for region in ["south", "northeast"] {
        hq.send(&format!("prices {region} --transactional --header region={region}"));
    }
    assert_eq!(shop.receive("prices")["text"], "northeast");
    assert_says(&hq.run("apply chain/fleet.toml").text(), &["no changes", "version 1"]);

    let exported = hq.run("fleet export").text();
    assert_says(
        &exported,
        &["based_on = 1", "quota = \"2GiB\"", "retain_age = \"30d\"", "sha256 = "],
    );
    assert_says(&exported, &["[[group.user]]", "subscribe = [\"prices@hq\"]"]);
    assert_changes_nothing(hq.command("apply -").stdin(exported.clone()));
    fs::create_dir(hq.path("copy")).unwrap();
    let written = hq.one("fleet export --out copy/fleet.toml");
    assert_eq!(fs::read(hq.path(written["plugins"][0].as_str().unwrap())).unwrap(), off_peak());
    assert_changes_nothing(hq.command("apply copy/fleet.toml"));
    assert_says(&hq.refuses("fleet export --out copy/fleet.toml", "not_confirmed"), &["--force"]);
    let copy = fs::read_to_string(hq.path("copy/fleet.toml")).unwrap();
    assert_eq!(schema_errors(&[&exported, &copy]), ["", ""]);

    shop.run("queue set prices --retry-limit 9");
    wait_until("the drift", || hq.run("fleet status").text().contains("1 with drift"));
    assert_says(&hq.run("apply chain/fleet.toml --reapply").text(), &["Applied version 2"]);
    eventually(|| shop.one("queue show prices")["retry_limit"].clone(), 5);
    shop.refuses("fleet status --computer hq", "access_denied");
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_a_client_can_declare_survives_the_file() {
    let hq = Computer::alone();
    let client = hq.client().await;
    let sha256 = client.upload_setup_plugin(&off_peak()).await.unwrap();
    let odd = "a \"b\" \\ \u{7f}\u{202e}\té ";
    let unusual = json!({
        "label": odd, "privacy": "clear", "base_priority": -3, "quota": u64::MAX,
        "journal_quota": 1025, "retain_size": 0, "retry_delay_seconds": 0.000_25,
        "retain_age_seconds": 0, "type": "55ee8f32-cce9-11cf-b108-0020afd61ce9",
    });
    let fields = |json: Value| json.as_object().unwrap().clone();
    let mut queue = SetupQueue::new(r".\odd", QueueOptions::from_json(fields(unusual)).unwrap());
    let filters = SubscriberOptions::new().label(odd.parse().unwrap());
    queue
        .subscribe
        .push(SetupSubscription::new("news", filters.header("a.b", "*".parse().unwrap())));
    // Every property, so that one without a key is noticed.
    let all = fields(json!(postroad_client::QueueProperties::default()));
    let settings = fields(json!(postroad_client::ComputerProperties::default()));
    let options = PluginOptions::new().order(-1).set("links", "a").fuel(5_000_000).shadow(true);
    let options = options.set("label", "b*").set("window", "22:00-06:00");
    let options = options.memory_bytes(8 << 20).state_quota(1 << 20);
    let options = options.deadline(std::time::Duration::from_millis(250));
    let group = SetupGroup::new(["later*".parse().unwrap()])
        .settings(ComputerOptions::from_json(settings).unwrap())
        .queue(queue.grant("j.smith@hq", &[]))
        .queue(SetupQueue::new("all", QueueOptions::from_json(all).unwrap()))
        .plugin(SetupPlugin::new("p", sha256, options));
    client.apply_setup(&Setup::new([group]), ApplyOptions::new()).await.unwrap();
    let exported = hq.run("fleet export").text();
    assert!(!exported.contains(['\u{7f}', '\u{202e}']), "{exported}");
    assert_changes_nothing(apply(&hq, exported, ""));
}

#[test]
fn the_file_reads_the_same_however_it_is_typed_and_saved() {
    let hq = Computer::alone();
    let plain = format!(
        "{HQ}[[group.user]]\nname = 'till'\n[[group.queue]]\nname = '7'\nlabel = 'Café'\njournal = true
retry_limit = 1000\nquota = 1536\nretain_age = '36h'\nordered_by = 'group'\nretain_size = false
subscribe = ['news@hq']\ngrant = {{ till = ['peek', 'receive-journal'] }}\n"
    );
    apply(&hq, &plain, "").run();
    let typed =
        "[[Group]]\nComputers = ' HQ '\nuser = ['till']\n[[Group.Queue]]\nname = 7\nlabel = 'Café'
journal = 'Yes'\nretry-limit = 1_000\nquota = '1.5 kib'\nretain-age = '1d 12h'\nordered-by = 'Group'
no-retain-size = true\nsubscribe = 'news@hq'\ngrant.till = 'peek, Receive_Journal'";
    let windows = format!("\u{FEFF}{}", plain.replace('\n', "\r\n"));
    for saved in [
        typed.into(),
        plain.replace("1000", "'1000'").replace("1536", "1536.0").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_changes_nothing(apply(&hq, saved, ""));
    }
    let slip = apply(&hq, plain.replace("['hq']", "['hq',\n'hqq']"), "--dry-run --json").run();
    assert_eq!(slip.complaints()[0]["warning"], "no_computer_fits");
    assert_says(&slip.stderr, &["line 3: no member fits hqq; did you mean hq?"]);
}

#[test]
fn a_mistake_gets_its_line_and_its_cure_before_any_computer_is_asked() {
    let stopped = Computer::blank("hq");
    stopped.write("text.wasm", "text");
    stopped.write("p.wasm", b"\0asm\x0d\0\x01\0");
    let queue = |lines: &str| format!("{HQ}[[group.queue]]\nname = 'q'\n{lines}\n");
    let plugin = |lines: &str| format!("{HQ}[[group.plugin]]\n{lines}\n");
    for (text, line, says) in [
        (String::new(), 1, "group = []"),
        ("[[groups]]".into(), 1, "did you mean group?"),
        ("\n[[group]]".into(), 2, "the group has no computers"),
        ("[[group]]\ncomputers = []".into(), 2, "give a name, a pattern or a tag"),
        ("[[group]]\ncomputers = [\n'a',\n'b, c']".into(), 4, "write one name"),
        (format!("{HQ}[[queue]]\nname = 'q'"), 3, "like [[group.queue]]"),
        (format!("{HQ}transit_quota = 5"), 3, "[group.settings]"),
        (format!("{HQ}grant.ann = ['send']"), 3, "send is not a right here"),
        (format!("{HQ}user = ['admin']"), 3, "leave it out"),
        (format!("{HQ}[[group.queue]]\nname = 'q@shop'"), 4, "without a computer"),
        (format!("{HQ}[[group.queue]]\nname = \".\\orders\""), 4, "single quotes"),
        (queue("retry_limt = 5"), 5, "did you mean retry_limit?"),
        (queue("based_on = 1"), 5, "at the top of the file"),
        (queue("retry_limit = 1\nretry-limit = 2"), 6, "line 5 has retry_limit too"),
        (queue("quota = 1\nno_quota = true"), 6, "keep one"),
        (queue("retry_limit = 1.000"), 5, "digits alone"),
        (queue("retry_limit = -1"), 5, "from 0 to 4294967295"),
        (queue("quota = '1.500 MB'"), 5, "a fraction or thousands"),
        (queue("retry_delay = 30"), 5, "like 500ms"),
        (queue("journal = 'maybe'"), 5, "true or false"),
        (queue("label = “q”"), 5, "straight ones"),
        (queue("ordered_by = 'grup'"), 5, "did you mean group?"),
        (queue("require_encryption = true\nprivacy = 'clear'"), 6, "keep one"),
        (queue("grant = { till = ['recieve'] }"), 5, "did you mean receive?"),
        (queue("grant = { j.smith = ['send'] }"), 5, "dots in quotes"),
        (queue("grant = ['till']"), 5, "grant = { NAME"),
        (queue("grant.till = 'send'\ndeny.Till = 'send'"), 6, "set twice"),
        (queue("subscribe = ['a@hq',\n{ topic = 'A@hq', label = 'x' }]"), 6, "on line 5"),
        (queue("[[group.queue]]\nname = 'Q'"), 5, "repeats the one on line 3"),
        (queue("[[group.topic]]\nname = 'q'"), 3, "declared twice"),
        (plugin("name = 'p'"), 3, "has no file"),
        (plugin("file = 'absent.wasm'"), 4, "cannot read absent.wasm"),
        (plugin("file = 'text.wasm'"), 4, "cannot use text.wasm"),
        (plugin("file = 'p.wasm'\nsha256 = 'abc'"), 4, "has the SHA-256"),
        (plugin("file = 'p.wasm'\nmemory = '1TiB'"), 5, "memory"),
        (plugin("file = 'p.wasm'\nsettings.links = ['a']"), 5, "one string"),
        (plugin("file = 'p.wasm'\n[[group.plugin]]\nfile = './p.wasm'"), 5, "on line 3"),
    ] {
        let message = apply(&stopped, &text, "").fails(1, "invalid_configuration");
        assert_says(&message, &[&format!("fleet.toml line {line}: "), says]);
    }
}

#[test]
fn a_queue_with_messages_goes_only_by_a_confirmed_prune() {
    let hq = Computer::alone();
    let with = |queues: &str| format!("{HQ}queue = [{queues}]");
    apply(&hq, with("{ name = 'a' }, { name = 'b' }, { name = 'idle' }"), "").run();
    await_states(&hq, &["applied"]);
    for queue in ["a", "a", "b"] {
        hq.send(&format!("{queue} x"));
    }
    let kept = apply(&hq, with("{ name = 'b' }"), "").run().text();
    assert_says(&kept, &["remove queue idle on hq", "a on hq holds 2 messages, and stays"]);
    eventually(|| hq.one("fleet status")["kept"].clone(), json!(["a"]));

    let dry = hq.one("apply fleet.toml --prune --dry-run");
    assert_eq!(dry["held"], json!([{ "computer": "hq", "queue": "a", "messages": 2 }]));
    let refusal = hq.refuses("apply fleet.toml --prune", "not_confirmed");
    assert_says(&refusal, &["2 messages in a on hq", "--yes"]);
    let answer = |word: &str| {
        let line = format!("$PROGRAM apply {} --prune", hq.path("fleet.toml").display());
        let mut terminal = on_terminal(&hq, &line);
        terminal.write(format!("{word}\n"));
        terminal.wait()
    };
    assert_says(
        &answer("n").expect(1).text(),
        &["a on hq holds 2 messages, to be deleted", "[y/N]"],
    );
    assert_eq!(hq.depth("a"), 2);
    answer("y").expect(0);
    eventually(|| hq.json("queue list").len(), 1);
    assert_eq!(hq.depth("b"), 1);
    apply(&hq, "group = []", "--prune --yes").run();
    eventually(|| hq.json("queue list").len(), 0);
    assert_eq!(hq.run("fleet export").text(), "based_on = 4\ngroup = []\n");
}

#[test]
fn another_administrators_version_is_overwritten_only_by_its_number() {
    let hq = Computer::alone();
    hq.run("queue create orders --journal");
    let first = hq.run("fleet export").text();
    assert_says(&first, &["based_on = 0", "name = \"orders\"\njournal = true"]);
    assert_says(&apply(&hq, &first, "").run().text(), &["Set based_on = 1"]);
    assert_changes_nothing(hq.command("apply fleet.toml"));

    let profile = hq.add_user("ann");
    hq.run("role grant ann admin");
    let ann = |text: &str, flags: &str| {
        let command = postroad(&format!("apply {flags} --profile")).arg(&profile);
        command.arg(hq.write("ann.toml", text))
    };
    let hers = format!("{HQ}user = ['ann', 'bob']");
    assert_says(&ann(&hers, "--dry-run").run().stderr, &["admin@hq applied version 1"]);
    assert_says(&ann(&hers, "").fails(1, "setup_conflict"), &["admin@hq", "--overwrite 1"]);
    ann(&hers, "--overwrite 7").fails(1, "setup_conflict");
    assert_eq!(ann(&hers, "--overwrite 1").json()[0]["version"], 2);
    let stale = first.replace("based_on = 0", "based_on = 1");
    assert_says(
        &apply(&hq, stale, "").fails(1, "setup_conflict"),
        &["ann@hq", "based on version 1"],
    );

    let unknown = format!("{HQ}[[group.plugin]]\nname = 'p'\nsha256 = '{}'", "0".repeat(64));
    let message = apply(&hq, unknown, "--dry-run").fails(1, "invalid_configuration");
    assert_says(&message, &["line 3: the cluster lacks this plugin"]);
}
