//! What the members of a sorted set become.

use serde_json::{Value, json};
use taskrow::testing::Sandbox;
use taskrow::{Filter, Runner, Status};

use super::echoed;
use crate::support::program::now_us;
use crate::support::redis::Redis;
use crate::support::server::free_port;
use crate::support::{Db, Output, assert_contains, has_tools, wait, wait_until};

fn members_wait_in_the_set_until_their_scores_are_due(db: &Db) {
    let redis = Redis::start(&[]);
    let now_ms = now_us() / 1000;
    let (now, soon) = (now_ms / 1000, now_ms + 700);
    let due = [format!("{}.5", now - 2), (now_ms - 1000).to_string(), "0".into(), "-inf".into()];
    let later = [(now + 3600).to_string(), (now_ms + 3_600_000).to_string(), "+inf".into()];
    redis.add(&due.iter().zip(1..).collect::<Vec<_>>());
    redis.add(&later.iter().zip(11..).collect::<Vec<_>>());
    redis.add(&[(soon, 5), (now_us(), 14)]);

    let runner = db.runner(&redis.settings());
    wait_until("the due members have run", || echoed(db) == [1, 2, 3, 4, 5] && redis.count() == 4);
    runner.await_log("too large for Unix seconds or milliseconds");
    let task = |member: i64| {
        let filter = Filter::from_pairs([("param", format!("order_id={member}"))]).unwrap();
        wait(db.client().tasks(&filter, 1)).unwrap().remove(0)
    };
    assert_eq!(task(1).run_at.unwrap().timestamp_millis(), now * 1000 - 1500);
    assert_eq!(task(5).request_id.unwrap(), format!("redis:orders/{soon}/5"));
    assert_eq!(task(5).run_at.unwrap().timestamp_millis(), soon);
    assert!(task(5).created_at.unwrap().timestamp_millis() >= soon);

    // Hurried; added again with a new score; added again with its old one.
    redis.add(&[(now, 11), (now, 2), (0, 3)]);
    wait_until("they are moved too", || redis.count() == 3);
    db.await_all_finished();
    assert_eq!(echoed(db), [1, 2, 2, 3, 4, 5, 11]);
}

