//! A command needs only the `${NAME}` variables of the settings that it uses.

use serde_json::json;
use taskrow::{Settings, Status};

use crate::support::service::Service;
use crate::support::{Db, Output, Process, assert_contains};

const DATABASE: &str = "database = '${UNSET_DATABASE}'\n";
const HANDLERS: &str = "\
[handlers.whole]
http = '${UNSET_URL}'
method = 'PUT'
success.data.code = '${UNSET_CODE}'
[handlers.part]
http = 'http://127.0.0.1:${UNSET_PORT}/{id}'
[handlers.part.headers]
Authorization = 'Bearer ${UNSET_TOKEN}'
[handlers.program]
command = ['${UNSET_PROGRAM}', 'x']
env.KEY = '${UNSET_KEY}'
[handlers.slow]
command = ['true']
timeout = '${UNSET_TIMEOUT}'
[handlers.renamed]
alias = 'part'
";
const ALERTS: &str = "\
[alerts.email]
smtp = 'smtp://me:${UNSET_SMTP}@127.0.0.1'
from = 'a@example.com'
to = ['${UNSET_TO}']
[alerts]
on = 'attempt'
webhook.url = '${UNSET_WEBHOOK}'
";
const INTAKES: &str = "\
[[redis]]
url = '${UNSET_REDIS}'
key = 'a'
handler = 'echo'
[[redis]]
url = 'redis://:${UNSET_REDIS_PASSWORD}@127.0.0.1:1'
key = 'b'
handler = 'echo'
[xxl_job]
admin = '${UNSET_ADMIN}'
token = '${UNSET_XXL_TOKEN}'
app = 'shop'
listen = '127.0.0.1:0'
";
const WEB: &str = "[web]\ntoken = '${UNSET_WEB_TOKEN_WITH_A_LONG_NAME}'\n";
const RETENTION: &str = "[retention]\nfailed = '1s'\nsucceeded = '${UNSET_AGE}'\n";
const SCHEDULE: &str =
    "[schedules.daily]\ncron = '@daily'\nhandler = 'echo'\nparam.key = '${UNSET_PARAM}'\n";
const ALL_TABLES: [&str; 7] = [DATABASE, HANDLERS, ALERTS, INTAKES, WEB, RETENTION, SCHEDULE];

fn run_command(db: &Db, settings: &str, command_line: &str) -> Output {
    std::fs::write(db.file("taskrow.toml"), settings).unwrap();
    db.cli(&command_line.split(' ').collect::<Vec<_>>())
}

fn client_commands_need_no_variables(db: &Db) {
    let settings = ALL_TABLES.concat();
    std::fs::write(db.file("tasks.jsonl"), "{\"exec_handler\": \"echo\"}\n").unwrap();
    for command_line in [
        "migrate",
        "doctor",
        "add whole {}",
        "import tasks.jsonl",
        "show 1",
        "cancel 1",
        "retry 1",
        "stats",
        "runners",
        "pause whole",
        "resume whole",
        "prune --older-than 1d",
    ] {
        let output = run_command(db, &settings, command_line);
        assert!(!output.err.contains("UNSET"), "{output:?}");
        // `doctor` finds that no runner is running.
        assert!(output.code == 0 || (command_line, output.code) == ("doctor", 1), "{output:?}");
    }
    assert_contains(&run_command(db, &settings, "list").ok(), "whole");
    assert_contains(&run_command(db, &settings, "schedules").ok(), "@daily");
}

fn handlers_warns_about_each_unset_variable(db: &Db) {
    let settings = ALL_TABLES.concat();
    let output = run_command(db, &settings, "handlers");
    for (index, line) in settings.lines().enumerate() {
        if let Some((_, rest)) = line.split_once("${") {
            let name = rest.split_once('}').unwrap().0;
            assert_contains(&output.err, &format!("line {}: ${{{name}}}", index + 1));
        }
    }
    let listing = output.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    for row in ["whole http 3", "part http 3", "program command 3", "slow - - - -"] {
        assert_contains(&listing, row);
    }
}

