use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{ErrorKind, Result};

const GUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

fn parse(text: &str) -> Result<QueueName> {
    text.replace("GUID", GUID).parse()
}

#[test]
fn every_spelling_has_one_usual_form() {
    let spellings: &[(&str, &[&str])] = &[
        (r".\private$\q", &["q", " q ", "./PRIVATE$/q", r"DIRECT=OS:.\private$\q", "q@localhost"]),
        (
            r"b\private$\q",
            &[r"FORMATNAME:Direct=OS:B\private$\q", r"b\PRIVATE$\q", "q@b", "b/private$/q"],
        ),
        (r"b\q", &[r"B\q", r"FormatName: direct=os:b/q"]),
        (r"b\q;JOURNAL", &[r"b\q\Journal$", r"DIRECT=OS:B\q;journal"]),
        (
            r"b\private$\q;JOURNAL",
            &["q:journal@b", "q@b:journal", r"b\private$\q\journal$", "q@b;Journal"],
        ),
        (r".\private$\q;poison", &["q:poison", "q;Poison"]),
        (
            r"b\system$;JOURNAL",
            &["system:journal@b", r"b\Journal$", r"DIRECT=OS:B\SYSTEM$;JOURNAL"],
        ),
        (r".\system$;DEADLETTER", &["system:deadletter", r".\Deadletter$"]),
        (r".\system$;DEADXACT", &["System:DeadXact", r".\XactDeadletter$"]),
        (r"DIRECT=TCP:10.0.0.7\private$\q", &[r"direct=tcp:10.0.0.7\private$\q", "q@10.0.0.7"]),
        (r"DIRECT=TCP:::1\private$\q", &["q@::1", r"DIRECT=TCP:[::1]\private$\q"]),
        ("PUBLIC=GUID;JOURNAL", &["public={GUID};journal"]),
        (r"PRIVATE=GUID\0000000d", &[r"PRIVATE=GUID\D", "private={GUID}/0000000D"]),
        ("MACHINE=GUID;DEADXACT", &["FormatName:machine=GUID;deadxact"]),
        ("Label:Orders, east; new", &["label: Orders, east; new"]),
    ];
    for (usual, others) in spellings {
        for spelling in others.iter().chain([usual]) {
            assert_eq!(
                parse(spelling).unwrap().to_string(),
                usual.replace("GUID", GUID),
                "{spelling}"
            );
        }
    }
    assert_eq!(parse("Ärger@B"), parse("ärger@b"));
}

#[test]
fn mangled_names_get_a_suggestion() {
    for (typed, likely) in [
        (r".\$private\orders", r"'.\private$\orders', or just orders"),
        ("hqprivate$orders", r"'hq\private$\orders', or just orders@hq"),
        (".private$orders", r"'.\private$\orders'"),
        (r"hq\private\orders", "orders@hq"),
    ] {
        let error = parse(typed).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidName);
        assert!(error.message().contains(typed) && error.message().contains(likely), "{error}");
    }
}

#[test]
fn malformed_names_say_why() {
    assert!(parse(&"q".repeat(124)).is_ok());
    for (typed, why) in [
        ("", "missing"),
        (&"q".repeat(125), "at most 124"),
        (&format!("q:{}", "s".repeat(33)), "at most 32"),
        ("a+b", "'+'"),
        ("admin_queue$", "reserved"),
        ("q:deadletter", "system:deadletter"),
        ("MACHINE=GUID", "which system queue"),
        (r"PRIVATE=GUID\123456789", "1 to 8 hex"),
        ("PUBLIC=12", "8-4-4-4-12"),
        ("q:journal;poison", "one suffix"),
        ("q@h q", "computer name"),
        ("a,b", "comma list"),
        ("MULTICAST=234.1.1.1:8001", "MULTICAST="),
        ("CONNECTOR=GUID", "CONNECTOR="),
    ] {
        let error = parse(typed).unwrap_err();
        assert!(error.message().contains(why), "{typed}: {error}");
    }
}

#[test]
fn lists_hold_only_queues_that_can_be_sent_to() {
    let list: Destinations = r"FormatName:DIRECT=OS:a\q, q@b".parse().unwrap();
    assert_eq!(list.to_string(), r"a\q,b\private$\q");
    for refused in ["q,q:journal", "system:deadletter", "q:poison"] {
        assert_eq!(
            refused.parse::<Destinations>().unwrap_err().kind(),
            ErrorKind::UnsupportedOperation
        );
    }
}

fn name_like() -> impl Strategy<Value = String> {
    let pieces = vec![
        "\\",
        "/",
        ";",
        ":",
        "@",
        ".",
        " ",
        "$",
        "private$",
        "system",
        "system$",
        "journal",
        "Journal$",
        "DIRECT=OS:",
        "DIRECT=TCP:",
        "PUBLIC=",
        "PRIVATE=",
        "MACHINE=",
        "Label:",
        "FormatName:",
        GUID,
        "q",
        "hq",
        "İ",
        "::1",
        "10.0.0.1",
        "0d",
        "\u{1F4E8}",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..7).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn whatever_parses_survives_printing(text in name_like()) {
        if let Ok(name) = text.parse::<QueueName>() {
            prop_assert_eq!(name.as_str().parse::<QueueName>(), Ok(name.clone()));
            prop_assert_eq!(name.format_name().parse::<QueueName>(), Ok(name));
        }
    }
}
