//! SIGTERM, Ctrl-C, and stopping a runner that is embedded.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use taskrow::{Context, Handler, NewTask, Outcome, Param, Runner, Status};

use crate::support::{Db, wait, wait_until};

fn a_stop_lets_running_tasks_end_and_claims_no_more(db: &Db) {
    let running = db.add("test.async", json!({"until_file": "go"}));
    let mut runner = db.runner("");
    db.await_note("start", running);
    runner.signal(Signal::SIGTERM);
    runner.await_log("stopping");
    let too_late = db.enqueue(NewTask::named("echo", &1).delay(Duration::from_millis(300)));
    std::thread::sleep(Duration::from_millis(600));
    db.release("go");
    assert_eq!(runner.exit().code(), Some(0));
    assert_eq!(
        (db.task(running).status, db.task(too_late).status),
        (Status::Succeeded, Status::Pending)
    );
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_runner"), 0);
}

fn after_the_grace_tasks_are_handed_back_without_spending_a_retry(db: &Db) {
    let endless = |stubborn| json!({"until_file": "never", "stubborn": stubborn});
    let ids = [("test.async", false), ("test.blocking", false), ("test.blocking", true)]
        .map(|(handler, stubborn)| db.add(handler, endless(stubborn)));
    let at_most_once = db.enqueue(NewTask::named("test.async", &endless(false)).max_attempts(1));
    let mut runner = db.runner("runner.grace = '200ms'");
    wait_until("all have started", || db.noted("start").len() == 4);
    runner.signal(Signal::SIGTERM);
    assert_eq!(runner.exit().code(), Some(0));
    for id in ids {
        let task = db.task(id);
        assert_eq!(
            (task.status, task.retry_times, db.outcomes(id)),
            (Status::Pending, 0, vec![Outcome::Interrupted])
        );
    }
    assert_eq!(
        (db.task(at_most_once).status, db.outcomes(at_most_once)),
        (Status::Failed, vec![Outcome::Interrupted])
    );
}

fn a_second_ctrl_c_cuts_the_grace_short(db: &Db) {
    let id = db.add("sleep", json!({"ms": 600_000}));
    let mut runner = db.runner("runner.grace = '1h'");
    db.await_status(id, Status::Running);
    runner.signal(Signal::SIGINT);
    runner.await_log("stopping");
    runner.signal(Signal::SIGINT);
    assert_eq!((runner.exit().code(), db.outcomes(id)), (Some(0), vec![Outcome::Interrupted]));
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Greet(String);

impl Param for Greet {
    const HANDLER: &str = "greet";
    type Output = String;
}

struct Greeting(&'static str);

fn a_runner_embeds_in_a_single_threaded_service_and_shares_its_state(db: &Db) {
    let greet =
        async |Greet(name), task: Context| Ok(format!("{}, {name}", task.state::<Greeting>()?.0));
    let runner = Runner::new(&db.url).handler(Handler::new(greet)).state(Greeting("Hello"));
    let service = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let task = service.block_on(async {
        let running = runner.start().await.unwrap();
        let id = running.client().enqueue(Greet("Ada".into())).await.unwrap().id;
        let task = running.client().wait(id).await.unwrap();
        running.stop().await.unwrap();
        task
    });
    assert_eq!(task.exec_result.unwrap().as_str(), r#""Hello, Ada""#);
}

fn a_duplicate_name_stops_the_start_and_names_both_places(db: &Db) {
    use crate::handlers::echo::Echo;
    let second = Handler::new(async |Echo(json), _: Context| Ok(json));
    let error = wait(Runner::new(&db.url).handler(second).start()).unwrap_err().to_string();
    for part in ["two handlers are named \"echo\"", "handlers/echo.rs:", "stopping.rs:"] {
        crate::support::assert_contains(&error, part);
    }
}

cases!(on [Sqlite]: a_duplicate_name_stops_the_start_and_names_both_places);

cases!(
    a_stop_lets_running_tasks_end_and_claims_no_more,
    after_the_grace_tasks_are_handed_back_without_spending_a_retry,
    a_second_ctrl_c_cuts_the_grace_short,
    a_runner_embeds_in_a_single_threaded_service_and_shares_its_state,
);
