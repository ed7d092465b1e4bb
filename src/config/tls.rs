//! The TLS options of a database URL, in PostgreSQL's spelling or MySQL's.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::Database;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) enum Mode {
    Disable,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub(crate) struct Tls {
    pub mode: Mode,
    /// Certificates to trust instead of the usual ones.
    pub roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Takes the TLS options out of its URL, because the drivers do not know them.
    pub fn split_from(database: &Database) -> Result<(String, Self)> {
        let url = database.url();
        let (place, query) = url.split_once('?').unwrap_or((&url, ""));
        let (mut mode, mut roots, mut certificate, mut key) = (None, None, None, None);
        let mut others = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            match &*name.to_ascii_lowercase().replace(['-', '_'], "") {
                "sslmode" => mode = Some(Mode::parse(&value)?),
                "sslrootcert" | "sslca" => roots = Some(PathBuf::from(&*value)),
                "sslcert" => certificate = Some(PathBuf::from(&*value)),
                "sslkey" => key = Some(PathBuf::from(&*value)),
                _ => others.push(option),
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(Error::Settings("give both sslcert and sslkey, or neither".into()));
        }
        // Whoever names an authority expects it to be checked.
        let mode = match (mode, &roots) {
            (None, Some(_)) => Mode::VerifyFull,
            (Some(Mode::Prefer | Mode::Require), Some(_)) => Mode::VerifyCa,
            (mode, _) => mode.unwrap_or_default(),
        };
        let roots = roots.filter(|path| path.as_os_str() != "system");
        let separator = if others.is_empty() { "" } else { "?" };
        let url = format!("{place}{separator}{}", others.join("&"));
        Ok((url, Self { mode, roots, identity: certificate.zip(key) }))
    }
}

impl Mode {
    fn parse(word: &str) -> Result<Self> {
        Ok(match &*word.to_ascii_lowercase().replace('_', "-") {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => {
                return Err(Error::Settings(format!(
                    "sslmode {word:?} is not one of disable, prefer, require, verify-ca, verify-full"
                )));
            }
        })
    }
}

/// ring needs only a C compiler, where rustls's own default needs more.
#[allow(deprecated, reason = "only because ring has no post-quantum key exchange")]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Those in a PEM file, of which there is at least one.
#[cfg(any(feature = "postgres", feature = "http"))]
pub(crate) fn certificates(
    file: &std::path::Path,
) -> anyhow::Result<Vec<rustls::pki_types::CertificateDer<'static>>> {
    use anyhow::Context;
    use rustls::pki_types::pem::PemObject;

    let read = PemObject::pem_file_iter(file).and_then(Iterator::collect);
    let read: Vec<_> = read.with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(!read.is_empty(), "{} has no certificate in PEM form", file.display());
    Ok(read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_in_a_password_or_an_option_do_not_hide_the_mode() {
        for (url, rest) in [
            ("postgres://app:pa?ss@db/shop?sslmode=require", "postgres://app:pa%3Fss@db/shop"),
            ("postgres://app@db/shop?sslmode=require&user=a@b", "postgres://app@db/shop?user=a@b"),
        ] {
            let (left, tls) = Tls::split_from(&url.parse().unwrap()).unwrap();
            assert_eq!((&*left, tls.mode), (rest, Mode::Require));
        }
    }
}
