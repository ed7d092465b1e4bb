//! Finds the secrets in variables, headers, URLs and command lines.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::names::classify_name;
use super::{LITERAL_MASK, Secrets, Sensitivity};

/// A cookie, or a username without a password, of at least this length is treated as a token.
const MIN_OPAQUE_TOKEN_BYTES: usize = 16;
/// Options such as `--no-auth` take no value, so the next argument is not a credential.
const FLAG_PREFIXES: [&str; 4] = ["--no-", "--skip-", "--use-", "--with"];

impl Secrets {
    /// Adds the value of `${name}`.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let sensitivity = classify_name(name).unwrap_or(Sensitivity::Possible);
        self.insert(value.trim(), &format!("${{{name}}}"), sensitivity);
    }

    pub fn add_credential(&mut self, value: &str) {
        self.insert(value.trim(), LITERAL_MASK, Sensitivity::Credential);
    }

    /// Adds the value of a header, an environment variable, an option or a query parameter if
    /// `name` marks it as secret, and the credentials in it if it is a URL.
    pub fn add_named_value(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
            self.add_from_url(&url);
        }
        let Some(sensitivity) = classify_name(name) else { return };
        let name = name.to_ascii_lowercase();
        let is_scheme = |word: &str| {
            name.ends_with("authorization") || matches!(word, "bearer" | "basic" | "token")
        };
        match value.split_once(' ').map(|(word, rest)| (word.to_ascii_lowercase(), rest.trim())) {
            Some((scheme, credentials)) if is_scheme(&scheme) => {
                self.insert(credentials, LITERAL_MASK, sensitivity);
                match &*scheme {
                    "basic" => self.add_from_basic_credentials(credentials),
                    _ => split_pairs(credentials, ',')
                        .for_each(|(name, value)| self.add_named_value(name, value)),
                }
            }
            _ => self.insert(value, LITERAL_MASK, sensitivity),
        }
        if name.ends_with("cookie") {
            self.add_from_cookies(value);
        }
    }

    pub fn add_from_url(&mut self, url: &Url) {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        // Only HTTP uses a username without a password as a credential.
        if url.password().is_some() || matches!(url.scheme(), "http" | "https") {
            self.add_login(&decode(url.username()), &decode(url.password().unwrap_or_default()));
        }
        for (name, value) in url.query_pairs() {
            self.add_named_value(&name, &value);
        }
    }

    /// Adds the values of `--token=VALUE`, `--token VALUE`, `TOKEN=VALUE` and `Header: VALUE`.
    pub fn add_from_arguments(&mut self, arguments: &[String]) {
        let is_name = |name: &str| {
            // `--key` alone usually selects a column or a file.
            name != "--key" && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let mut option = "";
        for argument in arguments {
            let pairs = [argument.split_once('='), argument.split_once(": ")];
            match pairs.into_iter().flatten().find(|(name, _)| is_name(name)) {
                Some((name, value)) => self.add_named_value(name, value),
                None if argument.starts_with('-') => {}
                None => self.add_named_value(option, argument),
            }
            let is_flag = FLAG_PREFIXES.iter().any(|prefix| argument.starts_with(prefix));
            let takes_value = argument.starts_with('-') && is_name(argument) && !is_flag;
            option = if takes_value { argument } else { "" };
        }
    }

    pub fn add_login(&mut self, username: &str, password: &str) {
        if username.is_empty() && password.is_empty() {
            return;
        }
        // Covers a password that is too short to be masked on its own.
        self.add_credential(&BASE64_STANDARD.encode(format!("{username}:{password}")));
        if password.is_empty() && username.len() >= MIN_OPAQUE_TOKEN_BYTES {
            // Some APIs take their key as the username.
            self.add_credential(username);
        } else if password == username {
            // As in `postgres:postgres`, a word that results may contain as data.
            self.insert(password, LITERAL_MASK, Sensitivity::Possible);
        } else {
            self.add_credential(password);
        }
    }

    fn add_from_basic_credentials(&mut self, encoded: &str) {
        let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        if let Some((username, password)) = String::from_utf8_lossy(&decoded).split_once(':') {
            self.add_login(username, password);
        }
    }

    fn add_from_cookies(&mut self, header: &str) {
        for (name, value) in split_pairs(header, ';') {
            if value.len() >= MIN_OPAQUE_TOKEN_BYTES || name.to_ascii_lowercase().contains("sess") {
                self.add_credential(value);
            } else {
                self.add_named_value(name, value);
            }
        }
    }
}

/// Splits `a=1; b="2"` into names and unquoted values.
fn split_pairs(text: &str, separator: char) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.split(separator).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim(), value.trim().trim_matches('"')))
}
