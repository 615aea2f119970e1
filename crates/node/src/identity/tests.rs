use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use postroad_core::cluster::Peer;
use postroad_model::{ComputerId, ErrorKind, Result};
use postroad_protocol::Signed;
use tempfile::tempdir;

use super::{
    DataDirectory, Keyring, Start,
    seal::{self, Recipient},
};

const LOOPBACK: &str = "127.0.0.1:7801";
const EVERYWHERE: &str = "0.0.0.0:7801";

/// Starts as `serve` does, as far as making the store, and checks that `check` agrees.
fn start_on(
    listen: &str,
    path: &Path,
    name: Option<&str>,
    start: &Start,
) -> Result<(Keyring, Vec<Signed>)> {
    let (listen, existed) = (listen.parse().unwrap(), path.exists());
    let checked = Keyring::check(path, name, start, listen);
    assert_eq!(path.exists(), existed);
    let directory = DataDirectory::lock(path)?;
    let established = Keyring::establish(&directory, name, start, listen);
    assert_eq!(checked.err().as_ref(), established.as_ref().err());
    established.inspect(|_| fs::create_dir_all(directory.store_path()).unwrap())
}

fn found(path: &Path) -> Keyring {
    start_on(EVERYWHERE, path, Some("HQ"), &Start::Init).unwrap().0
}

fn refusal(path: &Path, name: Option<&str>, start: &Start) -> String {
    start_on(EVERYWHERE, path, name, start).unwrap_err().to_string()
}

fn records() -> Vec<Signed> {
    let record = |document: &str| Signed { document: document.into(), signature: "c2ln".into() };
    vec![record("{\"label\":\"é'\"}\r\n"), record("{}")]
}

fn invite(founder: &Keyring, root: &Path, name: &str) -> PathBuf {
    let id = ComputerId(uuid::Uuid::from_u128(rand::random()));
    let peer = Peer::new(id, name, false);
    let invitee = founder.founders_key().unwrap().issue(&peer).unwrap();
    let path = root.join(format!("{name}.invite"));
    fs::write(&path, invitee.into_invite(records()).0).unwrap();
    path
}

fn join(founder: &Keyring, root: &Path, name: &str) -> Keyring {
    let start = Start::Join(invite(founder, root, name));
    start_on(EVERYWHERE, &root.join(name), None, &start).unwrap().0
}

#[test]
fn a_founder_resumes_with_the_same_keys_in_private_files() {
    let root = tempdir().unwrap();
    let path = root.path().join("a/b");
    let first = found(&path);
    assert_eq!((&*first.member().name, first.member().role()), ("hq", "founder"));
    for start in [Start::Init, Start::Resume] {
        let (again, _) = start_on(EVERYWHERE, &path, None, &start).unwrap();
        assert_eq!(again.member(), first.member());
        assert_eq!(again.encryption_key(), first.encryption_key());
        assert_eq!(again.endpoint_secret(), first.endpoint_secret());
    }
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(&path.join("identity.toml"))), (0o700, 0o600));
}

#[test]
fn only_loopback_founds_a_cluster_unasked() {
    let root = tempdir().unwrap();
    let path = root.path().join("data");
    assert!(refusal(&path, Some("hq"), &Start::Resume).contains("`postroad init`"));
    assert!(start_on(LOOPBACK, &path, Some("hq"), &Start::Resume).unwrap().0.member().founder);
}

#[test]
fn a_failed_start_leaves_nothing_and_a_directory_has_one_holder() {
    let root = tempdir().unwrap();
    let path = root.path().join("a/b");
    let directory = DataDirectory::lock(&path).unwrap();
    Keyring::establish(&directory, Some("hq"), &Start::Init, LOOPBACK.parse().unwrap()).unwrap();
    assert_eq!(DataDirectory::lock(&path).unwrap_err().kind(), ErrorKind::DirectoryInUse);
    assert!(path.join("identity.toml").exists());
    drop(directory);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);

    let founder = found(&path);
    fs::remove_dir(path.join("store")).unwrap();
    drop(DataDirectory::lock(&path).unwrap());
    assert_eq!(found(&path).member(), founder.member());
}

