//! Deserializes [`Settings`], checks the keys that depend on each other, and collects the secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::unset::{Scope, UnsetVariable};
use super::{
    Database, Defaults, HandlerSettings, RedisSettings, RocketMqSettings, RunnerSettings, Secrets,
    Settings, WebSettings, XxlJobSettings, alerts, redis, retention, rocketmq, schedules,
};
use crate::task::Ticker;

/// Settings on which [`Settings::validate`] has not been called.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Unvalidated(#[serde(with = "SettingsFields")] pub Settings);

/// Deriving on `Settings` itself would give applications a way around the validation.
#[derive(Deserialize)]
#[serde(remote = "Settings", default = "Settings::default", deny_unknown_fields)]
struct SettingsFields {
    database: Option<String>,
    runner: RunnerSettings,
    defaults: Defaults,
    handlers: BTreeMap<String, HandlerSettings>,
    schedules: BTreeMap<String, schedules::ScheduleSettings>,
    alerts: alerts::AlertSettings,
    retention: retention::Retention,
    web: WebSettings,
    redis: Vec<RedisSettings>,
    xxl_job: Option<XxlJobSettings>,
    rocketmq: Vec<RocketMqSettings>,
    #[serde(skip)]
    base_directory: PathBuf,
    #[serde(skip)]
    secrets: Secrets,
    #[serde(skip)]
    unset_variables: Vec<UnsetVariable>,
}

/// Validates the settings and masks their secrets as [`Settings::load`] does. It does not expand
/// `${NAME}`, and relative paths start from the current directory.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Unvalidated::deserialize(deserializer)?.0.validate().map_err(de::Error::custom)
    }
}

impl Settings {
    pub(super) fn validate(mut self) -> Result<Self, String> {
        self.collect_secrets();
        self.disable_incomplete_handlers();
        self.check_tables().map_err(|message| self.secrets.mask(&message))?;
        Ok(self)
    }

    fn collect_secrets(&mut self) {
        let secrets = &mut self.secrets;
        if let Some(Ok(database)) = self.database.as_deref().map(str::parse::<Database>)
            && database.is_server()
            && let Ok(url) = database.url().parse()
        {
            secrets.add_from_url(&url);
        }
        self.handlers.values().for_each(|table| table.add_to(secrets));
        self.alerts.add_to(secrets);
        for token in self.web.token.iter().chain(&self.web.read_token) {
            secrets.add_credential(&token.0);
        }
        self.redis.iter().for_each(|table| secrets.add_from_url(&table.url.0));
        self.xxl_job.iter().for_each(|table| table.add_to(secrets));
    }

    fn check_tables(&self) -> Result<(), String> {
        for (name, table) in &self.handlers {
            table.check().map_err(|reason| format!("[handlers.{name:?}] {reason}"))?;
        }
        for schedule in self.schedules() {
            let table = format!("[schedules.{:?}]", schedule.name);
            Ticker::new(schedule).map_err(|reason| format!("{table} {reason}"))?;
        }
        // These checks would report a setting with an unset variable as absent.
        if self.has_variables(Scope::Alerts) {
            self.alerts.check().map_err(|reason| format!("[alerts] {reason}"))?;
        }
        if self.has_variables(Scope::Intakes) {
            redis::check(&self.redis)?;
            if let Some(table) = &self.xxl_job {
                table.check().map_err(|reason| format!("[xxl_job] {reason}"))?;
            }
            rocketmq::check(&self.rocketmq)?;
        }
        Ok(())
    }
}
