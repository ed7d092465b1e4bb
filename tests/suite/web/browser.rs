//! Headless Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use super::site::agent;
use crate::support::{Db, Process, wait_until};

pub const ENTER: &str = "\u{e007}";

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
];

pub struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    pub fn start(db: &Db) -> Self {
        let driver = Process::start(Command::new("chromedriver").arg("--port=0"), db);
        driver.await_log(".\nChromeDriver was started successfully");
        let log = driver.log();
        let port = log.split("successfully on port ").nth(1).unwrap().split('.').next().unwrap();
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", db.file("chromium").display()));
        // It does not start as root otherwise.
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".into()));
        let wanted = json!({
            "goog:chromeOptions": { "args": flags },
            "goog:loggingPrefs": { "browser": "SEVERE" },
            "timeouts": { "implicit": 30_000 },
        });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let session =
            post(&sessions, json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        Self {
            session: format!("{sessions}/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.call("url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let found = self.call("element", json!({ "using": "css selector", "value": selector }));
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("element/{element}/click"), json!({}));
    }

    /// Clicks twice at the position of an element, whatever is there by the second click.
    #[track_caller]
    pub fn double_click(&self, selector: &str, interval_ms: u64) {
        let bounds =
            self.eval(&format!("document.querySelector({selector:?}).getBoundingClientRect()"));
        let [x, y] = ["x", "y"].map(|axis| bounds[axis].as_f64().unwrap() + 10.0);
        for pause_ms in [0, interval_ms] {
            std::thread::sleep(std::time::Duration::from_millis(pause_ms));
            for kind in ["mousePressed", "mouseReleased"] {
                let event =
                    json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
                self.call(
                    "goog/cdp/execute",
                    json!({ "cmd": "Input.dispatchMouseEvent", "params": event }),
                );
            }
        }
    }

    /// Presses keys, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|stroke| json!({ "type": stroke, "value": key }))
        });
        let keyboard = json!({ "type": "key", "id": "keys", "actions": Value::from_iter(strokes) });
        self.call("actions", json!({ "actions": [keyboard] }));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.call("execute/sync", script(expression))
    }

    /// The text that a reader sees in an element, once it has this part.
    #[track_caller]
    pub fn await_text(&self, selector: &str, part: &str) -> String {
        let read = format!(
            "document.readyState == 'complete' && document.querySelector({selector:?})?.innerText"
        );
        let mut text = String::new();
        wait_until(&format!("{selector} shows {part:?}"), || {
            // A page that is being left cannot answer.
            let shown = post(&format!("{}/execute/sync", self.session), script(&read));
            text = shown.unwrap_or_default().as_str().unwrap_or_default().to_owned();
            text.contains(part)
        });
        text
    }

    #[track_caller]
    pub fn emulate_phone(&self) {
        let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
        self.call(
            "goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": phone }),
        );
    }

    #[track_caller]
    pub fn emulate_zone(&self, zone: &str) {
        let zone = json!({ "timezoneId": zone });
        self.call(
            "goog/cdp/execute",
            json!({ "cmd": "Emulation.setTimezoneOverride", "params": zone }),
        );
    }

    /// Script errors, refused resources and failed requests since the last call.
    pub fn complaints(&self) -> Value {
        self.call("se/log", json!({ "type": "browser" }))
    }

    #[track_caller]
    fn call(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        agent().delete(&self.session).call().ok();
    }
}

fn script(expression: &str) -> Value {
    json!({ "script": format!("return {expression}"), "args": [] })
}

fn post(url: &str, body: Value) -> Result<Value, String> {
    let mut response = agent().post(url).send(body.to_string()).unwrap();
    let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
    match response.status().is_success() {
        true => Ok(answer["value"].take()),
        false => Err(format!("{body}: {}", answer["value"]["message"])),
    }
}
