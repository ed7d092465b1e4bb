use std::io::Write;

use super::filters::FilterArgs;
use super::invocation::Invocation;
use super::progress::Progress;
use crate::client::Effort;
use crate::config::{Scope, Span};
use crate::{Error, Filter};

#[derive(clap::Args)]
pub(super) struct PruneArgs {
    /// Delete the tasks that finished at least this long ago, such as 90d [default: as the
    /// settings' [retention] says]
    #[arg(long, value_name = "DURATION")]
    older_than: Option<Span>,
    /// Only count the tasks that would be deleted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filters: FilterArgs,
}

pub(super) async fn prune(invocation: &Invocation, args: PruneArgs) -> anyhow::Result<()> {
    let filter = args.filters.parse()?;
    if args.older_than.is_none() {
        invocation.settings.require_variables(Scope::Retention)?;
    }
    let passes: Vec<_> = match args.older_than {
        Some(age) => vec![(filter, age.0)],
        None => (invocation.settings.retention.rules().into_iter())
            .filter(|(status, _)| filter.statuses.is_empty() || filter.statuses.contains(status))
            .map(|(status, age)| (Filter { statuses: vec![status], ..filter.clone() }, age))
            .collect(),
    };
    if passes.is_empty() {
        let why = "nothing says how old these tasks must be; give --older-than, or set [retention]";
        return Err(Error::Settings(why.into()).into());
    }
    let client = invocation.client().await?;
    let effort = if args.dry_run { Effort::DryRun } else { Effort::Foreground };
    let (mut deleted, mut spared) = (0, 0);
    for (filter, age) in passes {
        let bar = Progress::new("pruning");
        let pruned = client.prune_with(&filter, age, effort, |share| bar.set(share)).await?;
        deleted += pruned.deleted;
        spared += pruned.spared;
    }
    if spared > 0 {
        eprintln!("kept {spared} that unfinished tasks have in their after_ids");
    }
    Ok(writeln!(std::io::stdout(), "{deleted}")?)
}
