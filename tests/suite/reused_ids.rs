//! Ids that are handed out again: after TRUNCATE, a restore, or a reset of the sequence.

use std::collections::HashSet;

use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::support::service::Service;
use crate::support::{Db, assert_contains, wait};

cases!(a_task_with_a_reused_id_has_a_new_key_and_only_its_own_attempts);
cases!(on [Postgres]:
    a_sequence_that_is_behind_drops_no_task_silently,
    the_check_of_ids_disturbs_no_valid_insert,
);

const UNLESS_PRESENT: &str =
    "INSERT INTO taskrow (exec_handler, task_key) VALUES ('echo', 'k') ON CONFLICT DO NOTHING";

fn truncate_tasks(db: &Db) {
    db.sql().run(db.kind.pick(
        "DELETE FROM taskrow; DELETE FROM sqlite_sequence",
        "TRUNCATE taskrow RESTART IDENTITY",
        "TRUNCATE taskrow",
    ));
}

fn a_task_with_a_reused_id_has_a_new_key_and_only_its_own_attempts(db: &Db) {
    let service =
        Service::start(|_, index| http::StatusCode::from_u16([500, 500, 200, 200][index]).unwrap());
    let settings = format!(
        "handlers.charge = {{ http = '{}', backoff = ['0s', '0s'] }}\n\
         handlers.print.command = ['printenv', 'TASKROW_IDEMPOTENCY_KEY']",
        service.url
    );
    let mut command_keys = HashSet::new();
    for outcomes in
        [&[Outcome::Failed, Outcome::Failed, Outcome::Succeeded][..], &[Outcome::Succeeded]]
    {
        truncate_tasks(db);
        let replacement =
            |request_id| NewTask::named("charge", &7).key("k").request_id(request_id).replace();
        let id = db.enqueue(replacement("first"));
        assert_eq!((id, db.outcomes(id), db.attempts(id).len()), (1, vec![], 0));
        db.enqueue(replacement("second").priority(1));
        assert_eq!(db.task(id).priority, 1, "the earlier task's request id suppressed it");
        let command = db.add("print", json!(7));
        db.run_once(&settings);
        assert_eq!((&*db.outcomes(id), db.attempts(id).len()), (outcomes, outcomes.len()));
        assert!(command_keys.insert(db.result(command)));
    }
    let requests = service.requests();
    let keys: Vec<_> = requests.iter().map(|request| request.header("idempotency-key")).collect();
    assert!(keys[..3].iter().all(|key| *key == keys[0]) && keys[3] != keys[0], "{keys:?}");
}

fn a_sequence_that_is_behind_drops_no_task_silently(db: &Db) {
    db.add_many(20, "echo", &json!({}));
    db.sql().run("ALTER TABLE taskrow ALTER id RESTART");
    let cause = "the sequence public.taskrow_id_seq is behind the table";
    for isolation in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        let insert = format!("BEGIN ISOLATION LEVEL {isolation}; {UNLESS_PRESENT}; COMMIT");
        assert_contains(&db.connect().try_run(&insert).unwrap_err(), cause);
    }
    let task = NewTask::named("echo", &1);
    let error = wait(db.client().enqueue(task.clone().request_id("r"))).unwrap_err();
    assert_contains(&error.to_string(), cause);
    // Only the first row gets an id that exists.
    db.sql().run("ALTER TABLE taskrow ALTER id RESTART 20");
    let error = wait(db.client().enqueue_all([task.clone(), task.clone(), task.key("k")]));
    assert_contains(&error.unwrap_err().to_string(), "an id that exists already");
    assert_eq!(db.count("1 = 1"), 20);

    db.sql().run("ALTER TABLE taskrow ALTER id RESTART 20");
    let _runner = db.runner("");
    let doctor = db.cli(&["doctor"]);
    assert_contains(&doctor.out, &format!("TROUBLE  ids: {cause}"));
    let remedy = doctor.out.split_once("remedy: ").unwrap().1.lines().next().unwrap().to_owned();
    doctor.failed(1);
    db.sql().run(&format!("{remedy}; {UNLESS_PRESENT}"));
    db.await_status(21, Status::Succeeded);
    db.cli(&["doctor"]).ok();
}

fn the_check_of_ids_disturbs_no_valid_insert(db: &Db) {
    let id = db.enqueue(NewTask::named("echo", &1).key("k"));
    let upsert = format!(
        "INSERT INTO public.taskrow (id, exec_handler, task_key) VALUES ({id}, 'echo', 'k') \
         ON CONFLICT (id) DO UPDATE SET priority = 1"
    );
    db.connect().run(&format!("SET search_path = ''; {upsert}"));
    db.sql().run(&format!("{UNLESS_PRESENT}; {upsert}"));

    let mut producers = [db.connect(), db.connect()];
    for (index, producer) in producers.iter_mut().enumerate() {
        let insert = UNLESS_PRESENT.replace("'k'", &format!("'k{index}'"));
        producer.run(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {insert}"));
    }
    producers.iter_mut().for_each(|producer| producer.run("COMMIT"));
    assert_eq!(
        (db.count("1 = 1"), db.count("exec_handler = 'echo'"), db.task(id).priority),
        (3, 3, 1)
    );
}
