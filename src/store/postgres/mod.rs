//! PostgreSQL.

mod connect;
mod pipeline;

use std::io::Write;
use std::time::Duration;

use diesel::QueryResult;
use diesel::deserialize::FromSql;
use diesel::pg::{Pg, PgTypeMetadata, PgValue};
use diesel::query_builder::AstPass;
use diesel::serialize::{self, Output, ToSql};
use diesel::sql_types::{Array, BigInt, HasSqlType, Integer, Nullable, SmallInt, Text};
use diesel_async::AsyncPgConnection;
use diesel_async::async_connection_wrapper::AsyncConnectionWrapper;
use tokio_postgres::types::Type;

pub(super) use connect::{connect, next_announcement};
pub(super) use pipeline::Pipeline;

use super::batch::Batch;
use super::dialect::Dialect;
use super::reactor::Reactor;
use super::session::Driver;
use super::sql::{Bind, Sql, Value};
use crate::task::JsonLimits;

/// A blocking diesel connection to PostgreSQL that needs no libpq.
pub type PgConnection = AsyncConnectionWrapper<AsyncPgConnection, Reactor>;

struct Postgres;

impl Dialect for Postgres {
    fn now(&self) -> &'static str {
        "statement_timestamp()"
    }

    fn micros(&self, time: &str) -> String {
        format!("CASE WHEN isfinite({time}) THEN (date_part('epoch', {time}) * 1e6)::bigint END")
    }

    fn time(&self, micros: &str) -> String {
        format!("to_timestamp(({micros})::float8 / 1e6)")
    }

    fn through(&self, _index: &str) -> String {
        String::new()
    }

    /// After a plain `=`, the planner drops the column from the order.
    fn leads_with(&self, column: &str, value: &str) -> String {
        format!("{column} = ANY(ARRAY[{value}])")
    }

    // All settings are local to the transaction, so nothing leaks through a pooler.
    fn begin(&self, patience: Duration) -> String {
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; \
             SET LOCAL idle_in_transaction_session_timeout = {0}; SET LOCAL tcp_user_timeout = {0};",
            patience.as_millis()
        )
    }

    fn pin_plans(&self) -> Option<&'static str> {
        Some(
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; \
             SET LOCAL enable_sort = off; SET LOCAL enable_hashjoin = off; \
             SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off; \
             SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_generic_plan",
        )
    }

    fn writers(&self) -> usize {
        3
    }

    fn address(&self) -> &'static str {
        "ctid"
    }

    fn at_addresses(&self, addresses: Vec<Value>) -> Sql {
        Sql::new("ctid = ANY(?)").bind_addresses(addresses)
    }

    fn one_of(&self, column: &str, values: Vec<Value>) -> Sql {
        Sql::new(format!("{column} = ANY(?)")).bind_array(values)
    }

    fn batch_table(&self, batch: Batch) -> Sql {
        let names = batch.columns.join(", ");
        let arrays =
            batch.into_columns().into_iter().map(|column| Sql::new("?").bind_array(column));
        Sql::new("unnest(").then_joined(",", arrays).then(format!(") AS b ({names})"))
    }

    /// With `=`, a plan that is made while the table is empty walks the whole primary key.
    fn looked_up(&self, column: &str) -> String {
        format!("{column} BETWEEN b.id AND b.id")
    }

    /// A row's `xmax` names whoever locked it last, which for an untouched one is its own claim.
    /// Someone may still get in between this look and the write. The timeout then ends the wait
    /// before a deadlock could cost them their transaction.
    fn is_unlocked(&self) -> Option<&'static str> {
        Some(
            "(xmax = xmin OR xmax = '0') AND (SELECT set_config('lock_timeout', '300', true)) <> ''",
        )
    }

    fn limit_lock_waits(&self) -> Option<&'static str> {
        Some("SET LOCAL lock_timeout = 300")
    }

    /// Only an INSERT's unique check sees an uncommitted row.
    fn probe_uncommitted(&self, ids: Vec<Value>) -> Option<Sql> {
        let insert = "INSERT INTO taskrow (id, exec_handler) SELECT id, 'probe' FROM unnest(?) id \
            WHERE set_config('lock_timeout', '1', true) <> '' ON CONFLICT DO NOTHING";
        Some(Sql::new(insert).bind_array(ids))
    }

    fn id_sequence(&self) -> Option<&'static str> {
        Some(
            "SELECT name, CASE WHEN has_sequence_privilege(name, 'SELECT') THEN 1 END \
             FROM pg_get_serial_sequence('taskrow', 'id') name WHERE name IS NOT NULL",
        )
    }

    fn contains(&self, text: &str, part: &str) -> String {
        format!("strpos({text}, {part}) > 0")
    }

    fn lower(&self, text: &str) -> String {
        format!("lower({text} COLLATE \"C\")")
    }

    fn open_transactions(&self) -> Option<&'static str> {
        Some(
            "SELECT date_part('epoch', now() - xact_start)::bigint, \
             format('session %s (%s)', pid, concat_ws(', ', usename, nullif(application_name, ''), state)), \
             format('SELECT pg_terminate_backend(%s)', pid) FROM pg_stat_activity \
             WHERE backend_type = 'client backend' AND xact_start IS NOT NULL AND datname = current_database() \
             AND pid <> pg_backend_pid() AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL) \
             UNION ALL SELECT date_part('epoch', now() - prepared)::bigint, \
             format('%s, with PREPARE TRANSACTION,', owner), format('ROLLBACK PREPARED %L', gid) \
             FROM pg_prepared_xacts WHERE database = current_database() ORDER BY 1 DESC LIMIT 20",
        )
    }

    fn json_limits(&self) -> JsonLimits {
        JsonLimits { reads_nul: false, max_digits: 16_383 }
    }

    fn has_migrations(&self) -> &'static str {
        // Not `to_regclass`, whose cache may predate the wait for the migration lock.
        "SELECT COUNT(*) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
         WHERE c.relname = 'taskrow_migration' AND n.nspname = ANY(current_schemas(false))"
    }

    fn lock_migrations(&self) -> &'static str {
        "SELECT 1 FROM pg_advisory_xact_lock(1952543595, 0)"
    }

    fn listen(&self, is_on: bool) -> Option<&'static str> {
        Some(if is_on { "LISTEN taskrow" } else { "UNLISTEN taskrow" })
    }
}

