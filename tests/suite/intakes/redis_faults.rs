//! No member is lost or doubled, whichever step is cut short.

use std::time::Duration;

use serde_json::json;
use taskrow::Status;

use super::echoed;
use crate::support::redis::{KEY, Redis};
use crate::support::{Db, Sql, has_tools, wait_until};

const SHORT_LEASE: &str = "runner.lease = '1s'\n";

/// Adds a member, and returns once a runner has read it. That runner's INSERT cannot end before
/// the returned transaction does.
fn add_and_stall(db: &Db, redis: &Redis, member: i64) -> Sql {
    let mut rival = db.connect();
    rival.run(db.kind.pick("BEGIN IMMEDIATE", "BEGIN", "BEGIN"));
    rival.run(&format!(
        "INSERT INTO taskrow (exec_handler, request_id) VALUES ('echo', 'redis:{KEY}/1/{member}')"
    ));
    let mut both = redis::pipe();
    both.atomic().zadd(KEY, member, 1).cmd("CONFIG").arg("RESETSTAT");
    both.exec(&mut redis.connect()).unwrap();
    wait_until("a runner has read the member", || {
        redis.run::<String>("INFO commandstats").contains("zrangebyscore")
    });
    rival
}

fn await_all_moved(db: &Db, redis: &Redis) {
    wait_until("the set is empty", || redis.count() == 0);
    db.await_all_finished();
}

fn a_runner_may_die_before_the_commit_or_before_the_removal(db: &Db) {
    let redis = Redis::start(&[]);
    let settings = format!("{SHORT_LEASE}{}", redis.settings());
    let runner = db.runner(&settings);
    let mut rival = add_and_stall(db, &redis, 7);
    drop(runner);
    rival.run("ROLLBACK");
    assert_eq!((redis.count(), db.count("1 = 1")), (1, 0));

    redis.run::<()>("ACL SETUSER default -zrem");
    let runner = db.runner(&settings);
    runner.await_log("moving due members failed");
    drop(runner);
    assert_eq!((redis.count(), db.count("1 = 1")), (1, 1));

    redis.run::<()>("ACL SETUSER default +zrem");
    let _runner = db.runner(&settings);
    await_all_moved(db, &redis);
    assert_eq!(echoed(db), [7]);
}

fn a_member_that_gets_a_new_score_while_it_is_moved_stays_for_that(db: &Db) {
    let redis = Redis::start(&[]);
    let _runner = db.runner(&redis.settings());
    let mut rival = add_and_stall(db, &redis, 7);
    redis.add(&[(4_000_000_000_i64, 7), (2, 8)]);
    rival.run("ROLLBACK");
    // The second member is read only after the first one's move has ended.
    wait_until("both have run", || echoed(db) == [7, 8] && redis.count() < 2);
    assert_eq!(redis.run::<Option<f64>>("ZSCORE orders 7"), Some(4e9));

    redis.add(&[(2, 7)]);
    await_all_moved(db, &redis);
    assert_eq!(echoed(db), [7, 7, 8]);
}

fn members_stay_in_the_set_while_the_database_fails(db: &Db) {
    let redis = Redis::start(&[]);
    let runner = db.runner(&redis.settings());
    db.sql().run("ALTER TABLE taskrow RENAME TO taskrow_away");
    redis.add(&[(1, 7)]);
    runner.await_log("moving due members failed");
    assert_eq!(redis.count(), 1);

    db.sql().run("ALTER TABLE taskrow_away RENAME TO taskrow");
    await_all_moved(db, &redis);
    assert_eq!(echoed(db), [7]);
}

fn none_is_lost_or_doubled_while_runners_and_redis_are_killed(db: &Db) {
    const ROUNDS: i64 = 8;
    const EACH: i64 = 150;
    let mut redis = Redis::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let settings = format!("{SHORT_LEASE}{}", redis.settings());
    let mut runners: Vec<_> = (0..3).map(|_| db.runner(&settings)).collect();
    for round in 0..ROUNDS {
        redis.add(&(round * EACH..(round + 1) * EACH).map(|n| (1, n)).collect::<Vec<_>>());
        std::thread::sleep(Duration::from_millis(fastrand::u64(..120)));
        // The oldest only, so that no task is lost often enough to fail for it.
        runners.remove(0);
        if round % 4 == 1 {
            redis.crash();
            redis.restart();
        }
        runners.push(db.runner(&settings));
    }
    await_all_moved(db, &redis);
    assert_eq!(echoed(db), (0..ROUNDS * EACH).collect::<Vec<_>>());
}

cases!(if has_tools:
    a_runner_may_die_before_the_commit_or_before_the_removal,
    a_member_that_gets_a_new_score_while_it_is_moved_stays_for_that,
    members_stay_in_the_set_while_the_database_fails,
    none_is_lost_or_doubled_while_runners_and_redis_are_killed,
);

fn a_redis_that_is_down_holds_up_no_task_and_its_old_snapshot_doubles_none(db: &Db) {
    let mut redis = Redis::start(&[]);
    // More than one batch.
    redis.add(&(0..1500).map(|n| (1, n)).collect::<Vec<_>>());
    redis.run::<()>("SAVE");
    db.run_once(&redis.settings());
    assert_eq!((redis.count(), echoed(db).len()), (0, 1500));
    redis.crash();

    let runner = db.runner(&redis.settings());
    db.await_status(db.add("echo", json!("from the table")), Status::Succeeded);
    runner.await_log("moving due members failed");
    redis.restart();
    runner.await_log("moving due members works again");
    await_all_moved(db, &redis);
    assert_eq!(echoed(db), (0..1500).collect::<Vec<_>>());
}

cases!(on [Sqlite] if has_tools:
    a_redis_that_is_down_holds_up_no_task_and_its_old_snapshot_doubles_none,
);
