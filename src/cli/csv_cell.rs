//! The escapes of `list --format csv`, which keep a cell from being a formula or controlling a
//! terminal, and their inverse for `import`.

use super::csv_damage::{find_damage, is_text_column};
use super::output;
use crate::task::steers_display;

/// Where the list separator is a semicolon, a spreadsheet may ignore the quotes and begin a new
/// cell after each of these.
const CELL_BOUNDARIES: [char; 2] = [';', '\n'];

pub(super) fn encode_cell(column: &str, value: &str) -> String {
    let text = match column {
        // In JSON these characters can only be whitespace, and an escape would invalidate it.
        "exec_param" | "after_ids" | "exec_result" => {
            escape_characters(&value.trim().replace("\r\n", "\n").replace(['\r', '\t'], " "))
        }
        // `import` ignores it, so it is written for people.
        "last_error" => output::literal_lines(value),
        _ => escape_characters(value),
    };
    if needs_text_prefix(column, &text) {
        return format!("'{text}");
    }
    if text.strip_prefix('-').is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
    {
        return text;
    }
    let mut cell = String::with_capacity(text.len());
    for segment in text.split_inclusive(CELL_BOUNDARIES) {
        if is_formula(segment) {
            cell.push('\'');
        }
        cell.push_str(segment);
    }
    cell
}

pub(super) fn decode_cell(column: &str, cell: &str) -> String {
    if let Some(text) = cell.strip_prefix('\'').filter(|text| needs_text_prefix(column, text)) {
        return text.into();
    }
    let segments = cell.split_inclusive(CELL_BOUNDARIES).map(|segment| {
        segment.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(segment)
    });
    unescape_characters(&segments.collect::<String>())
}

/// Skips apostrophes, so that a value's own apostrophe gets another and survives decoding.
fn is_formula(segment: &str) -> bool {
    segment
        .trim_start_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'')
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Whether `import` would take this real value for an absent or a damaged one.
fn needs_text_prefix(column: &str, text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    (text.is_empty() && is_text_column(column)) || find_damage(column, text).is_some()
}

/// Writes `\u{…}` for control characters except line feeds, for whitespace at either end, which
/// `import` trims, and for a backslash that would begin an escape.
fn escape_characters(text: &str) -> String {
    // Without an early exit the compiler checks many bytes at once.
    let is_printable = text.bytes().filter(|byte| !matches!(byte, b' '..=b'~')).count() == 0;
    if is_printable && text.trim() == text && !text.contains("\\u{") {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let is_at_end = index == 0 || index + c.len_utf8() == text.len();
        if (steers_display(c) && c != '\n')
            || (is_at_end && c.is_whitespace())
            || parse_escape(&text[index..]).is_some()
        {
            escaped.extend(c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn unescape_characters(mut text: &str) -> String {
    let mut unescaped = String::with_capacity(text.len());
    while let Some(index) = text.find('\\') {
        unescaped.push_str(&text[..index]);
        let (c, rest) = parse_escape(&text[index..]).unwrap_or(('\\', &text[index + 1..]));
        unescaped.push(c);
        text = rest;
    }
    unescaped + text
}

/// The character and the remaining text, if `text` begins with an escape that the export writes.
fn parse_escape(text: &str) -> Option<(char, &str)> {
    let text = text.strip_prefix("\\u{")?;
    let digit_count = text.bytes().take(4).take_while(u8::is_ascii_hexdigit).count();
    let c = char::from_u32(u32::from_str_radix(&text[..digit_count], 16).ok()?)?;
    let rest = text[digit_count..].strip_prefix('}')?;
    (steers_display(c) || c.is_whitespace() || c == '\\').then_some((c, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_of_special_tokens_round_trips_and_is_no_formula() {
        let tokens = [
            "", "'", "=", "-", "3", ";", "\n", "\r", " ", "\"", "\\", "\\u{", "9}", "\u{202e}",
            "1E+5", "NULL",
        ];
        for combination in 0..tokens.len().pow(4) {
            let get_token = |power| tokens[combination / tokens.len().pow(power) % tokens.len()];
            let value: String = (0..4).map(get_token).collect();
            let cell = encode_cell("task_key", &value);
            assert_eq!(decode_cell("task_key", cell.trim()), value, "{cell:?}");
            assert!(!cell.is_empty() && find_damage("task_key", &cell).is_none(), "{cell:?}");
            assert!(!cell.contains(['\r', '\u{202e}']), "{cell:?}");
            let has_formula = cell
                .split(CELL_BOUNDARIES)
                .any(|segment| segment.trim_start_matches([' ', '"']).starts_with(['=', '-']));
            assert!(!has_formula || cell.trim_end_matches('3') == "-", "{cell:?}");
        }
    }
}
