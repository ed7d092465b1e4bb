//! Users' text on its way to a terminal, where it must stay text.

use chrono::{DateTime, Local, TimeDelta, Utc};
use serde::Serialize;

use crate::task::steers_display;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

fn escaping(text: &str, escape: impl Fn(char) -> String) -> String {
    // Without an early exit the compiler checks many bytes at once.
    if text.bytes().filter(|byte| !matches!(byte, b' '..=b'~')).count() == 0 {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_display(c) { escaped.push_str(&escape(c)) } else { escaped.push(c) }
    }
    escaped
}

/// One line, with escape sequences spelt out.
pub(super) fn literal(text: &str) -> String {
    escaping(text, |c| c.escape_default().to_string())
}

/// The same, but its line breaks stay.
pub(super) fn literal_lines(text: &str) -> String {
    text.lines().map(literal).collect::<Vec<_>>().join("\n")
}

/// One line of at most `width` characters.
pub(super) fn clipped(text: &str, width: usize) -> String {
    let text = literal(&text.chars().take(width + 1).collect::<String>());
    match text.chars().nth(width) {
        Some(_) => text.chars().take(width - 1).chain(['…']).collect(),
        None => text,
    }
}

/// JSON on one line. JSON itself escapes only the first 32 control characters.
pub(super) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    Ok(escaping(&json, |c| if c == '\t' { " ".into() } else { format!("\\u{:04x}", c as u32) }))
}

/// A length of time in its two largest units, such as `2h 5m`.
pub(super) fn rough(span: TimeDelta) -> String {
    let seconds = std::time::Duration::from_secs(span.num_seconds().max(0) as u64);
    let exact = humantime::format_duration(seconds).to_string();
    exact.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

pub(super) fn local_time(time: Option<DateTime<Utc>>, format: &str) -> String {
    time.map(|time| time.with_timezone(&Local).format(format).to_string()).unwrap_or_default()
}

/// Columns that line up, under their headings.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
