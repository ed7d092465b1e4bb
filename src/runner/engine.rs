//! Puts a runner together, and starts it on a thread of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use globset::{Glob, GlobSetBuilder};
use serde_json::json;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::alerts::Alerts;
use super::dispatch::Dispatcher;
use super::schedules::Schedules;
use super::{
    Afterwards, Event, Events, Health, Runner, Running, Until, execute, housekeeping, lease,
    retention, scan, wake,
};
use crate::config::{RunnerSettings, Scope};
use crate::handler::{Entry, Handler, Registry, Services};
use crate::intake::Intakes;
use crate::store::lease::{Registration, has_format_1_runner, resign};
use crate::store::{Missing, Store, Target, migrate, state};
use crate::{Client, Error, Result};

/// More than two turns at once pay only if each has so many tasks that its own cost is slight.
const FULL_TURN: usize = 300;

/// What the parts of one runner share.
pub(super) struct Engine {
    pub name: String,
    pub settings: RunnerSettings,
    pub until: Until,
    pub afterwards: Afterwards,
    /// Every handler of the program, whether or not this runner runs it.
    pub registry: Registry,
    /// The handlers that it runs. Lanes refer to them by position.
    pub entries: Vec<Arc<Entry>>,
    pub services: Arc<Services>,
    /// The connections for claims and finishes, which handlers cannot use up.
    pub turns: Store,
    pub max_turns: usize,
    /// How many scans had been asked for when it started.
    pub scan_requests: i64,
    /// Whether a runner of format 1 shares the table, as during a rolling upgrade.
    pub has_format_1_runner: AtomicBool,
    /// Where handlers run.
    pub application: Handle,
    /// The bytes of large parameters that may yet be read.
    pub memory: Arc<Semaphore>,
    pub events: Events,
    pub health: Health,
    pub retention: Vec<retention::Rule>,
}

pub(super) async fn start(runner: Runner, until: Until) -> Result<Running> {
    let mut intakes =
        if runner.ignores_intakes { Intakes::default() } else { Intakes::new(&runner.settings)? };
    let built_in = intakes.handlers();
    let registry = Registry::new(&[&*runner.handlers, &built_in].concat(), &runner.settings)?;
    let entries = select(&registry, &runner.only, &built_in)?;
    for entry in &entries {
        runner.settings.require_variables(Scope::Handler(&entry.name))?;
    }
    if until == Until::Stopped {
        intakes.prepare(&registry).await?;
    }
    let schedules = Schedules::new(&runner, &registry)?;
    let settings = runner.settings.runner.clone();

    let missing = if settings.migrate { Missing::Create } else { Missing::Refuse };
    let mut target = Target::new(&runner.url, missing)?;
    // A frozen runner's open transaction must end in time for its tasks to be recovered.
    target.patience = target.patience.min(settings.lease.0 + Duration::from_secs(3));
    let Stores { shared, turns, max_turns, heartbeat } = Stores::new(&target, &settings);
    if settings.migrate {
        shared.run(migrate::apply).await?;
    } else {
        shared.run(migrate::check).await?;
    }

    let client = Client { store: shared.clone() };
    if until == Until::Idle {
        std::mem::take(&mut intakes).catch_up(&client).await?;
    }

    let alerts = Alerts::open(&runner.settings, &shared, until).await?;
    let registration = registration(&entries, &settings);
    let (events, inbox) = mpsc::unbounded_channel();
    // On the shared pool, whose deadline can wait out a busy start.
    let renewed = lease::renew(&shared, &registration).await?;
    events.send(Event::Renewed(renewed)).ok();
    let health = Health::new(renewed + registration.lease);
    let installation = shared.run(state::installation).await?;
    let scan_requests = shared.run(state::scan_requests).await?;
    let has_format_1_runner = shared.run(has_format_1_runner).await?.into();
    let intakes = intakes.start(&client)?;
    let engine = Arc::new(Engine {
        name: registration.name.clone(),
        settings,
        until,
        afterwards: runner.afterwards,
        registry,
        entries,
        services: Arc::new(Services {
            client: client.clone(),
            states: runner.states,
            installation,
            secrets: runner.settings.secrets.clone(),
        }),
        turns,
        max_turns,
        scan_requests,
        has_format_1_runner,
        application: Handle::current(),
        memory: Arc::new(Semaphore::new(execute::LARGE_PARAM_BUDGET)),
        events: events.clone(),
        health: health.clone(),
        retention: runner.settings.retention.rules(),
    });
    tracing::info!(
        runner = engine.name,
        database = %target.database,
        handlers = engine.entries.len(),
        concurrency = registration.concurrency,
        "runner started"
    );

    let (has_ended, ended) = oneshot::channel();
    let entries = engine.entries.clone().into();
    let name = engine.name.clone();
    let running =
        Running { client, name, health, entries, events, intakes: intakes.clone(), ended };
    let runtime = Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("taskrow-runner".into()).spawn(move || {
        runtime.block_on(run(engine, inbox, heartbeat, registration, schedules, alerts));
        runtime.block_on(intakes.stop());
        drop(runtime);
        has_ended.send(()).ok();
    })?;
    Ok(running)
}

