//! Adding, finding and changing tasks: what handlers, the command line and applications all call.

mod change;
mod connection;
mod details;
mod flow;
mod prune;
mod search;

use std::time::Duration;

pub(crate) use change::Mode;
pub use change::{Change, Changed, Selection, Skipped};
pub use connection::{AsyncTaskConnection, TaskConnection};
pub(crate) use details::Details;
pub(crate) use prune::Effort;
pub use prune::Pruned;
pub(crate) use search::Pages;

use crate::store::{Connection, Missing, Store, Target, complete, find, insert, migrate, state};
use crate::task::{Attempt, Enqueued, NewTask, Task};
use crate::{Error, Result};

const CONNECTIONS: usize = 10;
const DEADLOCK_RETRIES: usize = 10;

/// A handle on the task table, with its own pool of connections. Clones share the pool.
///
/// Each call is a transaction of its own. To add a task together with your own writes, use
/// [`TaskConnection`] or [`AsyncTaskConnection`] on your own connection.
///
/// ```
/// # #[derive(serde::Serialize)] struct Greet { name: String }
/// # impl taskrow::Param for Greet { const HANDLER: &str = "greet"; type Output = String; }
/// # async fn example() -> anyhow::Result<()> {
/// let client = taskrow::Client::connect("postgres://app@localhost/shop").await?;
/// let id = client.enqueue(Greet { name: "Ada".into() }).await?.id;
/// let task = client.wait(id).await?;
/// println!("{}: {:?}", task.status, task.exec_result);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client {
    pub(crate) store: Store,
}

impl Client {
    /// Connects to a database that already has taskrow's tables.
    pub async fn connect(url: &str) -> Result<Self> {
        let store = Store::new(Target::new(url, Missing::Refuse)?, CONNECTIONS);
        store.run(migrate::check).await?;
        Ok(Self { store })
    }

    /// Connects, and creates or upgrades taskrow's tables. Many programs may do so at once.
    pub async fn migrate(url: &str) -> Result<Self> {
        let store = Store::new(Target::new(url, Missing::Create)?, CONNECTIONS);
        store.run(migrate::apply).await?;
        Ok(Self { store })
    }

    /// Adds a task, unless its key or request id is taken.
    pub async fn enqueue(&self, task: impl Into<NewTask>) -> Result<Enqueued> {
        let task = task.into();
        if task.replacement_request_id().is_some() {
            // The replacement and the record of its request id must commit together.
            return Ok(self.enqueue_all([task]).await?[0]);
        }
        let tasks = [task];
        let insert = move |conn: &mut Connection| complete(insert::insert(conn, &tasks));
        let enqueue =
            move |conn: &mut _| repeat_on_deadlock(conn, |conn| conn.run_autocommit(&insert));
        Ok(self.store.run(enqueue).await?[0])
    }

    /// Adds all of the tasks or none, with ids in their order.
    pub async fn enqueue_all(
        &self,
        tasks: impl IntoIterator<Item: Into<NewTask>>,
    ) -> Result<Vec<Enqueued>> {
        let tasks = new_tasks(tasks);
        self.write(move |conn| complete(insert::insert(conn, &tasks))).await
    }

    /// Looks a task up.
    pub async fn task(&self, id: i64) -> Result<Task> {
        self.store.run(move |conn| find::task(conn, id)?.ok_or(Error::NotFound(id))).await
    }

    /// The attempts of a task that have ended, oldest first.
    pub async fn attempts(&self, id: i64) -> Result<Vec<Attempt>> {
        self.store.run(move |conn| find::attempts(conn, id, u32::MAX)).await
    }

    /// Waits until a task has succeeded, failed for good or been cancelled.
    ///
    /// That may take as long as its retries do, so consider [`tokio::time::timeout`].
    pub async fn wait(&self, id: i64) -> Result<Task> {
        let began = std::time::Instant::now();
        loop {
            let status = self.store.run(move |conn| find::status(conn, id)).await?;
            if status.ok_or(Error::NotFound(id))?.is_finished() {
                let task = self.task(id).await?;
                if task.status.is_finished() {
                    return Ok(task);
                }
            }
            let pause =
                (began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(250));
            tokio::time::sleep(pause).await;
        }
    }

    /// Stops every runner from starting the tasks of this handler and of its aliases. Those that are
    /// running go on.
    pub async fn pause(&self, handler: &str) -> Result<()> {
        let handler = handler.to_owned();
        self.store.run(move |conn| state::set_paused(conn, &handler, true)).await
    }

    /// Undoes [`pause`](Self::pause).
    pub async fn resume(&self, handler: &str) -> Result<()> {
        let handler = handler.to_owned();
        self.store.run(move |conn| state::set_paused(conn, &handler, false)).await
    }

    /// The recurring schedules that runners have had in the last 30 days, by name.
    pub async fn schedules(&self) -> Result<Vec<crate::ScheduleInfo>> {
        let (rows, now) = self.store.run(crate::store::schedule::all).await?;
        Ok(rows.into_iter().map(|(name, row)| row.into_info(name, now)).collect())
    }

    /// Asks every runner to scan for due tasks, as a tick of its scanner would.
    pub async fn request_scan(&self) -> Result<()> {
        self.store.run(state::request_scan).await
    }

    /// Runs `work` in a transaction, and again if it loses a deadlock to another producer.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.store.run(move |conn| repeat_on_deadlock(conn, |conn| conn.transaction(&work))).await
    }
}

fn repeat_on_deadlock<T>(
    conn: &mut Connection,
    mut work: impl FnMut(&mut Connection) -> Result<T>,
) -> Result<T> {
    for _ in 0..DEADLOCK_RETRIES {
        match work(conn) {
            Err(error) if error.is_deadlock() => tracing::debug!(%error, "repeating a write"),
            outcome => return outcome,
        }
    }
    work(conn)
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Client({})", self.store.target().database)
    }
}

pub(crate) fn new_tasks(tasks: impl IntoIterator<Item: Into<NewTask>>) -> Vec<NewTask> {
    tasks.into_iter().map(Into::into).collect()
}
