use std::{fs, os::unix::fs::PermissionsExt};

use postroad_model::ErrorKind;

use super::connections::Authority;
use crate::{Profile, local};

#[test]
fn a_profile_is_read_however_it_was_saved() {
    let profile = Authority::new().profile(vec!["hq.example:7801".into()]);
    let text = profile.to_text();
    assert!(text.starts_with("# A Postroad profile"));
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [text.as_bytes(), text.trim_end().as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(Profile::parse(saved).as_ref(), Ok(&profile));
    }
}

#[test]
fn a_bad_profile_is_explained_and_never_quoted() {
    let text = Authority::new().profile(vec![]).to_text();
    for (saved, words) in [
        (text.replace("hunter2\"", "hunter2"), "line 6 is cut short"),
        (text.replace("secret =", "secrets ="), "`secret` is missing"),
        (text.replace("addresses = []", "addresses = \"hunter2\""), "a value is altered"),
        (text.replace("authority = \"", "authority = \"AAAA"), "not a certificate"),
        (text.replace("\"profile\"", "\"invite\""), "is an invite"),
        (text.replace("format = 1", "format = 2"), "has format 2"),
        ("hunter2".to_owned(), "not a Postroad profile"),
        (String::new(), "not a Postroad profile"),
    ] {
        let error = Profile::parse(saved.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{words}: {error}");
    }
}

#[tokio::test]
async fn the_local_socket_works_at_any_depth_and_after_a_crash() {
    let root = tempfile::tempdir().unwrap();
    for directory in [root.path().join("short"), root.path().join("long".repeat(50))] {
        let absent = local::connect(&directory).await.unwrap_err();
        assert!(absent.message().contains("`postroad serve --data"), "{absent}");
        fs::create_dir(&directory).unwrap();
        drop(local::listen(&directory).unwrap());
        let stale = local::connect(&directory).await.unwrap_err();
        assert_eq!(stale.kind(), ErrorKind::ServiceUnavailable);

        let listener = local::listen(&directory).unwrap();
        let socket = fs::metadata(local::socket_path(&directory)).unwrap();
        assert_eq!(socket.permissions().mode() & 0o777, 0o600);
        local::connect(&directory).await.unwrap();
        listener.accept().await.unwrap();
    }
}
