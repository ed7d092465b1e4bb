//! Each trigger has one task and a reported outcome, whoever dies or refuses.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use taskrow::{Outcome, Status};

use super::admin::{Admin, LOG_TIME, TOKEN, held, trigger};
use crate::intakes::echoed;
use crate::support::{Db, assert_contains, wait_until};

const SHORT_LEASE: &str = "runner.lease = '1s'";

fn another_runner_answers_for_a_trigger_whose_runner_died(db: &Db) {
    let admin = Admin::start();
    let doomed = admin.executor(db, SHORT_LEASE);
    let covering = held(1, json!({"executorBlockStrategy": "COVER_EARLY"}));
    let id = doomed.run(&covering);
    db.await_note("start", id);
    drop(doomed);

    let heir = admin.executor(db, SHORT_LEASE);
    assert_eq!(heir.run(&covering), id);
    let from_a_new_admin = held(1, json!({"logDateTime": LOG_TIME + 1}));
    assert_contains(&heir.refusal("run", &from_a_new_admin), "another trigger with this logId");
    db.release("go");
    assert_eq!(admin.outcome(1).0, 200);
    assert_eq!(db.outcomes(id)[0], Outcome::Lost);

    // Repeated after its end, it is reported again and does not run again.
    assert_eq!(heir.run(&covering), id);
    wait_until("it is reported again", || admin.callbacks(1).len() >= 2);
    assert_eq!(db.count("exec_handler = 'test.async'"), 1);
    assert_ne!(heir.run(&from_a_new_admin), id);
}

fn none_is_lost_or_doubled_while_runners_are_killed(db: &Db) {
    const ROUNDS: i64 = 4;
    const EACH: i64 = 10;
    let admin = Admin::start();
    let mut executor = admin.executor(db, SHORT_LEASE);
    for round in 0..ROUNDS {
        let next = admin.executor(db, SHORT_LEASE);
        let echo =
            |n| trigger(n, "echo", &format!(r#"{{"order_id": {n}}}"#), json!({"jobId": n % 5}));
        let triggers: Vec<_> = (round * EACH..(round + 1) * EACH).map(echo).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
                executor.process.signal(Signal::SIGKILL);
            });
            for trigger in &triggers {
                // Half go to both at once. The rest go on only if their runner does not answer.
                let send = || executor.try_call(Some(TOKEN), "run", &trigger.to_string());
                if fastrand::bool() {
                    scope.spawn(send);
                    next.run(trigger);
                } else if send().is_none() {
                    next.run(trigger);
                }
            }
        });
        executor = next;
    }
    let all: Vec<_> = (0..ROUNDS * EACH).collect();
    all.iter().for_each(|&log_id| assert_eq!(admin.outcome(log_id).0, 200));
    assert_eq!(echoed(db), all);
}

cases!(
    another_runner_answers_for_a_trigger_whose_runner_died,
    none_is_lost_or_doubled_while_runners_are_killed,
);

fn an_outcome_that_the_admin_refuses_is_kept_and_holds_up_no_trigger(db: &Db) {
    let admin = Admin::start();
    let executor = admin.executor(db, SHORT_LEASE);
    admin.refuse(true);
    executor.run(&trigger(1, "echo", "", json!({})));
    db.await_status(executor.run(&trigger(2, "echo", "", json!({}))), Status::Succeeded);
    wait_until("both reports wait for a retry", || {
        db.count("status = 'pending' AND last_error LIKE '%not now%'") == 2
    });
    drop(executor);

    admin.refuse(false);
    // `--only` does not keep a runner from reporting.
    let _heir = db.spawn(&admin.settings(), &["run", "--only", "echo"]);
    db.await_all_finished();
    assert_eq!(db.count(r#"exec_result = '"reported with code 200"'"#), 2);
}

fn a_trigger_is_refused_while_the_database_fails(db: &Db) {
    let admin = Admin::start();
    let executor = admin.executor(db, "");
    let echo = trigger(1, "echo", "", json!({}));
    db.sql().run("ALTER TABLE taskrow RENAME TO taskrow_away");
    assert_contains(&executor.refusal("beat", &json!("")), "database error");
    assert_contains(&executor.refusal("run", &echo), "database error");

    db.sql().run("ALTER TABLE taskrow_away RENAME TO taskrow");
    executor.run(&echo);
    assert_eq!(admin.outcome(1).0, 200);
}

cases!(on [Sqlite]:
    an_outcome_that_the_admin_refuses_is_kept_and_holds_up_no_trigger,
    a_trigger_is_refused_while_the_database_fails,
);
