//! The programs in `examples/`, on their real drivers. `scripts/examples install` prepares them.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use taskrow::{Outcome, Status};

use super::page::{Page, in_project, read};
use super::{ECHOES, delay_in_minutes, start_ids_at};
use crate::support::{Db, Kind, Output, Process, assert_contains, has_tools, wait_until};

/// The first number that a double cannot hold.
const LARGE: i64 = 9_007_199_254_740_993;
const TOKEN: &str = "only-for-this-test";
const DRIVERS: &str = "/usr/share/java/postgresql.jar:/usr/share/java/mariadb-java-client.jar:\
                       /usr/share/java/sqlite-jdbc.jar";

cases!(if has_tools:
    java_places_and_pays_orders,
    python_places_and_pays_orders,
    node_places_and_pays_orders,
    the_python_service_closes_what_the_java_producer_leaves_unpaid,
);
cases!(on [Sqlite] if has_tools: the_walk_through_ends_as_it_says);
cases!(on [Sqlite]: the_page_quotes_the_programs_as_they_are);

fn java_places_and_pays_orders(db: &Db) {
    places_and_pays_orders(db, java);
}

fn python_places_and_pays_orders(db: &Db) {
    places_and_pays_orders(db, |db| python(db, "orders.py"));
}

fn node_places_and_pays_orders(db: &Db) {
    places_and_pays_orders(db, |db| {
        let mut node = Command::new("node");
        node.arg(in_project("examples/node/orders.js")).arg(&db.url);
        node
    });
}

fn places_and_pays_orders(db: &Db, program: fn(&Db) -> Command) {
    db.sql().run(&read("examples/orders.sql"));
    start_ids_at(db, LARGE);
    let _runner = db.runner(ECHOES);
    let run = |args: &str| run(program(db), args);

    for _ in 0..2 {
        run(&format!("place {LARGE} 1800000")).ok();
    }
    assert_eq!((db.count("1 = 1"), delay_in_minutes(db, LARGE)), (1, 30));
    let order_id =
        db.task(LARGE).exec_param.parse::<serde_json::Value>().unwrap()["order_id"].take();
    assert_eq!(order_id.to_string().trim_matches('"'), LARGE.to_string());

    run(&format!("pay {LARGE}")).ok();
    assert_eq!(db.task(LARGE).status, Status::Cancelled);

    // The table refuses this delay, and the order goes with its task.
    run(&format!("place 8 {}", i64::MAX)).failed(1);
    assert_eq!(orders(db), ["paid"]);

    run("place 9 100").ok();
    db.await_all_finished();
    assert_eq!(
        (db.count("task_key = 'order-9' AND status = 'succeeded'"), db.count("1 = 1")),
        (1, 2)
    );
}

fn the_python_service_closes_what_the_java_producer_leaves_unpaid(db: &Db) {
    db.sql().run(&read("examples/orders.sql"));
    let start_service = |port: &str, token: &str| {
        let mut service = python(db, "service.py");
        let service =
            Process::start(service.env("ORDERS_PORT", port).env("ORDERS_TOKEN", token), db);
        service.await_log("\n");
        service
    };
    let misconfigured = start_service("0", "another");
    let port = misconfigured.log().trim().replace("listening on port ", "");
    let mut runner = db.program(&db.url, &read("examples/taskrow.toml"), &["run"]);
    let _runner = Process::start(runner.env("ORDERS_PORT", &port).env("ORDERS_TOKEN", TOKEN), db);

    for args in ["place 7 1800000", "pay 7", &format!("place {LARGE} 100")] {
        run(java(db), args).ok();
    }
    assert_eq!(db.await_attempts(2, 1)[0], Outcome::Failed);
    assert_contains(&db.attempts(2)[0].error.clone().unwrap(), "401");
    assert_eq!(orders(db), ["paid", "unpaid"]);

    drop(misconfigured);
    let _service = start_service(&port, TOKEN);
    wait_until("the retry has succeeded", || {
        db.hurry(2);
        db.task(2).status == Status::Succeeded
    });
    assert_eq!((db.task(1).status, db.result(2)), (Status::Cancelled, json!({"status": "closed"})));

    // As if the call had raced the payment.
    let late = db.add("orders.close", json!({"order_id": "7"}));
    let unknown = db.add("orders.close", json!({"order_id": 99}));
    db.await_all_finished();
    assert_eq!(db.result(late), json!({"status": "paid"}));
    assert_eq!(db.outcomes(unknown), [Outcome::Failed]);
    assert_eq!(orders(db), ["paid", "closed"]);
}

fn the_walk_through_ends_as_it_says(db: &Db) {
    for name in ["java", "python", "orders.sql", "taskrow.toml"] {
        std::os::unix::fs::symlink(in_project("examples").join(name), db.file(name)).unwrap();
    }
    let stock = Path::new(env!("CARGO_BIN_EXE_taskrow")).parent().unwrap();
    let venv = in_project("target/examples/venv/bin");
    let path = format!("{}:{}:{}", stock.display(), venv.display(), std::env::var("PATH").unwrap());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();

    // The first block does what `scripts/examples install` and these variables do.
    let page = Page::open("examples/README.md");
    let [_, walk] = page.code("sh")[..] else { panic!("not two blocks of commands") };
    let until_done = "for _ in $(seq 300); do \
                      taskrow list --status succeeded | grep -q orders.close && break; sleep 0.2; done";
    let mut shell = Command::new("bash");
    shell.args(["-c", &walk.replace("sleep 3", until_done)]).current_dir(db.folder()).env_clear();
    shell.env("PATH", path).env("CLASSPATH", DRIVERS);
    shell.env("ORDERS_PORT", port.to_string()).env("ORDERS_TOKEN", TOKEN);

    let printed = Output::of(&mut shell, "").ok();
    for part in ["cancelled", "succeeded", "7|paid\n8|closed"] {
        assert_contains(&printed, part);
    }
}

fn the_page_quotes_the_programs_as_they_are(_: &Db) {
    let page = Page::open("docs/producers.md");
    let unindented = |code: &str| code.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    for (language, file) in
        [("java", "java/Orders.java"), ("python", "python/orders.py"), ("js", "node/orders.js")]
    {
        let [quoted] = page.code(language)[..] else { panic!("not one block of {language}") };
        assert_contains(&unindented(&read(&format!("examples/{file}"))), &unindented(quoted));
    }
}

/// In a zone that is not the server's.
fn run(mut program: Command, args: &str) -> Output {
    Output::of(program.args(args.split(' ')).env("TZ", "Asia/Kolkata"), "")
}

fn orders(db: &Db) -> Vec<String> {
    db.sql().select("status", "FROM orders ORDER BY id")
}

fn java(db: &Db) -> Command {
    let classes = in_project("target/examples/classes");
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}:{DRIVERS}", classes.display())]);
    java.args(["Orders", &jdbc_url(db)]);
    java
}

fn jdbc_url(db: &Db) -> String {
    let url = url::Url::parse(&db.url).unwrap();
    if db.kind == Kind::Sqlite {
        return format!("jdbc:sqlite:{}?busy_timeout=30000", url.path());
    }
    format!(
        "jdbc:{}://{}{}?user={}&password={}",
        db.kind.pick("", "postgresql", "mariadb"),
        &url[url::Position::BeforeHost..url::Position::AfterPort],
        url.path(),
        url.username(),
        url.password().unwrap_or_default(),
    )
}

fn python(db: &Db, file: &str) -> Command {
    let mut python = Command::new(in_project("target/examples/venv/bin/python"));
    python.arg(in_project("examples/python").join(file)).arg(&db.url);
    python
}
