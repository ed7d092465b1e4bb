//! Recurring schedules.

use std::time::Duration;

use chrono::{Datelike, TimeZone, Utc};
use serde_json::{Value, json};
use taskrow::{Filter, Missed, NewTask, Runner, Schedule, Status};

use crate::support::{Db, Output, assert_contains, wait, wait_until};

fn settings(cron: &str, more: &str) -> String {
    format!("[schedules.job]\ncron = '{cron}'\nhandler = 'test.async'\n{more}")
}

/// Each task's `run_at` in Unix microseconds, oldest task first.
fn ticks(db: &Db) -> Vec<i64> {
    let tasks = wait(db.client().tasks(&Filter::default(), usize::MAX)).unwrap();
    tasks.iter().rev().map(|task| task.run_at.unwrap().timestamp_micros()).collect()
}

fn new_year(years_ago: i32) -> i64 {
    Utc.with_ymd_and_hms(Utc::now().year() - years_ago, 1, 1, 0, 0, 0).unwrap().timestamp_micros()
}

/// As if no runner had been up since before this tick.
fn rewind(db: &Db, tick: i64) {
    db.sql().run(&format!("UPDATE taskrow_schedule SET next_tick = {tick}"));
}

fn five_runners_with_random_kills_fire_each_tick_once(db: &Db) {
    let settings = settings("* * * * * *", "missed = 'all'\n[runner]\npool = 4\nlease = '2s'");
    let mut runners: Vec<_> = (0..5).map(|_| db.runner(&settings)).collect();
    wait_until("six ticks have fired", || {
        // Around the tick, when the runners are at work on it.
        let to_tick = 1000 - u64::from(Utc::now().timestamp_subsec_millis());
        std::thread::sleep(
            Duration::from_millis(to_tick) + Duration::from_micros(fastrand::u64(..5000)),
        );
        fastrand::shuffle(&mut runners);
        runners.truncate(2);
        runners.extend((0..3).map(|_| db.spawn(&settings, &["run"])));
        db.count("1 = 1") >= 6
    });
    drop(runners);
    let ticks = ticks(db);
    let first = ticks[0] / 1_000_000;
    assert_eq!(ticks, (first..).take(ticks.len()).map(|s| s * 1_000_000).collect::<Vec<_>>());
}

fn missed_ticks_give_none_one_or_all(db: &Db) {
    let all = [2, 1, 0].map(new_year);
    for (missed, expected) in [("skip", &all[3..]), ("latest", &all[2..]), ("all", &all[..])] {
        db.sql().run("DELETE FROM taskrow");
        let settings = settings("0 0 1 1 *", &format!("missed = '{missed}'"));
        db.run_once(&settings);
        assert_eq!(db.count("1 = 1"), 0);
        rewind(db, all[0]);
        db.run_once(&settings);
        assert_eq!(ticks(db), expected, "{missed}");
        assert_eq!(db.count("status <> 'succeeded'"), 0);
        let next = wait(db.client().schedules()).unwrap()[0].next_tick.unwrap();
        assert_eq!(next.timestamp_micros(), new_year(-1));
    }
}

fn a_long_outage_is_made_up_for_in_full(db: &Db) {
    let settings = "[schedules.job]\ncron = '0 0 * * *'\nhandler = 'elsewhere'\nmissed = 'all'";
    assert_contains(&db.run_once(settings), "need another runner");
    rewind(db, new_year(4));
    db.run_once(settings);
    let days = (new_year(4)..Utc::now().timestamp_micros()).step_by(86_400_000_000);
    assert_eq!(ticks(db), days.collect::<Vec<_>>());
}

