//! Settings, parsed and checked once.

mod alerts;
mod command;
mod database;
mod file;
mod handlers;
mod http;
mod redis;
mod retention;
mod rocketmq;
mod route;
mod runner;
mod schedules;
mod secrets;
mod smtp;
#[cfg(any(feature = "postgres", feature = "mysql", feature = "http", feature = "redis"))]
pub(crate) mod tls;
mod unset;
mod validate;
mod values;
mod variables;
mod web;
mod xxl_job;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use self::http::{Success, UrlTemplate};
pub(crate) use self::redis::RedisSettings;
pub(crate) use alerts::{EmailSettings, WebhookFormat, WebhookSettings};
pub(crate) use command::CommandLine;
pub(crate) use database::{Database, Kind};
pub(crate) use handlers::{Defaults, HandlerSettings, Policy};
pub(crate) use rocketmq::RocketMqSettings;
pub(crate) use route::Route;
pub(crate) use runner::{RunnerSettings, Scan};
pub(crate) use secrets::{Secrets, Truncation};
pub(crate) use smtp::Encryption;
pub(crate) use unset::{MaybeUnset, Scope};
pub(crate) use values::Span;
pub(crate) use web::{Token, WebSettings};
pub(crate) use xxl_job::{AccessToken, XxlJobSettings};

use crate::{Error, Result};

/// The contents of a `taskrow.toml`. The default is what an empty file gives.
///
/// ```
/// let settings: taskrow::Settings = r#"
///     [runner]
///     concurrency = 20
///
///     [defaults]
///     backoff = ["10s", "1m"]
/// "#
/// .parse()?;
/// # Ok::<(), taskrow::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Settings {
    database: Option<String>,
    pub(crate) runner: RunnerSettings,
    pub(crate) defaults: Defaults,
    pub(crate) handlers: BTreeMap<String, HandlerSettings>,
    schedules: BTreeMap<String, schedules::ScheduleSettings>,
    pub(crate) alerts: alerts::AlertSettings,
    pub(crate) retention: retention::Retention,
    pub(crate) web: WebSettings,
    pub(crate) redis: Vec<RedisSettings>,
    pub(crate) xxl_job: Option<XxlJobSettings>,
    pub(crate) rocketmq: Vec<RocketMqSettings>,
    /// What relative paths in the file start from.
    pub(crate) base_directory: PathBuf,
    pub(crate) secrets: Secrets,
    /// In line order. Empty unless the settings come from `load_partial`.
    pub(crate) unset_variables: Vec<unset::UnsetVariable>,
}

impl Settings {
    /// Reads a settings file. `${NAME}` in a value reads the environment.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let settings = Self::load_partial(path.as_ref())?;
        settings.require_variables(Scope::All)?;
        Ok(settings)
    }

    /// Like [`load`](Self::load), but omits each setting that has an unset variable. The caller
    /// must call [`require_variables`](Self::require_variables) for the settings that it reads.
    pub(crate) fn load_partial(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .map_err(|error| Error::Settings(format!("cannot read {}: {error}", path.display())))?;
        let settings = file::parse(&text, &path.display().to_string())?;
        Ok(Self { base_directory: path.parent().unwrap_or(path).to_owned(), ..settings })
    }

    /// The file's `database`, with a relative SQLite path counted from the file's directory.
    pub fn database(&self) -> Option<String> {
        let url = self.database.as_ref()?;
        Some(match url.parse::<Database>() {
            Ok(database) if database.kind == Kind::Sqlite => {
                format!("sqlite://{}", self.base_directory.join(database.path()).display())
            }
            _ => url.clone(),
        })
    }
}

impl std::str::FromStr for Settings {
    type Err = Error;

    fn from_str(toml: &str) -> Result<Self> {
        let settings = file::parse(toml, "settings")?;
        settings.require_variables(Scope::All)?;
        Ok(settings)
    }
}

/// Shows nothing of the contents, which may hold passwords.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings").finish_non_exhaustive()
    }
}
