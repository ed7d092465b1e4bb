//! Unset variables, which are an error only for a command that uses their setting.

use serde::{Deserialize, Deserializer};

use super::Settings;
use crate::{Error, Result};

/// A `${NAME}` that could not be read. Its setting is absent from the [`Settings`].
#[derive(Clone)]
pub(crate) struct UnsetVariable {
    /// The setting's keys, such as `["web", "token"]`.
    pub(super) keys: Vec<String>,
    /// Names the file, the line and the variable.
    pub message: String,
}

/// The settings that one feature reads.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    All,
    Database,
    Web,
    Alerts,
    Retention,
    Intakes,
    /// What `taskrow schedules` prints.
    ScheduleListing,
    /// What a runner reads, whichever handlers it runs.
    Runner,
    /// A handler's table, and the tables of the handlers that it is an alias of.
    Handler(&'a str),
    /// What `taskrow handlers` prints about a handler.
    HandlerListing(&'a str),
}

/// The URL or command line of a handler.
#[derive(Clone)]
pub(crate) enum MaybeUnset<T> {
    Set(T),
    /// The handler's table has an unset variable. Its name is known, but it cannot run.
    Unset,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for MaybeUnset<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::Set)
    }
}

impl Settings {
    /// Fails if a setting in `scope` has an unset variable. Call it before reading such a setting
    /// from [`load_partial`](Self::load_partial), which would otherwise have its default.
    pub(crate) fn require_variables(&self, scope: Scope<'_>) -> Result<()> {
        let is_required = |variable: &&UnsetVariable| self.is_in_scope(&variable.keys, scope);
        match self.unset_variables.iter().find(is_required) {
            Some(variable) => Err(Error::Settings(variable.message.clone())),
            None => Ok(()),
        }
    }

    pub(crate) fn has_variables(&self, scope: Scope<'_>) -> bool {
        self.require_variables(scope).is_ok()
    }

    fn is_in_scope(&self, keys: &[String], scope: Scope<'_>) -> bool {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        let is_target = |handler, name| self.aliases_from(handler).any(|target| target == name);
        match (scope, &keys[..]) {
            (Scope::All, _)
            | (Scope::Database, ["database"])
            | (Scope::Web, ["web", ..])
            | (Scope::Alerts, ["alerts", ..])
            | (Scope::Retention, ["retention", ..])
            | (Scope::Intakes, ["redis" | "xxl_job" | "rocketmq", ..])
            | (Scope::ScheduleListing, ["schedules", _, "cron" | "timezone" | "handler"])
            | (Scope::HandlerListing(_), ["defaults", ..]) => true,
            // Every runner resolves all aliases, and sends the alerts of all handlers.
            (Scope::Runner, ["handlers", _, key]) => matches!(*key, "alias" | "alert"),
            (Scope::Runner, [table, ..]) => !matches!(*table, "database" | "web"),
            (Scope::Handler(handler), ["handlers", name, _])
            | (
                Scope::HandlerListing(handler),
                ["handlers", name, "alias" | "backoff" | "timeout"],
            ) => is_target(handler, *name),
            _ => false,
        }
    }

    /// Keeps the kind of each handler that has an unset variable, and makes it unable to run.
    pub(super) fn disable_incomplete_handlers(&mut self) {
        for variable in &self.unset_variables {
            if let [table_name, name, key] = &variable.keys[..]
                && table_name == "handlers"
                && let Some(table) = self.handlers.get_mut(name)
            {
                if key == "http" || table.http.is_some() {
                    table.http = Some(MaybeUnset::Unset);
                }
                if key == "command" || table.command.is_some() {
                    table.command = Some(MaybeUnset::Unset);
                }
            }
        }
    }
}
