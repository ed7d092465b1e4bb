//! What a service or a program answered, on its way to a result.

use serde::de::IgnoredAny;

use crate::config::{Secrets, Truncation};
use crate::task::{JsonLimits, MAX_JSON_BYTES};

/// The start of a stream, and its length.
pub(crate) struct Capture {
    head: Vec<u8>,
    limit: usize,
    bytes: usize,
    /// The stream failed or timed out before its end.
    pub is_interrupted: bool,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), limit, bytes: 0, is_interrupted: false }
    }

    pub fn for_result() -> Self {
        Self::new(MAX_JSON_BYTES)
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.head.extend(&chunk[..chunk.len().min(self.limit - self.head.len())]);
        self.bytes = self.bytes.saturating_add(chunk.len());
    }

    pub fn is_cut(&self) -> bool {
        self.bytes > self.limit
    }

    /// The text with its secrets masked, for an error or a log.
    pub fn mask_text(&self, secrets: &Secrets) -> String {
        secrets.mask_fragment(&self.text(), self.get_truncation())
    }

    fn get_truncation(&self) -> Truncation {
        Truncation { at_start: false, at_end: self.is_cut() || self.is_interrupted }
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.head))
    }

    /// The JSON that it holds, digit for digit, or else its text as a JSON string. Credentials
    /// are masked.
    pub fn to_json(&self, secrets: &Secrets) -> String {
        let text = self.text();
        let mask_text = || secrets.mask_text_result(&text, self.get_truncation());
        if self.is_cut() {
            JsonLimits::truncated(&mask_text(), self.bytes)
        } else if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
            secrets.mask_json_result(text.trim()).into_owned()
        } else {
            serde_json::json!(mask_text()).to_string()
        }
    }
}
