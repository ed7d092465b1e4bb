//! The one place that knows which databases were compiled in.

use std::future::ready;
use std::time::Duration;

use super::dialect::Dialect;
#[cfg(any(feature = "postgres", feature = "mysql"))]
use super::reactor::Reactor;
use super::row::Row;
use super::session::{Driver, Session};
use super::sql::{Sql, Step};
#[cfg(feature = "sqlite")]
use super::sqlite::Writing;
use crate::config::{Database, Kind};
use crate::{Error, Result};

#[cfg(not(any(feature = "sqlite", feature = "postgres", feature = "mysql")))]
compile_error!("turn on at least one of taskrow's features `sqlite`, `postgres` and `mysql`");

/// Only SQLite makes writers take turns.
#[cfg(not(feature = "sqlite"))]
type Writing = ();

/// Where and how to connect.
#[derive(Clone)]
pub(crate) struct Target {
    pub database: Database,
    pub(super) dialect: &'static dyn Dialect,
    pub missing: Missing,
    /// How long a call may take.
    pub deadline: Duration,
    /// How long the server lets a transaction wait for its next statement.
    pub patience: Duration,
    /// Whether it is for a runner's batches or its lease, which must not wait long for a lock.
    pub is_for_batches: bool,
    #[cfg(feature = "sqlite")]
    pub(super) writers: super::sqlite::Writers,
}

/// What to do about a SQLite file that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    Create,
    Refuse,
}

/// The diesel connection behind a handler's [`Transaction`](crate::Transaction), for code that
/// supports more than one database.
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there are few, and they are seldom moved")]
pub enum Link {
    /// A connection to SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(diesel::SqliteConnection),
    /// A connection to PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(super::PgConnection),
    /// A connection to MySQL or MariaDB.
    #[cfg(feature = "mysql")]
    Mysql(super::MysqlConnection),
}

pub(crate) struct Connection {
    pub link: Link,
    pub(super) dialect: &'static dyn Dialect,
    pub(super) target: Target,
    /// Set while a transaction is open, and left set if its state becomes unknown.
    pub(super) is_dirty: bool,
    #[cfg(any(feature = "postgres", feature = "mysql"))]
    reactor: Reactor,
    #[cfg(feature = "postgres")]
    pipeline: super::postgres::Pipeline,
    #[cfg(feature = "sqlite")]
    log_watch: Option<super::sqlite::LogWatch>,
    packet_limit: Option<i64>,
}

/// Runs `$work`, a future that uses the [`Session`] `$session`, on whichever database this is.
macro_rules! on_session {
    ($conn:ident, |$session:ident| $work:expr) => {
        match &mut $conn.link {
            #[cfg(feature = "sqlite")]
            Link::Sqlite(link) => {
                let mut $session = super::Blocking(link);
                super::complete($work)
            }
            #[cfg(feature = "postgres")]
            Link::Postgres(link) => {
                let (link, mut shared) = (&**link, &**link);
                let mut $session = super::Async(&mut shared);
                $conn.reactor.within($conn.target.deadline, $conn.pipeline.ahead_of(link, $work))
            }
            #[cfg(feature = "mysql")]
            Link::Mysql(link) => {
                let mut $session = super::Async(&mut **link);
                $conn.reactor.within($conn.target.deadline, $work)
            }
        }
    };
}

impl Target {
    pub fn new(url: &str, missing: Missing) -> Result<Self> {
        let database: Database = url.parse()?;
        let dialect = match database.kind {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite => diesel::sqlite::Sqlite::DIALECT,
            #[cfg(feature = "postgres")]
            Kind::Postgres => diesel::pg::Pg::DIALECT,
            #[cfg(feature = "mysql")]
            Kind::Mysql => diesel::mysql::Mysql::DIALECT,
            #[allow(unreachable_patterns)]
            kind => return Err(Error::without_feature(kind.name())),
        };
        Ok(Self {
            database,
            dialect,
            missing,
            deadline: Duration::from_secs(30),
            patience: Duration::from_secs(10),
            is_for_batches: false,
            #[cfg(feature = "sqlite")]
            writers: Default::default(),
        })
    }

