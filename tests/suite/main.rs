//! One suite, run on every database that has a server. `scripts/test` starts them all.
//!
//! The same executable is the runner that the tests start, kill and freeze: see `support::program`.

#[macro_use]
mod support;

mod alert_channels;
mod alerts;
mod cancelling;
mod chaos;
mod cli;
mod client;
mod commands;
mod delays;
mod dependencies;
mod doctor;
mod fleet;
mod guides;
#[allow(dead_code, reason = "the demo is tested through the stock binary")]
#[path = "../../handlers/mod.rs"]
mod handlers;
mod http_calls;
mod importing;
mod intakes;
mod keys;
mod limits;
mod migrations;
mod ordering;
mod outages;
mod outcomes;
mod pruning;
mod recovery;
mod refusals;
mod retrying;
mod retrying_dependents;
mod reused_ids;
mod running;
mod sandbox;
mod schedules;
mod searching;
mod secrets;
mod serial;
mod settings;
mod shop;
mod stats;
mod stopping;
mod strain;
mod tls;
mod transactions;
mod upgrade;
mod variables;
mod web;

use std::process::ExitCode;
use std::sync::RwLock;

use libtest_mimic::{Arguments, Trial};
use support::{Case, Db, Kind};

/// A failed test poisons it, which is ignored: either result holds the guard.
static MACHINE: RwLock<()> = RwLock::new(());

fn main() -> ExitCode {
    if std::env::var_os(support::program::LEDGER).is_some() {
        return support::program::main();
    }
    let mut args = Arguments::from_args();
    // Most tests wait more than they work.
    args.test_threads.get_or_insert(4);

    let (kinds, missing): (Vec<_>, Vec<_>) =
        Kind::ALL.into_iter().partition(|kind| kind.is_available());
    if !missing.is_empty() && !args.list {
        eprintln!("Not testing on {missing:?}, for want of a server. scripts/test starts them.");
    }
    let mut trials = Vec::new();
    for case in inventory::iter::<Case> {
        for &kind in kinds.iter().filter(|kind| case.kinds.contains(kind)) {
            let name = format!("{}{}", kind.name(), case.name.trim_start_matches("suite"));
            let trial = Trial::test(name, move || {
                let _whole = case.runs_alone.then(|| MACHINE.write());
                let _share = (!case.runs_alone).then(|| MACHINE.read());
                (case.run)(&Db::new(kind));
                Ok(())
            });
            // Counted and shown as ignored, so that nothing is skipped unnoticed.
            trials.push(trial.with_ignored_flag(!(case.can_run)(kind)));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&args, trials).exit_code()
}
