//! `[xxl_job]`: the runner as an executor of an xxl-job admin.

use std::net::SocketAddr;

use http::HeaderValue;
use serde::Deserialize;
use url::Url;

use super::Secrets;
use super::http::web_url;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct XxlJobSettings {
    pub admin: Admins,
    /// Certificates to trust instead of the system's.
    pub ca: Option<std::path::PathBuf>,
    pub token: AccessToken,
    pub app: AppName,
    pub listen: SocketAddr,
    /// Where the admin reaches `listen`.
    pub address: Option<BaseUrl>,
}

/// A URL that ends in a slash.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BaseUrl(pub Url);

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut url = web_url(text.trim())?;
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self(url))
    }
}

/// The nodes of one admin, with commas between them as in a Java executor's settings.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Admins(pub Vec<BaseUrl>);

impl TryFrom<String> for Admins {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.split(',').map(|url| url.to_owned().try_into()).collect::<Result<_, _>>().map(Self)
    }
}

/// Of any length, because the admin's other executors share it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AccessToken(pub HeaderValue);

impl TryFrom<String> for AccessToken {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let token = HeaderValue::from_str(text.trim()).ok();
        let mut token = token.filter(|it| !it.is_empty() && it.to_str().is_ok()).ok_or(
            "`token` must be the admin's xxl.job.accessToken, in ASCII and not empty: without one, \
             anyone who reaches the port could run any handler",
        )?;
        token.set_sensitive(true);
        Ok(Self(token))
    }
}

/// Short and plain enough to be part of keys and of a handler's name.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AppName(pub String);

impl TryFrom<String> for AppName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_graphic() && c != '/';
        if (1..=64).contains(&text.len()) && text.chars().all(is_plain) {
            return Ok(Self(text));
        }
        Err(format!("{text:?} is not an AppName of 1 to 64 ASCII characters without spaces or /"))
    }
}

impl XxlJobSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.listen.ip().is_unspecified() && self.address.is_none() {
            return Err(format!(
                "listens on every address, so it needs the one that the admin should call, such as \
                 address = \"http://10.0.0.5:{}\"",
                self.listen.port()
            ));
        }
        Ok(())
    }

    pub(super) fn add_to(&self, secrets: &mut Secrets) {
        secrets.add_credential(self.token.0.to_str().unwrap_or_default());
        self.admin.0.iter().for_each(|url| secrets.add_from_url(&url.0));
    }
}
