//! Numbers, times and users' text, as people read them.

use chrono::{DateTime, SecondsFormat, Utc};
use maud::{Markup, html};

use crate::task::{format_count, steers_display};
use crate::{Accuracy, Count};

/// Makes visible the characters that would hide, or reorder the text around them. Markup is
/// escaped by `html!`.
pub(super) fn literal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers_display(c) && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// As much as a table's cell could show.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => literal(&text[..end]) + "…",
        None => literal(text),
    }
}

/// One of taskrow's own messages, as a sentence.
pub(super) fn sentence(message: &str) -> String {
    let mut sentence = literal(message.trim_end_matches('.')) + ".";
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    sentence
}

/// A count that says whether it was capped or estimated.
pub(super) fn figure(figure: Count) -> Markup {
    html! {
        @match figure.accuracy {
            Accuracy::Exact => (count(figure.count)),
            Accuracy::AtLeast => span title="Counting stopped here" { (count(figure.count)) "+" },
            Accuracy::Estimate => span title="Estimated from a sample" { "~" (count(figure.count)) },
        }
    }
}

pub(super) fn total(counts: impl IntoIterator<Item = Count>) -> Count {
    let mut total = Count::default();
    counts.into_iter().for_each(|count| total.add(count));
    total
}

pub(super) fn count(number: impl ToString) -> String {
    let mut digits = number.to_string();
    for end in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(end, ',');
    }
    digits
}

/// "1 task", "2,000 tasks".
pub(super) fn counted(number: impl ToString, noun: &str) -> String {
    format_count(count(number), noun)
}

/// A length of time, in the one unit that suits it.
pub(super) fn span(seconds: f64) -> String {
    const UNITS: [(f64, &str); 4] = [(86_400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s")];
    let unit = UNITS.into_iter().find(|(size, _)| seconds >= *size);
    let (size, name) = unit.unwrap_or((0.001, "ms"));
    let amount = seconds.max(0.0) / size;
    let amount = if amount < 10.0 { (amount * 10.0).round() / 10.0 } else { amount.round() };
    format!("{amount} {name}")
}

/// "3 min ago" or "in 3 min", with the exact time as a tooltip.
pub(super) fn relative(time: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Markup {
    let Some(time) = time else { return html! { span.faint { "–" } } };
    let words = match (time - now).num_seconds() {
        0 => "now".to_owned(),
        ahead @ 1.. => format!("in {}", span(ahead as f64)),
        behind => format!("{} ago", span(-behind as f64)),
    };
    html! { time datetime=(stamp(time)) title=(stamp(time)) { (words) } }
}

/// The time in UTC, which the page's script turns into the reader's own zone.
pub(super) fn exact(time: DateTime<Utc>) -> Markup {
    html! {
        time data-at=(stamp(time)) data-style="full" title=(stamp(time)) {
            (time.format("%F %T UTC"))
        }
    }
}

pub(super) fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_spans_read_well() {
        assert_eq!([0, 999, 1000, 1234567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [-1.0, 0.0042, 1.26, 90.0, 1800.0, 9000.0, 1e6].map(span),
            ["0 ms", "4.2 ms", "1.3 s", "1.5 min", "30 min", "2.5 h", "12 d"]
        );
    }

    #[test]
    fn hidden_characters_show() {
        assert_eq!(literal("\u{1b}[2J\u{202e}é\r\n"), "\\u{1b}[2J\\u{202e}é\n");
    }
}
