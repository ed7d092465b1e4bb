//! Secrets from the settings are masked in errors, logs, alerts and results; other data is not.

use axum::http::StatusCode;
use base64::prelude::*;
use serde::Deserialize;
use serde_json::json;
use taskrow::{Runner, Settings};

use crate::support::service::Service;
use crate::support::{Db, Output, assert_contains, wait};

const TOKEN: &str = "s3cret/Zq+9&x=";
const REGION: &str = "eu-west-1";

/// Responds with the parameter's `status` and `body`.
fn start_echo_service() -> Service {
    Service::start(|request, _| {
        let param = request.json();
        let status = StatusCode::from_u16(param["status"].as_u64().unwrap() as u16).unwrap();
        (status, param["body"].as_str().unwrap().to_owned())
    })
}

fn build_http_settings(service: &Service) -> String {
    format!(
        "[handlers.call]\nhttp = '{}'\nmax_attempts = 1\n\
         headers = {{ Authorization = 'Bearer ${{BILLING}}', Region = '${{REGION}}' }}\n",
        service.url
    )
}

/// Returns the runner's log.
fn run_with_variables(db: &Db, settings: &str) -> String {
    let mut command = db.program(&db.url, settings, &["run", "--once"]);
    let output = Output::of(command.env("BILLING", TOKEN).env("REGION", REGION), "");
    assert_eq!(output.code, 0, "{output:?}");
    output.err
}

fn get_result_text(db: &Db, id: i64) -> String {
    db.task(id).exec_result.unwrap().to_string()
}

