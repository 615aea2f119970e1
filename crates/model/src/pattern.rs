use std::{fmt, str::FromStr};

use crate::{Error, Result, limits, refuse};

/// Text in which `*` stands for any text. It must fit a whole value, and case matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    /// Whether it fits this text.
    pub fn matches(&self, text: &str) -> bool {
        let mut parts = self.0.split('*');
        let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        for part in parts {
            let Some((_, after)) = rest.split_once(part) else { return false };
            rest = after;
        }
        rest.ends_with(last)
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > limits::PATTERN_BYTES {
            refuse!(
                LimitExceeded,
                "the pattern has {} bytes and the limit is {}; shorten it",
                text.len(),
                limits::PATTERN_BYTES
            );
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_text_and_the_rest_is_exact() {
        for (pattern, fitting, others) in [
            ("north", &["north"][..], &["North", "north ", ""][..]),
            ("", &[""], &["a"]),
            ("*", &["", "a*"], &[]),
            ("n*h", &["nh", "north", "nhh"], &["nort", "anh"]),
            ("a*a", &["aa", "aba"], &["a"]),
            ("*é**b*b", &["ébb", "xébxb"], &["éb", "bbé"]),
        ] {
            let pattern: Pattern = pattern.parse().unwrap();
            assert!(fitting.iter().all(|text| pattern.matches(text)), "{pattern}");
            assert!(!others.iter().any(|text| pattern.matches(text)), "{pattern}");
        }
    }
}
