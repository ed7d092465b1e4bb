//! A step reads as many rows as it needs, however many others there are. The databases do the counting.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::scratch::Kind;
use super::{add, claim_due, on_each, open_gate, task};
use crate::Result;
use crate::store::finish::{OnLock, finish};
use crate::store::gate::{self, Hints};
use crate::store::{Connection, change, claim, complete, find, hold, waiting};
use crate::task::{Report, Waiting};

const CROWD: usize = 2000;

#[test]
fn a_step_on_a_key_or_towards_a_fan_in_reads_few_rows() {
    on_each(&Kind::ALL, |db, mut conn| {
        let work = Work::of(db.kind, &mut conn);
        // The plans are made for empty tables, and then kept.
        if db.kind == Kind::Postgres {
            conn.script("VACUUM ANALYZE").unwrap();
        }
        let [few, many] = [4, CROWD].map(|size| {
            let line = crowd(&mut conn, size).unwrap();
            if db.kind == Kind::Postgres {
                await_older_transactions(&mut conn).unwrap();
            }
            let mut rows_read_by_step = |position| {
                let counted = conn.transaction(|conn| {
                    let before = work.so_far(conn)?;
                    step(conn, &line, position)?;
                    Ok(work.so_far(conn)? - before)
                });
                counted.unwrap()
            };
            // The first passes over the index entries that old versions of rows have left.
            rows_read_by_step(0);
            let rows = rows_read_by_step(1);
            complete(change::cancel(&mut conn, &line.ids)).unwrap();
            rows
        });
        assert!(few > 0 && many < few + CROWD as i64 / 5, "{many} in a crowd, and {few} without");
    });
}

/// The tasks on one serial key.
struct Line {
    key: String,
    ids: Vec<i64>,
    /// Two tasks without dependants, between which lie many that had one.
    bystanders: [i64; 2],
}

/// So many tasks each that run on keys of their own, are due later, and wait in a line for
/// which one more task waits.
fn crowd(conn: &mut Connection, size: usize) -> Result<Line> {
    add(conn, (0..size).map(|n| task().serial_key(format!("{size}-{n}"))))?;
    assert_eq!(claim_due(conn, size)?.len(), size);
    let later = add(conn, vec![task().delay(Duration::from_hours(1)); size])?;
    let gave_up = add(conn, [task().after(later[1..size - 1].to_vec())])?;
    complete(change::cancel(conn, &gave_up))?;
    let key = format!("line of {size}");
    let ids = add(conn, vec![task().serial_key(&key); size])?;
    add(conn, [task().after(ids.clone())])?;
    Ok(Line { key, ids, bystanders: [later[0], later[size - 1]] })
}

/// Runs the task whose turn it is and admits the next, adds and cancels a dependant, and looks at
/// the last of the line as `show` does.
fn step(
    conn: &mut Connection,
    Line { key, ids, bystanders }: &Line,
    position: usize,
) -> Result<()> {
    claim::conditions(conn)?;
    hold::places_taken(conn, "h")?;
    gate::pass(conn, Hints { parents: (*bystanders).into(), ..Hints::default() })?;
    let [claim] = &claim_due(conn, 10)?[..] else { panic!("one task is due") };
    assert_eq!(claim.token.task, ids[position]);
    finish(conn, &[(claim.token, &Report::succeeded("1".into()))], OnLock::Skip)?;
    let (parents, keys) = ([ids[position]].into(), [key.clone()].into());
    assert_eq!(
        gate::pass(conn, Hints { has_rows: true, parents, keys, ..Hints::default() })?
            .unwrap()
            .admitted,
        1
    );

    let last = find::task(conn, ids[ids.len() - 1])?.unwrap();
    let dependant = add(conn, [task().after([last.id])])?;
    complete(change::cancel(conn, &dependant))?;
    open_gate(conn)?;
    assert_eq!(waiting::why(conn, &last)?, Some(Waiting::SerialKey { behind: ids[position + 1] }));
    waiting::dependants(conn, last.id, 10).map(drop)
}

/// Until those have ended, even in other tests' databases, old versions of rows stay in sight.
fn await_older_transactions(conn: &mut Connection) -> Result<()> {
    let newest = conn.number("SELECT txid_current()")?;
    while conn.number("SELECT txid_snapshot_xmin(txid_current_snapshot())")? <= newest {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The rows that a server has read, or the instructions that SQLite has run.
enum Work {
    Counters(&'static str),
    Instructions(Arc<AtomicI64>),
}

impl Work {
    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
    fn of(kind: Kind, conn: &mut Connection) -> Self {
        let count = Arc::new(AtomicI64::new(0));
        #[cfg(feature = "sqlite")]
        #[allow(irrefutable_let_patterns)]
        if let crate::store::Link::Sqlite(link) = &mut conn.link {
            let count = count.clone();
            link.on_progress(std::num::NonZeroU32::MIN, move || {
                count.fetch_add(1, Ordering::Relaxed);
                diesel::sqlite::ProgressDecision::Continue
            });
        }
        match kind {
            Kind::Sqlite => Self::Instructions(count),
            Kind::Mysql => Self::Counters("SHOW SESSION STATUS LIKE 'Handler_read%'"),
            Kind::Postgres => Self::Counters(
                "SELECT relname::text, pg_stat_get_xact_tuples_returned(oid) FROM pg_class \
                 WHERE relname LIKE 'taskrow%'",
            ),
        }
    }

    fn so_far(&self, conn: &mut Connection) -> Result<i64> {
        Ok(match self {
            Self::Instructions(count) => count.load(Ordering::Relaxed),
            Self::Counters(sql) => {
                conn.query(*sql)?.iter_mut().map(|row| (row.text(), row.int()).1).sum()
            }
        })
    }
}