    pub(super) fn cannot_connect(&self, cause: impl Into<anyhow::Error>) -> Error {
        // Drivers repeat a cause in the message of the error that wraps it.
        let cause = cause.into().chain().map(ToString::to_string).reduce(|outer, inner| {
            if outer.contains(&inner) { outer } else { format!("{outer}: {inner}") }
        });
        Error::Connect { database: self.database.to_string(), cause: cause.unwrap_or_default() }
    }

    pub fn connect(&self) -> Result<Connection> {
        #[cfg(any(feature = "postgres", feature = "mysql"))]
        let (reactor, deadline) = (Reactor::default(), self.deadline.min(Duration::from_secs(10)));
        let link = match self.database.kind {
            #[cfg(feature = "sqlite")]
            Kind::Sqlite => super::sqlite::connect(self).map(Link::Sqlite),
            #[cfg(feature = "postgres")]
            Kind::Postgres => reactor
                .within(deadline, super::postgres::connect(self, deadline))
                .map(|link| Link::Postgres(reactor.wrap(link))),
            #[cfg(feature = "mysql")]
            Kind::Mysql => reactor
                .within(deadline, super::mysql::connect(self))
                .map(|link| Link::Mysql(reactor.wrap(link))),
            #[allow(unreachable_patterns)]
            _ => unreachable!("a database without a dialect has no target"),
        };
        let mut conn = Connection {
            link: link.map_err(|error| match error {
                Error::Timeout(_) | Error::Database(_) => self.cannot_connect(error),
                error => error,
            })?,
            dialect: self.dialect,
            target: self.clone(),
            is_dirty: false,
            #[cfg(any(feature = "postgres", feature = "mysql"))]
            reactor,
            #[cfg(feature = "postgres")]
            pipeline: Default::default(),
            #[cfg(feature = "sqlite")]
            log_watch: None,
            packet_limit: None,
        };
        if let Some(sql) = self.dialect.packet_limit() {
            conn.packet_limit = conn.number(sql)?;
        }
        Ok(conn)
    }
}

impl Connection {
    pub(super) fn query(&mut self, sql: impl Into<Sql>) -> Result<Vec<Row>> {
        on_session!(self, |session| session.load(sql.into()))
    }

    pub(super) fn execute(&mut self, sql: impl Into<Sql>) -> Result<usize> {
        let sql = sql.into();
        // The server would just hang up, which looks like an outage and would be tried for ever.
        if let Some(limit) = self.packet_limit.filter(|&limit| sql.bytes() as i64 >= limit) {
            let why = format!("the value is over the server's max_allowed_packet of {limit} bytes");
            return Err(Error::Refused(why));
        }
        on_session!(self, |session| session.change(sql))
    }

    /// The first column of the first row.
    pub(super) fn number(&mut self, sql: impl Into<Sql>) -> Result<Option<i64>> {
        Ok(self.query(sql)?.first_mut().and_then(Row::optional_int))
    }

    /// The first column of every row.
    pub(super) fn numbers(&mut self, sql: impl Into<Sql>) -> Result<Vec<i64>> {
        Ok(self.query(sql)?.iter_mut().map(Row::int).collect())
    }

    /// Runs statements without values, in one round trip.
    pub(super) fn script(&mut self, sql: &str) -> Result<()> {
        on_session!(self, |session| session.script(sql))
    }

    /// Runs a step of a transaction now or with the next call, which then returns its error.
    pub(super) fn post(&mut self, step: Step) -> Result<()> {
        let step = match self.link {
            #[cfg(feature = "postgres")]
            Link::Postgres(_) if self.is_dirty => self.pipeline.hold(step),
            #[allow(unreachable_patterns)]
            _ => Some(step),
        };
        match step {
            Some(Step::Script(script)) => self.script(&script),
            Some(Step::Statement(sql)) => self.execute(sql).map(drop),
            None => Ok(()),
        }
    }

