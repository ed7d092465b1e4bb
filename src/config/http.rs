//! The values of an `http` handler. No error quotes a URL or a header's value, which may be secret.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

/// A URL with `{field}`s in its path or query.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct UrlTemplate {
    /// With something in place of each field.
    pub example: Url,
    pub start: String,
    /// Each field, and the text that follows it.
    pub fields: Vec<(String, String)>,
}

impl TryFrom<String> for UrlTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut pieces = text.trim().split('{');
        let start = pieces.next().unwrap_or_default().to_owned();
        let field = |piece: &str| {
            let (name, after) = piece.split_once('}')?;
            (!name.trim().is_empty()).then(|| (name.trim().to_owned(), after.to_owned()))
        };
        let fields: Vec<_> = (pieces.map(field).collect::<Option<_>>())
            .ok_or("a `{` in the URL must begin a field such as {order_id}; write %7B otherwise")?;
        let filled = |value: &str| {
            web_url(&fields.iter().fold(start.clone(), |url, (_, after)| url + value + after))
        };
        let (example, other) = (filled("1")?, filled("2")?);
        if example[..url::Position::BeforePath] != other[..url::Position::BeforePath] {
            return Err("a {field} may be in the URL's path or query, but not in its host".into());
        }
        Ok(Self { example, start, fields })
    }
}

impl UrlTemplate {
    /// Skips query parameters that contain a field, because their values are a task's data.
    pub(super) fn add_to(&self, secrets: &mut super::Secrets) {
        const FIELD_MARKER: &str = "{}";
        let text = (self.fields.iter())
            .fold(self.start.clone(), |url, (_, after)| url + FIELD_MARKER + after);
        let mut url = self.example.clone();
        let query = text.split('#').next().and_then(|text| Some(text.split_once('?')?.1));
        let pairs: Vec<_> = query
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.contains(FIELD_MARKER))
            .collect();
        url.set_query(Some(&pairs.join("&")));
        secrets.add_from_url(&url);
    }
}

pub(super) fn web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("the URL must begin with http:// or https://".into())
        }
        Err(error) => Err(format!("the URL is not valid: {error}")),
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Method(pub http::Method);

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        use http::Method as M;
        let known = [M::POST, M::PUT, M::PATCH, M::DELETE, M::GET];
        let method = known.into_iter().find(|m| m.as_str().eq_ignore_ascii_case(text.trim()));
        method.map(Self).ok_or_else(|| format!("{text:?} is not POST, PUT, PATCH, DELETE or GET"))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub(crate) struct Headers(pub http::HeaderMap);

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let header = |(name, value): (String, String)| {
            // A token that was read from a file ends in a line break.
            let mut value = HeaderValue::from_str(value.trim())
                .map_err(|_| format!("the header {name:?} has a control character in its value"))?;
            value.set_sensitive(true);
            let parsed = name.parse::<HeaderName>();
            match parsed.map_err(|_| format!("{name:?} is not a header's name"))? {
                http::header::CONTENT_LENGTH | http::header::TRANSFER_ENCODING => {
                    Err(format!("the header {name:?} follows from the body, and cannot be set"))
                }
                name => Ok((name, value)),
            }
        };
        table.into_iter().map(header).collect::<Result<_, _>>().map(Self)
    }
}

impl Headers {
    pub(super) fn add_to(&self, secrets: &mut super::Secrets) {
        for (name, value) in &self.0 {
            secrets.add_named_value(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        }
    }
}

/// The fields that a reply must have: each one's path, and the values that it may take.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "toml::Table")]
pub(crate) struct Success(pub Vec<(String, Vec<String>)>);

impl TryFrom<toml::Table> for Success {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        let mut fields = Vec::new();
        for (name, value) in table {
            let values = match value {
                toml::Value::Table(inner) if !inner.is_empty() => {
                    let inner = Self::try_from(inner)?.0.into_iter();
                    fields.extend(inner.map(|(path, values)| (format!("{name}.{path}"), values)));
                    continue;
                }
                toml::Value::Array(values) if !values.is_empty() => values,
                value => vec![value],
            };
            let text = |value| match value {
                toml::Value::String(text) => Ok(text),
                toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(value.to_string()),
                _ => Err(format!(
                    "{name:?} must be a string, a whole number, true or false, or a list of those"
                )),
            };
            let values = values.into_iter().map(text).collect::<Result<_, _>>()?;
            fields.push((name, values));
        }
        Ok(Self(fields))
    }
}
