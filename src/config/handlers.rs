use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::alerts::AlertOn;
use super::command::{CommandLine, Environment};
use super::http::{Headers, Method, Success, UrlTemplate};
use super::values::{Count, Span};
use super::{MaybeUnset, Secrets, Settings};
use crate::task::{Limit, Rate};

pub(super) type MaxAttempts = Count<1, 2_147_483_647>;

/// The `[defaults]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Defaults {
    backoff: Option<Vec<Span>>,
    max_attempts: Option<MaxAttempts>,
    timeout: Option<Span<1>>,
}

/// A `[handlers.NAME]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HandlerSettings {
    // Not `flatten`, which would lose the line of an unknown key.
    backoff: Option<Vec<Span>>,
    max_attempts: Option<MaxAttempts>,
    timeout: Option<Span<1>>,
    pub alias: Option<String>,
    concurrency: Option<Count<1, 1_000_000>>,
    rate: Option<Rate>,
    pub alert: Option<AlertOn>,

    pub http: Option<MaybeUnset<UrlTemplate>>,
    pub method: Option<Method>,
    pub headers: Option<Headers>,
    pub success: Option<Success>,
    pub follow_redirects: Option<bool>,
    pub ca: Option<PathBuf>,

    pub command: Option<MaybeUnset<CommandLine>>,
    pub env: Option<Environment>,
}

impl HandlerSettings {
    /// Checks that its keys go together.
    pub(super) fn check(&self) -> Result<(), String> {
        let (http, command) = (("http", self.http.is_some()), ("command", self.command.is_some()));
        let mut kinds = [("alias", self.alias.is_some()), http, command].into_iter();
        let mut next_kind = || kinds.find_map(|(kind, is_set)| is_set.then_some(kind));
        if let (Some(one), Some(other)) = (next_kind(), next_kind()) {
            return Err(format!("has both `{one}` and `{other}`; keep one"));
        }
        for (key, is_set, (kind, is_of_kind)) in [
            ("method", self.method.is_some(), http),
            ("headers", self.headers.is_some(), http),
            ("success", self.success.is_some(), http),
            ("follow_redirects", self.follow_redirects.is_some(), http),
            ("ca", self.ca.is_some(), http),
            ("env", self.env.is_some(), command),
        ] {
            if is_set && !is_of_kind {
                return Err(format!("has `{key}`, which needs `{kind}`"));
            }
        }
        Ok(())
    }

    pub(super) fn add_to(&self, secrets: &mut Secrets) {
        if let Some(MaybeUnset::Set(url)) = &self.http {
            url.add_to(secrets);
        }
        if let Some(MaybeUnset::Set(command_line)) = &self.command {
            secrets.add_from_arguments(&command_line.args);
        }
        self.headers.iter().for_each(|headers| headers.add_to(secrets));
        for (name, value) in self.env.iter().flat_map(|env| &env.0) {
            secrets.add_named_value(name, value);
        }
    }
}

/// How one handler's tasks are timed and retried.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    pub backoff: Vec<Duration>,
    pub max_attempts: u32,
    pub timeout: Duration,
    /// Its own and those of the handlers that it is an alias of, all of which hold.
    pub limits: Vec<Limit>,
}

impl Policy {
    /// The wait after a failure that follows `retry_times` others. The last step repeats.
    pub fn delay(&self, retry_times: u32) -> Duration {
        self.backoff.get(retry_times as usize).or(self.backoff.last()).copied().unwrap_or_default()
    }
}

impl Settings {
    /// A name, and each one that it is an alias of in turn.
    pub(crate) fn aliases_from<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let target = |name: &&str| self.handlers.get(*name)?.alias.as_deref();
        // Bounded, because only a runner refuses aliases that go round in a circle.
        std::iter::successors(Some(name), target).take(self.handlers.len() + 1)
    }

    /// The policy of a handler. `names` runs from the name that rows use, through its aliases,
    /// to the handler itself; the first that sets a key decides it.
    pub(crate) fn policy(&self, names: &[&str]) -> Policy {
        let tables = || {
            let own = names.iter().filter_map(|name| self.handlers.get(*name));
            let Defaults { backoff, max_attempts, timeout } = &self.defaults;
            own.map(|table| (&table.backoff, table.max_attempts, table.timeout)).chain([(
                backoff,
                *max_attempts,
                *timeout,
            )])
        };
        let backoff = match tables().find_map(|(backoff, ..)| backoff.as_ref()) {
            Some(steps) => steps.iter().map(|step| step.0).collect(),
            None => vec![Duration::from_mins(5), Duration::from_mins(30)],
        };
        let max_attempts = tables().find_map(|(_, max_attempts, _)| max_attempts);
        let limit = |name: &&str| {
            let &HandlerSettings { concurrency, rate, .. } = self.handlers.get(*name)?;
            let concurrency = concurrency.map(|count| count.0);
            (concurrency.is_some() || rate.is_some()).then(|| Limit {
                name: (*name).into(),
                concurrency,
                rate,
            })
        };
        Policy {
            limits: names.iter().filter_map(limit).collect(),
            max_attempts: max_attempts.map_or(backoff.len() as u32 + 1, |count| count.0),
            timeout: tables()
                .find_map(|(.., timeout)| timeout)
                .map_or(Duration::from_mins(10), |span| span.0),
            backoff,
        }
    }
}
