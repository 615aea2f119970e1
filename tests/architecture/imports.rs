//! Finds import cycles among the modules of a crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use pathfinding::prelude::strongly_connected_components;
use syn::{
    Attribute, Ident, Item, ItemMod, ItemUse, UseTree, Visibility,
    visit::{self, Visit},
};

/// The names that lead to a module from the root of its crate, or a path as it is written.
type Names = Vec<String>;

/// One source file, without its tests.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    defines: BTreeSet<String>,
    /// Each name that a `use` brings in, with its path.
    imports: BTreeMap<String, Names>,
    globs: Vec<Names>,
    /// Every path that its code needs. What it only exports again is left out.
    needs: Vec<Names>,
}

impl Module {
    fn import(&mut self, tree: &UseTree, mut path: Names, is_export: bool) {
        let (ident, name) = match tree {
            UseTree::Path(more) => {
                path.push(more.ident.to_string());
                return self.import(&more.tree, path, is_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(it, path.clone(), is_export));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend(Some(ident.to_string()).filter(|name| name != "self"));
        if !is_export {
            self.needs.push(path.clone());
        }
        self.imports.insert(name.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        self.defines.extend(name_of(item).map(Ident::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, module: &ItemMod) {
        match module.content {
            _ if module.attrs.iter().any(is_for_tests) => {}
            None => self.children.push(module.ident.to_string()),
            Some(_) => visit::visit_item_mod(self, module),
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.import(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.needs.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<Ident>().is_ok_and(|it| it == "test")
}

fn name_of(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        _ => None,
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Module>);

impl Crate {
    fn read(&mut self, source: &Path, at: Names) {
        let stem = at.join("/");
        let files = match stem.as_str() {
            "" => ["lib.rs".into(), "main.rs".into()],
            _ => [format!("{stem}.rs"), format!("{stem}/mod.rs")],
        };
        let text = files.iter().find_map(|file| fs::read_to_string(source.join(file)).ok());
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text.expect(&stem)).expect(&stem));
        for child in &module.children {
            self.read(source, [&at[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(at, module);
    }

    /// The module that defines what `path` names, when it is written in `at`. None for another
    /// crate's items, local variables and the like.
    fn definer(&self, at: &[String], path: &[String], depth: usize) -> Option<Names> {
        let module = self.0.get(at).filter(|_| depth < 16)?;
        let Some((first, rest)) = path.split_first() else { return Some(at.to_vec()) };
        let through = |path: &[&[String]]| self.definer(at, &path.concat(), depth + 1);
        // Items that a macro declares are not seen, and belong to the module that the path names.
        let inside = |next: &[String]| {
            let (there, name) = (self.0.get(next)?, rest.first()?);
            let is_seen = there.imports.contains_key(name) || there.children.contains(name);
            self.definer(next, rest, depth + 1).or((!is_seen).then(|| next.to_vec()))
        };
        match first.as_str() {
            "self" => inside(at),
            "crate" => inside(&[]),
            "super" => inside(&at[..at.len().checked_sub(1)?]),
            _ if module.children.contains(first) && !rest.is_empty() => {
                inside(&[at, &path[..1]].concat())
            }
            _ if module.defines.contains(first) => Some(at.to_vec()),
            _ => match module.imports.get(first) {
                Some(imported) => through(&[imported, rest]),
                None => module.globs.iter().find_map(|glob| {
                    let found = through(&[glob, path])?;
                    self.0[&found].defines.contains(first).then_some(found)
                }),
            },
        }
    }
}

/// Each cycle in the crate whose files are under `source`, as the imports that make it.
///
/// A directory counts as one module to those beside it, and a parent's own code as one beside its
/// children. So two directories may not import each other, even through different files.
pub(super) fn cycles(source: &Path) -> Vec<Vec<String>> {
    let mut modules = Crate::default();
    modules.read(source, Vec::new());
    let mut imports = BTreeMap::<Names, BTreeMap<Names, String>>::new();
    for (user, module) in &modules.0 {
        for path in &module.needs {
            let Some(used) = modules.definer(user, path, 0).filter(|it| it != user) else {
                continue;
            };
            let common = user.iter().zip(&used).take_while(|(one, other)| one == other).count();
            let beside = |names: &Names| {
                let own = names.get(common).cloned().unwrap_or("self".into());
                [&names[..common], &[own]].concat()
            };
            let (from, to, item) = (user.join("::"), used.join("::"), path.last().unwrap());
            let import = format!("[{from}] takes {item} from [{to}]");
            imports.entry(beside(user)).or_default().entry(beside(&used)).or_insert(import);
        }
    }
    let of = |user: &Names| imports.get(user).into_iter().flatten();
    let users: Vec<_> = imports.keys().collect();
    let tangles = strongly_connected_components(&users, |user| of(user).map(|(used, _)| used));
    let describe = |tangle: Vec<&Names>| {
        let within = tangle.iter().flat_map(|user| of(user)).filter(|it| tangle.contains(&it.0));
        BTreeSet::from_iter(within.map(|(_, import)| import.clone())).into_iter().collect()
    };
    tangles.into_iter().filter(|tangle| tangle.len() > 1).map(describe).collect()
}
