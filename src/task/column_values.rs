//! Parses one column's value from its JSON text. An error gives the reason; the caller adds the
//! column and the value.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Utc};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::parse_time;

/// Spreadsheets round a number of 12 or more digits to scientific notation.
const MAX_SCIENTIFIC_VALUE: f64 = 1e11;

/// A date is accepted if all formats that match it agree.
const DATE_FORMATS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%Y年%m月%d日",
];

/// A string, or an integer as it is written.
pub(super) fn parse_text(json: &str) -> Result<String, String> {
    if is_number(json) && json.contains(['.', 'e', 'E']) {
        return Err("a floating-point number may have lost digits; write it as a string".into());
    }
    parse_scalar(json)
}

fn is_number(json: &str) -> bool {
    json.starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn parse_scalar(json: &str) -> Result<String, String> {
    if is_number(json) {
        return Ok(json.into());
    }
    let text = serde_json::from_str::<String>(json).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| "expected a string of Unicode text without NUL".into())
}

/// An integer with all of its digits: also as a string, and as the `5.0` of a data frame or the
/// `5.00` of a spreadsheet. Not `5.000`, which is five thousand in many locales.
pub(super) fn parse_id(json: &str) -> Result<i64, String> {
    let text = parse_scalar(json).unwrap_or_default().replace('\u{2212}', "-");
    let digits = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(&text);
    digits.parse().map_err(|_| {
        "expected a whole number with all of its digits, and no separator, unit or exponent".into()
    })
}

/// A quantity, which may also have an exponent or thousands separators.
pub(super) fn parse_integer<T: TryFrom<i64>>(json: &str) -> Result<T, String> {
    let number = parse_id(json).or_else(|reason| {
        let text = parse_scalar(json).unwrap_or_default();
        parse_scientific(&text).or_else(|| parse_grouped(&text)).ok_or(reason)
    })?;
    number.try_into().map_err(|_| "out of range".into())
}

/// R writes 1800000 as `1.8e+06`.
fn parse_scientific(text: &str) -> Option<i64> {
    let number: f64 = text.parse().ok().filter(|_| text.contains(['e', 'E']))?;
    (number.fract() == 0.0 && number.abs() < MAX_SCIENTIFIC_VALUE).then_some(number as i64)
}

/// `1,800,000` or `1 200`, but not `1,200`: a single comma or point may be a decimal separator.
fn parse_grouped(text: &str) -> Option<i64> {
    let separator = text.chars().find(|&c| c == ',' || c == '.' || c.is_whitespace())?;
    let groups: Vec<_> = text.split(separator).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && groups[1..].iter().all(|group| group.len() == 3)
        && (groups.len() > 2 || separator.is_whitespace());
    is_grouped.then(|| groups.concat().parse().ok())?
}

pub(super) fn parse_ids(json: &str) -> Result<Vec<i64>, String> {
    let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| {
        find_double_encoding(json).unwrap_or("expected an array of ids, such as [41, 42]")
    })?;
    items.iter().map(|item| parse_id(item.get())).collect()
}

/// A date, or Unix seconds or milliseconds within the ranges that cannot be mistaken.
pub(super) fn parse_run_at(json: &str) -> Result<DateTime<Utc>, String> {
    let unix_time = match parse_id(json) {
        Ok(seconds @ 100_000_000..=10_000_000_000) => DateTime::from_timestamp(seconds, 0),
        Ok(ms @ 1_000_000_000_000..=10_000_000_000_000) => DateTime::from_timestamp_millis(ms),
        _ => None,
    };
    if let Some(time) = unix_time {
        return Ok(time);
    }
    let text = parse_scalar(json).unwrap_or_default();
    parse_time(&text).or_else(|reason| parse_localized_time(text.trim(), &reason))
}

/// Whether a valid `run_at` depends on the local time zone. An offset follows the first colon.
pub(super) fn is_local_time(json: &str) -> bool {
    let has_offset = |(_, rest): (&str, &str)| rest.contains(['+', '-', 'Z', 'z', 'U', 'u']);
    parse_id(json).is_err() && !json.split_once(':').is_some_and(has_offset)
}

/// Rewrites a time as spreadsheets display it to ISO 8601, and parses that.
fn parse_localized_time(text: &str, iso_error: &str) -> Result<DateTime<Utc>, String> {
    let mut dates = DATE_FORMATS
        .iter()
        .filter_map(|format| NaiveDate::parse_and_remainder(text, format).ok())
        // chrono also accepts a year of two digits, whose century and position are unknown.
        .filter(|(date, _)| date.year() >= 1000)
        .filter(|(_, rest)| rest.is_empty() || rest.starts_with([' ', ',', 'T']));
    let Some((date, rest)) = dates.next() else {
        return Err(match text.parse::<f64>() {
            Ok(_) => format!(
                "{iso_error}; this number is not exact Unix seconds or milliseconds, so in a \
                 spreadsheet format the column as yyyy-mm-dd hh:mm:ss"
            ),
            Err(_) => iso_error.into(),
        });
    };
    if let Some((other_date, _)) = dates.find(|(other_date, _)| *other_date != date) {
        return Err(format!("the date is ambiguous ({date} or {other_date}); {iso_error}"));
    }
    let time = rest.trim_start_matches([' ', ',', 'T']);
    let twelve_hour_time = ["%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(time, format).ok());
    let time = twelve_hour_time.map_or(time.into(), |time| time.to_string());
    parse_time(&format!("{date} {time}"))
}

/// The error for a JSON string whose content is a JSON object or array.
pub(super) fn find_double_encoding(json: &str) -> Option<&'static str> {
    let text = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok())??;
    let is_double_encoded = text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<IgnoredAny>(&text).is_ok();
    is_double_encoded.then_some(
        "the value is double-encoded: it is a string that contains JSON; write the object or \
         array itself, without the enclosing quotes and the backslashes",
    )
}
