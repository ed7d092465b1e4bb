//! The database goes away, goes silent, or is replaced.

use std::process::Command;

use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::recovery::SHORT_LEASE;
use crate::support::proxy::{Proxy, Side};
use crate::support::server::{Server, free_port, open_folder};
use crate::support::{Db, Kind, Output, Process, Sql, has_tools, wait_until};

fn outcomes_are_held_through_a_crash_of_the_server_and_nobody_is_declared_dead(db: &Db) {
    let mut server = Server::start(db.kind, &[], &[]);
    let db = server.database();
    let settings = "runner.lease = '5s'\nrunner.concurrency = 5";
    let runners = [db.runner(settings), db.runner(settings)];
    let ids = db.add_many(10, "test.async", &json!({"until_file": "go"}));
    wait_until("all have started", || db.noted("start").len() == 10);
    server.crash();
    db.release("go");
    runners.iter().for_each(|runner| runner.await_log("the lease has lapsed"));
    std::thread::sleep(std::time::Duration::from_millis(1500));

    server.restart();
    db.reconnect();
    db.await_status(db.add("echo", json!({})), Status::Succeeded);
    db.await_all_finished();
    assert!(ids.iter().all(|&id| db.outcomes(id) == [Outcome::Succeeded]));
    assert_eq!(db.noted("start").len(), 10);
}

fn a_runner_that_is_cut_off_stops_its_handlers_before_another_starts_them(db: &Db) {
    let ids = ["test.async", "test.blocking"]
        .map(|name| db.add(name, json!({"until_file": "never", "slow_attempts": 1})));
    let proxy = Proxy::to(&db.url);
    let _cut_off = db.runner_at(&proxy.url, "runner.lease = '4s'");
    wait_until("both have started", || db.noted("start").len() == 2);
    let heir = db.runner("");
    proxy.go_silent();
    db.await_all_finished();
    for id in ids {
        let events: Vec<_> =
            db.ledger().into_iter().filter(|note| note.task == id).map(|note| note.event).collect();
        assert_eq!(events, ["start", "end", "start", "end"]);
        assert_eq!(db.outcomes(id), [Outcome::Lost, Outcome::Succeeded]);
    }

    // Its old connections stay silent for ever, so only deadlines can get it going again.
    drop(heir);
    proxy.heal();
    db.await_status(db.add("echo", json!({})), Status::Succeeded);
    let open = match db.kind {
        Kind::Postgres => {
            "FROM pg_stat_activity WHERE datname = current_database() AND xact_start < now() - interval '1s'"
        }
        _ => {
            "FROM information_schema.innodb_trx JOIN information_schema.processlist p ON p.id = trx_mysql_thread_id \
              WHERE p.db = DATABASE() AND p.time > 1"
        }
    };
    wait_until("no session is left in a transaction", || db.sql().number("COUNT(*)", open) == 0);
}

fn a_claim_whose_commit_got_no_reply_is_not_orphaned(db: &Db) {
    let proxy = Proxy::to(&db.url);
    proxy.lose_commit_reply_after(Side::Server, "marked");
    let id = db.enqueue(NewTask::named("test.async", &json!({"log": "marked"})).max_attempts(1));
    let _runner = db.runner_at(&proxy.url, "");
    db.await_status(id, Status::Succeeded);
    assert_eq!(
        (db.outcomes(id), db.noted("start")),
        (vec![Outcome::Interrupted, Outcome::Succeeded], vec![id])
    );
}

fn a_finish_whose_commit_got_no_reply_counts_once(db: &Db) {
    db.create_effects();
    let proxy = Proxy::to(&db.url);
    let _runner = db.runner_at(&proxy.url, "");
    let failing = json!({"then": "fail", "text": "marked"});
    for (param, outcome) in
        [(failing, Outcome::Failed), (json!({"commit": true, "log": "marked"}), Outcome::Succeeded)]
    {
        proxy.lose_commit_reply_after(Side::Client, "marked");
        let id = db.add("test.async", param);
        db.await_attempts(id, 1);
        db.await_status(db.add("sleep", json!({"ms": 500})), Status::Succeeded);
        assert!(proxy.has_sprung());
        assert_eq!(
            (db.outcomes(id), db.task(id).retry_times),
            (vec![outcome], u32::from(outcome == Outcome::Failed))
        );
    }
    assert_eq!(db.effects().len(), 1);
}

fn run_once_makes_up_for_a_pass_whose_commit_got_no_reply(db: &Db) {
    let parent = db.add("echo", json!({}));
    db.run_once("");
    let dependant = db.enqueue(NewTask::named("echo", &1).after([parent]));
    let proxy = Proxy::to(&db.url);
    proxy.lose_commit_reply_after(Side::Client, "INSERT INTO taskrow_wait");
    let mut runner = Process::start(&mut db.program(&proxy.url, "", &["run", "--once"]), db);
    assert!(runner.exit().success() && proxy.has_sprung());
    assert_eq!(db.task(dependant).status, Status::Succeeded);
}

fn a_hundred_reconnects_leak_nothing(db: &Db) {
    let proxy = Proxy::to(&db.url);
    let runner = db.runner_at(&proxy.url, "");
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", runner.id())).unwrap().count();
    let mut levels = Vec::new();
    for _ in 0..2 {
        for _ in 0..50 {
            proxy.cut();
            db.await_status(db.add("echo", json!({})), Status::Succeeded);
        }
        levels.push((descriptors(), runner.status("VmRSS")));
    }
    // Up to six connections of four descriptors may be open at one count and not at the other.
    assert!(levels[1].0 <= levels[0].0 + 24 && levels[1].1 <= levels[0].1 + 8000, "{levels:?}");
}