fn an_edit_fires_nothing_and_the_runner_that_started_last_decides(db: &Db) {
    let _old = db.runner(&settings("* * * * * *", ""));
    wait_until("a tick has fired", || db.count("1 = 1") > 0);
    db.run_once(&settings("0 0 1 1 *", "missed = 'all'"));
    let before = ticks(db);
    std::thread::sleep(Duration::from_millis(2200));
    assert_eq!(ticks(db), before);

    // The edit was rolled back, and its runners are gone.
    db.sql().run("UPDATE taskrow_schedule SET seen_at = seen_at - 61000000");
    wait_until("the old runner takes over", || ticks(db).len() > before.len());
    assert!(ticks(db)[before.len()] - before[before.len() - 1] > 2_000_000);
}

fn overlap_waits_or_skips_on_request(db: &Db) {
    let slow = "param = { ms = 30 }\nmissed = 'all'";
    let waiting = settings("0 0 1 1 *", &format!("{slow}\noverlap = 'wait'"));
    db.run_once(&waiting);
    rewind(db, new_year(2));
    db.run_once(&waiting);
    let events: Vec<_> = db.ledger().into_iter().map(|note| note.event).collect();
    assert_eq!(events, ["start", "end"].repeat(3));

    db.sql().run("DELETE FROM taskrow");
    rewind(db, new_year(2));
    db.run_once(&settings("0 0 1 1 *", &format!("{slow}\noverlap = 'skip'")));
    assert_eq!(ticks(db), [new_year(2)]);
}

fn a_schedule_from_rust_runs_and_is_listed(db: &Db) {
    let task = NewTask::named("echo", &json!({ "n": 9_007_199_254_740_993_u64 })).task_type("beat");
    let schedule = Schedule::new("beat", "* * * * * ?", task).timezone("asia/shanghai");
    let running = wait(Runner::new(&db.url).schedule(schedule.missed(Missed::Skip)).start());
    let task = db.await_status(1, Status::Succeeded);
    wait(running.unwrap().stop()).unwrap();
    assert_eq!((&*task.task_type, db.result(1)), ("beat", json!({"n": 9_007_199_254_740_993_u64})));
    assert!(task.started_at >= task.run_at);

    let listed: Value = db.cli(&["schedules", "--format", "json"]).ok().parse().unwrap();
    assert_eq!(
        (&listed["timezone"], &listed["is_active"]),
        (&json!("Asia/Shanghai"), &json!(true))
    );
    assert!(listed["upcoming"][2].as_str().unwrap().ends_with("+08:00"));

    db.sql().run("UPDATE taskrow_schedule SET seen_at = 0");
    db.run_once("");
    assert!(wait(db.client().schedules()).unwrap().is_empty());
}

fn a_schedule_that_the_database_refuses_holds_up_no_other(db: &Db) {
    let bad = "[schedules.bad]\ncron = '* * * * * *'\nhandler = 'echo'\nparam = \"\\u0000\"";
    let runner = db.runner(&settings("* * * * * *", bad));
    wait_until("ticks keep firing", || db.count("status = 'succeeded'") >= 2);
    assert_contains(&runner.log(), "schedule{name=\"bad\"}: firing a schedule failed");
}

fn the_next_times_can_be_seen_before_the_first_run(db: &Db) {
    let file = settings("0 30 2 ? 1 2#1 2090-2099", "timezone = 'Asia/Tokyo'");
    std::fs::write(db.file("taskrow.toml"), file).unwrap();
    let table = Output::of(db.stock().args(["schedules", "--next", "2"]), "").ok();
    assert_contains(&table, "no runner        Mon 2090-01-02 02:30:00 +09:00");
    assert!(table.ends_with("Mon 2091-01-01 02:30:00 +09:00"), "{table}");
}

cases!(
    five_runners_with_random_kills_fire_each_tick_once,
    missed_ticks_give_none_one_or_all,
    a_long_outage_is_made_up_for_in_full,
    overlap_waits_or_skips_on_request,
    a_schedule_from_rust_runs_and_is_listed,
);

cases!(on [Postgres]: a_schedule_that_the_database_refuses_holds_up_no_other);

cases!(on [Sqlite]:
    an_edit_fires_nothing_and_the_runner_that_started_last_decides,
    the_next_times_can_be_seen_before_the_first_run,
);
