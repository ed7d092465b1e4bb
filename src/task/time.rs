//! Times as people write them.

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, TimeDelta, Utc};

const FORMATS: [&str; 2] = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"];

/// A time, or a duration that is counted back from now.
pub(crate) fn parse_past(text: &str) -> Result<DateTime<Utc>, String> {
    let Ok(ago) = humantime::parse_duration(text.trim()) else {
        return parse_time(text).map_err(|why| format!("{why}, or a duration such as 2h"));
    };
    let time = TimeDelta::from_std(ago).ok().and_then(|ago| Utc::now().checked_sub_signed(ago));
    time.ok_or_else(|| "that is too long ago".into())
}

/// A date, with or without a time of day. It is local unless it has an offset.
pub(crate) fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    const EXPECTED: &str =
        "expected a time such as '2027-03-01 09:00' or 2027-03-01T09:00:00+08:00";
    if let Some(local) = parse_local_time(text) {
        let time = local.and_local_timezone(Local).single();
        return time.map(|time| time.to_utc()).ok_or_else(|| {
            "a change of daylight saving skips or repeats this local time; add its offset".into()
        });
    }
    let text = normalize_time(text).ok_or(EXPECTED)?;
    let parse = |format| DateTime::parse_from_str(&text, &format!("{format} %#z")).ok();
    Ok(FORMATS.into_iter().find_map(parse).ok_or(EXPECTED)?.to_utc())
}

/// A date, with or without a time of day, that has no offset.
pub(crate) fn parse_local_time(text: &str) -> Option<NaiveDateTime> {
    let text = normalize_time(text)?;
    (FORMATS.into_iter().find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok()))
        .or_else(|| text.parse::<NaiveDate>().ok().map(Into::into))
}

/// `None` without a four-digit year, because chrono would read 01-02-03 as a day of the year 1.
fn normalize_time(text: &str) -> Option<String> {
    let text = text.trim().replace("UTC", "Z").replacen('T', " ", 1);
    (text.find('-') == Some(4)).then_some(text)
}
