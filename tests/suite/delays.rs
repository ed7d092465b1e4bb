//! `run_at` and `delay_ms`.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use taskrow::{Error, NewTask, Status};

use crate::support::server::Server;
use crate::support::{Db, Kind, Output, has_tools, wait};

const HOUR: Duration = Duration::from_hours(1);

fn a_delay_is_the_same_in_any_time_zone(db: &Db) {
    db.sql().run(db.kind.pick(
        "SELECT 1",
        "SET TIME ZONE 'Pacific/Auckland'",
        "SET time_zone = '-09:30'",
    ));
    let task = db.task(db.insert("exec_handler, delay_ms", "'echo', 1800500"));
    assert_eq!(task.run_at.unwrap() - task.created_at.unwrap(), TimeDelta::milliseconds(1_800_500));
    assert!((task.created_at.unwrap() - Utc::now()).abs() < TimeDelta::minutes(5), "{task:?}");
}

fn a_delay_counts_when_run_at_is_given_as_default_or_now(db: &Db) {
    let now = db.kind.pick("strftime('%Y-%m-%d %H:%M:%f', 'now')", "now()", "NOW(6)");
    let ids = [db.kind.pick(now, "DEFAULT", "DEFAULT"), now].map(|run_at| {
        db.insert("exec_handler, run_at, delay_ms", &format!("'echo', {run_at}, 3600000"))
    });
    let hurried = db.insert("exec_handler, run_at, delay_ms", &format!("'echo', {now}, 3600000"));
    db.hurry(hurried);
    db.run_once("");
    assert_eq!(db.task(hurried).status, Status::Succeeded);
    for task in ids.map(|id| db.task(id)) {
        assert_eq!(
            (task.status, task.run_at.unwrap() - task.created_at.unwrap()),
            (Status::Pending, TimeDelta::hours(1))
        );
    }
}

fn a_delay_is_right_in_the_hour_that_daylight_saving_repeats(db: &Db) {
    let server = Server::start(
        db.kind,
        &[("TZ", "EST5EDT,M3.2.0,M11.1.0")],
        &["--default-time-zone=SYSTEM"],
    );
    let db = server.database();
    // 01:10 on 7 November 2027 in New York, the first time and the second.
    for unix in [1_825_564_200, 1_825_567_800] {
        db.sql().run(&format!("SET time_zone = 'SYSTEM', timestamp = {unix}"));
        let ids = ["NULL", "1800000"]
            .map(|delay| db.insert("exec_handler, delay_ms", &format!("'elsewhere', {delay}")));
        db.run_once("");
        assert_eq!(ids.map(|id| db.task(id).run_at.unwrap().timestamp()), [unix, unix + 1800]);
    }
}

fn a_delay_counts_when_an_orm_fills_in_run_at(db: &Db) {
    let mut times = vec![
        "CURRENT_TIMESTAMP".into(),
        db.kind.ago("2"),
        db.kind.ago("8 * 3600"),
        db.kind.ago("-2"),
    ];
    times.extend((db.kind == Kind::Sqlite).then(|| "CAST(strftime('%s') AS INTEGER)".into()));
    for time in &times {
        db.sql().run("BEGIN");
        db.insert("exec_handler, run_at, delay_ms", &format!("'echo', {time}, 1800000"));
        db.insert(
            "exec_handler, created_at, run_at, delay_ms",
            &format!("'echo', {}, {time}, 1800000", db.kind.ago("8 * 3600")),
        );
        db.sql().run("COMMIT");
    }
    // On MySQL no runner has corrected its `run_at` yet.
    wait(db.client().cancel(1)).unwrap();
    wait(db.client().retry(1)).unwrap();
    db.run_once("");
    let tasks = wait(db.client().tasks(&Default::default(), 100)).unwrap();
    assert_eq!(tasks.len(), 2 * times.len());
    for task in tasks {
        let minutes = (task.run_at.unwrap() - Utc::now()).num_minutes();
        assert!(task.status == Status::Pending && (27..30).contains(&minutes), "{task:?}");
    }
}

fn a_copied_row_is_not_delayed_again(db: &Db) {
    let times = "'2020-01-01 00:00:00.000', '2020-01-01 00:30:00.000'";
    let id = db
        .insert("exec_handler, delay_ms, created_at, run_at", &format!("'echo', 1800000, {times}"));
    db.run_once("");
    assert_eq!(db.task(id).status, Status::Succeeded);
}

fn a_restore_of_data_alone_keeps_a_moved_task_where_it_was(db: &Db) {
    let id = db.insert("exec_handler, delay_ms", "'echo', 1800000");
    db.hurry(id);
    let pg_dump = std::path::Path::new(&std::env::var("POSTGRES_BIN").unwrap()).join("pg_dump");
    let options = ["--data-only", "--column-inserts", "--table=taskrow", &db.url];
    let dump = Output::of(std::process::Command::new(pg_dump).args(options), "").ok();
    let (run_at, insert) =
        (db.task(id).run_at, dump.lines().find(|line| line.starts_with("INSERT")));
    db.sql().run(&format!("TRUNCATE taskrow; {}", insert.unwrap()));
    assert_eq!(db.task(id).run_at, run_at);
}

