//! Chores that can wait: naming unknown handlers, and forgetting what is gone.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Trouble;
use super::engine::Engine;
use crate::store::tidy::{self, HistoryCursor};
use crate::store::{MAX_HANDLERS, alert, claim, lease};

const INTERVAL: Duration = Duration::from_secs(5);
const WHILE_DELETING: Duration = Duration::from_millis(100);

pub(super) struct Chores {
    engine: Arc<Engine>,
    history: HistoryCursor,
    reported_unknown: HashSet<String>,
    trouble: Trouble,
}

impl Chores {
    pub fn new(engine: Arc<Engine>) -> Self {
        let trouble = Trouble::new("housekeeping");
        Self {
            engine,
            history: HistoryCursor::default(),
            reported_unknown: HashSet::new(),
            trouble,
        }
    }

    pub async fn keep_doing(mut self) {
        loop {
            self.do_once().await;
            tokio::time::sleep(if self.history.found_orphans { WHILE_DELETING } else { INTERVAL })
                .await;
        }
    }

    pub async fn do_once(&mut self) {
        let (history, engine) = (self.history, self.engine.clone());
        let done = self.engine.services.client.store.run(move |conn| {
            lease::forget_dead(conn)?;
            engine.has_format_1_runner.store(lease::has_format_1_runner(conn)?, Ordering::Relaxed);
            alert::forget_unused(conn)?;
            Ok((tidy::forget_deleted(conn, history)?, claim::wanted_handlers(conn, MAX_HANDLERS)?))
        });
        let Some((history, wanted)) = self.trouble.note(done.await) else {
            self.history.found_orphans = false;
            return;
        };
        self.history = history;
        let registry = &self.engine.registry;
        let unknown: HashSet<_> = wanted.into_iter().filter(|name| !registry.has(name)).collect();
        for name in unknown.difference(&self.reported_unknown) {
            tracing::warn!(
                "tasks stay pending for another runner: {}",
                registry.explain_missing(name)
            );
        }
        self.reported_unknown = unknown;
    }
}
