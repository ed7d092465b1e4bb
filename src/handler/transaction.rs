use std::sync::atomic::Ordering;

use serde::Serialize;

use super::{Context, Failure, HandlerResult, Stop, to_json};
use crate::client::{TaskConnection, new_tasks};
use crate::store::{Connection, Link, change, complete, finish, insert};
use crate::task::{Enqueued, NewTask, Report};
use crate::{Error, Result};

/// The transaction in which a handler's writes and its task's completion commit together.
///
/// It is a [`TaskConnection`], for follow-up tasks, and lends out its diesel connection.
pub struct Transaction<'a>(&'a mut Connection);

impl Context {
    /// Runs `work` and completes the task with its output, in one transaction. So what `work`
    /// writes happens exactly once: if it fails, or the task has been cancelled or taken over,
    /// all of it rolls back.
    ///
    /// Make this the handler's last step, and return what it returns. Keep outside calls out of
    /// `work`: it holds a connection and locks, and a pause of ten seconds ends it.
    ///
    /// ```
    /// # #[derive(serde::Serialize)] struct Notify { order_id: i64 }
    /// # impl taskrow::Param for Notify { const HANDLER: &str = "notify"; type Output = (); }
    /// use diesel::prelude::*;
    /// use diesel::sql_types::BigInt;
    /// use taskrow::{Context, HandlerResult, TaskConnection};
    ///
    /// # #[cfg(feature = "postgres")]
    /// async fn close(order_id: i64, task: Context) -> HandlerResult<bool> {
    ///     task.commit(move |tx| {
    ///         let sql = "UPDATE orders SET state = 'closed' WHERE id = $1 AND state = 'unpaid'";
    ///         let closed = diesel::sql_query(sql).bind::<BigInt, _>(order_id).execute(tx.postgres()?)?;
    ///         if closed == 1 {
    ///             tx.enqueue(Notify { order_id })?;
    ///         }
    ///         Ok(closed == 1)
    ///     })
    ///     .await
    /// }
    /// ```
    pub async fn commit<T: Serialize + Send + 'static>(
        self,
        work: impl FnOnce(&mut Transaction<'_>) -> HandlerResult<T> + Send + 'static,
    ) -> HandlerResult<T> {
        let store = self.client().store.clone();
        store.run(move |conn| Ok(self.commit_on(conn, work))).await?
    }

    /// [`commit`](Self::commit) for a blocking handler.
    pub fn commit_blocking<T: Serialize + Send + 'static>(
        self,
        work: impl FnOnce(&mut Transaction<'_>) -> HandlerResult<T> + Send + 'static,
    ) -> HandlerResult<T> {
        tokio::runtime::Handle::try_current()?.block_on(self.commit(work))
    }

    fn commit_on<T: Serialize>(
        &self,
        conn: &mut Connection,
        work: impl FnOnce(&mut Transaction<'_>) -> HandlerResult<T>,
    ) -> HandlerResult<T> {
        let output = conn.unpinned_transaction(|conn| {
            let output = conn.lend(|conn| work(&mut Transaction(conn)))?;
            let result = self.client().store.json_limits().storable(to_json(&output)?);
            let report = Report { log: self.0.storable_log(), ..Report::succeeded(result) };
            // The task's row is locked last, as a producer that cancels it locks it last.
            if self.is_stopped() || !finish::finish_own(conn, self.0.claim.token, &report)? {
                self.0.stop(Stop::Cancelled);
                return Err(Failure::new(
                    "rolled back, because this attempt no longer holds its task",
                ));
            }
            Ok(output)
        })?;
        self.0.is_committed.store(true, Ordering::Release);
        Ok(output)
    }
}

/// Declares the method that lends out one kind of connection.
macro_rules! lend {
    ($(#[$doc:meta])* $feature:literal, $method:ident, $variant:ident, $connection:ty) => {
        $(#[$doc])*
        #[cfg(feature = $feature)]
        pub fn $method(&mut self) -> Result<&mut $connection> {
            match self.link() {
                Link::$variant(conn) => Ok(conn),
                #[allow(unreachable_patterns)]
                _ => Err(Error::Settings(format!("this handler needs a {} database", $feature))),
            }
        }
    };
}

impl Transaction<'_> {
    lend!(
        /// The connection, if the database is SQLite.
        "sqlite",
        sqlite,
        Sqlite,
        diesel::SqliteConnection
    );
    lend!(
        /// The connection, if the database is PostgreSQL.
        "postgres",
        postgres,
        Postgres,
        crate::PgConnection
    );
    lend!(
        /// The connection, if the database is MySQL or MariaDB.
        "mysql",
        mysql,
        Mysql,
        crate::MysqlConnection
    );

    /// The connection, whichever database it is to.
    pub fn link(&mut self) -> &mut Link {
        &mut self.0.link
    }
}

impl TaskConnection for Transaction<'_> {
    fn enqueue_all(
        &mut self,
        tasks: impl IntoIterator<Item: Into<NewTask>>,
    ) -> Result<Vec<Enqueued>> {
        complete(insert::insert(self.0, &new_tasks(tasks)))
    }

    fn cancel(&mut self, id: i64) -> Result<bool> {
        Ok(complete(change::cancel(self.0, &[id]))? == 1)
    }

    fn cancel_key(&mut self, key: &str) -> Result<Option<i64>> {
        complete(change::cancel_key(self.0, key))
    }
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
