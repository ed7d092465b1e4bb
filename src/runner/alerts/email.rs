//! Alerts by SMTP.

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lettre::message::MessageBuilder;
use lettre::message::header::ContentType;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::channel::Transport;
use super::message::Message;
use crate::config::{EmailSettings, Encryption, Secrets};
use crate::{Error, Result, Settings};

type Smtp = AsyncSmtpTransport<Tokio1Executor>;

struct Email {
    smtp: Smtp,
    server: String,
    addressed: MessageBuilder,
    secrets: Secrets,
}

pub(super) fn transport(table: &EmailSettings, settings: &Settings) -> Result<Box<dyn Transport>> {
    let (username, password) = table.login();
    let (host, port) = (&table.smtp.host, table.smtp.port(password.is_some()));
    let checked = || tls(table, settings).map_err(|error| Error::Settings(format!("{error:#}")));
    let tls = match table.smtp.encryption(password.is_some()) {
        Encryption::None => Tls::None,
        Encryption::Opportunistic => Tls::Opportunistic(checked()?),
        Encryption::Required => Tls::Required(checked()?),
        Encryption::Implicit => Tls::Wrapper(checked()?),
    };
    // One closed mailbox must not keep alerts from the others.
    let mut smtp = Smtp::builder_dangerous(host).port(port).tls(tls).allow_partial_recipients(true);
    if let Some(login) = username.zip(password) {
        smtp = smtp.credentials(login.into());
    }
    let from = lettre::Message::builder().from(table.from.0.clone());
    Ok(Box::new(Email {
        smtp: smtp.build(),
        server: format!("{host}:{port}"),
        addressed: table.to.0.iter().fold(from, |mail, to| mail.to(to.0.clone())),
        secrets: settings.secrets.clone(),
    }))
}

fn tls(table: &EmailSettings, settings: &Settings) -> anyhow::Result<TlsParameters> {
    let mut tls = TlsParameters::builder(table.smtp.host.clone());
    if let Some(file) = table.ca.as_ref().map(|file| settings.base_directory.join(file)) {
        let pem =
            std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        tls = tls.certificate_store(CertificateStore::None);
        tls = tls.add_root_certificate(Certificate::from_pem(&pem)?);
    }
    Ok(tls.build()?)
}

impl Transport for Email {
    fn deliver<'a>(&'a self, message: &'a Message) -> BoxFuture<'a, Result<(), String>> {
        let sending = async {
            let mail = self.addressed.clone().message_id(None).subject(&message.subject);
            let mail = mail.header(ContentType::TEXT_PLAIN).body(message.body.clone());
            let sent = self.smtp.send(mail.map_err(|error| error.to_string())?).await;
            sent.map(drop).map_err(|error| self.secrets.mask(&format!("{}: {error}", self.server)))
        };
        sending.boxed()
    }
}