    /// Whether a transaction has failed in a way that leaves the connection useless.
    pub fn is_broken(&self) -> bool {
        self.is_dirty
    }

    /// Commits what `work` writes unless it fails. Its plans are pinned to indexes. In another
    /// transaction, it is part of that one.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_dirty {
            return work(self);
        }
        self.transaction_after(self.dialect.pin_plans().unwrap_or_default(), work)
    }

    /// A transaction for a handler's own statements, which are planned as usual.
    pub fn unpinned_transaction<T, E: From<Error>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transaction_after("", |conn| {
            // They go straight to the link, so BEGIN must have been sent.
            conn.flush()?;
            work(conn)
        })
    }

    /// Runs `work` in the open transaction, which stays usable if `work` fails.
    pub(super) fn savepoint<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.script("SAVEPOINT nested")?;
        let output = work(self);
        let end = match &output {
            Ok(_) => "RELEASE SAVEPOINT nested",
            Err(_) => "ROLLBACK TO SAVEPOINT nested; RELEASE SAVEPOINT nested",
        };
        match (self.script(end), output) {
            // A deadlock on MySQL rolls back the whole transaction, savepoint included.
            (Err(_), Err(error)) if error.is_deadlock() => Err(error),
            (ended, output) => ended.and(output),
        }
    }

    /// Runs reads with their plans pinned, and without SQLite's write lock.
    pub fn pinned<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match self.dialect.pin_plans() {
            Some(_) => self.transaction(work),
            None => work(self),
        }
    }

    /// Runs writes of which each statement may commit by itself. That saves two round trips,
    /// unless writers have to take turns.
    pub fn run_autocommit<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.dialect.writers() == 1 { self.transaction(work) } else { work(self) }
    }

    fn flush(&mut self) -> Result<()> {
        on_session!(self, |_session| ready(Ok(())))
    }

    fn transaction_after<T, E: From<Error>>(
        &mut self,
        preamble: &str,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let begin = self.dialect.begin(self.target.patience) + preamble;
        self.is_dirty = true;
        let _writing = match &mut self.link {
            #[cfg(feature = "sqlite")]
            Link::Sqlite(link) => Some(super::sqlite::begin(link, &begin, &self.target)?),
            #[allow(unreachable_patterns)]
            _ => self.post(Step::Script(begin)).map(|()| None::<Writing>)?,
        };
        match work(self) {
            Ok(output) => {
                self.script(&self.dialect.end("COMMIT"))?;
                self.is_dirty = false;
                Ok(output)
            }
            Err(error) => {
                // A connection that has gone silent is not worth a second deadline.
                let deadline = std::mem::replace(&mut self.target.deadline, Duration::from_secs(1));
                self.is_dirty = self.script(&self.dialect.end("ROLLBACK")).is_err();
                self.target.deadline = deadline;
                Err(error)
            }
        }
    }

    /// Waits up to `limit` for the database to announce a new task, and says whether it did.
    pub fn await_announcement(&mut self, limit: Duration) -> Result<bool> {
        match &mut self.link {
            #[cfg(feature = "postgres")]
            Link::Postgres(link) => {
                match self.reactor.within(limit, super::postgres::next_announcement(link)) {
                    Err(Error::Timeout(_)) => Ok(false),
                    heard => heard.map(|()| true),
                }
            }
            #[cfg(feature = "sqlite")]
            Link::Sqlite(_) => {
                let start = || super::sqlite::LogWatch::new(self.target.database.path());
                self.log_watch.get_or_insert_with(start).pause(limit);
                Ok(false)
            }
            #[cfg(feature = "mysql")]
            Link::Mysql(_) => {
                std::thread::sleep(limit);
                Ok(false)
            }
        }
    }
}

impl Session for Connection {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn load(&mut self, sql: Sql) -> impl Future<Output = Result<Vec<Row>>> + Send {
        ready(self.query(sql))
    }

    fn change(&mut self, sql: Sql) -> impl Future<Output = Result<usize>> + Send {
        ready(self.execute(sql))
    }
}
