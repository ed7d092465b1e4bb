use std::path::Path;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{Error, Result};

const FORMS: &str = "postgres://user:password@host:port/name, the same with mysql:// or \
                     mariadb://, or the path of a SQLite file";

/// A database URL. It prints without its password.
#[derive(Clone)]
pub(crate) struct Database {
    pub kind: Kind,
    /// All that follows the scheme.
    rest: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Sqlite,
    Postgres,
    Mysql,
}

impl Kind {
    /// The URL scheme, which is also the name of the Cargo feature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }
}

impl Database {
    /// The file of a SQLite database.
    pub fn path(&self) -> &Path {
        Path::new(self.rest.split_once('?').map_or(&*self.rest, |(path, _)| path))
    }

    pub fn is_server(&self) -> bool {
        self.kind != Kind::Sqlite
    }

    /// A server's whole URL. Signs in its password are escaped, or a driver would take what
    /// follows them for the host or the options.
    pub fn url(&self) -> String {
        const SIGNS: &AsciiSet = &CONTROLS.add(b'@').add(b'/').add(b'?').add(b'#');
        let login_end = self.rest[..query_start(&self.rest)].rfind('@').unwrap_or_default();
        let (login, rest) = self.rest.split_at(login_end);
        format!("{}://{}{rest}", self.kind.name(), utf8_percent_encode(login, SIGNS))
    }
}

/// People leave `?` unescaped in passwords, and `@` in options.
fn query_start(url: &str) -> usize {
    let after_last_at = url.rfind('@').and_then(|at| Some(at + url[at..].find('?')?));
    let is_before_option = |&at: &usize| {
        let is_in_name = |c: char| c.is_ascii_alphabetic() || "-_".contains(c);
        url[at + 1..].trim_start_matches(is_in_name).starts_with('=')
    };
    let mut marks = url.match_indices('?').map(|(at, _)| at);
    after_last_at.or_else(|| marks.find(is_before_option)).unwrap_or(url.len())
}

impl std::str::FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let url = url.trim();
        let (scheme, rest) = match url.split_once("://") {
            Some(parts) => parts,
            None => match url.strip_prefix("sqlite:") {
                Some(path) => ("sqlite", path),
                None if is_meant_for_a_server(url) => {
                    return Err(Error::Settings(format!("write the database as {FORMS}")));
                }
                None => ("sqlite", url),
            },
        };
        let kind = match &*scheme.to_ascii_lowercase() {
            "sqlite" => Kind::Sqlite,
            "postgres" | "postgresql" => Kind::Postgres,
            "mysql" | "mariadb" => Kind::Mysql,
            _ => {
                return Err(Error::Settings(format!(
                    "unknown database scheme {scheme:?}; write {FORMS}"
                )));
            }
        };
        let database = Self { kind, rest: rest.to_owned() };
        if kind == Kind::Sqlite && matches!(database.path().to_str(), Some("" | ":memory:")) {
            return Err(Error::Settings(
                "a SQLite database needs the path of a file, such as sqlite://taskrow.db".into(),
            ));
        }
        Ok(database)
    }
}

/// Such as `db:5432/shop` or `host=db`, which SQLite would create as a file.
fn is_meant_for_a_server(text: &str) -> bool {
    // One letter before a colon is a Windows drive.
    let has_prefix = text
        .split_once(':')
        .is_some_and(|(prefix, _)| prefix.len() > 1 && !prefix.contains(['/', '\\']));
    let text = text.to_ascii_lowercase();
    has_prefix || ["host=", "password=", "pwd="].iter().any(|sign| text.contains(sign))
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Split at the last `@`, because people leave `@`, `/` and `?` in passwords unescaped.
        let place = match self.rest.rsplit_once('@') {
            Some((before, _)) if before.contains("password=") => "…",
            Some((_, place)) if self.is_server() => place,
            _ => &self.rest,
        };
        write!(f, "{}://{}", self.kind.name(), place.split('?').next().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_prints_without_its_password() {
        for (url, shown) in [
            ("postgresql://app:s3?c@r/et@db:5432/shop?sslmode=require", "postgres://db:5432/shop"),
            ("postgres://db/shop?password=secret", "postgres://db/shop"),
            ("postgres://db/shop?password=se@cret", "postgres://…"),
            ("mariadb://app:secret@db/shop", "mysql://db/shop"),
            ("data/me@home.db", "sqlite://data/me@home.db"),
            ("sqlite:tasks.db?mode=rwc", "sqlite://tasks.db"),
        ] {
            assert_eq!(url.parse::<Database>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn signs_in_a_password_begin_neither_the_host_nor_the_options() {
        for (given, escaped) in [
            ("app:p@ss@db/shop?options=a@b", "app:p%40ss@db/shop?options=a@b"),
            (
                "app:p?a@s/s#@db/shop?sslmode=require",
                "app:p%3Fa%40s%2Fs%23@db/shop?sslmode=require",
            ),
            ("app:p?a@ss@db/shop", "app:p%3Fa%40ss@db/shop"),
            ("app:a?b=c@db/shop?sslmode=require", "app:a%3Fb=c@db/shop?sslmode=require"),
            ("app:p%40ss@db/shop", "app:p%40ss@db/shop"),
            ("db/shop?user=a@b", "db/shop?user=a@b"),
        ] {
            let database: Database = format!("postgres://{given}").parse().unwrap();
            assert_eq!(database.url(), format!("postgres://{escaped}"));
        }
    }

    #[test]
    fn what_is_no_database_is_not_taken_for_a_file() {
        for url in [
            "redis://db",
            "jdbc:mysql://db/shop",
            "host=db user=app",
            "Server=db;Password=secret",
            "",
            "sqlite::memory:",
            "127.0.0.1:5432",
            "db.internal:5432/shop",
            "app:secret@tcp(db:3306)/shop",
            "postgres:/app@db/shop",
        ] {
            assert!(matches!(url.parse::<Database>(), Err(Error::Settings(_))), "{url}");
        }
    }
}