fn a_time_outside_every_calendar_is_an_error(db: &Db) {
    let id = db.add("echo", json!({}));
    let offset = Duration::from_secs(i64::MAX as u64 / 2);
    for time in [SystemTime::UNIX_EPOCH + offset, SystemTime::UNIX_EPOCH - offset] {
        let added = wait(db.client().enqueue(NewTask::named("echo", &1).run_at(time)));
        for error in [added.unwrap_err(), wait(db.client().reschedule_at(id, time)).unwrap_err()] {
            std::assert_matches!(&error, Error::Refused(reason) if reason.contains("run_at must be"));
        }
    }
    std::assert_matches!(
        wait(db.client().reschedule_in(id, Duration::MAX)),
        Err(Error::Refused(_))
    );
    assert_eq!(wait(db.client().prune(&Default::default(), Duration::MAX)).unwrap().deleted, 0);
    assert_eq!(wait(db.client().activity(Duration::MAX)).unwrap().buckets.len(), 60);
}

fn a_later_run_at_outranks_a_delay(db: &Db) {
    let task =
        db.task(db.insert("exec_handler, delay_ms, run_at", "'echo', 5000, '2030-01-01 00:00:00'"));
    assert_eq!(task.run_at.unwrap().to_rfc3339(), "2030-01-01T00:00:00+00:00");
}

fn delayed_tasks_start_by_themselves_and_never_early(db: &Db) {
    let _runner = db.runner("runner.scan = 'off'");
    let far = db.enqueue(NewTask::named("test.async", &json!({})).delay(HOUR));
    let soon = |n: u64| {
        NewTask::named("test.async", &json!({}))
            .run_at(SystemTime::now() + Duration::from_micros(300_000 + 7919 * n))
    };
    let ids = wait(db.client().enqueue_all((0..100).map(soon))).unwrap();
    for enqueued in &ids {
        db.await_status(enqueued.id, Status::Succeeded);
    }
    for note in db.ledger() {
        let task = db.task(note.task);
        assert!(
            note.at_us >= task.run_at.unwrap().timestamp_micros() && task.started_at >= task.run_at
        );
    }
    assert_eq!(db.task(far).status, Status::Pending);
}

fn a_task_can_be_hurried_or_put_off(db: &Db) {
    let later = || db.enqueue(NewTask::named("echo", &1).delay(HOUR));
    let (by_sql, by_client, put_off) = (later(), later(), db.add("echo", json!(1)));
    let new_year: DateTime<Utc> = "2031-01-01T00:00:00Z".parse().unwrap();
    wait(db.client().reschedule_at(put_off, new_year)).unwrap();
    let _runner = db.runner("runner.scan = 'off'");
    db.hurry(by_sql);
    db.await_status(by_sql, Status::Succeeded);
    wait(db.client().reschedule_in(by_client, Duration::ZERO)).unwrap();
    db.await_status(by_client, Status::Succeeded);
    assert_eq!(
        (db.task(put_off).status, db.task(put_off).run_at),
        (Status::Pending, Some(new_year))
    );
    let error = wait(db.client().reschedule_in(by_sql, HOUR)).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("task {by_sql} is succeeded; only pending tasks can be moved")
    );
}

fn sqlite_reads_every_usual_form_of_a_time(db: &Db) {
    let forms = |year: i32, unix: i64| {
        [
            format!("'{year}-01-01 00:00:00'"),
            format!("'{year}-01-01T00:00Z'"),
            format!("'{year}-01-01T08:00:00.000000+08:00'"),
            format!("{unix}"),
            format!("{unix}.0"),
            format!("'{unix}'"),
            format!("{unix}000"),
        ]
    };
    for (year, unix, status) in
        [(2020, 1_577_836_800, Status::Succeeded), (2100, 4_102_444_800, Status::Pending)]
    {
        let ids = forms(year, unix)
            .map(|time| db.insert("exec_handler, run_at", &format!("'echo', {time}")));
        db.run_once("");
        for task in ids.map(|id| db.task(id)) {
            assert_eq!((task.run_at.unwrap().timestamp(), task.status), (unix, status), "{task:?}");
        }
    }
}

cases!(on [Sqlite]: sqlite_reads_every_usual_form_of_a_time);

cases!(
    a_delay_is_the_same_in_any_time_zone,
    a_delay_counts_when_run_at_is_given_as_default_or_now,
    a_delay_counts_when_an_orm_fills_in_run_at,
    a_copied_row_is_not_delayed_again,
    a_time_outside_every_calendar_is_an_error,
    a_later_run_at_outranks_a_delay,
    delayed_tasks_start_by_themselves_and_never_early,
    a_task_can_be_hurried_or_put_off,
);
cases!(on [Mysql] if has_tools: a_delay_is_right_in_the_hour_that_daylight_saving_repeats);
cases!(on [Postgres] if has_tools: a_restore_of_data_alone_keeps_a_moved_task_where_it_was);
