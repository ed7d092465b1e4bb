use std::sync::{Mutex, MutexGuard, OnceLock};

use serde_json::Value;
use taskrow::{Attempt, Client, NewTask, Outcome, Status, Task};

use super::scratch::Scratch;
use super::{Kind, Sql, wait, wait_until};

/// One test's database. Its tables are created when the test first uses it.
pub struct Db {
    client: OnceLock<Client>,
    sql: OnceLock<Mutex<Sql>>,
    scratch: Scratch,
}

impl std::ops::Deref for Db {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Db {
    pub fn new(kind: Kind) -> Self {
        Self::of(Scratch::new(kind))
    }

    pub fn of(scratch: Scratch) -> Self {
        Self { client: OnceLock::new(), sql: OnceLock::new(), scratch }
    }

    pub fn client(&self) -> &Client {
        self.client.get_or_init(|| wait(Client::migrate(&self.url)).unwrap())
    }

    pub fn sql(&self) -> MutexGuard<'_, Sql> {
        self.client();
        self.sql.get_or_init(|| Mutex::new(self.connect())).lock().unwrap()
    }

    /// After the server has been restarted.
    pub fn reconnect(&self) {
        *self.sql() = self.connect();
        wait_until("the client has reconnected", || wait(self.client().attempts(0)).is_ok());
    }

    #[track_caller]
    pub fn add(&self, handler: &str, param: Value) -> i64 {
        self.enqueue(NewTask::named(handler, &param))
    }

    #[track_caller]
    pub fn enqueue(&self, task: NewTask) -> i64 {
        wait(self.client().enqueue(task)).unwrap().id
    }

    pub fn add_many(&self, count: usize, handler: &str, param: &Value) -> Vec<i64> {
        let tasks = std::iter::repeat_n(NewTask::named(handler, param), count);
        wait(self.client().enqueue_all(tasks)).unwrap().iter().map(|task| task.id).collect()
    }

    /// Inserts with plain SQL, and returns the newest id.
    #[track_caller]
    pub fn insert(&self, columns: &str, values: &str) -> i64 {
        let mut sql = self.sql();
        sql.run(&format!("INSERT INTO taskrow ({columns}) VALUES ({values})"));
        sql.number("MAX(id)", "FROM taskrow")
    }

    #[track_caller]
    pub fn update(&self, id: i64, set: &str) {
        self.sql().run(&format!("UPDATE taskrow SET {set} WHERE id = {id}"));
    }

    /// Moves a task in time, instead of sleeping until it is due.
    pub fn hurry(&self, id: i64) {
        self.update(id, "run_at = '2001-01-01 00:00:00'");
    }

    #[track_caller]
    pub fn count(&self, condition: &str) -> i64 {
        self.sql().number("COUNT(*)", &format!("FROM taskrow WHERE {condition}"))
    }

    #[track_caller]
    pub fn task(&self, id: i64) -> Task {
        wait(self.client().task(id)).unwrap()
    }

    #[track_caller]
    pub fn result(&self, id: i64) -> Value {
        let task = self.task(id);
        task.exec_result.as_ref().unwrap_or_else(|| panic!("no result: {task:?}")).parse().unwrap()
    }

    pub fn attempts(&self, id: i64) -> Vec<Attempt> {
        wait(self.client().attempts(id)).unwrap()
    }

    /// As the `taskrow_attempt` view has them.
    pub fn outcomes(&self, id: i64) -> Vec<Outcome> {
        let words = self.sql().select(
            "outcome",
            &format!("FROM taskrow_attempt WHERE task_id = {id} ORDER BY attempt"),
        );
        words.iter().map(|word| word.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn await_status(&self, id: i64, status: Status) -> Task {
        wait_until(&format!("task {id} is {status}"), || {
            self.count(&format!("id = {id} AND status = '{status}'")) == 1
        });
        self.task(id)
    }

    #[track_caller]
    pub fn await_attempts(&self, id: i64, count: usize) -> Vec<Outcome> {
        wait_until(&format!("task {id} has had {count} attempts"), || {
            self.outcomes(id).len() >= count
        });
        self.outcomes(id)
    }

    #[track_caller]
    pub fn await_all_finished(&self) {
        wait_until("every task has finished", || {
            self.count("status IN ('pending', 'running')") == 0
        });
    }
}
