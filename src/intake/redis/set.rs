//! All that is said to Redis.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, RedisResult, Script, TlsCertificates};

use crate::config::{RedisSettings, tls};
use crate::{Error, Result, Settings};

const DEADLINE: Duration = Duration::from_secs(5);
/// Removing this many holds Redis up for a few milliseconds.
const BATCH: usize = 1000;
/// As seconds this is the year 5138, and as milliseconds 1973.
const FIRST_MILLIS: f64 = 1e11;
/// As milliseconds this is the year 2286. More likely it is microseconds, or a date's digits.
const TOO_LARGE: f64 = 1e13;

static DUE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("due.lua")));
static REMOVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("remove.lua")));

/// A sorted set, and a connection for as long as that works.
pub(super) struct SortedSet {
    server: redis::Client,
    key: String,
    conn: Option<MultiplexedConnection>,
}

pub(super) struct Due {
    pub members: Vec<Member>,
    /// Whether more may be due already.
    pub is_full: bool,
    /// How many members have a score that is too large to be meant as a time.
    pub too_large: u64,
}

pub(super) struct Member {
    pub bytes: Vec<u8>,
    pub score: f64,
    /// As this server prints it, which differs between versions.
    score_text: String,
}

impl SortedSet {
    pub fn new(table: &RedisSettings, settings: &Settings) -> Result<Self> {
        let url = table.url.0.as_str();
        if table.url.0.scheme() == "rediss" {
            // The driver uses the process's provider. This fails if the application has chosen its own.
            tls::provider().install_default().ok();
        }
        let server = match table.ca.as_ref().map(|file| settings.base_directory.join(file)) {
            None => redis::Client::open(url),
            Some(file) => {
                let unreadable =
                    |error| Error::Settings(format!("cannot read {}: {error}", file.display()));
                let root_cert = Some(std::fs::read(&file).map_err(unreadable)?);
                redis::Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert })
            }
        };
        let server = server.map_err(|error| Error::Settings(error.to_string()))?;
        Ok(Self { server, key: table.key.clone(), conn: None })
    }

    /// The same set, by a connection of its own.
    pub fn reopened(&self) -> Self {
        Self { server: self.server.clone(), key: self.key.clone(), conn: None }
    }

    pub fn address(&self) -> String {
        self.server.get_connection_info().addr().to_string()
    }

    /// The members that have been due for longest, by Redis's clock. They stay in the set.
    pub async fn due(&mut self) -> RedisResult<Due> {
        type Scored = Vec<(Vec<u8>, String)>;
        let mut call = DUE.key(&self.key);
        call.arg(BATCH).arg(FIRST_MILLIS).arg(TOO_LARGE);
        let (seconds, millis, too_large): (Scored, Scored, u64) = self.invoke(&call).await?;
        let is_full = seconds.len().max(millis.len()) == BATCH;
        let members = seconds.into_iter().chain(millis).map(|(bytes, score_text)| {
            let unreadable = |_| (ErrorKind::UnexpectedReturnType, "a score is not a number");
            Ok(Member { bytes, score: score_text.parse().map_err(unreadable)?, score_text })
        });
        Ok(Due { members: members.collect::<RedisResult<_>>()?, is_full, too_large })
    }

    /// Removes those of the members whose scores have not changed, and says how many.
    pub async fn remove(&mut self, members: &[Member]) -> RedisResult<usize> {
        let mut call = REMOVE.key(&self.key);
        for member in members {
            call.arg(&member.bytes).arg(&member.score_text);
        }
        self.invoke(&call).await
    }

    /// Any error drops the connection: after a failover it may be alive, and lead to a replica.
    async fn invoke<T: redis::FromRedisValue>(
        &mut self,
        call: &redis::ScriptInvocation<'_>,
    ) -> RedisResult<T> {
        let mut conn = match self.conn.take() {
            Some(conn) => conn,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(DEADLINE))
                    .set_response_timeout(Some(DEADLINE));
                self.server.get_multiplexed_async_connection_with_config(&config).await?
            }
        };
        let reply = call.invoke_async(&mut conn).await?;
        self.conn = Some(conn);
        Ok(reply)
    }
}

impl Member {
    /// `None` for a score such as 0 or `-inf`, which only means "at once".
    pub fn due_at(&self) -> Option<DateTime<Utc>> {
        let micros = self.score * if self.score < FIRST_MILLIS { 1e6 } else { 1e3 };
        DateTime::from_timestamp_micros(micros as i64).filter(|time| time.timestamp() > 0)
    }
}
