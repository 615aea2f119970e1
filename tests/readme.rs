//! The README's commands work as they stand.

use crate::support::{assert_says, postroad, scratch};

#[test]
fn the_first_cluster_carries_a_message() {
    let readme = include_str!("../README.md");
    let (directory, mut servers, mut printed) = (scratch(), Vec::new(), String::new());
    for line in readme.lines().filter_map(|line| line.strip_prefix("postroad ")) {
        let line = line.split(" # ").next().unwrap().trim().replace('"', "'");
        let command = postroad(line.trim_end_matches(" &"))
            .current_dir(directory.path())
            .env("POSTROAD_LISTEN", "127.0.0.1:0")
            .env("POSTROAD_HTTP", "127.0.0.1:0");
        if line.ends_with('&') {
            let mut server = command.spawn();
            assert_says(&server.line(), &["ready "]);
            servers.push(server);
        } else {
            printed += &command.run().text();
        }
    }
    assert_eq!(servers.len(), 2);
    assert_says(&printed, &["two crates of apples", "http://127.0.0.1:"]);
}
