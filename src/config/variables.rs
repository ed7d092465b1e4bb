//! Expands `${NAME}` in a TOML document, and removes the settings whose variables are unset.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

use super::Secrets;

/// A message and the byte range of the file that it is about.
pub(super) type SpannedError = (String, Option<Range<usize>>);

/// The number of keys in `handlers.NAME.headers`. A deeper table is part of one setting's value.
const MAX_SETTING_DEPTH: usize = 3;

/// A setting that was removed from the document, because a variable in its value is unset.
pub(super) struct RemovedSetting<'a> {
    /// From the root of the document to the setting.
    path: Vec<PathSegment<'a>>,
    value: Spanned<DeValue<'a>>,
    /// The span of the table that contained it.
    pub table_span: Range<usize>,
    /// One for each unset variable.
    pub errors: Vec<SpannedError>,
}

#[derive(Clone)]
struct PathSegment<'a> {
    key: Spanned<DeString<'a>>,
    /// The path continues in an element of an array of tables, such as `[[redis]]`.
    is_array: bool,
}

impl<'a> RemovedSetting<'a> {
    pub fn list_keys(&self) -> Vec<String> {
        self.path.iter().map(|segment| segment.key.get_ref().to_string()).collect()
    }

    /// Builds a document that has only this setting, in which to check its keys and its type.
    pub fn build_document(&self) -> Spanned<DeTable<'a>> {
        let mut table = DeTable::new();
        let (last, parents) = self.path.split_last().expect("a setting has a key");
        table.insert(last.key.clone(), self.value.clone());
        for PathSegment { key, is_array } in parents.iter().rev() {
            let mut value = Spanned::new(key.span(), DeValue::Table(std::mem::take(&mut table)));
            if *is_array {
                value = Spanned::new(key.span(), DeValue::Array(DeArray::from_iter([value])));
            }
            table.insert(key.clone(), value);
        }
        Spanned::new(self.value.span(), table)
    }
}

/// Returns the settings that it removed from `document`.
pub(super) fn expand_document<'a>(
    document: &mut Spanned<DeTable<'a>>,
    secrets: &mut Secrets,
) -> Result<Vec<RemovedSetting<'a>>, SpannedError> {
    let span = document.span();
    expand_table(document.get_mut(), span, &[], secrets)
}

fn expand_table<'a>(
    table: &mut DeTable<'a>,
    table_span: Range<usize>,
    table_path: &[PathSegment<'a>],
    secrets: &mut Secrets,
) -> Result<Vec<RemovedSetting<'a>>, SpannedError> {
    let mut removed = Vec::new();
    for (key, mut value) in std::mem::take(table) {
        let is_array = value.get_ref().is_array();
        let path = [table_path, &[PathSegment { key: key.clone(), is_array }]].concat();
        let mut errors = Vec::new();
        let elements = match value.get_mut() {
            DeValue::Array(array) => &mut **array,
            _ => std::slice::from_mut(&mut value),
        };
        for element in elements {
            let span = element.span();
            match element.get_mut() {
                DeValue::Table(inner) if path.len() < MAX_SETTING_DEPTH => {
                    removed.extend(expand_table(inner, span, &path, secrets)?);
                }
                _ => expand_value(element, secrets, &mut errors)?,
            }
        }
        if errors.is_empty() {
            table.insert(key, value);
        } else {
            removed.push(RemovedSetting { path, value, table_span: table_span.clone(), errors });
        }
    }
    Ok(removed)
}

fn expand_value(
    value: &mut Spanned<DeValue<'_>>,
    secrets: &mut Secrets,
    unset_errors: &mut Vec<SpannedError>,
) -> Result<(), SpannedError> {
    let span = value.span();
    match value.get_mut() {
        DeValue::String(text) => {
            *text = expand_string(text, span, secrets, unset_errors)?.into();
            Ok(())
        }
        DeValue::Array(values) => {
            values.iter_mut().try_for_each(|value| expand_value(value, secrets, unset_errors))
        }
        DeValue::Table(table) => {
            table.iter_mut().try_for_each(|(_, value)| expand_value(value, secrets, unset_errors))
        }
        _ => Ok(()),
    }
}

fn expand_string(
    mut text: &str,
    span: Range<usize>,
    secrets: &mut Secrets,
    unset_errors: &mut Vec<SpannedError>,
) -> Result<String, SpannedError> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            text = rest;
            continue;
        }
        let Some((name, after)) = rest.split_once('}') else {
            let message = "`${` has no closing `}`; write `$${` for a literal `${`";
            return Err((message.into(), Some(span)));
        };
        match std::env::var(name) {
            Ok(value) => {
                secrets.add_variable(name, &value);
                expanded.extend([before, &value]);
            }
            Err(error) => unset_errors.push((format!("${{{name}}}: {error}"), Some(span.clone()))),
        }
        text = after;
    }
    Ok(expanded + text)
}

/// Removes the innermost table that has `span`, and returns whether there was one.
pub(super) fn remove_table(parent: &mut DeTable<'_>, span: &Range<usize>) -> bool {
    let mut is_removed = false;
    let mut should_keep = |value: &mut Spanned<DeValue<'_>>| {
        let has_span = value.span() == *span;
        let DeValue::Table(table) = value.get_mut() else { return true };
        let is_ancestor = remove_table(table, span);
        is_removed |= is_ancestor || has_span;
        is_ancestor || !has_span
    };
    for (key, mut value) in std::mem::take(parent) {
        if let DeValue::Array(array) = value.get_mut() {
            let mut elements = array.to_vec();
            elements.retain_mut(&mut should_keep);
            *array = elements.into_iter().collect();
        }
        if should_keep(&mut value) {
            parent.insert(key, value);
        }
    }
    is_removed
}
