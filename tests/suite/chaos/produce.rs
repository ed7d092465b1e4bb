//! A producer that adds every kind of task, cancels some with SQL, and outlasts outages.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use taskrow::NewTask;

use crate::support::{Db, Sql, wait, wait_until};

const BATCH: usize = 20;

/// Lets the producers finish, also when the test has failed.
pub struct Release<'a>(pub &'a AtomicUsize);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.store(usize::MAX, Relaxed);
    }
}

/// Returns the ids that the database acknowledged.
pub fn produce(db: &Db, producer: u64, seed: u64, count: usize, allowed: &AtomicUsize) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(seed * 10 + producer);
    let (mut ids, mut sql) = (Vec::new(), None);
    while ids.len() < count {
        if ids.len() >= allowed.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(10));
            continue;
        }
        let numbers = ids.len()..ids.len() + BATCH;
        // The request id makes it safe to repeat a batch whose reply was lost.
        let batch: Vec<_> = numbers
            .map(|n| task(producer, n, &ids, &mut random).request_id(format!("{producer}-{n}")))
            .collect();
        wait_until("the batch is added", || {
            let added = wait(db.client().enqueue_all(batch.clone()));
            added.map(|added| ids.extend(added.iter().map(|task| task.id))).is_ok()
        });
        let victim = ids[ids.len() - 1 - random.usize(..ids.len().min(3 * BATCH))];
        let cancel = format!(
            "UPDATE taskrow SET status = 'cancelled' WHERE id = {victim} AND status IN ('pending', 'running')"
        );
        sql = sql
            .or_else(|| Sql::try_open(&db.url).ok())
            .and_then(|mut sql| sql.try_run(&cancel).ok().map(|()| sql));
    }
    ids
}

/// The task's type tells the checker what was promised for it.
fn task(producer: u64, n: usize, earlier: &[i64], random: &mut fastrand::Rng) -> NewTask {
    let ms = random.u64(..30);
    let plain = |handler| NewTask::named(handler, &json!({"ms": ms}));
    let recent =
        |random: &mut fastrand::Rng| random.choice(earlier.iter().rev().take(100)).copied();
    match random.u8(..100) {
        0..10 => NewTask::named("test.async", &json!({"ms": ms, "commit": true}))
            .task_type("transactional"),
        10..15 => NewTask::named("test.blocking", &json!({"ms": ms, "commit": true}))
            .task_type("transactional"),
        15..25 => plain("test.async").serial_key(format!("{producer}-{}", random.u8(..20))),
        25..27 => NewTask::named("test.async", &json!({"then": "fail", "text": "no"}))
            .task_type("failing")
            .serial_key(format!("{producer}-{}", random.u8(..20))),
        27..33 => plain("test.async").after([recent(random), recent(random)].into_iter().flatten()),
        33..38 => plain("test.async").max_attempts(1),
        38..48 => plain("test.async").key(format!("{producer}-{n}")),
        48..51 => plain("limited"),
        51..53 => plain("paced"),
        53..68 => plain("test.blocking"),
        _ => plain("test.async"),
    }
}
