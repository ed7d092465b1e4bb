//! A handler's `concurrency` and `rate`, across runners.

use nix::sys::signal::Signal;
use serde_json::json;
use taskrow::{Status, Waiting};

use crate::recovery::SHORT_LEASE;
use crate::support::program::Note;
use crate::support::{Db, wait, wait_until};

pub fn most_at_once(ledger: &[Note]) -> i32 {
    let mut at_once = 0;
    let levels = ledger.iter().map(|note| {
        at_once += i32::from(note.event == "start") - i32::from(note.event == "end");
        at_once
    });
    levels.max().unwrap()
}

fn why(db: &Db, id: i64) -> Option<Waiting> {
    wait(db.client().why_waiting(id)).unwrap()
}

fn concurrency_holds_across_runners_and_aliases_and_slows_no_other(db: &Db) {
    let settings = "[handlers]\n'test.async'.concurrency = 3\nother_name.alias = 'test.async'";
    let _runners = [db.runner(settings), db.runner(settings), db.runner(settings)];
    let param = json!({"until_file": "go", "ms": 5});
    let ids = ["test.async", "other_name"].map(|name| db.add_many(40, name, &param));
    wait_until("three have started", || db.noted("start").len() == 3);
    db.add_many(500, "echo", &json!({}));
    wait_until("the others have run", || db.count("status = 'succeeded'") == 500);
    assert_eq!(
        why(db, ids[1][39]),
        Some(Waiting::Concurrency { handler: "test.async".into(), limit: 3 })
    );

    db.release("go");
    db.await_all_finished();
    assert_eq!(most_at_once(&db.ledger()), 3);
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_attempt"), 580, "waiting spent attempts");
}

fn a_place_is_kept_until_its_handler_ends_and_is_freed_by_a_crash(db: &Db) {
    let settings = format!("{SHORT_LEASE}handlers.'test.blocking'.concurrency = 1");
    let stubborn = |file| db.add("test.blocking", json!({"until_file": file, "stubborn": true}));
    let (deleted, deleted_and_lost, last) = (stubborn("go"), stubborn("never"), stubborn("go"));
    let runner = db.runner(&settings);
    db.await_note("start", deleted);
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}"));
    db.await_status(db.add("sleep", json!({"ms": 1200})), Status::Succeeded);
    assert_eq!(db.noted("start"), [deleted]);

    db.release("go");
    db.await_note("start", deleted_and_lost);
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted_and_lost}"));
    runner.signal(Signal::SIGKILL);
    let _heir = db.runner(&settings);
    db.await_status(last, Status::Succeeded);
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_hold"), 0);
}

fn a_rate_holds_across_runners(db: &Db) {
    let settings = "handlers.echo.rate = '20/500ms'";
    let _runners = [db.runner(settings), db.runner(settings), db.runner(settings)];
    let ids = db.add_many(120, "echo", &json!({}));
    db.await_all_finished();
    let mut starts: Vec<_> = ids.iter().map(|&id| db.task(id).started_at.unwrap()).collect();
    starts.sort_unstable();
    // Counted from the insert, since a start is stamped a moment after it is allowed.
    let created = db.task(ids[0]).created_at.unwrap();
    for (count, start) in (1..).zip(starts) {
        assert!(
            count <= 20 + ((start - created).num_milliseconds() + 1) / 25,
            "start {count} at {start}"
        );
    }
}

fn a_used_up_rate_survives_a_restart_and_a_faster_one_takes_over(db: &Db) {
    let ids = db.add_many(4, "echo", &json!({}));
    for _ in 0..2 {
        let _runner = db.runner("handlers.echo.rate = '2/h'");
        db.await_status(ids[1], Status::Succeeded);
        db.await_status(db.add("sleep", json!({"ms": 100})), Status::Succeeded);
        assert_eq!(why(db, ids[2]).unwrap().to_string(), "waiting for its turn: echo allows 2/1h");
    }
    db.run_once("handlers.echo.rate = '10/s'");
    assert_eq!(db.count("status = 'pending'"), 0);
}

fn a_pending_task_says_what_it_waits_for(db: &Db) {
    let (due, later) =
        (db.add("echo", json!({})), db.insert("exec_handler, delay_ms", "'echo', 3600000"));
    assert_eq!(why(db, due), Some(Waiting::Runner));
    assert_eq!(why(db, later), Some(Waiting::Time { until: db.task(later).run_at.unwrap() }));
    wait(db.client().pause("echo")).unwrap();
    assert_eq!(why(db, due), Some(Waiting::Resume));

    let running = db.add("test.async", json!({"until_file": "never"}));
    let _runner = db.runner("runner.concurrency = 1");
    db.await_note("start", running);
    assert_eq!((why(db, running), why(db, db.add("fail", json!({})))), (None, Some(Waiting::Slot)));
}

cases!(
    concurrency_holds_across_runners_and_aliases_and_slows_no_other,
    a_place_is_kept_until_its_handler_ends_and_is_freed_by_a_crash,
    a_rate_holds_across_runners,
    a_used_up_rate_survives_a_restart_and_a_faster_one_takes_over,
    a_pending_task_says_what_it_waits_for,
);
