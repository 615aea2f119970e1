//! The boundaries that docs/architecture.md draws.

mod imports;

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use crate::support::{repository, scratch};

fn crates() -> BTreeSet<String> {
    let entries = fs::read_dir(repository().join("crates")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The packages that a crate links, down to a depth. Ours go without their prefix.
fn linked_by(name: &str, depth: &str) -> BTreeSet<String> {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--edges=normal", "--prefix=none", "--depth", depth])
        .current_dir(repository().join("crates").join(name))
        .output()
        .unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    let lines = String::from_utf8(tree.stdout).unwrap();
    let packages = lines.lines().skip(1).map(|line| line.split(' ').next().unwrap());
    // Another project's package may be called as one of ours is, such as `http`.
    let ours = crates();
    let distinct = packages.filter(|package| !ours.contains(*package));
    distinct.map(|package| package.trim_start_matches("postroad-").into()).collect()
}

#[test]
fn the_table_of_crates_is_true() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let table =
        page.lines().skip_while(|line| *line != "| Crate | Job | Stands on | Never links |");
    let quoted = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect();
    let (everything, mut listed) = (linked_by("cli", "99"), BTreeSet::new());
    for row in table.skip(2).take_while(|line| line.starts_with('|')) {
        let cells: Vec<BTreeSet<String>> = row.split('|').map(quoted).collect();
        let (name, stands_on, never_links) = (cells[1].first().unwrap(), &cells[3], &cells[4]);
        if name != "cli" {
            assert_eq!(&(&linked_by(name, "1") & &crates()), stands_on, "{name} stands on");
        }
        assert!(stands_on.is_subset(&listed), "{name} stands on a crate further down the table");
        assert!(never_links.is_subset(&everything), "{never_links:?}: a name is misspelt");
        assert_eq!(&linked_by(name, "99") & never_links, BTreeSet::new(), "{name} links");
        listed.insert(name.clone());
    }
    assert_eq!(listed, crates());
}

#[test]
fn no_crate_has_an_import_cycle() {
    for name in crates() {
        let cycles = imports::cycles(&repository().join("crates").join(&name).join("src"));
        assert!(cycles.is_empty(), "{name}: {cycles:#?}");
    }
}

#[test]
fn cycles_are_found_however_they_are_written() {
    let count = |files: &[(&str, &str)]| {
        let source = scratch();
        for (file, text) in files {
            let path = source.path().join(file);
            fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
            fs::write(path, text).unwrap();
        }
        imports::cycles(source.path()).len()
    };
    let root = ("lib.rs", "mod a; mod b; pub use a::*; pub use b::B;");
    let a = ("a.rs", "use crate::B; pub struct A(B);");
    for (b, cycles) in [
        ("pub struct B;", 0),
        ("pub struct B; #[cfg(test)] mod tests { use crate::A; }", 0),
        ("use crate::a::A; pub struct B(Box<A>);", 1),
        ("pub struct B(Box<crate::A>);", 1),
        ("use super::a; pub struct B(Box<a::A>);", 1),
        ("use super::*; pub struct B(Box<A>);", 1),
    ] {
        assert_eq!(count(&[root, a, ("b.rs", b)]), cycles, "{b}");
    }
    let parent = ("lib.rs", "mod a; struct B(Box<a::A>);");
    assert_eq!(count(&[parent, a]), 1);
    let parent = ("lib.rs", "mod a; mod b; struct P(a::A);");
    let a_by_b = ("a.rs", "use crate::b; pub struct A(b::B);");
    assert_eq!(count(&[parent, a_by_b, ("b.rs", "pub struct B;")]), 0);
    let directory = [("b/mod.rs", "mod x; mod y; pub use x::B;"), ("b/x.rs", "pub struct B;")];
    assert_eq!(count(&[root, a, directory[0], directory[1], ("b/y.rs", "use crate::A;")]), 1);
}
