//! The HTTP client of handlers and webhooks, and how its failures are put into words.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;
use reqwest::redirect::Policy;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use url::{Position, Url};

use crate::config::{Secrets, tls};
use crate::handler::output::Capture;
use crate::{Error, Result};

/// Shorter than any common server keeps a connection (gunicorn: 2 s). A call that crossed the
/// server's goodbye on the wire would fail.
const IDLE: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const EXCERPT_BYTES: usize = 2000;

/// `authority` is a file of certificates to trust instead of the system's.
pub(crate) fn new(
    url: &Url,
    authority: Option<&Path>,
    headers: HeaderMap,
    redirects: Policy,
) -> Result<reqwest::Client> {
    let build = || -> anyhow::Result<_> {
        let tls = ClientConfig::builder_with_provider(Arc::new(tls::provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots(url, authority)?)
            .with_no_client_auth();
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("taskrow/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirects)
            .referer(false)
            .pool_idle_timeout(IDLE)
            .connect_timeout(CONNECT_TIMEOUT);
        Ok(builder.build()?)
    };
    build().map_err(|error| Error::Settings(format!("{error:#}")))
}

fn roots(url: &Url, authority: Option<&Path>) -> anyhow::Result<Arc<RootCertStore>> {
    fn store(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Arc::new(roots)
    }
    static SYSTEM: LazyLock<Arc<RootCertStore>> =
        LazyLock::new(|| store(rustls_native_certs::load_native_certs().certs));

    Ok(match authority {
        Some(file) => store(tls::certificates(file)?),
        None if url.scheme() == "https" => SYSTEM.clone(),
        None => store(Vec::new()),
    })
}

/// Names the host, and not the rest of the URL, which may hold a token.
pub(crate) fn explain(error: reqwest::Error, url: &Url, secrets: &Secrets) -> String {
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let what = if error.is_connect() { "cannot connect to" } else { "no complete reply from" };
    let error = anyhow::Error::new(error.without_url());
    secrets.mask(&format!("{what} {host}: {}", error.root_cause()))
}

/// Enough of a reply to say what went wrong. Its status stands even if its body breaks off or stalls.
pub(crate) async fn start_of(reply: &mut reqwest::Response, secrets: &Secrets) -> Capture {
    let mut body = Capture::new(4 * EXCERPT_BYTES + secrets.max_encoded_len());
    let reading = async {
        while !body.is_cut()
            && let Some(chunk) = reply.chunk().await?
        {
            body.push(&chunk);
        }
        reqwest::Result::Ok(())
    };
    let outcome = tokio::time::timeout(Duration::from_secs(2), reading).await;
    body.is_interrupted = !matches!(outcome, Ok(Ok(())));
    body
}

/// A colon and the start of a body, or nothing if it is empty.
pub(crate) fn excerpt(body: &Capture, secrets: &Secrets) -> String {
    // Masked first, so that the cut cannot leave half of a secret.
    let text = body.mask_text(secrets);
    let text = text.trim();
    let end = text.floor_char_boundary(EXCERPT_BYTES);
    match end {
        0 => String::new(),
        _ if end < text.len() => format!(": {}…", &text[..end]),
        _ => format!(": {text}"),
    }
}
