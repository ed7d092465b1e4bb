//! Stops copies of exported tasks from repeating work unless the caller asks for that.

use std::fmt::Display;

use super::Status;
use crate::{Error, Result};

/// Counts the input's tasks that need the rerun option. `L` locates a task in the input.
#[derive(Default)]
pub(crate) struct RerunCheck<L> {
    first: Option<(L, Status)>,
    task_count: usize,
}

impl<L> RerunCheck<L> {
    /// A copy is always pending, so it would repeat a succeeded or running task and undo a
    /// cancellation. Running a failed or pending task is the purpose of copying it.
    pub fn record_status(&mut self, location: L, status: Status) {
        if matches!(status, Status::Succeeded | Status::Cancelled | Status::Running) {
            self.first.get_or_insert((location, status));
            self.task_count += 1;
        }
    }

    /// Fails if any recorded task needs `option`, which the caller did not pass.
    pub fn reject_reruns<D: Display>(
        self,
        option: &str,
        format_location: impl FnOnce(L) -> D,
    ) -> Result<()> {
        let Some((location, status)) = self.first else { return Ok(()) };
        let tasks = match self.task_count {
            1 => "1 task that is".into(),
            task_count => format!("{task_count} tasks that are"),
        };
        Err(Error::Refused(format!(
            "{}: status is {status}; the input has {tasks} succeeded, cancelled or running, and \
             every copy is added as pending and runs; pass {option} to run them, or export only \
             pending and failed tasks",
            format_location(location)
        )))
    }
}
