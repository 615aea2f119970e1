use super::*;

/// A real component in which some names were changed for others of the same length.
fn renamed(changes: &[(&str, &str)]) -> Vec<u8> {
    let mut bytes = Component::read(path("faulty-reports")).unwrap();
    for (from, to) in changes {
        for at in 0..bytes.len() {
            if bytes[at..].starts_with(from.as_bytes()) {
                bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
            }
        }
    }
    bytes
}

fn refusal_with(changes: &[(&str, &str)]) -> LoadError {
    Component::compile(&renamed(changes)).err().unwrap()
}

fn refusal_of(options: PluginOptions) -> LoadError {
    start(&FAULTY_ROUTER, "a", options).err().unwrap()
}

#[test]
fn a_component_knows_its_kind_and_digest() {
    assert_eq!((FAULTY_ROUTER.kind(), FAULTY_REPORTS.kind()), (Kind::Router, Kind::ReportPolicy));
    let bytes = std::fs::read(path("faulty-router")).unwrap();
    assert_eq!(FAULTY_ROUTER.sha256(), Component::digest(&bytes));
    assert!(Component::digest(b"abc").starts_with("ba7816bf8f01cfea414140de5dae2223b00361a3"));
}

#[test]
fn what_is_not_a_component_is_refused() {
    let refusal = |bytes: &[u8]| Component::compile(bytes).err().unwrap();
    assert!(matches!(refusal(b""), LoadError::NotWasm));
    assert!(matches!(refusal(b"(component)"), LoadError::NotWasm));
    assert!(matches!(refusal(b"\0asm\x01\0\0\0"), LoadError::CoreModule));
    let whole = Component::read(path("faulty-reports")).unwrap();
    assert!(matches!(refusal(&whole[..whole.len() / 2]), LoadError::Invalid(_)));
}

#[test]
fn a_file_that_is_too_large_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    let refusal = Component::read(file.path()).unwrap_err().to_string();
    assert_eq!(refusal, "it is larger than the 32.0 MiB that a plugin may be");
}

#[test]
fn another_world_is_refused_by_name() {
    let empty = Component::compile(b"\0asm\x0d\0\x01\0").err().unwrap();
    assert!(empty.to_string().ends_with("but it exports nothing"), "{empty}");
    let other = refusal_with(&[("postroad:plugin/reporting", "somebody:plugin/reporting")]);
    assert!(other.to_string().ends_with("exports somebody:plugin/reporting@1.1.0"), "{other}");
}

#[test]
fn another_major_version_is_refused() {
    let refusal = refusal_with(&[("@1.1.0", "@2.0.0")]).to_string();
    assert!(refusal.contains("for postroad:plugin/reporting@2.0.0, and this"), "{refusal}");
}

#[test]
fn a_later_minor_version_loads_unless_it_calls_something_new() {
    let bytes = renamed(&[("@1.1.0", "@1.7.0")]);
    assert_eq!(plain(&Component::compile(&bytes).unwrap()).info().kind, Kind::ReportPolicy);

    let refusal = refusal_with(&[("@1.1.0", "@1.7.0"), ("message.label", "message.color")]);
    assert!(matches!(&refusal, LoadError::Mismatch(why) if why.contains("color")), "{refusal}");
}

#[test]
fn an_import_that_is_not_offered_is_refused_by_name() {
    let refusal = refusal_with(&[("postroad:plugin/host", "wasi:filesystem/host")]).to_string();
    assert!(refusal.starts_with("it imports `wasi:filesystem/host@1.1.0`"), "{refusal}");
}

#[test]
fn a_missing_function_is_refused() {
    let refusal = refusal_with(&[("decide", "divide")]);
    assert!(matches!(&refusal, LoadError::Mismatch(why) if why.contains("decide")), "{refusal}");
}

#[test]
fn settings_are_refused_in_the_plugins_words() {
    let refusal = refusal_of(set("colour", "red"));
    assert_eq!(refusal.to_string(), "it refused its settings: `colour` is not a setting");
    let large = refusal_of(set("otherwise", &"x".repeat(65 << 10)));
    assert!(matches!(large, LoadError::SettingsTooLarge));
}

#[test]
fn a_fault_while_starting_refuses_the_load() {
    let refusal = |action| refusal_of(set("configure", action));
    assert!(matches!(refusal("loop"), LoadError::Start(Fault::Fuel(_))));
    assert!(matches!(refusal("hog"), LoadError::Start(Fault::Memory(_))));
    assert!(refusal("trap").to_string().ends_with("told to trap"));
}

#[test]
fn names_and_limits_are_checked() {
    for name in ["", "a b", "../a/b", "é", &"a".repeat(65)] {
        let refusal = start(&FAULTY_ROUTER, name, PluginOptions::new());
        assert!(matches!(refusal, Err(LoadError::Name(_))), "{name}");
    }
    for options in [
        PluginOptions::new().fuel(u64::MAX),
        PluginOptions::new().memory_bytes(0),
        PluginOptions::new().deadline(std::time::Duration::ZERO),
        PluginOptions::new().deadline(std::time::Duration::MAX),
        PluginOptions::new().state_quota(u64::MAX),
    ] {
        assert!(matches!(refusal_of(options), LoadError::Limit { .. }));
    }
}
