//! `retry` and `cancel`.

use std::io::Write;

use anyhow::bail;

use super::filters::FilterArgs;
use super::invocation::Invocation;
use super::progress::Progress;
use crate::client::Mode;
use crate::task::format_count;
use crate::{Change, Changed, Selection};

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    /// The tasks' ids
    #[arg(value_name = "ID", required_unless_present = "filters")]
    ids: Vec<i64>,
    /// Only count the tasks that would change
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(clap::Args)]
pub(super) struct RetryArgs {
    /// Also repeat tasks that have succeeded, with a new idempotency key
    #[arg(long)]
    rerun: bool,
    #[command(flatten)]
    selection: ChangeArgs,
}

pub(super) async fn retry(invocation: &Invocation, args: RetryArgs) -> anyhow::Result<()> {
    let change = if args.rerun { Change::Rerun } else { Change::Retry };
    change_tasks(invocation, change, args.selection).await
}

pub(super) async fn cancel(invocation: &Invocation, args: ChangeArgs) -> anyhow::Result<()> {
    change_tasks(invocation, Change::Cancel, args).await
}

/// With ids, it changes those that it can, and fails if there were others.
async fn change_tasks(
    invocation: &Invocation,
    change: Change,
    args: ChangeArgs,
) -> anyhow::Result<()> {
    let is_by_id = !args.ids.is_empty();
    let ids = is_by_id.then(|| args.ids.clone());
    let selection = Selection { ids, filter: args.filters.parse()?, seen_at: None };
    let client = invocation.client().await?;
    let bar = Progress::new("searching");
    let plan = client.plan_change(change, selection, move |share| bar.set(share)).await?;
    let execute = async |mode, activity| {
        let bar = Progress::new(activity);
        client.execute_plan(&plan, mode, move |share| bar.set(share)).await
    };
    let (verb, activity, past) = match change {
        Change::Cancel => ("cancel", "cancelling", "cancelled"),
        Change::Retry | Change::Rerun => ("retry", "retrying", "retried"),
    };
    let changed = if args.dry_run {
        let expected = execute(Mode::Preview, "counting").await?;
        eprintln!("would {verb} {}", describe_counts(&expected));
        expected
    } else {
        if !is_by_id {
            eprintln!("{activity} {}", describe_counts(&execute(Mode::Preview, "counting").await?));
        }
        let changed = execute(Mode::Apply, activity).await?;
        if changed.dependent_count > 0 {
            eprintln!("{past} {}", describe_counts(&changed));
        }
        changed
    };
    writeln!(std::io::stdout(), "{}", changed.count)?;
    let (rejected, others): (Vec<_>, Vec<_>) =
        changed.skipped.into_iter().partition(|skipped| args.ids.contains(&skipped.id));
    for skipped in others {
        eprintln!("skipped: {}", skipped.reason);
    }
    if !rejected.is_empty() {
        bail!(Vec::from_iter(rejected.into_iter().map(|it| it.reason)).join("\n       "));
    }
    Ok(())
}

fn describe_counts(changed: &Changed) -> String {
    let tasks = format_count(changed.count, "task");
    match changed.dependent_count {
        0 => tasks,
        count => format!("{tasks} and {}", format_count(count, "dependent")),
    }
}
