//! `[[redis]]`: sorted sets whose due members become tasks.

use std::collections::HashSet;

use serde::Deserialize;
use url::Url;

use super::route::{Form, Route};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RedisSettings {
    pub url: RedisUrl,
    /// Certificates to trust instead of the system's.
    pub ca: Option<std::path::PathBuf>,
    pub key: String,
    name: Option<String>,
    handler: String,
    task_type: Option<String>,
    param: Option<String>,
    member: Option<Form>,
}

/// No error quotes it, because it may hold a password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RedisUrl(pub Url);

impl TryFrom<String> for RedisUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "redis" | "rediss")
                && url.has_host()
                && url.path().trim_matches('/').bytes().all(|byte| byte.is_ascii_digit())
                && url.query().or(url.fragment()).is_none()
        };
        Url::parse(text.trim()).ok().filter(is_usable).map(Self).ok_or(
            "write redis://host:port/0, or rediss:// for TLS; a login goes before the host as \
             user:password@ or :password@, with signs such as # and / percent-encoded",
        )
    }
}

impl RedisSettings {
    /// What tells its members from another set's. Not the server, whose address may change.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.key)
    }

    pub fn route(&self) -> Route {
        Route {
            handler: self.handler.clone(),
            task_type: self.task_type.clone(),
            param: self.param.clone(),
            form: self.member.unwrap_or(Form::String),
        }
    }

    fn check(&self) -> Result<(), String> {
        if self.key.is_empty() || self.name().is_empty() {
            return Err("has an empty `key` or `name`".into());
        }
        if self.ca.is_some() && self.url.0.scheme() != "rediss" {
            return Err("has `ca`, which needs a rediss:// URL".into());
        }
        self.route().check()
    }
}

pub(super) fn check(tables: &[RedisSettings]) -> Result<(), String> {
    let (mut sets, mut names) = (HashSet::new(), HashSet::new());
    for table in tables {
        let flaw = |why: &str| Err(format!("[[redis]] {:?} {why}", table.name()));
        table.check().or_else(|why| flaw(&why))?;
        if !sets.insert((&table.url.0, &table.key)) {
            return flaw("is there twice; each member can go to one handler only");
        }
        if !names.insert(table.name()) {
            return flaw("names two sorted sets; give each a `name` of its own");
        }
    }
    Ok(())
}
