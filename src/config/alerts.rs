use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use super::http::{Headers, web_url};
use super::smtp::{Mailbox, Recipients, Smtp};
use super::values::Span;
use super::{Secrets, Settings};
use crate::task::Status;

/// The `[alerts]` table.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AlertSettings {
    on: Option<AlertOn>,
    /// Begins every subject.
    pub name: String,
    quiet: Vec<Span>,
    pub unclaimed_after: Span,
    pub email: Option<EmailSettings>,
    pub webhook: Option<WebhookSettings>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        let seconds = |seconds| Span(Duration::from_secs(seconds));
        Self {
            on: None,
            name: "taskrow".into(),
            quiet: [15, 45, 300, 900].map(seconds).into(),
            unclaimed_after: seconds(30),
            email: None,
            webhook: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum AlertOn {
    Failed,
    Attempt,
    Never,
}

impl AlertOn {
    /// Whether a failure that left its task in this status is worth an alert.
    pub fn covers(self, status: Status) -> bool {
        self == Self::Attempt || (self == Self::Failed && status == Status::Failed)
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EmailSettings {
    pub smtp: Smtp,
    pub username: Option<String>,
    pub password: Option<String>,
    pub ca: Option<PathBuf>,
    pub from: Mailbox,
    pub to: Recipients,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookSettings {
    pub url: WebUrl,
    #[serde(default)]
    pub format: WebhookFormat,
    /// Signs the message, for the formats that have a signature.
    pub secret: Option<String>,
    #[serde(default)]
    pub headers: Headers,
    pub ca: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct WebUrl(pub Url);

impl TryFrom<String> for WebUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        web_url(&text).map(Self)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WebhookFormat {
    #[default]
    Json,
    Slack,
    Dingtalk,
    Wecom,
    #[serde(alias = "lark")]
    Feishu,
}

impl AlertSettings {
    pub fn quiet(&self) -> Vec<Duration> {
        self.quiet.iter().map(|span| span.0).collect()
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_wanted = self.on.is_some_and(|on| on != AlertOn::Never);
        if is_wanted && self.email.is_none() && self.webhook.is_none() {
            return Err("has neither `email` nor `webhook` to send to");
        }
        let is_signed = |format| matches!(format, WebhookFormat::Dingtalk | WebhookFormat::Feishu);
        if self.webhook.as_ref().is_some_and(|it| it.secret.is_some() && !is_signed(it.format)) {
            return Err("webhook has `secret`, which only the dingtalk and feishu formats use");
        }
        match self.email.as_ref().map(EmailSettings::login) {
            Some((Some(_), None) | (None, Some(_))) => {
                Err("email needs both a username and a password, or neither")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn add_to(&self, secrets: &mut Secrets) {
        if let Some((username, Some(password))) = self.email.as_ref().map(EmailSettings::login) {
            secrets.add_login(&username.unwrap_or_default(), &password);
        }
        if let Some(WebhookSettings { url, format, secret, headers, .. }) = &self.webhook {
            secrets.add_from_url(&url.0);
            secrets.add_credential(secret.as_deref().unwrap_or_default());
            headers.add_to(secrets);
            if matches!(format, WebhookFormat::Slack | WebhookFormat::Feishu) {
                secrets.add_credential(url.0.path().rsplit('/').next().unwrap_or_default());
            }
        }
    }
}

impl EmailSettings {
    /// The user's name and password, from their own keys or else from the URL.
    pub fn login(&self) -> (Option<String>, Option<String>) {
        let pick = |own: &Option<String>, in_url: &Option<String>| {
            own.as_ref().or(in_url.as_ref()).map(|text| text.trim_end_matches(['\r', '\n']).into())
        };
        (pick(&self.username, &self.smtp.username), pick(&self.password, &self.smtp.password))
    }
}

impl Settings {
    pub(crate) fn alert_on(&self, handler: &str) -> AlertOn {
        self.own_alert(handler).or(self.alerts.on).unwrap_or(AlertOn::Failed)
    }

    pub(crate) fn alerts_on_any_attempt(&self) -> bool {
        let own = self.handlers.values().filter_map(|table| table.alert);
        own.chain(self.alerts.on).any(|on| on == AlertOn::Attempt)
    }

    /// Whether a handler's due tasks may wait for a runner without an alert.
    pub(crate) fn is_muted(&self, handler: &str) -> bool {
        self.own_alert(handler) == Some(AlertOn::Never)
    }

    fn own_alert(&self, handler: &str) -> Option<AlertOn> {
        self.aliases_from(handler).find_map(|name| self.handlers.get(name)?.alert)
    }
}
