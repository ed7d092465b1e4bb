//! Values from the settings that must not appear in errors, logs or results.

mod collect;
mod names;
mod pattern;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, OnceLock};

use regex_automata::meta::Regex;

/// Shorter values, such as a port, would occur by chance in unrelated text.
const MIN_SECRET_BYTES: usize = 6;
/// The mask of a value that did not come from a variable.
const LITERAL_MASK: &str = "***";
/// The most bytes that one byte of a secret takes in nested encodings, such as `\\u0026#x2F;`.
const MAX_ENCODED_BYTES_PER_BYTE: usize = 16;

/// The secrets of one `Settings`, and the matchers that find them.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    entries: Arc<Vec<Secret>>,
    // Compiled on first use, which most commands never reach.
    error_masker: Arc<OnceLock<Masker>>,
    result_masker: Arc<OnceLock<Masker>>,
}

#[derive(Clone)]
struct Secret {
    value: String,
    mask: String,
    sensitivity: Sensitivity,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sensitivity {
    /// May be a secret or ordinary data, such as a region. Masked in errors and logs only.
    Possible,
    /// Masked in results too.
    Credential,
}

/// Which ends of a text were cut off, possibly in the middle of a secret.
#[derive(Clone, Copy, Default)]
pub(crate) struct Truncation {
    pub at_start: bool,
    pub at_end: bool,
}

impl Secrets {
    fn insert(&mut self, value: &str, mask: &str, sensitivity: Sensitivity) {
        if value.len() < MIN_SECRET_BYTES {
            return;
        }
        (self.error_masker, self.result_masker) = Default::default();
        let entries = Arc::make_mut(&mut self.entries);
        match entries.iter_mut().find(|entry| entry.value == value) {
            // Variables are inserted first, so their name stays the mask.
            Some(entry) => entry.sensitivity = entry.sensitivity.max(sensitivity),
            None => {
                // Longest first, because one value may be a prefix of another.
                let index = entries.partition_point(|entry| entry.value.len() >= value.len());
                entries
                    .insert(index, Secret { value: value.into(), mask: mask.into(), sensitivity });
            }
        }
    }

    /// Masks every secret in an error or a log.
    pub fn mask(&self, text: &str) -> String {
        self.mask_fragment(text, Truncation::default())
    }

    /// Like [`mask`](Self::mask), and omits up to [`max_encoded_len`](Self::max_encoded_len) bytes
    /// at each truncated end.
    pub fn mask_fragment(&self, text: &str, truncation: Truncation) -> String {
        let masker = self.error_masker.get_or_init(|| self.build_masker(Sensitivity::Possible));
        masker.mask(text, truncation).into_owned()
    }

    /// Masks the credentials in a result that is not JSON.
    pub fn mask_text_result<'a>(&self, text: &'a str, truncation: Truncation) -> Cow<'a, str> {
        self.get_result_masker().mask(text, truncation)
    }

    /// Masks the credentials in the strings of `json`, which must be valid. Every byte outside a
    /// string that contains a credential is kept.
    pub fn mask_json_result<'a>(&self, json: &'a str) -> Cow<'a, str> {
        static STRING_LITERAL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("a constant pattern"));

        let masker = self.get_result_masker();
        if !masker.regex.as_ref().is_some_and(|regex| regex.is_match(json)) {
            return json.into();
        }
        let (mut masked_json, mut copied_end) = (String::with_capacity(json.len()), 0);
        for literal in STRING_LITERAL.find_iter(json) {
            // Decoded, so that a match cannot begin or end inside an escape. Only an unpaired
            // surrogate fails to decode; that string is masked with its escapes as text.
            let text = serde_json::from_str::<String>(&json[literal.range()])
                .unwrap_or_else(|_| json[literal.start() + 1..literal.end() - 1].into());
            if let Cow::Owned(masked) = masker.mask(&text, Truncation::default()) {
                masked_json += &json[copied_end..literal.start()];
                masked_json += &serde_json::Value::String(masked).to_string();
                copied_end = literal.end();
            }
        }
        (masked_json + &json[copied_end..]).into()
    }

    /// The extra bytes to capture beyond a truncation point, so that a secret across it is matched.
    pub fn max_encoded_len(&self) -> usize {
        self.entries.first().map_or(0, Secret::max_encoded_len)
    }

    fn get_result_masker(&self) -> &Masker {
        self.result_masker.get_or_init(|| self.build_masker(Sensitivity::Credential))
    }

    fn build_masker(&self, min_sensitivity: Sensitivity) -> Masker {
        let entries = self.entries.iter().filter(|entry| entry.sensitivity >= min_sensitivity);
        let secrets: Vec<_> = entries.cloned().collect();
        let values = secrets.iter().map(|secret| &*secret.value);
        Masker { regex: (!secrets.is_empty()).then(|| pattern::compile_regex(values)), secrets }
    }
}

impl Secret {
    fn max_encoded_len(&self) -> usize {
        self.value.len() * MAX_ENCODED_BYTES_PER_BYTE
    }
}

struct Masker {
    /// Pattern `i` matches `secrets[i]`. `None` if there are no secrets.
    regex: Option<Regex>,
    secrets: Vec<Secret>,
}

impl Masker {
    /// Borrows `text` if it contains no secret.
    fn mask<'a>(&self, text: &'a str, truncation: Truncation) -> Cow<'a, str> {
        let Some(regex) = &self.regex else { return text.into() };
        let margin = |is_truncated| usize::from(is_truncated) * self.secrets[0].max_encoded_len();
        let end = text.floor_char_boundary(text.len().saturating_sub(margin(truncation.at_end)));
        let mut start = text.ceil_char_boundary(margin(truncation.at_start).min(end));
        let mut masked = String::new();
        for found in regex.find_iter(text).take_while(|found| found.start() < end) {
            if found.end() > start {
                masked += &text[start..found.start().max(start)];
                masked += &self.secrets[found.pattern().as_usize()].mask;
                start = found.end();
            }
        }
        let rest = &text[start.min(end)..end];
        if masked.is_empty() { rest.into() } else { (masked + rest).into() }
    }
}
