//! Calls to the admin.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use serde_json::{Value, json};
use url::Url;

use super::protocol::{Callback, Reply, SUCCESS, TOKEN_HEADER};
use crate::config::{Secrets, XxlJobSettings};
use crate::handler::http::client;
use crate::{Result, Settings};

const DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Admin {
    nodes: Vec<(Url, reqwest::Client)>,
    app: String,
    secrets: Secrets,
}

impl Admin {
    pub fn new(table: &XxlJobSettings, settings: &Settings) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(TOKEN_HEADER, table.token.0.clone());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
        // A kept connection would belong to one of the two runtimes that call this.
        headers.insert(http::header::CONNECTION, HeaderValue::from_static("close"));
        let authority = table.ca.as_ref().map(|file| settings.base_directory.join(file));
        let node = |url: &Url| {
            let client = client::new(url, authority.as_deref(), headers.clone(), Policy::none())?;
            Ok((url.clone(), client))
        };
        Ok(Self {
            nodes: table.admin.0.iter().map(|url| node(&url.0)).collect::<Result<_>>()?,
            app: table.app.0.clone(),
            secrets: settings.secrets.clone(),
        })
    }

    pub async fn register(&self, address: &str) -> Result<()> {
        self.call("api/registry", self.registration(address)).await
    }

    pub async fn unregister(&self, address: &str) -> Result<()> {
        self.call("api/registryRemove", self.registration(address)).await
    }

    /// The admin ignores all but the first for a trigger.
    pub async fn call_back(&self, callback: &Callback) -> Result<()> {
        self.call("api/callback", json!([callback])).await
    }

    fn registration(&self, address: &str) -> Value {
        json!({ "registryGroup": "EXECUTOR", "registryKey": self.app, "registryValue": address })
    }

    /// The nodes share one database, so the first that accepts is enough.
    async fn call(&self, path: &str, body: Value) -> Result<()> {
        let mut errors = Vec::new();
        for (base, client) in &self.nodes {
            let url = base.join(path).expect("a plain relative path");
            match self.call_node(client, &url, &body).await {
                Ok(()) => return Ok(()),
                Err(why) => errors.push(why),
            }
        }
        Err(std::io::Error::other(errors.join("; ")).into())
    }

    async fn call_node(
        &self,
        client: &reqwest::Client,
        url: &Url,
        body: &Value,
    ) -> Result<(), String> {
        let reply = client.post(url.clone()).timeout(DEADLINE).body(body.to_string()).send().await;
        let mut reply = reply.map_err(|error| client::explain(error, url, &self.secrets))?;
        let (status, body) = (reply.status(), client::start_of(&mut reply, &self.secrets).await);
        if serde_json::from_str(&body.text()).is_ok_and(|reply: Reply| reply.code == SUCCESS) {
            return Ok(());
        }
        let (path, excerpt) =
            (self.secrets.mask(url.path()), client::excerpt(&body, &self.secrets));
        Err(format!("the admin refused {path} with HTTP {status}{excerpt}"))
    }
}
