//! A query string, which keeps its order and its repeated names.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use chrono::{DateTime, Utc};
use url::form_urlencoded;

use super::problem::Problem;
use crate::Filter;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Query(pub Vec<(String, String)>);

impl Query {
    /// Also reads a form's body.
    pub fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub fn of(name: &str, value: impl ToString) -> Self {
        Self::default().with(name, value)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(given, _)| given == name).map(|(_, value)| &**value)
    }

    pub fn first<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    pub fn with(self, name: &str, value: impl ToString) -> Self {
        let mut query = self.without(name);
        query.0.push((name.to_owned(), value.to_string()));
        query
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.retain(|(given, _)| given != name);
        self
    }

    /// A form sends the fields that were left empty, too.
    pub fn filled(mut self) -> Self {
        self.0.retain(|(_, value)| !value.is_empty());
        self
    }

    pub fn filter(&self) -> Result<Filter, Problem> {
        Ok(Filter::from_pairs(self.0.iter().map(|(name, value)| (name, value)))?)
    }

    /// Removes a boolean parameter, and returns its value. It is false if absent.
    pub fn take_flag(&mut self, name: &str) -> Result<bool, Problem> {
        let values: Vec<_> = self.0.extract_if(.., |(given, _)| given == name).collect();
        match &values[..] {
            [] => Ok(false),
            [(_, value)] if let Ok(flag) = value.parse() => Ok(flag),
            [(_, value)] => {
                Err(Problem::refused(format!("{name} is {value:?}; expected true or false")))
            }
            _ => Err(Problem::refused(format!("the query has {name} more than once"))),
        }
    }

    /// Fails if any parameter is left, because a misspelt option must not be ignored.
    pub fn reject_unknown(&self) -> Result<(), Problem> {
        let reject =
            |(name, _): &(_, _)| Err(Problem::refused(format!("unknown query parameter {name:?}")));
        self.0.first().map_or(Ok(()), reject)
    }

    /// When the page with this form read its tasks, by the database's clock.
    pub fn seen_at(&self) -> Result<Option<DateTime<Utc>>, Problem> {
        let time = self.first("seen_at").map(str::parse).transpose();
        time.map_err(|_| Problem::refused("seen_at is not an RFC 3339 time"))
    }

    /// The path with this query.
    pub fn at(&self, path: &str) -> String {
        if self.0.is_empty() {
            return path.to_owned();
        }
        let mut encoded = form_urlencoded::Serializer::new(String::new());
        format!("{path}?{}", encoded.extend_pairs(&self.0).finish())
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = !;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, !> {
        Ok(Self::parse(request.uri.query().unwrap_or_default()))
    }
}
