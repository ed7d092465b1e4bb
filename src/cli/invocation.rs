//! Which settings and which database a command is to use.

use std::path::Path;

use super::args::Global;
use crate::config::Scope;
use crate::{Client, Result, Settings};

pub(super) struct Invocation {
    /// Lacks the settings whose variables are unset, so a command calls `require_variables` for
    /// those that it reads.
    pub settings: Settings,
    pub url: String,
    /// `DATABASE_URL` is some application's, and may be set for quite another purpose.
    pub is_url_borrowed: bool,
}

impl Invocation {
    pub fn new(global: Global) -> Result<Self> {
        let usual = Path::new("taskrow.toml");
        let file = global.config.as_deref().or(usual.exists().then_some(usual));
        let settings = file.map(Settings::load_partial).transpose()?.unwrap_or_default();
        if global.database.is_none() {
            settings.require_variables(Scope::Database)?;
        }
        let own = global.database.or_else(|| settings.database());
        let borrowed =
            std::env::var("DATABASE_URL").ok().filter(|url| own.is_none() && !url.is_empty());
        let is_url_borrowed = borrowed.is_some();
        let url = own.or(borrowed).unwrap_or_else(|| "sqlite://taskrow.db".into());
        Ok(Self { settings, url, is_url_borrowed })
    }

    pub fn warn_about_unset_variables(&self) {
        for variable in &self.settings.unset_variables {
            tracing::warn!("{}; a command that uses this setting will fail", variable.message);
        }
    }

    /// For commands that also have the settings to show, before the first `run`.
    pub async fn client_if_installed(&self) -> Result<Option<Client>> {
        let database: crate::config::Database = self.url.parse()?;
        let is_absent = database.kind == crate::config::Kind::Sqlite && !database.path().exists();
        match self.client().await {
            Err(error) if is_absent || matches!(error, crate::Error::Schema(_)) => {
                tracing::warn!("showing only what this program and its settings have: {error}");
                Ok(None)
            }
            client => client.map(Some),
        }
    }

    pub async fn client(&self) -> Result<Client> {
        Client::connect(&self.url).await
    }
}