fn a_bad_member_fails_as_a_task_of_its_own_and_holds_up_nothing(db: &Db) {
    let redis = Redis::start(&[]);
    let long = |id| format!(r#"{{"note": "{}", "order_id": {id}}}"#, "語".repeat(300));
    let (too_deep, too_large) = ("[".repeat(40) + &"]".repeat(40), "1".repeat(9 << 20));
    let (first, second) = (long(1), long(2));
    let bad = [&b"\xff\0%"[..], b"seven", too_deep.as_bytes(), too_large.as_bytes()];
    redis.add(&(1..).zip(bad).collect::<Vec<_>>());
    redis.add(&[(3, first), (3, second), (9, r#"{"order_id": 3}"#.into())]);

    let settings = redis.settings().replace("param = 'order_id'", "task_type = 'order'");
    db.client();
    let mut runner =
        db.spawn(&settings.replace("integer", "json"), &["run", "--once", "--only", "echo"]);
    assert!(runner.exit().success());
    assert_eq!((echoed(db), redis.count()), (vec![1, 2, 3], 0));
    assert_eq!(db.count("task_type = 'order'"), 7);

    let failed = Filter { statuses: vec![Status::Failed], ..Filter::default() };
    let mut failed = wait(db.client().tasks(&failed, 10)).unwrap();
    failed.reverse();
    assert_eq!(failed.len(), 4);
    for (task, why) in failed.iter().zip(["not UTF-8", "not JSON", "database refused", "8 MiB"]) {
        assert_eq!(task.exec_handler, "intake.refused");
        assert_contains(task.last_error.as_ref().unwrap(), "a message for \"echo\" was refused");
        assert_contains(task.last_error.as_ref().unwrap(), why);
    }
    let kept =
        |at: usize, field: &str| failed[at].exec_param.parse::<Value>().unwrap()[field].take();
    assert_eq!(kept(0, "message"), "%FF%00%25");
    assert_eq!(kept(2, "message"), too_deep);
    assert_eq!(kept(3, "bytes"), 9 << 20);
}

cases!(if has_tools:
    members_wait_in_the_set_until_their_scores_are_due,
    a_bad_member_fails_as_a_task_of_its_own_and_holds_up_nothing,
);

fn an_embedded_runner_follows_several_sets_until_it_stops(db: &Db) {
    let (east, west) = (Redis::start(&[]), Redis::start(&[]));
    let refunds = format!("[[redis]]\nurl = '{}'\nkey = 'refunds'\nhandler = 'echo'\n", east.url);
    let settings = format!("{refunds}{}{}name = 'west'", east.settings(), west.settings());
    let running = wait(Runner::new(&db.url).settings(settings.parse().unwrap()).start()).unwrap();

    east.run::<()>("ZADD refunds 1 7");
    assert_eq!(db.await_status(1, Status::Succeeded).exec_result.unwrap().as_str(), r#""7""#);
    east.add(&[(1, 7)]);
    west.add(&[(1, 7)]);
    wait_until("the same member of each set has run", || echoed(db) == [7, 7]);

    wait(running.stop()).unwrap();
    wait_until("it has hung up", || east.run::<String>("CLIENT LIST").lines().count() == 1);
}

fn a_sandbox_takes_no_member(db: &Db) {
    let redis = Redis::start(&[]);
    redis.add(&[(1, 7)]);
    let sandbox = wait(Sandbox::on(&db.url)).unwrap();
    let sandbox = sandbox.with(|runner| runner.settings(redis.settings().parse().unwrap()));
    wait(sandbox.run_until_idle()).unwrap();
    assert_eq!((redis.count(), db.count("1 = 1")), (1, 0));
}

fn what_redis_refuses_stops_the_start_without_showing_the_password(db: &Db) {
    let redis = Redis::start(&[]);
    let run = |login: &str| {
        let settings = redis.settings().replace("redis://", &format!("redis://{login}@"));
        std::fs::write(db.file("taskrow.toml"), settings).unwrap();
        Output::of(db.stock().args(["run", "--database", &db.url]).env("TASKROW_LOG", "trace"), "")
    };
    redis.run::<()>("SET orders text");
    redis.run::<()>("ACL SETUSER shop on >s3cret#1 ~orders +@all");
    for (login, why) in [("shop:s3cret-2", "WRONGPASS"), ("shop:s3cret%231", "WRONGTYPE")] {
        let error = run(login).failed(1);
        assert_contains(&error, "[[redis]] \"orders\" at 127.0.0.1:");
        assert_contains(&error, why);
        assert!(!error.contains("s3cret"), "{error}");
    }
}

fn the_manuals_permissions_are_enough(db: &Db) {
    let redis = Redis::start(&[]);
    let manual = include_str!("../../../docs/intakes.md");
    let commands = manual.split('`').find(|code| code.starts_with("+evalsha")).unwrap();
    redis.run::<()>(&format!("ACL SETUSER shop on >password ~orders {commands}"));
    redis.add(&[(1, 7)]);
    redis.run::<()>("MOVE orders 2");
    let url = redis.url.replace("//", "//shop:password@") + "/2";
    db.run_once(&redis.settings().replace(&redis.url, &url));
    assert_eq!(echoed(db), [7]);
}

fn members_come_over_tls_from_a_server_that_is_trusted(db: &Db) {
    let openssl = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \
        -keyout redis.key -out redis.pem";
    let mut command = std::process::Command::new("openssl");
    Output::of(command.current_dir(db.folder()).args(openssl.split_whitespace()), "").ok();
    let (port, folder) = (free_port(), db.folder().display());
    let options = format!(
        "--tls-port {port} --tls-auth-clients no --tls-cert-file {folder}/redis.pem \
         --tls-key-file {folder}/redis.key"
    );
    let redis = Redis::start(&options.split_whitespace().collect::<Vec<_>>());
    redis.add(&[(1, 7)]);

    let settings = redis.settings().replace(&redis.url, &format!("rediss://localhost:{port}"));
    let mut untrusting = db.spawn(&settings, &["run", "--once"]);
    assert_eq!(untrusting.exit().code(), Some(1));
    assert_contains(&untrusting.log(), "certificate");
    db.run_once(&(settings + "ca = 'redis.pem'"));
    assert_eq!(db.result(1), json!({"order_id": 7}));
}

cases!(on [Sqlite] if has_tools:
    an_embedded_runner_follows_several_sets_until_it_stops,
    a_sandbox_takes_no_member,
    what_redis_refuses_stops_the_start_without_showing_the_password,
    the_manuals_permissions_are_enough,
    members_come_over_tls_from_a_server_that_is_trusted,
);
