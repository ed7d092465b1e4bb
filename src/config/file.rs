//! TOML with `${NAME}` in its values, and errors that name their line.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::unset::UnsetVariable;
use super::validate::Unvalidated;
use super::variables::{RemovedSetting, SpannedError, expand_document, remove_table};
use super::{Secrets, Settings};
use crate::{Error, Result};

/// Omits each setting that has an unset variable, and lists it in `unset_variables`.
pub(super) fn parse(text: &str, origin: &str) -> Result<Settings> {
    // The line itself is not quoted, as toml's own errors do, because it may hold a password.
    let format_error = |(message, span): SpannedError| {
        let before = span.and_then(|span| text.get(..span.start));
        let line = before.map(|text| format!(", line {}", text.matches('\n').count() + 1));
        format!("{origin}{}: {message}", line.unwrap_or_default())
    };
    let mut secrets = Secrets::default();
    let (settings, mut removed) = deserialize(text, &mut secrets).map_err(|(message, span)| {
        let message = secrets.mask(&in_tomls_words(without_misplaced_string(message)));
        Error::Settings(format_error((message, span)))
    })?;
    removed.sort_by_key(|setting| setting.errors[0].1.as_ref().map(|span| span.start));
    let mut unset_variables = Vec::new();
    for setting in removed {
        let keys = setting.list_keys();
        let messages = setting.errors.into_iter().map(format_error);
        unset_variables
            .extend(messages.map(|message| UnsetVariable { keys: keys.clone(), message }));
    }
    let validated = Settings { secrets, unset_variables, ..settings }.validate();
    validated.map_err(|message| Error::Settings(format_error((message, None))))
}

/// A string where a table belongs is likely to be a URL or a header, password and all.
fn without_misplaced_string(message: String) -> String {
    let quoted = message.strip_prefix("invalid type: string ");
    match quoted.and_then(|quoted| quoted.rsplit_once(", expected ")) {
        Some((_, expected)) => format!("invalid type: string, expected {expected}"),
        None => message,
    }
}

/// serde names Rust's types, which mean nothing to someone who writes TOML.
fn in_tomls_words(message: String) -> String {
    let message = message.replacen("invalid type: map,", "invalid type: table,", 1);
    match message.rsplit_once(", expected ") {
        Some((found, "a sequence")) => format!("{found}, expected a list in [square brackets]"),
        Some((found, "i64")) => format!("{found}, expected a whole number without quotes"),
        _ => message,
    }
}

fn deserialize<'a>(
    text: &'a str,
    secrets: &mut Secrets,
) -> Result<(Settings, Vec<RemovedSetting<'a>>), SpannedError> {
    let mut document = DeTable::parse(text).map_err(|error| {
        let hint = error.span().and_then(|span| lookalike(line_at(text, span.start)?));
        (error.message().to_owned() + &hint.unwrap_or_default(), error.span())
    })?;
    let removed = expand_document(&mut document, secrets)?;
    for setting in &removed {
        // These two errors do not depend on the variable's value.
        if let Err((message, span)) = deserialize_document(setting.build_document(), text)
            && (message.starts_with("unknown field") || message.starts_with("invalid type"))
        {
            return Err((message, span));
        }
    }
    loop {
        let (message, span) = match deserialize_document(document.clone(), text) {
            Ok(settings) => return Ok((settings, removed)),
            Err(error) => error,
        };
        // A table whose required key was removed is omitted too. serde reports a missing field
        // only after it has checked the table's other keys.
        let cause = removed.iter().find(|setting| {
            let is_missing = |key: String| message == format!("missing field `{key}`");
            span.as_ref() == Some(&setting.table_span)
                && setting.list_keys().pop().is_some_and(is_missing)
        });
        if !cause.is_some_and(|setting| remove_table(document.get_mut(), &setting.table_span)) {
            return Err((message, span));
        }
    }
}

fn deserialize_document(
    document: Spanned<DeTable<'_>>,
    text: &str,
) -> Result<Settings, SpannedError> {
    let settings = Unvalidated::deserialize(Deserializer::from(document));
    settings.map(|settings| settings.0).map_err(|error| {
        let (message, span) = (error.message().to_owned(), error.span());
        let hint = span.as_ref().and_then(|span| unquoted_name(line_at(text, span.start)?));
        match hint.filter(|_| message.starts_with("unknown field")) {
            Some(hint) => (format!("{message}; if the dot is part of a name, write {hint}"), span),
            None => (message, span),
        }
    })
}

fn line_at(text: &str, at: usize) -> Option<&str> {
    text[text.get(..at)?.rfind('\n').map_or(0, |end| end + 1)..].lines().next()
}

/// What a web page, a word processor or an input method puts in place of TOML's own signs.
fn lookalike(line: &str) -> Option<String> {
    line.chars().find_map(|c| {
        let plain = match c {
            '“' | '”' | '‘' | '’' => "quote",
            '，' => "comma",
            _ if c.is_whitespace() && !c.is_ascii() => "space",
            _ => return None,
        };
        Some(format!("; the line has U+{:04X}, which only looks like a {plain}", u32::from(c)))
    })
}

/// `[handlers.billing.charge]` is a table within a table, unless the name is quoted.
fn unquoted_name(line: &str) -> Option<String> {
    let (section, name) = line.trim().strip_prefix('[')?.split_once(']')?.0.split_once('.')?;
    let is_named = matches!(section, "handlers" | "schedules");
    (is_named && name.contains('.') && !name.contains(['"', '\'']))
        .then(|| format!("[{section}.\"{name}\"]"))
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    fn error(toml: &str) -> String {
        toml.parse::<Settings>().unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_its_line_and_cause() {
        assert!(
            error("[runner]\n\nlease_s = 1")
                .starts_with("settings, line 3: unknown field `lease_s`")
        );
        assert!(
            error("[defaults]\ntimeout = \"5\"")
                .starts_with("settings, line 2: \"5\" is not a duration")
        );
        assert_eq!(
            error("\ndatabase = 'postgres://u:secret@${TASKROW_UNSET}/'"),
            "settings, line 2: ${TASKROW_UNSET}: environment variable not found"
        );
    }

    #[test]
    fn a_wrong_type_is_explained_in_tomls_words() {
        for (toml, expected) in [
            ("defaults.backoff = '5s'", "string, expected a list in [square brackets]"),
            ("defaults.max_attempts = '4'", "string, expected a whole number without quotes"),
            ("[database]\nurl = 'x'", "table, expected a string"),
        ] {
            assert_eq!(error(toml), format!("settings, line 1: invalid type: {expected}"));
        }
    }

    #[test]
    fn values_read_the_environment_unless_escaped() {
        let settings: Settings = "database = 'mysql://${CARGO_PKG_NAME}/$${x}'".parse().unwrap();
        assert_eq!(settings.database().unwrap(), "mysql://taskrow/${x}");
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let settings: Settings = "\u{feff}[runner]\r\npool = 7\r\n".parse().unwrap();
        assert_eq!(settings.runner.pool.0, 7);
    }
}
