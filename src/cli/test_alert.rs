//! `test-alert`.

use std::io::Write;

use super::invocation::Invocation;
use crate::Error;
use crate::config::{Database, Scope};
use crate::runner::alerts::{Channel, Message};

pub(super) async fn test_alert(invocation: &Invocation) -> anyhow::Result<()> {
    invocation.settings.require_variables(Scope::Alerts)?;
    let channels = Channel::all(&invocation.settings)?;
    if channels.is_empty() {
        let why = "the settings have neither `email` nor `webhook` under [alerts]";
        return Err(Error::Settings(why.into()).into());
    }
    let database = invocation.url.parse::<Database>()?.to_string();
    let message = Message::trial(&invocation.settings.alerts.name, &database);
    let mut failures = Vec::new();
    for channel in channels {
        match channel.send(&message).await {
            Ok(()) => writeln!(std::io::stdout(), "{}: sent", channel.name)?,
            Err(error) => failures.push(error.to_string()),
        }
    }
    anyhow::ensure!(failures.is_empty(), failures.join("\n       "));
    Ok(())
}
