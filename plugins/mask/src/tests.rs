use postroad_guest::testing::{Host, Sample};

use super::*;

fn masked(settings: &[(&str, &str)], body: impl AsRef<[u8]>) -> Vec<u8> {
    Host::<Mask>::router(settings).unwrap().admit(Sample::new().body(body)).message.body
}

fn check(settings: &[(&str, &str)], pairs: &[(&str, &str)]) {
    for (before, after) in pairs {
        assert_eq!(String::from_utf8(masked(settings, before)).unwrap(), *after);
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            for (mark, end) in [("", ""), ("\u{feff}", ""), ("", "\0")] {
                let wide = |text: &str| -> Vec<u8> {
                    [mark, text, end].concat().encode_utf16().flat_map(order).collect()
                };
                assert_eq!(masked(settings, wide(before)), wide(after), "{before} in UTF-16");
            }
        }
    }
}

#[test]
fn the_cards_of_each_network_are_masked() {
    for card in [
        "4222222222222",
        "4111111111111111",
        "5555555555554444",
        "2223003122003222",
        "378282246310005",
        "30569309025904",
        "6011111111111117",
        "3530111333300000",
        "6205500000000000004",
    ] {
        let (hidden, kept) = card.split_at(card.len() - 4);
        check(&[], &[(card, &("*".repeat(hidden.len()) + kept))]);
    }
}

#[test]
fn a_card_is_found_among_other_text_and_numbers() {
    check(
        &[],
        &[
            ("4111 1111 1111 1111", "**** **** **** 1111"),
            ("café 3782-822463-10005 一\u{3000}😀", "café ****-******-*0005 一\u{3000}😀"),
            ("17 4111 1111 1111 1111 12 27", "17 **** **** **** 1111 12 27"),
            ("2027 4111111111111111 1227", "2027 ************1111 1227"),
            ("4111111111111111 5555555555554444", "************1111 ************4444"),
            ("6205 5000 0000 0000 004", "**** **** **** ***0 004"),
            ("%B4111111111111111^DOE", "%B************1111^DOE"),
            ("17,4111111111111111,2", "17,************1111,2"),
            ("[1] 4111 1111 1111 1111", "[1] **** **** **** 1111"),
            // The first four groups pass for a card too.
            ("4008 4111 1111 1111 1111", "**** **** **** **** 1111"),
        ],
    );
    check(&[("keep-last", "0")], &[("4111-1111-1111-1111", "****-****-****-****")]);
}

#[test]
fn other_numbers_are_left_alone() {
    for text in [
        "4111111111111112",
        "1767614400006",
        "0000000000000000",
        "41111111111111110000",
        "0.4111111111111111",
        "4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1",
        "4111  1111  1111  1111",
        "4000000000006",
        "41111111-1111-1111-a111-5e2f8d4b7c31",
        "id-6f1c2a9e-3b7d-4c58-4111-111111111111",
        "9f86d081884c7d6a4111111111111111c55ad015",
    ] {
        check(&[], &[(text, text)]);
    }
}

#[test]
fn json_stays_valid() {
    check(
        &[],
        &[
            (r#"{"a": 4111111111111111, "b": 1}"#, r#"{"a": "************1111", "b": 1}"#),
            (
                "[-4111111111111111,4111111111111111.0]",
                r#"["-************1111","************1111.0"]"#,
            ),
            (
                r#"{"4111111111111111":"\"4111111111111111"}"#,
                r#"{"************1111":"\"************1111"}"#,
            ),
            (r#"["\u00e94111111111111111"]"#, r#"["\u00e9************1111"]"#),
            (r#"["\u0034111\u00201111 1111 1111\ud800"]"#, r#"["**** **** **** 1111\ud800"]"#),
            (r#"["\u4111111111111111"]"#, r#"["\u4111111111111111"]"#),
            ("{\"a\":1}\n{\"a\":4111111111111111}\n", "{\"a\":1}\n{\"a\":\"************1111\"}\n"),
            (r#"{"cut": 4111111111111111"#, r#"{"cut": ************1111"#),
        ],
    );
}

#[test]
fn named_fields_are_hidden_at_any_depth() {
    check(
        &[("fields", "cvv, customer.email, prénom")],
        &[
            (r#"{"CVV": 123 , "a": "cvv"}"#, r#"{"CVV": "***" , "a": "cvv"}"#),
            (r#"[{"x": {"cvv": {"a": ["}"]}}, "y": 1}]"#, r#"[{"x": {"cvv": "***"}, "y": 1}]"#),
            (
                r#"{"customer": [{"email": "a"}], "email": "b"}"#,
                r#"{"customer": [{"email": "***"}], "email": "b"}"#,
            ),
            (r#"{"pr\u00e9nom": "A", "cvv": null}"#, r#"{"pr\u00e9nom": "***", "cvv": null}"#),
            (r#"{"cvv":1,"a":4111111111111111}"#, r#"{"cvv":"***","a":"************1111"}"#),
            (r#"{"a": 1, "cvv": "12"#, r#"{"a": 1, "cvv": "***""#),
        ],
    );
}

#[test]
fn only_text_is_changed_unless_asked() {
    let png = b"\x89PNG\r\n\x1a\n\0\0 4111111111111111 \xff";
    assert_eq!(masked(&[], png), png);
    assert_eq!(masked(&[("binary", "mask")], png), b"\x89PNG\r\n\x1a\n\0\0 ************1111 \xff");
    assert_eq!(masked(&[], b"caf\xe9 4111111111111111\0"), b"caf\xe9 ************1111\0");
}

#[test]
fn no_jumble_of_awkward_pieces_panics_or_spoils_json() {
    let pieces = [
        "4111111111111111",
        "4111",
        "1111",
        "1",
        " ",
        "-",
        ".",
        "\"",
        "\\",
        "\\u00",
        "{",
        "}",
        "[",
        "]",
        ":",
        ",",
        "\"cvv\":",
        "{\"a\":",
        "é",
        "\0",
        "e",
    ];
    let mut host = Host::<Mask>::router(&[("fields", "cvv")]).unwrap();
    let valid = |body: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(body).is_ok();
    let mut changed_json = 0;
    for round in 0..100_000_u32 {
        let piece = |n: u32| {
            let hash = postroad_guest::stable_hash(format!("{round} {n} ..."));
            pieces[hash as usize % pieces.len()]
        };
        let jumble: String = (0..round % 9).map(piece).collect();
        for body in [format!("[{jumble}]"), format!("{{\"a\":\"{jumble}\"}}"), jumble] {
            let after = host.admit(Sample::new().body(&body)).message.body;
            if body.starts_with(['[', '{']) && valid(body.as_bytes()) {
                assert!(valid(&after), "{body}");
                changed_json += u32::from(after != body.as_bytes());
            }
        }
    }
    assert!(changed_json > 1000, "{changed_json}");
}
