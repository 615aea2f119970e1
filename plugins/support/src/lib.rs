//! Settings and patterns, shared by the shipped plugins.

use std::collections::BTreeMap;

/// Settings that are taken one by one, so that a misspelt one is left over and refused.
pub struct Settings {
    values: BTreeMap<String, String>,
    prefix: String,
    known: Vec<&'static str>,
}

impl Settings {
    pub fn new(values: Vec<(String, String)>) -> Self {
        Self { values: values.into_iter().collect(), prefix: String::new(), known: Vec::new() }
    }

    /// Sorts settings like `GROUP.KEY` into their groups, in alphabetical order.
    pub fn groups(values: Vec<(String, String)>) -> Result<BTreeMap<String, Self>, String> {
        let mut groups = BTreeMap::new();
        for (path, value) in values {
            let (group, key) = path
                .split_once('.')
                .ok_or_else(|| format!("`{path}` needs a name before it, like `first.{path}`"))?;
            let empty = || Self { prefix: format!("{group}."), ..Self::new(Vec::new()) };
            groups.entry(group.to_owned()).or_insert_with(empty).values.insert(key.into(), value);
        }
        Ok(groups)
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        self.values.remove(key)
    }

    /// Takes a setting that `parse` understands. `form` says what that is, for the error.
    pub fn parsed<T>(
        &mut self,
        key: &'static str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match parse(text.trim()) {
            Some(value) => Ok(Some(value)),
            None => Err(format!("`{}{key}` must be {form}, not `{text}`", self.prefix)),
        }
    }

    pub fn patterns(&mut self, key: &'static str) -> Option<Patterns> {
        self.text(key).as_deref().map(Patterns::new)
    }

    /// Fails if a setting was not taken.
    pub fn finish(self) -> Result<(), String> {
        match self.values.keys().next() {
            Some(key) => Err(format!(
                "`{}{key}` is not a setting; choose from {}",
                self.prefix,
                self.known.join(", ")
            )),
            None => Ok(()),
        }
    }
}

/// Alternatives separated by `|`, in which `*` stands for any text. Case does not matter.
pub struct Patterns(Vec<String>);

impl Patterns {
    fn new(text: &str) -> Self {
        Self(text.split('|').map(|pattern| pattern.trim().to_lowercase()).collect())
    }

    pub fn matches(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.0.iter().any(|pattern| matches_whole(pattern, &text))
    }
}

fn matches_whole(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}
