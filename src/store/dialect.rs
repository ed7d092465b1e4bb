use std::time::Duration;

use super::batch::Batch;
use super::sql::{Sql, Value};
use crate::task::JsonLimits;

/// How one database spells what the shared queries need. It decides nothing.
pub trait Dialect: Sync {
    // Time. The database's clock is the only one that counts.

    /// The statement's time, as a time column holds it.
    fn now(&self) -> &'static str;

    /// A time as Unix microseconds.
    fn micros(&self, time: &str) -> String;

    /// Unix microseconds as a time. Mentions its argument once, so that may be a `?`.
    fn time(&self, micros: &str) -> String;

    fn now_micros(&self) -> String {
        self.micros(self.now())
    }

    /// The last time that a column can hold, in Unix microseconds.
    fn end_of_time(&self) -> i64 {
        253_402_214_400_000_000
    }

    /// The time this many microseconds from now, but no later than a column can hold.
    fn time_in(&self, micros: &str) -> String {
        let then = format!("{} + {micros}", self.now_micros());
        self.time(&self.least(&then, &self.end_of_time().to_string()))
    }

    /// Assignments, each followed by a comma, that correct a `run_at` which its default got wrong.
    fn correct_run_at(&self) -> String {
        String::new()
    }

    /// The last assignments of an UPDATE that may change `delay_ms`, `serial_key` and `after_ids`.
    fn allow_immutable_update(&self) -> &'static str {
        "replace_count = COALESCE(replace_count, 0) + 1"
    }

    /// The column that orders a lane.
    fn due(&self) -> &'static str {
        "run_at"
    }

    /// The `due` column as Unix microseconds.
    fn due_micros(&self) -> String {
        self.micros("run_at")
    }

    /// Unix microseconds in the form of the `due` column.
    fn as_due(&self, micros: &str) -> String {
        self.time(micros)
    }

    /// An index range: rows at or after this place in their lane.
    fn at_or_after(&self, due: i64, id: i64) -> Sql {
        Sql::new(format!("({}, id) >= ({}, ?)", self.due(), self.as_due("?"))).bind(due).bind(id)
    }

    // Plans and locks.

    /// Follows a table's name, to have it read through this index whatever its statistics say.
    fn through(&self, index: &str) -> String;

    fn tasks_by(&self, index: &str) -> String {
        format!("taskrow {}", self.through(index))
    }

    /// Begins a DELETE that goes by the primary key, and so locks no other rows.
    fn delete_from(&self, table: &str) -> String {
        format!("DELETE FROM {table}")
    }

    /// `column = value`, for a query that is ordered by that column and then by another, and must
    /// not get that order by walking an index of the other.
    fn leads_with(&self, column: &str, value: &str) -> String {
        format!("{column} = {value}")
    }

    /// The condition of the lane index, where that leaves out the rows that are in no lane.
    fn in_lane_index(&self) -> &'static str {
        "AND lane IS NOT NULL"
    }

    /// A LIMIT whose number is bound, for a statement that runs often.
    fn bound_limit(&self) -> &'static str {
        "LIMIT ?"
    }

    /// Begins a transaction that a frozen runner cannot keep open for longer than `patience`.
    fn begin(&self, patience: Duration) -> String;

    /// Ends it, given `COMMIT` or `ROLLBACK`.
    fn end(&self, verb: &str) -> String {
        verb.into()
    }

    /// Pins the rest of a transaction to index scans, where `tasks_by` cannot.
    fn pin_plans(&self) -> Option<&'static str> {
        None
    }

    /// How many of a runner's batches are worth having under way at once.
    fn writers(&self) -> usize {
        2
    }

    fn for_update(&self) -> &'static str {
        "FOR UPDATE"
    }

    fn skip_locked(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }

    /// Selects the quickest way back to a row, for as long as this transaction has it locked.
    fn address(&self) -> &'static str {
        "id"
    }

    fn at_addresses(&self, addresses: Vec<Value>) -> Sql {
        self.one_of("id", addresses)
    }

    /// Makes a SELECT see rows that were committed after its transaction began.
    fn read_latest(&self) -> &'static str {
        ""
    }

    /// A statement that returns a row, or fails with a lock timeout, if an open transaction has inserted
    /// a task with one of the `ids`. Its writes must be rolled back. `None` where writers do not overlap.
    fn probe_uncommitted(&self, _ids: Vec<Value>) -> Option<Sql> {
        None
    }

    /// Makes the rest of a runner's transaction wait only briefly for a lock, where it does not already.
    fn limit_lock_waits(&self) -> Option<&'static str> {
        None
    }

    /// Lets the next transaction read uncommitted rows, where the database can.
    fn read_uncommitted(&self) -> Option<&'static str> {
        None
    }

    /// Whether a finish must lock a live key's index entry before its row.
    fn locks_keys_first(&self) -> bool {
        false
    }

    /// The column of the unique index on live keys.
    fn live_key(&self) -> &'static str {
        "task_key"
    }

    // Many rows at once.

    /// `column` is one of `values`, of which there is at least one.
    fn one_of(&self, column: &str, values: Vec<Value>) -> Sql;

    /// The batch as a table called `b`.
    fn batch_table(&self, batch: Batch) -> Sql;

    /// `column = b.id`, for a join that must start from the batch.
    fn looked_up(&self, column: &str) -> String {
        format!("{column} = b.id")
    }

    /// Follows `batch_table`, to look up each of its tasks as `t`.
    fn join_tasks(&self) -> String {
        format!("CROSS JOIN taskrow t WHERE {}", self.looked_up("t.id"))
    }

    /// Updates the tasks whose ids are in the batch's `id` column. `set` may use `b.NAME`.
    fn update_tasks(&self, set: &str, batch: Batch) -> Sql {
        Sql::new(format!("UPDATE taskrow SET {set} FROM"))
            .then(self.batch_table(batch))
            .then(format!("WHERE {}", self.looked_up("taskrow.id")))
    }

    /// A condition that keeps an UPDATE from waiting for a row that someone has locked, where an
    /// UPDATE can have one.
    fn is_unlocked(&self) -> Option<&'static str>;

    /// Ends an INSERT so that a row that has the same `key` gets the new `columns`.
    fn or_overwrite(&self, _table: &str, key: &str, columns: &[&str]) -> String {
        let set: Vec<_> = columns.iter().map(|name| format!("{name} = excluded.{name}")).collect();
        format!("ON CONFLICT ({key}) DO UPDATE SET {}", set.join(", "))
    }

    /// How an INSERT tells which tasks it added.
    fn new_ids(&self) -> NewIds {
        NewIds::Returning
    }

    // The rest.

    fn least(&self, a: &str, b: &str) -> String {
        format!("LEAST({a}, {b})")
    }

    /// Whether `part` is in `text`, which it mentions in that order.
    fn contains(&self, text: &str, part: &str) -> String {
        format!("instr({text}, {part}) > 0")
    }

    /// Lowers at least the ASCII letters, and those as ASCII does.
    fn lower(&self, text: &str) -> String {
        format!("lower({text})")
    }

    /// Selects the size of the largest statement that the server takes, if it has such a setting.
    fn packet_limit(&self) -> Option<&'static str> {
        None
    }

    /// Selects each open transaction's age in seconds, whose it is, and the SQL that ends it,
    /// where a server knows them.
    fn open_transactions(&self) -> Option<&'static str> {
        None
    }

    /// Selects the name of the sequence that generates ids, where that can fall behind the table, and 1
    /// if this user may read it.
    fn id_sequence(&self) -> Option<&'static str> {
        None
    }

    fn json_limits(&self) -> JsonLimits;

    /// Selects a number that is not 0 if the `taskrow_migration` table exists.
    fn has_migrations(&self) -> &'static str;

    /// Selects 1 once no one else is migrating. Called in a transaction.
    fn lock_migrations(&self) -> &'static str;

    /// Releases that lock, if the end of the transaction does not.
    fn unlock_migrations(&self) -> Option<&'static str> {
        None
    }

    /// Asks to be told of new tasks, or no longer to be, where the database can do that.
    fn listen(&self, _is_on: bool) -> Option<&'static str> {
        None
    }

    /// How often the newest id can be asked for at next to no cost: while tasks keep arriving
    /// unannounced, and otherwise.
    fn probe_intervals(&self) -> (Duration, Duration) {
        (Duration::from_millis(20), Duration::from_millis(100))
    }
}

pub enum NewIds {
    /// It skips rows whose key is taken, and returns the others.
    Returning,
    /// It adds all rows or none. This then selects the first id and the step between ids.
    Consecutive(&'static str),
}
