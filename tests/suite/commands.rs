//! `command` handlers, with real child processes.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::support::{Db, Output, assert_contains, wait_until};

/// Ignores TERM, and so do its child and its orphaned grandchild.
const FAMILY: &str = r#"trap "" TERM; (sleep 100 & echo $! >>pids); sleep 100 &
    echo $! >>pids; echo begun >&2; echo $$ >>pids; wait"#;

fn shell(script: &str, more: &str) -> String {
    format!("[handlers.run]\ncommand = ['sh', '-c', '''{script} ''']\n{more}")
}

fn await_pids(db: &Db, count: usize) -> Vec<String> {
    let pids = || std::fs::read_to_string(db.file("pids")).unwrap_or_default();
    wait_until("the processes have started", || pids().lines().count() >= count);
    pids().lines().map(Into::into).collect()
}

/// A zombie has ended, even where nothing reaps it.
fn is_alive(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
fn await_deaths(pids: &[String]) {
    wait_until("no process is left", || !pids.iter().any(|pid| is_alive(pid)));
}

fn the_parameter_is_input_and_the_output_is_the_result(db: &Db) {
    let small = r#"{"n": 9007199254740993, "text": "$(touch owned); `id` 語"}"#;
    let large = json!("x".repeat(2 << 20)).to_string();
    let ids = [small, &large].map(|param| db.enqueue(NewTask::from_json("run", param)));
    db.run_once(&shell("echo note >&2; cat; echo", ""));
    assert_eq!(db.task(ids[0]).exec_result.unwrap().as_str(), small);
    assert!(db.task(ids[1]).exec_result.unwrap().as_str() == large);
    assert_eq!(db.attempts(ids[0])[0].log.as_deref(), Some("note"));
}

fn a_program_gets_its_arguments_and_none_of_the_runners_secrets(db: &Db) {
    std::fs::create_dir(db.file("conf")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", db.file("conf/tool")).unwrap();
    let settings = "[handlers]\n\
        env = { command = ['env'], env = { MODE = 'fast' } }\n\
        args = { command = ['echo', '$HOME', '*', 'a;b'] }\n\
        local = { command = ['./tool', '-c', 'ls'] }";
    std::fs::write(db.file("conf/taskrow.toml"), settings).unwrap();
    let [env, args, local] = ["env", "args", "local"].map(|name| db.add(name, json!({})));
    let mut command = db.stock();
    command.args(["run", "--once", "--config", "conf/taskrow.toml"]).env("API_TOKEN", "secret");
    Output::of(command.env("TASKROW_DATABASE_URL", &db.url), "").ok();

    let variables = db.result(env);
    let is_basic = |line: &&str| ["PATH=", "HOME=", "LANG="].iter().any(|b| line.starts_with(b));
    let mut own: Vec<_> = variables.as_str().unwrap().lines().filter(|l| !is_basic(l)).collect();
    assert_eq!(own.remove(3).strip_prefix("TASKROW_IDEMPOTENCY_KEY=").unwrap().len(), 32);
    assert_eq!(own, ["MODE=fast", "TASKROW_ATTEMPT=1", "TASKROW_ID=1", "TZ=Asia/Kolkata"]);
    assert_eq!(db.result(args), "$HOME * a;b\n");
    assert_eq!(db.result(local), "taskrow.toml\ntool\n");
}

fn the_exit_code_decides_between_retry_and_giving_up(db: &Db) {
    let [retried, refused, killed] = [3, 65, 9].map(|code| db.add("run", json!(code)));
    let missing = db.add("missing", json!({}));
    let log = db.run_once(&shell(
        r#"code=$(cat); [ $code != 9 ] || kill -9 $$; echo "no $API_KEY" >&2; exit $code"#,
        "env.API_KEY = 's3cret-key'\n[handlers.missing]\ncommand = ['no-such-program']",
    ));
    let ending = |id| (db.task(id).status, db.task(id).last_error.unwrap());
    assert_eq!(ending(retried), (Status::Pending, "sh exited with code 3: no ***".into()));
    assert_eq!(ending(refused), (Status::Failed, "sh exited with code 65: no ***".into()));
    assert_eq!(ending(killed), (Status::Pending, "sh was ended by signal: 9 (SIGKILL)".into()));
    assert_eq!(db.attempts(retried)[0].log.as_deref(), Some("no ***"));
    assert_contains(&ending(missing).1, "no-such-program is not on PATH");
    assert_contains(&log, "tasks will fail here: no-such-program is not on PATH");
}

fn floods_of_output_are_bounded_and_unread_input_is_no_failure(db: &Db) {
    let [good, bad] = [(); 2].map(|()| db.add("run", json!("x".repeat(1 << 20))));
    let flood = "head -c 20000000 /dev/zero; yes | head -c 9000000 >&2; echo the cause >&2";
    db.run_once(&shell(&format!("{flood}; [ $TASKROW_ID = {good} ]"), ""));
    assert_eq!(db.result(good)["bytes"], 20_000_000);
    assert!(db.attempts(good)[0].log.as_ref().unwrap().ends_with("[cut at 64 KiB]"));
    let error = db.task(bad).last_error.unwrap();
    assert!(error.len() < 2100 && error.ends_with("y\nthe cause"), "{error}");
}

fn what_a_program_leaves_behind_ends_with_it(db: &Db) {
    let id = db.add("run", json!({}));
    let _runner = db.runner(&shell("sleep 100 & echo $! >pids; echo 7", ""));
    db.await_status(id, Status::Succeeded);
    assert_eq!(db.result(id), 7);
    await_deaths(&await_pids(db, 1));
}

fn a_timeout_ends_the_whole_group_and_keeps_the_log(db: &Db) {
    let id = db.add("run", json!({}));
    let _runner = db.runner(&shell(FAMILY, "timeout = '3s'"));
    assert_eq!(db.await_attempts(id, 1), [Outcome::TimedOut]);
    await_deaths(&await_pids(db, 3));
    assert_eq!(db.attempts(id)[0].log.as_deref(), Some("begun"));
}

fn a_cancel_ends_the_whole_group(db: &Db) {
    let id = db.add("run", json!({}));
    let _runner = db.runner(&shell(FAMILY, ""));
    let pids = await_pids(db, 3);
    db.update(id, "status = 'cancelled'");
    await_deaths(&pids);
    assert_eq!(db.await_attempts(id, 1), [Outcome::Cancelled]);
}

fn a_runners_end_ends_the_whole_group(db: &Db) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        db.sql().run("DELETE FROM taskrow");
        db.add_many(3, "run", &json!({}));
        // Its input ends only after the runner has told the warden of it.
        let script = format!("cat >/dev/null; {FAMILY}");
        let runner = db.runner(&shell(&script, "[runner]\ngrace = '0s'"));
        let pids = await_pids(db, 9);
        assert!(pids.iter().all(|pid| is_alive(pid)));
        runner.signal(signal);
        await_deaths(&pids);
        std::fs::remove_file(db.file("pids")).unwrap();
    }
}