fn work_resumes_on_a_promoted_replica(db: &Db) {
    let mut primary = Server::start(db.kind, &[], &[]);
    let db = primary.database();
    let id = db.add("test.async", json!({"until_file": "go"}));
    let replica = primary.replica();
    let both = format!(
        "postgres://postgres@127.0.0.1:{},127.0.0.1:{}/{}",
        replica.port, primary.port, db.name
    );
    let _runner = db.runner_at(&both, "");
    let mut standby =
        Sql::open(&db.url.replace(&format!(":{}/", primary.port), &format!(":{}/", replica.port)));
    let count = |sql: &mut Sql, status| {
        sql.number("COUNT(*)", &format!("FROM taskrow WHERE status = '{status}'"))
    };
    wait_until("the claim has been replicated", || count(&mut standby, "running") == 1);

    primary.crash();
    db.release("go");
    standby.run("SELECT pg_promote()");
    standby.run("INSERT INTO taskrow (exec_handler) VALUES ('echo')");
    wait_until("both have succeeded", || count(&mut standby, "succeeded") == 2);
    assert_eq!(db.noted("start"), [id]);
}

fn tasks_run_behind_pgbouncer_with_no_notifications(db: &Db) {
    db.sql().run("DROP TRIGGER taskrow_wake ON taskrow");
    let (folder, port, mut url) = (open_folder(), free_port(), url::Url::parse(&db.url).unwrap());
    let mode = std::env::var("PGBOUNCER_MODE").unwrap_or_else(|_| "session".into());
    let password =
        url.password().map(|password| format!("password={password}")).unwrap_or_default();
    let ini = format!(
        "[databases]\n* = host={} port={} user={} {password}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n",
        url.host_str().unwrap(),
        url.port().unwrap(),
        url.username(),
    );
    std::fs::write(folder.path().join("ini"), ini).unwrap();
    let mut command = Command::new("pgbouncer");
    if nix::unistd::Uid::effective().is_root() {
        command.args(["-u", "nobody"]);
    }
    let pooler = Process::start(command.arg(folder.path().join("ini")), db);
    pooler.await_log("process up");
    url.set_port(Some(port)).and(url.set_ip_host([127, 0, 0, 1].into())).unwrap();
    url.set_query(None);

    db.create_effects();
    let runners = [0, 1].map(|_| db.runner_at(url.as_str(), "runner.scan = 'off'"));
    db.add_many(500, "test.async", &json!({"commit": true}));
    wait_until("all and their follow-ups have succeeded", || {
        db.count("status = 'succeeded'") == 1000
    });
    assert_eq!(db.effects().len(), 500);
    assert!(runners.iter().all(|runner| !runner.log().contains("WARN")), "{}", runners[0].log());
}

fn a_writer_that_outlasts_the_lease_gets_nobody_declared_dead(db: &Db) {
    let settings = format!("{SHORT_LEASE}runner.concurrency = 2");
    let runners = [db.runner(&settings), db.runner(&settings)];
    let ids = db.add_many(4, "test.async", &json!({"until_file": "go"}));
    wait_until("all have started", || db.noted("start").len() == 4);
    db.sql().run("BEGIN IMMEDIATE");
    db.release("go");
    runners.iter().for_each(|runner| runner.await_log("the lease has lapsed"));
    std::thread::sleep(std::time::Duration::from_secs(1));
    db.sql().run("COMMIT");
    db.await_all_finished();
    assert!(ids.iter().all(|&id| db.outcomes(id) == [Outcome::Succeeded]));
}

/// A limit on the size of the runner's files fails its writes as a full disk does.
fn outcomes_are_held_while_the_disk_is_full(db: &Db) {
    let id = db.add("test.async", json!({"until_file": "go", "then": "huge", "text": "abc"}));
    let runner = db.runner_under(&["sh", "-c", "trap '' XFSZ; exec \"$@\"", "sh"], "");
    let limit = |bytes: &str| {
        let mut prlimit = Command::new("prlimit");
        Output::of(
            prlimit.args(["--pid", &runner.id().to_string(), &format!("--fsize={bytes}:")]),
            "",
        )
        .ok();
    };
    db.await_note("start", id);
    limit("1000000");
    db.release("go");
    runner.await_log("claiming and finishing tasks failed");
    assert_eq!(db.task(id).status, Status::Running);
    limit("unlimited");
    db.await_status(id, Status::Succeeded);
    assert_eq!(
        (db.outcomes(id), db.result(id).as_str().unwrap().len()),
        (vec![Outcome::Succeeded], 3 << 20)
    );
}

cases!(on [Postgres, Mysql]:
    a_runner_that_is_cut_off_stops_its_handlers_before_another_starts_them,
    a_claim_whose_commit_got_no_reply_is_not_orphaned,
    a_finish_whose_commit_got_no_reply_counts_once,
    run_once_makes_up_for_a_pass_whose_commit_got_no_reply,
    a_hundred_reconnects_leak_nothing,
);
cases!(on [Postgres, Mysql] if has_tools:
    outcomes_are_held_through_a_crash_of_the_server_and_nobody_is_declared_dead,
);
cases!(on [Postgres] if has_tools:
    work_resumes_on_a_promoted_replica,
    tasks_run_behind_pgbouncer_with_no_notifications,
);
cases!(on [Sqlite]: a_writer_that_outlasts_the_lease_gets_nobody_declared_dead);
cases!(on [Sqlite] if has_tools: outcomes_are_held_while_the_disk_is_full);
