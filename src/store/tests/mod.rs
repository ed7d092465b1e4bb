//! Tests of the queries together, on every database that has a server.

mod admission;
mod announcements;
mod model;
mod reads;
#[allow(dead_code, unreachable_patterns, reason = "the suite uses the rest")]
#[path = "../../../tests/suite/support/scratch.rs"]
mod scratch;

use std::io::Write;

use scratch::{Kind, Scratch};

use super::claim::{self, Claim, Demand};
use super::gate::{self, Hints};
use super::{Connection, Missing, Target, complete, insert, migrate};
use crate::Result;
use crate::task::NewTask;

#[allow(clippy::explicit_write, reason = "the harness would capture `eprintln!`")]
fn on_each(kinds: &[Kind], test: impl Fn(&Scratch, Connection)) {
    for &kind in kinds {
        if !kind.is_available() {
            writeln!(std::io::stderr(), "Not testing on {kind:?}, for want of a server.").unwrap();
            continue;
        }
        println!("on {kind:?}");
        let db = Scratch::new(kind);
        let mut conn = Target::new(&db.url, Missing::Create).unwrap().connect().unwrap();
        migrate::apply(&mut conn).unwrap();
        test(&db, conn);
    }
}

/// Claims up to `limit` tasks from each lane of the handler `h`.
fn claim_due(conn: &mut Connection, limit: usize) -> Result<Vec<Claim>> {
    let mut claims = Vec::new();
    for head in conn.pinned(|conn| claim::heads(conn, &[(0, "h")]))? {
        let mut demand = Demand {
            runner: "r",
            handler: "h",
            max_attempts: 9,
            may_salt_keys: true,
            counted_under: Vec::new(),
            head,
            until: i64::MAX,
            limit,
        };
        claims.extend(conn.transaction(|conn| claim::claim(conn, &mut demand))?);
    }
    Ok(claims)
}

fn task() -> NewTask {
    NewTask::named("h", &1)
}

/// Adds tasks, and has them examined.
fn add(conn: &mut Connection, tasks: impl IntoIterator<Item = NewTask>) -> Result<Vec<i64>> {
    let added = complete(insert::insert(conn, &Vec::from_iter(tasks)))?;
    open_gate(conn)?;
    Ok(added.iter().map(|task| task.id).collect())
}

fn open_gate(conn: &mut Connection) -> Result<()> {
    let mut hints = Hints { has_rows: true, ..Hints::default() };
    while !hints.is_empty() {
        let passed = gate::pass(conn, hints.take())?.expect("the only gatekeeper");
        hints.merge(passed.next);
    }
    Ok(())
}