impl Driver for Pg {
    const DIALECT: &'static dyn Dialect = &Postgres;

    fn decode(raw: PgValue<'_>) -> diesel::deserialize::Result<Value> {
        Ok(match Type::from_oid(raw.get_oid().get()) {
            Some(Type::INT8) => <i64 as FromSql<BigInt, Pg>>::from_sql(raw)?.into(),
            Some(Type::INT4) => <i32 as FromSql<Integer, Pg>>::from_sql(raw)?.into(),
            Some(Type::INT2) => i32::from(<i16 as FromSql<SmallInt, Pg>>::from_sql(raw)?).into(),
            Some(Type::TID) => {
                raw.as_bytes().iter().fold(0, |bits, &byte| bits << 8 | i64::from(byte)).into()
            }
            _ => String::from_utf8_lossy(raw.as_bytes()).into_owned().into(),
        })
    }

    fn walk<'b>(sql: &'b Sql, out: AstPass<'_, 'b, Pg>) -> QueryResult<()> {
        sql.walk(out, |bind, out| match bind {
            Bind::Array(values) if matches!(values.first(), Some(Value::Text(_))) => {
                out.push_bind_param::<Array<Nullable<Text>>, _>(values)
            }
            Bind::Array(values) => out.push_bind_param::<Array<Nullable<BigInt>>, _>(values),
            Bind::Addresses(values) => out.push_bind_param::<Array<Tid>, _>(values),
            Bind::One(_) => bind.push(out),
        })
    }
}

/// The type of `ctid`, whose six bytes a [`Value`] holds as a number.
struct Tid;

impl HasSqlType<Tid> for Pg {
    fn metadata(_: &mut Self::MetadataLookup) -> PgTypeMetadata {
        PgTypeMetadata::new(Type::TID.oid(), Type::TID_ARRAY.oid())
    }
}

impl ToSql<Tid, Pg> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Pg>) -> serialize::Result {
        let Self::Int(Some(bits)) = self else { return Ok(serialize::IsNull::Yes) };
        out.write_all(&bits.to_be_bytes()[2..])?;
        Ok(serialize::IsNull::No)
    }
}

/// An element of an array, whose type the first element has decided.
impl<ST: diesel::sql_types::SqlType> ToSql<Nullable<ST>, Pg> for Value {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Pg>) -> serialize::Result {
        match self {
            Self::Int(int) => ToSql::<Nullable<BigInt>, Pg>::to_sql(int, out),
            Self::Text(text) => ToSql::<Nullable<Text>, Pg>::to_sql(text, out),
        }
    }
}