#[test]
fn a_member_resumes_without_its_invite_but_not_against_one() {
    let root = tempdir().unwrap();
    let (root, hq) = (root.path(), found(&root.path().join("hq")));
    let (path, file) = (root.join("shop"), invite(&hq, root, "shop"));
    let start = Start::Join(file.clone());
    assert!(refusal(&path, Some("other"), &start).contains("the invite is for shop, not other"));

    let (shop, directory) = start_on(EVERYWHERE, &path, Some("Shop"), &start).unwrap();
    assert_eq!(hq.tls().verify_certificate(shop.certificate()).as_ref(), Ok(shop.member()));
    assert_eq!((shop.member().role(), directory), ("member", records()));
    fs::remove_file(file).unwrap();
    let (again, directory) = start_on(EVERYWHERE, &path, None, &start).unwrap();
    assert_eq!((again.member(), directory), (shop.member(), records()));

    assert!(refusal(&path, Some("other"), &start).contains("holds the computer shop, not other"));
    assert!(refusal(&path, None, &Start::Init).contains("leave --init out"));
    let namesake = Start::Join(invite(&hq, root, "shop"));
    assert!(refusal(&path, None, &namesake).contains("another computer"));
    let foreign = Start::Join(invite(&found(&root.join("elsewhere")), root, "shop"));
    assert!(refusal(&path, None, &foreign).contains("another cluster"));
}

#[test]
fn a_directory_with_other_contents_is_refused_and_kept() {
    let root = tempdir().unwrap();
    for (entry, words) in [
        ("notes", "is not empty (it has notes)"),
        ("store", "has a store but no identity.toml"),
        ("identity.toml", "not a Postroad identity"),
    ] {
        fs::write(root.path().join(entry), "").unwrap();
        assert!(refusal(root.path(), Some("hq"), &Start::Init).contains(words), "{words}");
        fs::remove_file(root.path().join(entry)).unwrap();
    }
    fs::create_dir(root.path().join("lost+found")).unwrap();
    fs::write(root.path().join("identity.toml.new"), "left by a crash").unwrap();
    found(root.path());
}

#[test]
fn an_invite_is_read_however_it_was_saved_and_damage_is_named() {
    let root = tempdir().unwrap();
    let file = invite(&found(&root.path().join("hq")), root.path(), "shop");
    let text = fs::read_to_string(&file).unwrap();
    let check = |saved: &[u8]| {
        fs::write(&file, saved).unwrap();
        let start = Start::Join(file.clone());
        Keyring::check(root.path().join("shop"), None, &start, EVERYWHERE.parse().unwrap())
            .map(drop)
    };
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.trim_end().as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(check(saved), Ok(()));
    }

    let key = text.lines().find_map(|line| line.strip_prefix("key = \"")).unwrap();
    for (saved, words) in [
        (&text[..text.rfind("[[directory]]").unwrap()], "as its checksum shows"),
        (&text[..text.find(key).unwrap() + 40], "line 8 is cut short"),
        (&text[..text.find("key = ").unwrap()], "`key` is missing"),
        (&text.replace("key = \"", "key = \"AAAA"), "as its checksum shows"),
        (&text.replace("\"invite\"", "\"profile\""), "a user's profile, not an invite"),
    ] {
        let error = check(saved.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains(&key[..32]), "{words}: {error}");
    }
}

#[test]
fn a_signature_serves_one_signer_and_one_purpose() {
    let root = tempdir().unwrap();
    let hq = found(&root.path().join("hq"));
    let shop = join(&hq, root.path(), "shop");
    let (signature, key) = (shop.sign("record", b"text"), &shop.member().public_key);
    assert!(Keyring::verify(key, "record", b"text", &signature));
    assert!(!Keyring::verify(key, "message", b"text", &signature));
    assert!(!Keyring::verify(key, "record", b"texts", &signature));
    assert!(!Keyring::verify(&hq.member().public_key, "record", b"text", &signature));

    let removal = hq.founders_key().unwrap().sign_bytes("removal", b"text");
    assert!(shop.verify_authority("removal", b"text", &removal));
    assert!(!shop.verify_authority("removal", b"text", &hq.sign("removal", b"text")));
    assert!(shop.founders_key().is_none());
}