fn a_command_fails_without_a_variable_that_it_uses(db: &Db) {
    let zoned_schedule = format!("{SCHEDULE}timezone = '${{UNSET_ZONE}}'");
    for (settings, command_line, expected) in [
        (HANDLERS, "run --once", "line 6: ${UNSET_PORT}"),
        (HANDLERS, "run --once --only whole", "line 2: ${UNSET_URL}"),
        (HANDLERS, "run --once --only renamed", "line 6: ${UNSET_PORT}"),
        (HANDLERS, "run --once --only slow", "line 14: ${UNSET_TIMEOUT}"),
        ("handlers.echo.rate = '${UNSET_RATE}'", "run --once", "line 1: ${UNSET_RATE}"),
        ("handlers.a.alias = '${UNSET_ALIAS}'", "run --once", "line 1: ${UNSET_ALIAS}"),
        ("runner.lease = '${UNSET_LEASE}'", "run --once", "line 1: ${UNSET_LEASE}"),
        (ALERTS, "run --once", "line 2: ${UNSET_SMTP}"),
        (ALERTS, "test-alert", "line 2: ${UNSET_SMTP}"),
        (INTAKES, "run --once", "line 2: ${UNSET_REDIS}"),
        (WEB, "run --once --listen 0", "line 2: ${UNSET_WEB_TOKEN_WITH_A_LONG_NAME}"),
        (WEB, "serve --listen 0", "line 2: ${UNSET_WEB_TOKEN_WITH_A_LONG_NAME}"),
        (RETENTION, "run --once", "line 3: ${UNSET_AGE}"),
        (RETENTION, "prune", "line 3: ${UNSET_AGE}"),
        (SCHEDULE, "run --once", "line 4: ${UNSET_PARAM}"),
        (&zoned_schedule, "schedules", "line 5: ${UNSET_ZONE}"),
    ] {
        assert_eq!(
            run_command(db, settings, command_line).failed(2),
            format!("error: taskrow.toml, {expected}: environment variable not found\n")
        );
    }
    std::fs::write(db.file("taskrow.toml"), DATABASE).unwrap();
    let output = Output::of(db.stock().arg("list").env("DATABASE_URL", &db.url), "");
    assert_contains(&output.failed(2), "line 1: ${UNSET_DATABASE}");
    Output::of(db.stock().arg("list").env("TASKROW_DATABASE_URL", &db.url), "").ok();
}

fn run_needs_no_variables_of_unselected_handlers_or_of_the_dashboard(db: &Db) {
    let [selected_id, unselected_id] = ["echo", "whole"].map(|name| db.add(name, json!({})));
    let output = run_command(db, &[DATABASE, HANDLERS, WEB].concat(), "run --once --only echo");
    assert!(output.code == 0 && !output.err.contains("WARN"), "{output:?}");
    assert_eq!(db.task(selected_id).status, Status::Succeeded);
    assert_eq!(db.task(unselected_id).status, Status::Pending);
    assert!(db.attempts(unselected_id).is_empty());
}

fn serve_and_test_alert_need_only_their_own_tables(db: &Db) {
    let webhook = Service::start(|_, _| "ok");
    let alerts = format!("[alerts.webhook]\nurl = '{}'", webhook.url);
    let settings = ALL_TABLES.concat().replace(ALERTS, "") + &alerts;
    assert_eq!(run_command(db, &settings, "test-alert").ok(), "webhook: sent");

    let mut command = db.program(&db.url, &ALL_TABLES.concat(), &["serve", "--listen", "0"]);
    command.env("UNSET_WEB_TOKEN_WITH_A_LONG_NAME", "0123456789abcdef");
    Process::start(&mut command, db).await_log("serving the dashboard");
}

fn other_errors_are_reported_beside_unset_variables(db: &Db) {
    for (settings, expected) in [
        (WEB.replace("token", "tokne"), "line 2: unknown field `tokne`"),
        (WEB.replace("web", "wbe"), "line 1: unknown field `wbe`"),
        (WEB.replace('}', ""), "line 2: `${` has no closing `}`"),
        (format!("{WEB}prefix ="), "line 3: "),
        ("runner.pool = '${UNSET_POOL}'".into(), "line 1: invalid type: string"),
        (ALERTS.replace("from", "sender"), "line 3: unknown field `sender`"),
        (ALERTS.replace("a@", "a"), "line 3: \"aexample.com\" is not one address"),
        (INTAKES.replace("key = 'b'", "zset = 'b'"), "line 7: unknown field `zset`"),
        (INTAKES.replace("url = 'redis", "uri = 'redis"), "line 6: unknown field `uri`"),
        (HANDLERS.replace("PUT", "FETCH"), "line 3: \"FETCH\" is not POST"),
        (HANDLERS.replace("method = 'PUT'", "command = ['true']"), "has both `http` and `command`"),
    ] {
        assert_contains(&run_command(db, &settings, "list").failed(2), expected);
    }
}

fn the_library_requires_every_variable(db: &Db) {
    std::fs::write(db.file("taskrow.toml"), WEB).unwrap();
    for settings in [Settings::load(db.file("taskrow.toml")), WEB.parse()] {
        assert_contains(&settings.unwrap_err().to_string(), "line 2: ${UNSET_WEB_TOKEN");
    }
}

cases!(on [Sqlite]:
    client_commands_need_no_variables,
    handlers_warns_about_each_unset_variable,
    a_command_fails_without_a_variable_that_it_uses,
    run_needs_no_variables_of_unselected_handlers_or_of_the_dashboard,
    serve_and_test_alert_need_only_their_own_tables,
    other_errors_are_reported_beside_unset_variables,
    the_library_requires_every_variable,
);
