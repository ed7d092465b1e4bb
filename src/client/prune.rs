use std::time::{Duration, Instant};

use serde::Serialize;

use super::Client;
use crate::store::prune::Pruning;
use crate::task::{Filter, Status};
use crate::{Error, Result};

/// A pass in the background that takes longer is falling behind the tasks that finish meanwhile.
const LEISURE: Duration = Duration::from_secs(5);

/// What pruning did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many tasks were deleted.
    pub deleted: u64,
    /// How many were kept because an unfinished task has them in its `after_ids`.
    pub spared: u64,
}

/// How hard pruning works.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// It only counts.
    DryRun,
    /// It leaves the database alone for a third of the time, so that runners get their turn.
    Foreground,
    /// It leaves it alone for three quarters of the time, until it falls behind.
    Background,
}

impl Client {
    /// Deletes the tasks that match and finished at least `age` ago, with their attempts, in
    /// small batches. It passes over a task that someone has locked.
    pub async fn prune(&self, filter: &Filter, age: Duration) -> Result<Pruned> {
        self.prune_with(filter, age, Effort::Foreground, |_| ()).await
    }

    /// Tells `progress` the share of the table that is done, from 0 to 1.
    pub(crate) async fn prune_with(
        &self,
        filter: &Filter,
        age: Duration,
        effort: Effort,
        progress: impl Fn(f64),
    ) -> Result<Pruned> {
        if let Some(status) = filter.statuses.iter().find(|status| !status.is_finished()) {
            let why = format!("{status} tasks cannot be pruned; cancel them first");
            return Err(Error::Refused(why));
        }
        let mut filter = filter.clone();
        if filter.statuses.is_empty() {
            filter.statuses = vec![Status::Failed, Status::Cancelled, Status::Succeeded];
        }
        let mut pruning = self.store.run(move |conn| Pruning::new(conn, filter, age)).await?;
        pruning.is_dry_run = effort == Effort::DryRun;
        let (mut rest, leisure_ends) = (Duration::ZERO, Instant::now() + LEISURE);
        while !pruning.is_done() {
            tokio::time::sleep(rest).await;
            let (began, deleted) = (Instant::now(), pruning.deleted);
            pruning = self.store.run(move |conn| pruning.step(conn).map(|()| pruning)).await?;
            progress(pruning.share_done());
            rest = match (effort, pruning.deleted > deleted) {
                (Effort::DryRun, _) | (Effort::Foreground, false) => Duration::ZERO,
                (Effort::Foreground, true) => began.elapsed() / 2,
                (Effort::Background, true) if began >= leisure_ends => began.elapsed() / 2,
                (Effort::Background, _) => began.elapsed() * 3,
            };
        }
        Ok(Pruned { deleted: pruning.deleted, spared: pruning.spared })
    }
}
