//! Alerts by webhook: plain JSON, or a chat robot's text message.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use ring::hmac;
use serde_json::{Value, json};
use url::Url;

use super::channel::Transport;
use super::message::Message;
use crate::config::{Secrets, WebhookFormat, WebhookSettings};
use crate::handler::http::client;
use crate::{Result, Settings};

/// WeCom's limit on a text message.
const WECOM_BYTES: usize = 2048;
/// Escaped as JSON, this stays within Feishu's 20 KB for a request, the lowest of the others.
const CHAT_BYTES: usize = 8000;

struct Webhook {
    client: reqwest::Client,
    table: WebhookSettings,
    secrets: Secrets,
}

pub(super) fn transport(
    table: &WebhookSettings,
    settings: &Settings,
) -> Result<Box<dyn Transport>> {
    let mut headers = table.headers.0.clone();
    let json = HeaderValue::from_static("application/json; charset=utf-8");
    headers.entry(CONTENT_TYPE).or_insert(json);
    let authority = table.ca.as_ref().map(|file| settings.base_directory.join(file));
    Ok(Box::new(Webhook {
        client: client::new(&table.url.0, authority.as_deref(), headers, Policy::none())?,
        table: table.clone(),
        secrets: settings.secrets.clone(),
    }))
}

impl Transport for Webhook {
    fn deliver<'a>(&'a self, message: &'a Message) -> BoxFuture<'a, Result<(), String>> {
        let sending = async {
            let (url, body) = request(&self.table, message, Utc::now());
            let reply = self.client.post(url).body(body.to_string()).send().await;
            let mut reply =
                reply.map_err(|error| client::explain(error, &self.table.url.0, &self.secrets))?;
            let (status, body) =
                (reply.status(), client::start_of(&mut reply, &self.secrets).await);
            if status.is_success() && is_accepted(self.table.format, &body.text()) {
                return Ok(());
            }
            Err(format!("refused with HTTP {status}{}", client::excerpt(&body, &self.secrets)))
        };
        sending.boxed()
    }
}

fn request(table: &WebhookSettings, message: &Message, now: DateTime<Utc>) -> (Url, Value) {
    let (mut url, secret) = (table.url.0.clone(), table.secret.as_deref().map(str::trim));
    let text = format!("{}\n\n{}", message.subject, message.body);
    // `<@name>` and `<at user_id="all">` would call people, and neither has an escape.
    let inert = || text.replace("<@", "‹@").replace("<at", "‹at");
    let body = match table.format {
        WebhookFormat::Json => {
            let mut body = json!(message.digest);
            (body["subject"], body["text"]) = (json!(message.subject), json!(message.body));
            body
        }
        WebhookFormat::Slack => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            json!({ "text": within(CHAT_BYTES, text), "mrkdwn": false, "unfurl_links": false })
        }
        WebhookFormat::Wecom => {
            json!({ "msgtype": "text", "text": { "content": within(WECOM_BYTES, inert()) } })
        }
        WebhookFormat::Dingtalk => {
            if let Some(secret) = secret {
                let time = now.timestamp_millis().to_string();
                let sign = signature(secret, &format!("{time}\n{secret}"));
                url.query_pairs_mut().append_pair("timestamp", &time).append_pair("sign", &sign);
            }
            json!({ "msgtype": "text", "text": { "content": within(CHAT_BYTES, text) } })
        }
        WebhookFormat::Feishu => {
            let mut body =
                json!({ "msg_type": "text", "content": { "text": within(CHAT_BYTES, inert()) } });
            if let Some(secret) = secret {
                let time = now.timestamp().to_string();
                body["sign"] = signature(&format!("{time}\n{secret}"), "").into();
                body["timestamp"] = time.into();
            }
            body
        }
    };
    (url, body)
}

/// The chat services refuse with HTTP 200 and a code.
fn is_accepted(format: WebhookFormat, reply: &str) -> bool {
    let reply: Value = serde_json::from_str(reply).unwrap_or_default();
    match format {
        WebhookFormat::Json => true,
        WebhookFormat::Slack => reply["ok"] != false,
        WebhookFormat::Dingtalk | WebhookFormat::Wecom => reply["errcode"] == 0,
        WebhookFormat::Feishu => *reply.get("code").unwrap_or(&reply["StatusCode"]) == 0,
    }
}

fn signature(key: &str, text: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

/// The totals come first, so a cut loses only detail.
fn within(bytes: usize, mut text: String) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Digest;

    fn signed(format: &str) -> (Url, Value) {
        let table =
            format!("url = 'https://chat.test/?t=1'\nformat = '{format}'\nsecret = 'SECabc'");
        let message = Message::new(Digest::default(), "taskrow", "sqlite://tasks.db");
        let now = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
        request(&toml::from_str(&table).unwrap(), &message, now)
    }

    /// The expected values come from Python's `hmac`, by each service's recipe.
    #[test]
    fn signatures_follow_each_services_recipe() {
        assert_eq!(
            signed("dingtalk").0.query().unwrap(),
            "t=1&timestamp=1800000000000&sign=s70k7%2FiqeFJrhlEAPSnI9WrGLqC5YHz9Hg5m2rQkeQk%3D"
        );
        let (_, feishu) = signed("feishu");
        assert_eq!(feishu["timestamp"], "1800000000");
        assert_eq!(feishu["sign"], "C9CS4U/7ctJ0Ea5EnmeM3Y1YFHOLBBtiJqM0dqsRJpU=");
    }
}
