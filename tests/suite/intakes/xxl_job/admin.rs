//! Stands in for the admin: it records what executors send, and calls them as xxl-job does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::service::Service;
use crate::support::{Db, Process, wait_until};

pub const TOKEN: &str = "s3cret-token";
pub const LOG_TIME: i64 = 1_790_000_000_123;

pub struct Admin {
    service: Service,
    is_refusing: Arc<AtomicBool>,
}

pub struct Executor {
    pub process: Process,
    pub address: String,
}

/// A trigger with every field that xxl-job 2.4 to 3.4 send, and `changes` made to it.
pub fn trigger(log_id: i64, handler: &str, param: &str, changes: Value) -> Value {
    let mut trigger = json!({
        "jobId": 1, "executorHandler": handler, "executorParams": param,
        "executorBlockStrategy": "SERIAL_EXECUTION", "executorTimeout": 0,
        "logId": log_id, "logDateTime": LOG_TIME, "glueType": "BEAN", "glueSource": "",
        "glueUpdatetime": 1_541_254_891_000_i64, "broadcastIndex": 0, "broadcastTotal": 1,
    });
    trigger.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    trigger
}

/// A trigger whose handler waits until the test releases `go`.
pub fn held(log_id: i64, changes: Value) -> Value {
    trigger(log_id, "test.async", r#"{"until_file": "go"}"#, changes)
}

impl Admin {
    pub fn start() -> Self {
        let is_refusing = Arc::<AtomicBool>::default();
        let refuses = is_refusing.clone();
        let service = Service::start(move |request, earlier| {
            let is_welcome = request.header("XXL-JOB-ACCESS-TOKEN") == TOKEN;
            match earlier % 2 {
                _ if refuses.load(Relaxed) || !is_welcome => r#"{"code":500,"msg":"not now"}"#,
                // Before 3.3, and since.
                0 => r#"{"code":200,"msg":null,"content":null}"#,
                _ => r#"{"code":200,"data":null,"msg":"Success","success":true}"#,
            }
        });
        Self { service, is_refusing }
    }

    pub fn refuse(&self, is_refusing: bool) {
        self.is_refusing.store(is_refusing, Relaxed);
    }

    /// Its first node is down.
    pub fn settings(&self) -> String {
        let (down, up) = (crate::support::server::free_port(), &self.service.url);
        format!(
            "[xxl_job]\nadmin = 'http://127.0.0.1:{down}/, {up}/xxl-job-admin'\n\
             token = '{TOKEN}'\napp = 'shop'\nlisten = '127.0.0.1:0'\n"
        )
    }

    /// Starts a runner, and waits until it has registered. `settings` are dotted keys.
    pub fn executor(&self, db: &Db, settings: &str) -> Executor {
        let addresses = || {
            let address = |body: Value| body["registryValue"].as_str().unwrap().to_owned();
            self.received("registry").into_iter().map(address).collect::<Vec<_>>()
        };
        let known = addresses();
        let process = db.runner(&format!("{settings}\n{}", self.settings()));
        let newcomer = || addresses().into_iter().find(|address| !known.contains(address));
        wait_until("the executor has registered", || newcomer().is_some());
        Executor { process, address: newcomer().unwrap() }
    }

    /// The bodies that were sent to one of its calls.
    pub fn received(&self, call: &str) -> Vec<Value> {
        let requests = self.service.requests().into_iter();
        let path = format!("/xxl-job-admin/api/{call}");
        requests.filter(|request| request.uri == path).map(|request| request.json()).collect()
    }

    pub fn callbacks(&self, log_id: i64) -> Vec<Value> {
        let all = self.received("callback").into_iter();
        all.map(|mut list| list[0].take()).filter(|callback| callback["logId"] == log_id).collect()
    }

    /// The code and the message of a trigger's first callback.
    #[track_caller]
    pub fn outcome(&self, log_id: i64) -> (i64, String) {
        wait_until(&format!("trigger {log_id} is reported"), || !self.callbacks(log_id).is_empty());
        let callback = self.callbacks(log_id).remove(0);
        (callback["handleCode"].as_i64().unwrap(), callback["handleMsg"].as_str().unwrap().into())
    }
}

impl Executor {
    pub fn try_call(&self, token: Option<&str>, call: &str, body: &str) -> Option<Value> {
        let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
        let mut request = agent.post(format!("{}{call}", self.address));
        if let Some(token) = token {
            request = request.header("XXL-JOB-ACCESS-TOKEN", token);
        }
        let reply = request.send(body).and_then(|reply| reply.into_body().read_to_string());
        reply.ok().map(|text| serde_json::from_str(&text).unwrap())
    }

    #[track_caller]
    pub fn call(&self, call: &str, body: &Value, code: i64) -> Value {
        let reply = self.try_call(Some(TOKEN), call, &body.to_string()).unwrap();
        assert_eq!(reply["code"], code, "{reply}");
        reply
    }

    /// The id of the trigger's task.
    #[track_caller]
    pub fn run(&self, trigger: &Value) -> i64 {
        let reply = self.call("run", trigger, 200);
        reply["msg"].as_str().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// Why a call was refused.
    #[track_caller]
    pub fn refusal(&self, call: &str, body: &Value) -> String {
        self.call(call, body, 500)["msg"].as_str().unwrap().into()
    }
}
