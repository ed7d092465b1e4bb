//! What every route shares.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Access;
use super::cache::Cached;
use super::problem::Problem;
use crate::client::Mode;
use crate::handler::Entry;
use crate::store::{Store, state};
use crate::{Activity, Change, Changed, Client, Health, Running, Selection, Stats};

const CONNECTIONS: usize = 3;

/// The spans of time that the overview can chart, by name, in minutes.
pub(super) const WINDOWS: [(&str, u64); 5] =
    [("5m", 5), ("1h", 60), ("6h", 360), ("24h", 1440), ("7d", 10_080)];

#[derive(Clone)]
pub(super) struct App {
    pub client: Client,
    /// A connection for the health check alone, which must not queue behind searches.
    pub probe: Store,
    pub access: Access,
    pub runner: Option<OwnRunner>,
    pub caches: Arc<Caches>,
}

/// The runner in this process.
#[derive(Clone)]
pub(super) struct OwnRunner {
    pub health: Health,
    pub entries: Arc<[Arc<Entry>]>,
}

#[derive(Default)]
pub(super) struct Caches {
    stats: Cached<Stats>,
    activity: [Cached<Activity>; WINDOWS.len()],
    pub probe: Cached<()>,
}

impl OwnRunner {
    pub fn of(running: &Running) -> Self {
        Self { health: running.health(), entries: running.entries.clone() }
    }
}

impl App {
    pub fn new(client: &Client, access: Access) -> Self {
        let pool = |connections| Store::new(client.store.target().clone(), connections);
        let client = Client { store: pool(CONNECTIONS) };
        Self { client, probe: pool(1), access, runner: None, caches: Arc::default() }
    }

    /// By the database's clock, as every time in the table is.
    pub async fn now(&self) -> crate::Result<DateTime<Utc>> {
        let micros = self.client.store.run(state::clock).await?;
        Ok(DateTime::from_timestamp_micros(micros).unwrap_or_default())
    }

    pub async fn stats(&self) -> Result<Arc<Stats>, Problem> {
        self.caches.stats.get(self.client.stats()).await
    }

    /// `window` is a position in [`WINDOWS`].
    pub async fn activity(&self, window: usize) -> Result<Arc<Activity>, Problem> {
        let span = Duration::from_secs(WINDOWS[window].1 * 60);
        self.caches.activity[window].get(self.client.activity(span)).await
    }

    /// Changes every task that matches, and goes on to the end even if the visitor leaves.
    pub async fn change_all(
        &self,
        change: Change,
        selection: Selection,
        mode: Mode,
    ) -> Result<Changed, Problem> {
        let client = self.client.clone();
        // The error becomes a problem in there, where that logs it.
        let work = async move { Ok(client.execute_change(change, selection, mode).await?) };
        tokio::spawn(work).await.map_err(|error| crate::Error::Io(error.into()))?
    }

    /// So that whoever has changed something sees the change.
    pub fn forget_figures(&self) {
        self.caches.stats.forget();
        self.caches.activity.iter().for_each(Cached::forget);
    }
}
