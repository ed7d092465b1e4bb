//! All that is known of one task, as `show` and the API give it.

use serde::Serialize;

use super::Client;
use crate::Result;
use crate::store::find;
use crate::task::{Attempt, Task, Waiting};

/// `task::Columns` must accept each field, so that what is shown can be added again.
#[derive(Serialize)]
pub(crate) struct Details {
    #[serde(flatten)]
    pub task: Task,
    pub waiting: Option<Reason>,
    pub parents: Vec<i64>,
    pub dependants: Vec<i64>,
    pub attempts: Vec<Attempt>,
}

#[derive(Serialize)]
pub(crate) struct Reason {
    #[serde(flatten)]
    pub waiting: Waiting,
    pub message: String,
}

impl Client {
    pub(crate) async fn details(&self, id: i64) -> Result<Details> {
        self.details_with_latest(id, u32::MAX).await
    }

    pub(crate) async fn details_with_latest(&self, id: i64, attempts: u32) -> Result<Details> {
        let task = self.task(id).await?;
        let attempts = self.store.run(move |conn| find::attempts(conn, id, attempts));
        let (waiting, dependants, attempts) =
            tokio::try_join!(self.why_waiting(id), self.dependants(id), attempts)?;
        let waiting = waiting.map(|waiting| Reason { message: waiting.to_string(), waiting });
        Ok(Details { parents: task.parents(), task, waiting, dependants, attempts })
    }
}
