//! What running attempts hold: their serial key, and their places under limits.

use std::collections::BTreeMap;

use super::Connection;
use super::batch::Batch;
use super::claim::{Claim, Demand, Token};
use super::sql::Sql;
use crate::Result;

const KEY: i64 = 0;
const PLACE: i64 = 1;
const BY_NAME: &str = "taskrow_holds_by_name";

pub(super) fn take(
    conn: &mut Connection,
    demand: &Demand<'_>,
    claim: i64,
    claims: &[Claim],
) -> Result<()> {
    let (mut keys, mut places) = (Batch::new(&["id", "name"]), Batch::new(&["id", "name"]));
    for Claim { token, serial_key, .. } in claims {
        demand.counted_under.iter().for_each(|&name| places.push([token.task.into(), name.into()]));
        serial_key.iter().for_each(|key| keys.push([token.task.into(), key.as_str().into()]));
    }
    for (kind, holds) in [(KEY, keys), (PLACE, places)] {
        let insert = Sql::new(format!(
            "INSERT INTO taskrow_hold (claim, task_id, kind, name, runner) SELECT ?, id, {kind}, name, ?"
        ));
        conn.insert_from(insert.bind(claim).bind(demand.runner), holds)?;
    }
    Ok(())
}

pub(super) fn release(conn: &mut Connection, tokens: impl Iterator<Item = Token>) -> Result<()> {
    let mut by_claim = BTreeMap::<_, Vec<_>>::new();
    for token in tokens.filter(|token| token.has_holds()) {
        by_claim.entry(token.claim).or_default().push(token.task.into());
    }
    by_claim.into_iter().try_for_each(|(claim, tasks)| {
        let delete = Sql::new("DELETE FROM taskrow_hold WHERE claim = ? AND").bind(claim);
        conn.execute(delete.then(conn.dialect.one_of("task_id", tasks))).map(drop)
    })
}

/// The holds of tasks that were deleted while they ran on a runner that has since died. No finish
/// will ever release those.
pub(super) fn abandoned(conn: &mut Connection) -> Result<Vec<Token>> {
    let sql = format!(
        "SELECT task_id, claim FROM taskrow_hold h {} WHERE kind >= 0 \
         AND runner NOT IN (SELECT name FROM taskrow_runner WHERE expires_at > {}) \
         AND (SELECT 1 FROM taskrow t WHERE t.id = h.task_id AND t.claim = h.claim) IS NULL",
        conn.dialect.through(BY_NAME),
        conn.dialect.now(),
    );
    Ok(conn.query(sql)?.iter_mut().map(|row| Token { task: row.int(), claim: row.int() }).collect())
}

pub(super) fn places_taken(conn: &mut Connection, limit: &str) -> Result<usize> {
    let through = conn.dialect.through(BY_NAME);
    let sql = Sql::new(format!(
        "SELECT COUNT(*) FROM taskrow_hold {through} WHERE kind = {PLACE} AND name = ?"
    ));
    Ok(conn.number(sql.bind(limit))?.unwrap_or_default() as usize)
}

/// Those of the serial keys that are held, each with the task that holds it.
pub(super) fn held_keys(conn: &mut Connection, keys: &[String]) -> Result<BTreeMap<String, i64>> {
    let through = conn.dialect.through(BY_NAME);
    let select = format!("SELECT name, task_id FROM taskrow_hold {through} WHERE kind = {KEY} AND");
    Ok(conn
        .query_each(&select, "name", keys, "")?
        .iter_mut()
        .map(|row| (row.text(), row.int()))
        .collect())
}
