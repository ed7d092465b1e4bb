//! MySQL and MariaDB.

mod connect;

use std::time::Duration;

use diesel::QueryResult;
use diesel::deserialize::FromSql;
use diesel::mariadb::Mariadb;
use diesel::mysql::{Mysql, MysqlType, MysqlValue};
use diesel::query_builder::AstPass;
use diesel::sql_types::BigInt;
use diesel_async::AsyncMysqlConnection;
use diesel_async::async_connection_wrapper::AsyncConnectionWrapper;

pub(super) use connect::connect;

use super::batch::Batch;
use super::dialect::{Dialect, NewIds};
use super::reactor::Reactor;
use super::session::Driver;
use super::sql::{Bind, Sql, Value};
use crate::task::JsonLimits;

/// A blocking diesel connection to MySQL or MariaDB that needs no client library.
pub type MysqlConnection = AsyncConnectionWrapper<AsyncMysqlConnection, Reactor>;

/// Collated as the tables are. Otherwise MariaDB sorts all rows of a key to find its first.
const TEXT: &str = "MEDIUMTEXT CHARACTER SET utf8mb4 \
    /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */";

/// diesel sets every session's zone to UTC, which the conversions of time rely on.
struct MysqlDialect;

impl Dialect for MysqlDialect {
    fn now(&self) -> &'static str {
        "NOW(6)"
    }

    fn micros(&self, time: &str) -> String {
        format!("CAST(UNIX_TIMESTAMP({time}) * 1000000 AS SIGNED)")
    }

    fn time(&self, micros: &str) -> String {
        format!("FROM_UNIXTIME(CAST({micros} AS SIGNED) * 0.000001)")
    }

    fn end_of_time(&self) -> i64 {
        2_147_483_647_000_000
    }

    fn in_lane_index(&self) -> &'static str {
        ""
    }

    fn correct_run_at(&self) -> String {
        let meant =
            self.time(&format!("GREATEST(LEAST(meant_at, {}), 1000000)", self.end_of_time()));
        // Unless someone has moved the task since its INSERT.
        format!(
            "run_at = CASE WHEN meant_at IS NOT NULL AND inserted_run_at = {} \
             THEN {meant} ELSE run_at END, meant_at = NULL,",
            self.micros("run_at")
        )
    }

    /// MySQL evaluates assignments from left to right, so these read the new values.
    fn allow_immutable_update(&self) -> &'static str {
        "inserted_delay_ms = delay_ms, serial_key_crc = CRC32(serial_key), \
         after_ids_crc = CRC32(after_ids), meant_at = NULL"
    }

    fn probe_uncommitted(&self, ids: Vec<Value>) -> Option<Sql> {
        Some(Sql::new("SELECT id FROM taskrow WHERE").then(self.one_of("id", ids)))
    }

    fn read_uncommitted(&self) -> Option<&'static str> {
        Some("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
    }

    /// A comparison of rows would not become an index range.
    fn at_or_after(&self, due: i64, id: i64) -> Sql {
        Sql::new(format!("(run_at > {0} OR (run_at = {0} AND id >= ?))", self.time("?")))
            .bind(due)
            .bind(due)
            .bind(id)
    }

    fn through(&self, index: &str) -> String {
        format!("FORCE INDEX ({index})")
    }

    /// MariaDB takes a hint only in the form for several tables, in which MySQL ignores it.
    fn delete_from(&self, table: &str) -> String {
        format!(
            "DELETE /*+ INDEX({table} PRIMARY) */ /*M! {table} */ FROM {table} /*M! FORCE INDEX (PRIMARY) */"
        )
    }

    fn begin(&self, patience: Duration) -> String {
        format!("SET wait_timeout = {0}, net_write_timeout = {0}; BEGIN", patience.as_secs())
    }

    fn end(&self, verb: &str) -> String {
        format!("{verb}; SET wait_timeout = DEFAULT, net_write_timeout = DEFAULT")
    }

    fn read_latest(&self) -> &'static str {
        "LOCK IN SHARE MODE"
    }

    /// A producer that repeats a key locks its index entry and then its row. A finish that took
    /// them the other way round would deadlock with it.
    fn locks_keys_first(&self) -> bool {
        true
    }

    fn live_key(&self) -> &'static str {
        "live_key"
    }

    fn one_of(&self, column: &str, values: Vec<Value>) -> Sql {
        if values.len() == 1 {
            return Sql::new(format!("{column} = ?")).bind_all(values);
        }
        let places = vec!["?"; values.len()].join(",");
        Sql::new(format!("{column} IN ({places})")).bind_all(values).one_off()
    }

    fn batch_table(&self, batch: Batch) -> Sql {
        let first = batch.rows().next().unwrap_or_default();
        let columns =
            batch.columns.iter().zip(first).enumerate().map(|(position, (name, value))| {
                let kind = match value {
                    Value::Int(_) => "BIGINT",
                    Value::Text(_) => TEXT,
                };
                Sql::new(format!("{name} {kind} PATH '$[{position}]'"))
            });
        Sql::new("JSON_TABLE(?, '$[*]' COLUMNS (")
            .bind(batch.to_json())
            .then_joined(",", columns)
            .then(")) b")
    }

    fn join_tasks(&self) -> String {
        "STRAIGHT_JOIN taskrow t FORCE INDEX (PRIMARY) WHERE t.id = b.id".into()
    }

    fn update_tasks(&self, set: &str, batch: Batch) -> Sql {
        Sql::new("UPDATE").then(self.batch_table(batch)).then(format!(
            "STRAIGHT_JOIN taskrow FORCE INDEX (PRIMARY) ON taskrow.id = b.id SET {set}"
        ))
    }

    fn is_unlocked(&self) -> Option<&'static str> {
        None
    }

    fn or_overwrite(&self, table: &str, _key: &str, columns: &[&str]) -> String {
        let set: Vec<_> =
            columns.iter().map(|name| format!("{table}.{name} = VALUES({name})")).collect();
        format!("ON DUPLICATE KEY UPDATE {}", set.join(", "))
    }

    fn new_ids(&self) -> NewIds {
        NewIds::Consecutive(
            "SELECT CAST(LAST_INSERT_ID() AS SIGNED), CAST(@@auto_increment_increment AS SIGNED)",
        )
    }

    fn packet_limit(&self) -> Option<&'static str> {
        Some("SELECT CAST(@@max_allowed_packet AS SIGNED)")
    }

    /// Of every database, because they share their undo log. The times are in the system's zone.
    fn open_transactions(&self) -> Option<&'static str> {
        Some(
            "SELECT TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(NOW(), '+00:00', 'SYSTEM')), \
             CONCAT('session ', id, ' (', user, '@', host, ')'), CONCAT('KILL ', id) \
             FROM information_schema.innodb_trx JOIN information_schema.processlist \
             ON id = trx_mysql_thread_id ORDER BY trx_started LIMIT 20",
        )
    }

    fn json_limits(&self) -> JsonLimits {
        JsonLimits { reads_nul: true, max_digits: 308 }
    }

    fn has_migrations(&self) -> &'static str {
        "SELECT COUNT(*) FROM information_schema.tables \
         WHERE table_schema = DATABASE() AND table_name = 'taskrow_migration'"
    }

    fn lock_migrations(&self) -> &'static str {
        "SELECT GET_LOCK(LEFT(CONCAT('taskrow.', DATABASE()), 64), 3600)"
    }

    fn unlock_migrations(&self) -> Option<&'static str> {
        Some("DO RELEASE_LOCK(LEFT(CONCAT('taskrow.', DATABASE()), 64))")
    }
}

macro_rules! drivers {
    ($($backend:ty),+) => {$(
        impl Driver for $backend {
            const DIALECT: &'static dyn Dialect = &MysqlDialect;

            fn decode(raw: MysqlValue<'_>) -> diesel::deserialize::Result<Value> {
                decode(raw)
            }

            fn walk<'b>(sql: &'b Sql, out: AstPass<'_, 'b, Self>) -> QueryResult<()> {
                sql.walk(out, Bind::push)
            }
        }
    )+};
}

drivers!(Mysql, Mariadb);

fn decode(raw: MysqlValue<'_>) -> diesel::deserialize::Result<Value> {
    use MysqlType::{Blob, Numeric, String as Text};
    Ok(match raw.value_type() {
        Text | Blob | Numeric => String::from_utf8_lossy(raw.as_bytes()).into_owned().into(),
        _ => <i64 as FromSql<BigInt, Mysql>>::from_sql(raw)?.into(),
    })
}