fn encoded_secrets_are_masked_in_errors_logs_alerts_and_results(db: &Db) {
    let (service, webhook) = (start_echo_service(), Service::start(|_, _| "ok"));
    let encodings = [
        TOKEN.to_owned(),
        r"s3cret\/Zq\u002B9\u0026x\u003d".into(),
        r"s3cret\\\/Zq+9&x=".into(),
        "s3cret%2fZq%2B9%26x=".into(),
        "s3cret&#x2F;Zq&#43;9&amp;x&equals;".into(),
        BASE64_STANDARD.encode(TOKEN),
        BASE64_URL_SAFE_NO_PAD.encode(TOKEN),
    ];
    let task_ids = encodings.map(|encoded| {
        let body = format!(r#"{{"echo": "<{encoded}>"}}"#);
        [401, 200].map(|status| db.add("call", json!({ "status": status, "body": body })))
    });
    let alerts = format!("[alerts.webhook]\nurl = '{}'", webhook.url);
    let log = run_with_variables(db, &(build_http_settings(&service) + &alerts));

    let expected_error = r#"HTTP 401 Unauthorized: {"echo": "<${BILLING}>"}"#;
    for [failed_id, succeeded_id] in task_ids {
        assert_eq!(db.task(failed_id).last_error.unwrap(), expected_error);
        assert_eq!(db.attempts(failed_id)[0].error.as_deref(), Some(expected_error));
        assert_eq!(db.result(succeeded_id), json!({ "echo": "<${BILLING}>" }));
    }
    for text in [log, webhook.requests().into_iter().map(|request| request.body).collect()] {
        assert_contains(&text, "<${BILLING}>");
        assert!(!text.contains("s3cret"), "{text}");
    }
}

fn a_result_changes_only_where_a_string_has_a_credential(db: &Db) {
    let service = start_echo_service();
    let data = r#"{"region":"eu-west-1",  "n": 12345678.000, "path": "\/\u00e9", "token": "#;
    let [clean_id, echo_id] = ["null", &format!("{TOKEN:?}")]
        .map(|token| db.add("call", json!({ "status": 200, "body": format!("{data}{token}}}") })));
    let text_id = db.add("call", json!({ "status": 200, "body": format!("{REGION} {TOKEN}") }));
    let checked_body = json!({ "token": TOKEN }).to_string();
    let checked_id = db.add("checked", json!({ "status": 200, "body": checked_body }));
    let checked = format!(
        "[handlers.checked]\nhttp = '{}/?api_key=12345678'\nsuccess.token = '${{BILLING}}'",
        service.url
    );
    run_with_variables(db, &(build_http_settings(&service) + &checked));

    assert_eq!(get_result_text(db, clean_id), format!("{data}null}}"));
    assert_eq!(get_result_text(db, echo_id), format!("{data}\"${{BILLING}}\"}}"));
    assert_eq!(db.result(text_id), "eu-west-1 ${BILLING}");
    assert_eq!(db.result(checked_id), json!({ "token": "${BILLING}" }));
}

fn basic_credentials_from_a_url_are_masked(db: &Db) {
    let service = Service::start(|request, _| request.header("authorization").to_owned());
    let id = db.add("call", json!({}));
    db.run_once(&format!("handlers.call.http = '{}'", service.url.replace("//", "//me:p%2Fw@")));
    assert_eq!(service.requests()[0].header("authorization"), "Basic bWU6cC93");
    assert_eq!(db.result(id), "Basic ***");
}

fn build_command_settings(name: &str, script: &str) -> String {
    format!(
        "[handlers.{name}]\ncommand = ['sh', '-c', '{script}']\n\
         env = {{ API_KEY = '${{BILLING}}', REGION = '${{REGION}}' }}\n"
    )
}

fn a_commands_output_and_log_are_masked(db: &Db) {
    let id = db.add("run", json!({}));
    let script = r#"echo "$REGION $API_KEY"; printf %s "$API_KEY" | base64 >&2"#;
    run_with_variables(db, &build_command_settings("run", script));
    assert_eq!(db.result(id), "eu-west-1 ${BILLING}\n");
    assert_eq!(db.attempts(id)[0].log.as_deref(), Some("${BILLING}"));
}

/// Masking shortens these outputs so much that the end of the captured bytes is displayed.
fn truncation_leaves_no_part_of_a_secret(db: &Db) {
    let secret = "Q".repeat(999) + "Z";
    let service = start_echo_service();
    let body = "-".repeat(500) + &secret.repeat(100);
    let http_id = db.add("call", json!({ "status": 500, "body": body }));
    let [result_id, error_id] = [0, 1].map(|exit_code| db.add("run", json!(exit_code)));
    let script = r#"out() { yes $KEY | head -n 9000; printf %500s; }; out; out >&2; exit $(cat)"#;
    let command =
        format!("[handlers.run]\ncommand = ['sh', '-c', '{script}']\nenv.KEY = '{secret}'");
    run_with_variables(db, &(build_http_settings(&service) + &command));

    assert_eq!(db.result(result_id)["bytes"], 9000 * 1001 + 500);
    for text in [
        db.task(http_id).last_error.unwrap(),
        db.task(error_id).last_error.unwrap(),
        db.attempts(result_id).remove(0).log.unwrap(),
        get_result_text(db, result_id),
    ] {
        assert_contains(&text, "***");
        assert!(!text.contains(['Q', 'Z']), "{text:.4000}");
    }
}

fn a_webhooks_encoded_secret_is_masked_in_its_error(db: &Db) {
    let webhook = Service::start(|request, _| {
        (StatusCode::FORBIDDEN, request.header("x-api-key").replace('/', r"\/"))
    });
    let settings =
        format!("[alerts.webhook]\nurl = '{}'\nheaders.X-Api-Key = '{TOKEN}'", webhook.url);
    let output = Output::of(&mut db.program(&db.url, &settings, &["test-alert"]), "");
    assert_eq!(output.failed(1), "error: webhook: refused with HTTP 403 Forbidden: ***\n");
}

fn an_intakes_encoded_secret_is_masked_in_the_log(db: &Db) {
    let admin = Service::start(|request, _| {
        format!("bad token {}", request.header("xxl-job-access-token").replace('/', "%2f"))
    });
    let runner = db.runner(&format!(
        "[xxl_job]\nadmin = '{}'\ntoken = '{TOKEN}'\napp = 'shop'\nlisten = '127.0.0.1:0'",
        admin.url
    ));
    runner.await_log("bad token ***");
    assert!(!runner.log().contains("s3cret"), "{}", runner.log());
}

#[derive(Debug, Deserialize)]
struct ApplicationConfig {
    tasks: Settings,
}

fn nested_settings_are_validated_and_masked(db: &Db) {
    let parse_handler = |handler| {
        serde_json::from_value::<ApplicationConfig>(
            json!({ "tasks": { "handlers": { "run": handler } } }),
        )
    };
    let error = parse_handler(json!({ "command": ["true"], "method": "GET" })).unwrap_err();
    assert_eq!(error.to_string(), "[handlers.\"run\"] has `method`, which needs `http`");

    let handler = json!({ "command": ["sh", "-c", "echo $KEY; exit 1"], "env": { "KEY": TOKEN } });
    let id = db.add("run", json!({}));
    let runner = Runner::new(&db.url).settings(parse_handler(handler).unwrap().tasks);
    wait(runner.run_until_idle()).unwrap();
    assert_eq!(db.task(id).last_error.unwrap(), "sh exited with code 1: ***");
}

cases!(encoded_secrets_are_masked_in_errors_logs_alerts_and_results);

cases!(on [Sqlite]:
    a_result_changes_only_where_a_string_has_a_credential,
    basic_credentials_from_a_url_are_masked,
    a_commands_output_and_log_are_masked,
    truncation_leaves_no_part_of_a_secret,
    a_webhooks_encoded_secret_is_masked_in_its_error,
    an_intakes_encoded_secret_is_masked_in_the_log,
    nested_settings_are_validated_and_masked,
);

fn a_rust_handlers_error_log_and_panic_are_masked(db: &Db) {
    let ids = ["fail", "panic"].map(|then| {
        let script =
            json!({"then": then, "text": "bad token hunter2/abc", "log": "sent hunter2%2Fabc"});
        db.add("test.async", script)
    });
    let log = db.run_once("handlers.other = { command = ['true'], env.API_TOKEN = 'hunter2/abc' }");
    assert!(log.contains("panicked") && !log.contains("hunter2"), "{log}");
    for id in ids {
        assert_contains(&db.task(id).last_error.unwrap(), "bad token ***");
        assert_eq!(db.attempts(id)[0].log.as_deref(), Some("sent ***"));
    }
}

cases!(on [Sqlite]: a_rust_handlers_error_log_and_panic_are_masked);
