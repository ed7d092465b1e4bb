use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::listing::Listing;
use super::logs::LogFormat;
use super::{
    add, change, doctor, fleet, import, list, migrate, prune, run, schedules, show, stats,
};

/// A task runner whose whole interface is a database table
#[derive(Parser)]
#[command(name = "taskrow", version, arg_required_else_help = true)]
pub(super) struct Args {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// postgres://, mysql://, mariadb://, sqlite:// or a file [default: the settings' `database`,
    /// then DATABASE_URL, then sqlite://taskrow.db]
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "TASKROW_DATABASE_URL",
        hide_env_values = true
    )]
    pub database: Option<String>,
    /// The settings file [default: taskrow.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", env = "TASKROW_CONFIG")]
    pub config: Option<PathBuf>,
    /// How logs are written to standard error; TASKROW_LOG=debug shows more
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "TASKROW_LOG_FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create or upgrade the tables
    Migrate(migrate::MigrateArgs),
    /// Run tasks
    Run(run::RunArgs),
    /// Serve the dashboard and the API, without running tasks
    #[cfg(feature = "web")]
    Serve(super::serve::ServeArgs),
    /// Add a task and print its id
    Add(add::AddArgs),
    /// Add the tasks of a file, all or none, and print how many
    Import(import::ImportArgs),
    /// List tasks, newest first
    List(list::ListArgs),
    /// Show a task and its attempts
    Show(show::ShowArgs),
    /// Count tasks by status and by handler
    Stats(stats::StatsArgs),
    /// Look for reasons why tasks do not run; exit 1 if there is trouble
    Doctor(doctor::DoctorArgs),
    /// Delete old finished tasks, and print how many
    Prune(prune::PruneArgs),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Run failed tasks again, and print how many
    ///
    /// Filters select failed tasks, unless --status says otherwise. An id may also name a cancelled
    /// task, or one that is in backoff after a failure. Repeating a task that has succeeded takes
    /// --rerun or --status succeeded.
    Retry(change::RetryArgs),
    /// Cancel pending and running tasks, and print how many
    Cancel(change::ChangeArgs),
    /// Stop every runner from starting a handler's tasks
    Pause(fleet::PauseArgs),
    /// Undo a pause
    Resume(fleet::PauseArgs),
    /// List handlers, their settings and who runs them
    Handlers(Listing),
    /// List runners
    Runners(Listing),
    /// List recurring schedules and their next times
    Schedules(schedules::SchedulesArgs),
    /// Send a trial message to each place in [alerts]
    TestAlert,
}