#[test]
fn only_the_source_and_the_target_open_a_sealed_body() {
    let root = tempdir().unwrap();
    let router = found(&root.path().join("hq"));
    let [source, target] = ["a", "b"].map(|name| join(&router, root.path(), name));
    let sealed = source.seal(b"payment", b"id", &target.encryption_key()).unwrap();
    assert!(!sealed.windows(7).any(|bytes| bytes == b"payment"));
    for reader in [&source, &target] {
        assert_eq!(reader.open(&sealed, b"id").unwrap(), "payment");
        assert_eq!(reader.open(&sealed, b"another id"), None);
    }
    assert_eq!(router.open(&sealed, b"id"), None);
    for at in (0..sealed.len()).step_by(8) {
        let mut altered = sealed.to_vec();
        altered[at] ^= 1;
        assert_eq!(target.open(&altered, b"id"), None, "byte {at}");
        assert_eq!(target.open(&sealed[..at], b"id"), None, "length {at}");
    }
    assert!(source.seal(b"payment", b"id", &[0; 32]).is_err());
}

#[test]
fn a_repeatable_seal_is_the_same_only_for_the_same_message_and_target() {
    let root = tempdir().unwrap();
    let source = found(&root.path().join("hq"));
    let target = join(&source, root.path(), "b");
    let seal = |body: &[u8], aad: &[u8], to: &Keyring| {
        source.seal_repeatably(body, aad, &to.encryption_key()).unwrap()
    };
    let sealed = seal(b"payment", b"id", &target);
    assert_eq!(target.open(&sealed, b"id").unwrap(), "payment");
    assert_eq!(sealed, seal(b"payment", b"id", &target));
    let others = [
        seal(b"Payment", b"id", &target),
        seal(b"payment", b"ID", &target),
        seal(b"payment", b"id", &source),
    ];
    // The first ephemeral key shows whether two seals share their secrets.
    assert!(others.iter().all(|other| other[1..33] != sealed[1..33]));
}

#[test]
fn a_body_sealed_in_format_1_still_opens() {
    let reader = Recipient::from_seed(b"a seed that is thirty-two bytes.");
    assert_eq!(reader.open(include_bytes!("sealed_1.bin"), None, b"id").unwrap(), "payment");
}

#[test]
fn a_shared_body_opens_only_with_a_key_that_was_wrapped_for_the_reader_and_its_copy() {
    let [topic, shop, router] = [1, 2, 3].map(|seed| Recipient::from_seed(&[seed; 32]));
    let (sealed, key) = seal::seal_shared(b"prices");
    assert!(!sealed.windows(6).any(|bytes| bytes == b"prices"));
    let wrapped = seal::wrap(&key, b"copy", [&shop.public_key(), &topic.public_key()]).unwrap();
    for reader in [&shop, &topic] {
        assert_eq!(reader.open(&sealed, Some(&wrapped), b"copy").unwrap(), "prices");
    }
    assert_eq!(router.open(&sealed, Some(&wrapped), b"copy"), None);
    assert_eq!(shop.open(&sealed, Some(&wrapped), b"another copy"), None);
    assert_eq!(shop.open(&sealed, None, b"copy"), None);
    for at in 0..sealed.len() {
        let mut altered = sealed.to_vec();
        altered[at] ^= 1;
        assert_eq!(shop.open(&altered, Some(&wrapped), b"copy"), None, "at byte {at}");
    }
}

#[test]
fn a_damaged_invite_is_refused_or_reads_as_it_was_written() {
    use postroad_transport::credentials::Kind;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    let root = tempdir().unwrap();
    let whole = fs::read(invite(&found(&root.path().join("hq")), root.path(), "shop")).unwrap();
    let read = |saved: &[u8]| {
        let parsed = super::credentials::Credentials::parse(Kind::Invite, saved);
        parsed.ok().map(|credentials| credentials.to_text(Kind::Invite, ""))
    };
    let (written, mut random) = (read(&whole).unwrap(), StdRng::seed_from_u64(1));
    for _ in 0..2000 {
        let (mut damaged, at) = (whole.clone(), random.random_range(0..whole.len()));
        match random.random_range(0..3) {
            0 => damaged[at] = random.random(),
            1 => damaged.insert(at, random.random()),
            _ => damaged.truncate(at),
        }
        assert!(read(&damaged).is_none_or(|text| text == written), "at byte {at}");
    }
}
