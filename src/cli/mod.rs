//! The command line.

mod add;
mod args;
mod change;
mod columns;
mod completions;
mod csv_cell;
mod csv_damage;
mod doctor;
mod filters;
mod fleet;
mod import;
mod invocation;
mod list;
mod listing;
mod logs;
mod migrate;
mod output;
mod progress;
mod prune;
mod run;
mod schedules;
#[cfg(feature = "web")]
mod serve;
mod show;
mod signals;
mod stats;
mod test_alert;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::{Error, Runner};
use args::{Args, Command};
use invocation::Invocation;

type SetUp = Box<dyn FnOnce(Runner) -> LocalBoxFuture<'static, anyhow::Result<Runner>>>;
type Action = Box<dyn FnOnce(ArgMatches) -> LocalBoxFuture<'static, anyhow::Result<()>>>;

/// Gives your binary taskrow's whole command line, with every
/// [`register!`](crate::register!)ed handler. Call it from a plain `fn main`.
///
/// Use a [`Program`] to give the handlers shared state.
pub fn main() -> ExitCode {
    Program::new().main()
}

/// taskrow's command line, with your own additions.
///
/// ```no_run
/// # struct Mailer;
/// # impl Mailer { async fn connect() -> anyhow::Result<Self> { Ok(Self) } }
/// fn main() -> std::process::ExitCode {
///     taskrow::Program::new()
///         .set_up(async |runner| Ok(runner.state(Mailer::connect().await?)))
///         .main()
/// }
/// ```
#[must_use]
pub struct Program {
    set_up: SetUp,
    commands: Vec<(clap::Command, Action)>,
}

impl Program {
    /// The command line as [`main`] has it.
    pub fn new() -> Self {
        Self { set_up: Box::new(|runner| async { Ok(runner) }.boxed_local()), commands: Vec::new() }
    }

    /// Changes the runner before it starts. Commands that run no tasks do not call this.
    pub fn set_up(
        self,
        set_up: impl AsyncFnOnce(Runner) -> anyhow::Result<Runner> + 'static,
    ) -> Self {
        Self { set_up: Box::new(|runner| async { set_up(runner).await }.boxed_local()), ..self }
    }

    /// Adds a command of your own.
    pub fn command(
        mut self,
        command: clap::Command,
        action: impl AsyncFnOnce(ArgMatches) -> anyhow::Result<()> + 'static,
    ) -> Self {
        self.commands
            .push((command, Box::new(|matches| async { action(matches).await }.boxed_local())));
        self
    }

    /// Runs the command in the process's arguments on a runtime of its own, and returns the exit
    /// code: 0 done, 1 failed, 2 wrong usage or settings.
    pub fn main(self) -> ExitCode {
        let matches = self.parser().get_matches();
        let outcome = logs::start(&matches).and_then(|()| {
            let runtime = tokio::runtime::Runtime::new()?;
            let outcome = runtime.block_on(self.dispatch(matches));
            // A handler that never yields must not keep the process from ending.
            runtime.shutdown_background();
            outcome
        });
        outcome.map_or_else(|error| exit_for(&error), |()| ExitCode::SUCCESS)
    }

    /// Runs one command on the current runtime, as a command of your own may want to. The
    /// arguments begin with the program's name.
    pub async fn execute(
        self,
        args: impl IntoIterator<Item: Into<OsString> + Clone>,
    ) -> anyhow::Result<()> {
        let matches = self.parser().try_get_matches_from(args)?;
        self.dispatch(matches).await
    }

    fn parser(&self) -> clap::Command {
        Args::command().subcommands(self.commands.iter().map(|(command, _)| command.clone()))
    }

    async fn dispatch(self, matches: ArgMatches) -> anyhow::Result<()> {
        let parser = self.parser();
        for (command, action) in self.commands {
            if let Some(matches) = matches.subcommand_matches(command.get_name()) {
                return action(matches.clone()).await;
            }
        }
        let Args { global, command } = Args::from_arg_matches(&matches)?;
        // A shell asks for these at every start, in whatever folder, so they read no settings.
        if let Command::Completions { shell } = command {
            return completions::completions(shell, parser);
        }
        let invocation = Invocation::new(global)?;
        match command {
            Command::Migrate(args) => migrate::migrate(&invocation, &args).await,
            Command::Run(args) => run::run(&invocation, args, self.set_up).await,
            Command::Pause(args) => fleet::pause(&invocation, &args).await,
            Command::Resume(args) => fleet::resume(&invocation, &args).await,
            Command::Handlers(args) => {
                invocation.warn_about_unset_variables();
                fleet::handlers(&invocation, &args).await
            }
            Command::Runners(args) => fleet::runners(&invocation, &args).await,
            Command::Schedules(args) => schedules::schedules(&invocation, &args).await,
            Command::TestAlert => test_alert::test_alert(&invocation).await,
            #[cfg(feature = "web")]
            Command::Serve(args) => serve::serve(&invocation, &args).await,
            Command::Add(args) => add::add(&invocation, args).await,
            Command::Import(args) => import::import(&invocation, args).await,
            Command::Stats(args) => stats::stats(&invocation, &args).await,
            Command::Doctor(args) => doctor::doctor(&invocation, &args).await,
            Command::Prune(args) => prune::prune(&invocation, args).await,
            Command::Completions { .. } => unreachable!("it needs no settings"),
            Command::List(args) => list::list(&invocation, args).await,
            Command::Show(args) => show::show(&invocation, &args).await,
            Command::Retry(args) => change::retry(&invocation, args).await,
            Command::Cancel(args) => change::cancel(&invocation, args).await,
        }
    }
}

impl Default for Program {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}

fn exit_for(error: &anyhow::Error) -> ExitCode {
    // As in `taskrow list | head`.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", output::literal_lines(&format!("{error:#}")));
    if error.downcast_ref().is_some_and(Error::is_denied) {
        eprintln!(
            "       The URL's user needs SELECT, INSERT, UPDATE and DELETE on taskrow and on every \
             taskrow_* table, and to migrate, the right to create them."
        );
    }
    let is_usage = matches!(error.downcast_ref(), Some(Error::Settings(_) | Error::Refused(_)));
    ExitCode::from(if is_usage { 2 } else { 1 })
}