fn a_warden_that_is_killed_is_replaced(db: &Db) {
    db.add("run", json!({}));
    let runner = db.runner(&shell(&format!("cat >/dev/null; {FAMILY}"), ""));
    await_pids(db, 3);
    let threads = std::fs::read_dir(format!("/proc/{}/task", runner.id())).unwrap();
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let children: String = threads.map(|it| read(it.unwrap().path().join("children"))).collect();
    let is_warden = |pid: &&str| read(format!("/proc/{pid}/cmdline").into()).contains("warden");
    let warden = children.split_whitespace().find(is_warden).unwrap();
    kill(Pid::from_raw(warden.parse().unwrap()), Signal::SIGKILL).unwrap();
    await_deaths(&[warden.into()]);

    db.add("run", json!({}));
    let pids = await_pids(db, 6);
    runner.signal(Signal::SIGKILL);
    await_deaths(&pids);
}

cases!(the_parameter_is_input_and_the_output_is_the_result, a_cancel_ends_the_whole_group);

cases!(on [Sqlite]:
    a_program_gets_its_arguments_and_none_of_the_runners_secrets,
    the_exit_code_decides_between_retry_and_giving_up,
    floods_of_output_are_bounded_and_unread_input_is_no_failure,
    what_a_program_leaves_behind_ends_with_it,
    a_timeout_ends_the_whole_group_and_keeps_the_log,
    a_runners_end_ends_the_whole_group,
    a_warden_that_is_killed_is_replaced,
);
