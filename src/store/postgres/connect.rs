use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use diesel::result::Error as DieselError;
use diesel_async::AsyncPgConnection;
use futures_util::{FutureExt, StreamExt};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::tls::{Mode, Tls, certificates, provider};
use crate::store::Target;
use crate::{Error, Result};

pub(in crate::store) async fn connect(
    target: &Target,
    deadline: Duration,
) -> Result<AsyncPgConnection> {
    let (url, tls) = Tls::split_from(&target.database)?;
    let mut config: tokio_postgres::Config = url.parse().map_err(|error| {
        Error::Settings(format!(
            "{} is not a valid URL: {:#}",
            target.database,
            anyhow::Error::new(error)
        ))
    })?;
    config.ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    if config.get_application_name().is_none() {
        config.application_name("taskrow");
    }
    // Of several hosts only the primary will do, and a dead one must leave time for the others.
    if let hosts @ 2.. = config.get_hosts().len() {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.connect_timeout(deadline / hosts as u32);
    }
    let tls = tls_config(&tls).map_err(|error| Error::Settings(format!("{error:#}")))?;
    let connecting = config.connect(MakeRustlsConnect::new(tls));
    let (client, socket) = connecting.await.map_err(|error| target.cannot_connect(error))?;
    let conn = AsyncPgConnection::try_from_client_and_connection(client, socket).await;
    conn.map_err(|error| target.cannot_connect(error))
}

/// Waits for a notification, and takes any others that came with it.
pub(in crate::store) async fn next_announcement(conn: &mut AsyncPgConnection) -> Result<()> {
    let mut notifications = std::pin::pin!(conn.notifications_stream().fuse());
    notifications.next().await.ok_or(DieselError::BrokenTransactionManager)??;
    while let Some(Some(notification)) = notifications.next().now_or_never() {
        notification?;
    }
    Ok(())
}

fn tls_config(tls: &Tls) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(provider());
    let mut roots = RootCertStore::empty();
    if let Some(path) = &tls.roots {
        roots.add_parsable_certificates(certificates(path)?);
    } else if tls.mode >= Mode::VerifyCa {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { mode: tls.mode, roots, algorithms }));
    let Some((certificate, key)) = &tls.identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read the key in {}", key.display()))?;
    Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
}

/// Checks as much of the server's certificate as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= Mode::VerifyCa {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                algorithms,
            )?;
            if self.mode == Mode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