async fn run(
    engine: Arc<Engine>,
    inbox: mpsc::UnboundedReceiver<Event>,
    heartbeat: Store,
    registration: Registration,
    mut schedules: Schedules,
    alerts: Alerts,
) {
    let beating =
        tokio::spawn(lease::keep_renewing(heartbeat.clone(), registration, engine.events.clone()));
    let mut chores = housekeeping::Chores::new(engine.clone());
    if engine.until == Until::Stopped {
        tokio::spawn(scan::keep_ticking(engine.settings.scan.clone(), engine.events.clone()));
        if engine.settings.wake {
            wake::start(engine.turns.target().clone(), engine.events.clone());
        }
        tokio::spawn(chores.keep_doing());
        tokio::spawn(schedules.keep_firing(engine.clone()));
        tokio::spawn(retention::keep_applying(engine.clone()));
    } else {
        chores.do_once().await;
        if engine.until == Until::Idle {
            schedules.catch_up(&engine).await;
            retention::apply_briefly(&engine).await;
        }
    }

    alerts.alongside(Dispatcher::new(engine.clone()).run(inbox)).await;

    beating.abort();
    let name = engine.name.clone();
    let resigning = heartbeat.run(move |conn| resign(conn, &name));
    match tokio::time::timeout(Duration::from_secs(1), resigning).await {
        Ok(Ok(())) => tracing::info!("runner stopped"),
        Ok(Err(error)) => tracing::warn!(%error, "runner stopped; its lease is left to lapse"),
        Err(_) => tracing::warn!("runner stopped; its lease is left to lapse"),
    }
}

/// How `pool` is shared out.
struct Stores {
    heartbeat: Store,
    turns: Store,
    max_turns: usize,
    /// For handlers' transactions, their client, and chores.
    shared: Store,
}

impl Stores {
    fn new(target: &Target, settings: &RunnerSettings) -> Self {
        let with = |deadline: Duration, connections| {
            let mut target = target.clone();
            (target.deadline, target.is_for_batches) = (deadline, true);
            Store::new(target, connections)
        };
        // Soon enough to replace a silent connection before the lease lapses.
        let heartbeat = with((settings.lease.0 / 3).max(Duration::from_secs(1)), 1);
        // One more connection is the wake-up's.
        let rest = settings.pool.0 as usize - 2;
        let worthwhile = (settings.concurrency.0 as usize / FULL_TURN).max(2);
        let max_turns = heartbeat.writers().min(rest / 2).min(worthwhile);
        let turns = with(Duration::from_secs(10), max_turns);
        Self { heartbeat, turns, max_turns, shared: Store::new(target.clone(), rest - max_turns) }
    }
}

fn select(registry: &Registry, globs: &[String], built_in: &[Handler]) -> Result<Vec<Arc<Entry>>> {
    let invalid = |error: globset::Error| Error::Settings(error.to_string());
    let mut any = GlobSetBuilder::new();
    for text in globs {
        let glob = Glob::new(text).map_err(invalid)?;
        let matcher = glob.compile_matcher();
        if !registry.names().any(|name| matcher.is_match(name)) {
            let known = registry.names().collect::<Vec<_>>().join(", ");
            return Err(Error::Settings(format!("{text:?} matches none of the handlers: {known}")));
        }
        any.add(glob);
    }
    let any = any.build().map_err(invalid)?;
    let is_chosen = |name: &str| {
        globs.is_empty() || any.is_match(name) || built_in.iter().any(|it| it.name == name)
    };
    Ok(registry.entries.iter().filter(|entry| is_chosen(&entry.name)).cloned().collect())
}

fn registration(entries: &[Arc<Entry>], settings: &RunnerSettings) -> Registration {
    let names: Vec<_> = entries.iter().map(|entry| &*entry.name).collect();
    let limits = entries.iter().map(|entry| (&*entry.name, &entry.policy.limits));
    let limits: BTreeMap<_, _> = limits.filter(|(_, limits)| !limits.is_empty()).collect();
    let aliases = entries.iter().map(|entry| (&*entry.name, &entry.alias_targets));
    let aliases: BTreeMap<_, _> = aliases.filter(|(_, targets)| !targets.is_empty()).collect();
    Registration {
        name: runner_name(),
        handlers: json!(names).to_string(),
        limits: json!(limits).to_string(),
        aliases: json!(aliases).to_string(),
        concurrency: settings.concurrency.0,
        lease: settings.lease.0,
    }
}

/// Host and process say where to look. The rest tells restarts apart where those repeat.
fn runner_name() -> String {
    let host: String = gethostname::gethostname().to_string_lossy().chars().take(64).collect();
    format!("{host}-{}-{:08x}", std::process::id(), fastrand::u32(..))
}
