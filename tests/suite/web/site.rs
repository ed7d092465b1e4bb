//! A server under test, and plain requests to it.

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use super::openapi;
use crate::support::{Db, Process, wait_until};

pub struct Site {
    /// With the prefix, if there is one.
    pub url: String,
    pub process: Option<Process>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Db {
    /// `serve` or `run`, on a free port.
    pub fn site(&self, command: &str, settings: &str) -> Site {
        self.client();
        Site::of(self.spawn(settings, &[command, "--listen", "0"]))
    }
}

impl Site {
    pub fn of(process: Process) -> Self {
        let mut url = None;
        wait_until("the server logs its address", || {
            let log = process.log();
            let line = log.split_once("dashboard url=").and_then(|(_, rest)| rest.split_once('\n'));
            url = line.map(|(url, _)| url.to_owned());
            url.is_some()
        });
        Self { url: url.unwrap(), process: Some(process) }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &str) -> Reply {
        self.send("POST", path, &[], body)
    }

    /// Every answer of the API is held against the OpenAPI document.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let mut response = agent().run(request.body(body).unwrap()).unwrap();
        let body = response.body_mut().with_config().read_to_string().unwrap();
        let reply =
            Reply { status: response.status().as_u16(), headers: response.headers().clone(), body };
        openapi::check(method, path, &reply);
        reply
    }
}

pub fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
    config.proxy(None).build().into()
}

impl Reply {
    #[track_caller]
    pub fn text(self, status: u16) -> String {
        assert_eq!(self.status, status, "{:.2000}", self.body);
        self.body
    }

    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    #[track_caller]
    pub fn error(self, status: u16) -> String {
        self.json(status)["error"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let header = self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}"));
        header.to_str().unwrap()
    }
}
