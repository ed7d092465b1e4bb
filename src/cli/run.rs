use super::SetUp;
use super::invocation::Invocation;
use super::signals::Signals;
use crate::config::Scope;
use crate::runner::{Afterwards, Until};
use crate::{Error, Runner};

#[derive(clap::Args)]
pub(super) struct RunArgs {
    /// Exit once nothing is due and this runner's tasks have ended
    #[arg(long)]
    once: bool,
    /// How many tasks may run at once [default: 100]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// Run only the handlers that match, such as 'billing.*'; can be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Also serve the dashboard and the API, on a port or on HOST:PORT
    #[cfg(feature = "web")]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub(super) async fn run(
    invocation: &Invocation,
    args: RunArgs,
    set_up: SetUp,
) -> anyhow::Result<()> {
    // The runner checks the handlers' variables, once `set_up` has completed its selection.
    invocation.settings.require_variables(Scope::Runner)?;
    #[cfg(feature = "web")]
    if args.listen.is_some() {
        invocation.settings.require_variables(Scope::Web)?;
    }
    let mut settings = invocation.settings.clone();
    settings.runner.migrate &= !invocation.is_url_borrowed;
    if let Some(concurrency) = args.concurrency {
        let concurrency = i64::from(concurrency).try_into();
        settings.runner.concurrency =
            concurrency.map_err(|why| Error::Settings(format!("--concurrency: {why}")))?;
    }
    #[cfg(feature = "web")]
    let listener = args.listen.map(|at| crate::web::Listener::bind(&at, &settings)).transpose()?;
    let runner =
        args.only.into_iter().fold(Runner::new(&invocation.url).settings(settings), Runner::only);
    let mut runner = set_up(runner).await?;
    super::logs::SECRETS.get_or_init(|| runner.settings.secrets.clone());
    runner.afterwards = Afterwards::ProcessExits;

    // Listening first, so that a signal during start-up does not kill a runner that holds claims.
    let mut signals = Signals::listen()?;
    let starting = runner.start_until(if args.once { Until::Idle } else { Until::Stopped });
    let mut running = tokio::select! {
        running = starting => running?,
        _ = signals.0.recv() => return Ok(()),
    };
    #[cfg(feature = "web")]
    let server = listener.map(|it| it.serve(running.client(), Some(&running))).transpose()?;
    let stop = running.stopper();
    let ended = loop {
        tokio::select! {
            ended = running.ended() => break ended,
            Some(()) = signals.0.recv() => stop(),
        }
    };
    #[cfg(feature = "web")]
    if let Some(server) = server {
        server.stop().await;
    }
    Ok(ended?)
}
