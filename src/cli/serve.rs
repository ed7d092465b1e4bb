use super::invocation::Invocation;
use super::signals::Signals;
use crate::config::Scope;
use crate::web::Listener;

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    /// A port, or HOST:PORT. An address that other machines can reach needs a token in the settings
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
}

pub(super) async fn serve(invocation: &Invocation, args: &ServeArgs) -> anyhow::Result<()> {
    invocation.settings.require_variables(Scope::Web)?;
    let listener = Listener::bind(&args.listen, &invocation.settings)?;
    let client = invocation.client().await?;
    let mut signals = Signals::listen()?;
    let server = listener.serve(&client, None)?;
    signals.0.recv().await;
    server.stop().await;
    Ok(())
}
