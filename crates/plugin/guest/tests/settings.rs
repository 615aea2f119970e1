use std::collections::BTreeMap;
use std::time::Duration;

use postroad_guest::testing::{Host, Sample};
use postroad_guest::{
    Admission, Message, Pattern, Place, Property, Queue, QueuePattern, Router, Size, Timestamp,
};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "read through Debug")]
struct All {
    max_count: u8,
    ratio: Option<f64>,
    #[serde(default)]
    strict: bool,
    wait: Option<Duration>,
    size: Option<Size>,
    #[serde(default)]
    queues: Vec<Queue>,
    to: Option<QueuePattern>,
    on: Option<Place>,
    key: Option<Property>,
    #[serde(default)]
    header: Vec<(String, i32)>,
    #[serde(default)]
    rule: BTreeMap<String, Rule>,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "read through Debug")]
struct Rule {
    text: String,
    note: Option<String>,
}

impl Router for All {
    fn admit(&self, _: &mut Message, _: Timestamp) -> Admission {
        Admission::Reject(format!("{self:?}"))
    }
}

fn read(key: &str, value: &str) -> Result<String, String> {
    let mut host = Host::<All>::router(&[("max-count", "3"), (key, value)])?;
    match host.admit(Sample::new()).answer {
        Admission::Reject(shown) => Ok(shown),
        other => panic!("{other:?}"),
    }
}

#[test]
fn text_becomes_the_type_of_its_field() {
    for (key, value, shown) in [
        ("max-count", " 7 ", "max_count: 7"),
        ("ratio", "0.5", "ratio: Some(0.5)"),
        ("strict", "Yes", "strict: true"),
        ("wait", "1m 500ms", "wait: Some(60.5s)"),
        ("size", "64kib", "Size(65536)"),
        ("queues", "a, b@hq,", r#"[Queue(".\\private$\\a"), Queue("hq\\private$\\b")]"#),
        ("on", "ARRIVAL", "Some(Arrival)"),
        ("key", "header:Shop", r#"Header("Shop")"#),
        ("header.x.y", "-1", r#"[("x.y", -1)]"#),
        ("rule.a.text", " as it is ", r#"{"a": Rule { text: " as it is ", note: None }}"#),
    ] {
        let read = read(key, value).unwrap();
        assert!(read.contains(shown), "{read}");
    }
}

#[test]
fn a_mistake_is_refused_with_the_name_of_its_setting() {
    for (key, value, words) in [
        ("max-cuont", "1", "`max-cuont` is not a setting; choose from max-count, ratio, strict"),
        ("max-count", "many", "`max-count` must be a whole number, not `many`"),
        ("max-count", "256", "`max-count` must be a whole number from 0 to 255, not `256`"),
        ("max_count", "1", "the setting `max-count` is given twice"),
        ("ratio", "NaN", "`ratio` must be a number"),
        ("strict", "2", "`strict` must be true or false"),
        ("strict.very", "true", "`strict.very` is not a setting; try `strict`"),
        ("wait", "5", "`wait` must be a duration like"),
        ("size", "3 blocks", "`size` must be a size like 64KiB, not `3 blocks`"),
        ("queues", "a, b@", "`queues`: \"b@\" is not a queue name"),
        ("to", "a@hq|orders", "`to`: `orders` names no computer"),
        ("to", "a@hq,b@hq", "`to`: separate queues with `|`"),
        ("on", "target", "`on` must be one of source, arrival, not `target`"),
        ("key", "header", "`key` must be sender, "),
        ("header", "1", "`header` needs a name after it, like `header.NAME`"),
        ("header.x", "y", "`header.x` must be a whole number"),
        ("rule.a", "x", "`rule.a` needs a dot after it, and one of text, note"),
        ("rule.a.note", "x", "the setting `rule.a.text` is missing"),
        ("rule.a.txet", "x", "`rule.a.txet` is not a setting"),
    ] {
        let refusal = read(key, value).unwrap_err();
        assert!(refusal.starts_with(words), "{refusal}");
    }
    assert_eq!(Host::<All>::router(&[]).err().unwrap(), "the setting `max-count` is missing");
}

#[test]
fn a_plugin_may_have_no_settings() {
    #[derive(Deserialize)]
    struct Plain;
    impl Router for Plain {}

    assert!(Host::<Plain>::router(&[]).is_ok());
    assert!(Host::<Plain>::router(&[("a", "1")]).err().unwrap().contains("this plugin has none"));
}

#[test]
fn a_pattern_covers_the_whole_text_in_any_case() {
    for (pattern, fitting, others) in [
        ("north | South", &["NORTH", "south"][..], &["north ", ""][..]),
        ("*", &["", "a"], &[]),
        ("ab*ba", &["abba", "ABxBA"], &["aba"]),
        ("*É**b*b", &["ébb", "xÉBxb"], &["éb", "bbé"]),
    ] {
        let pattern = Pattern::new(pattern);
        assert!(fitting.iter().all(|text| pattern.matches(text)), "{pattern:?}");
        assert!(!others.iter().any(|text| pattern.matches(text)), "{pattern:?}");
    }
    let queues = QueuePattern::try_from("orders@* | hq/public".to_owned()).unwrap();
    assert!(queues.matches(r"hq\private$\orders") && queues.matches(r"hq\public"));
    assert!(!queues.matches(r"hq\orders"));
}
