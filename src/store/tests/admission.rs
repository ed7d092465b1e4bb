//! What a single pass of the gatekeeper gets done.

use super::scratch::Kind;
use super::{add, claim_due, on_each, task};
use crate::store::finish::{OnLock, finish};
use crate::store::gate::{self, Hints};
use crate::store::{Connection, Missing, Target, complete, insert};
use crate::task::Report;
use crate::{Error, Result};

fn due_ids(conn: &mut Connection) -> Vec<i64> {
    claim_due(conn, 5000).unwrap().iter().map(|claim| claim.token.task).collect()
}

#[test]
fn the_first_pass_reaches_a_task_behind_a_flood() {
    on_each(&Kind::ALL, |_, mut conn| {
        let flood = (0..4000).map(|n| task().serial_key((n % 2000).to_string()));
        let tasks: Vec<_> = flood.chain([task().serial_key("behind")]).collect();
        let last = complete(insert::insert(&mut conn, &tasks)).unwrap().pop().unwrap().id;
        let hints = Hints { has_rows: true, ..Hints::default() };
        assert!(gate::pass(&mut conn, hints).unwrap().unwrap().next.has_rows);
        assert!(due_ids(&mut conn).contains(&last));
    });
}

#[test]
fn a_dependant_that_is_added_while_its_parent_finishes_is_left_to_a_later_pass() {
    on_each(&[Kind::Postgres, Kind::Mysql], |db, mut conn| {
        let mut other = Target::new(&db.url, Missing::Refuse).unwrap().connect().unwrap();
        let parent = add(&mut conn, [task()]).unwrap();
        let token = claim_due(&mut conn, 1).unwrap()[0].token;
        let hints = Hints { parents: [token.task].into(), ..Hints::default() };
        let dependant = conn.transaction(|conn| {
            finish(conn, &[(token, &Report::succeeded("1".into()))], OnLock::Skip)?;
            assert!(gate::pass_early(conn, hints.clone())?.is_none());
            add(&mut other, [task().after(parent)])
        });
        assert!(due_ids(&mut conn).is_empty());
        gate::pass(&mut conn, hints).unwrap();
        assert_eq!(due_ids(&mut conn), dependant.unwrap());
    });
}

#[test]
fn successors_are_admitted_and_claimed_with_a_finish_or_not_at_all() {
    on_each(&Kind::ALL, |_, mut conn| {
        let mut ids = add(&mut conn, vec![task().serial_key("k"); 2]).unwrap();
        let head = ids.remove(0);
        ids.extend(add(&mut conn, [task().after([head])]).unwrap());
        let token = claim_due(&mut conn, 10).unwrap()[0].token;
        let mut turn = |ending: Result<()>| {
            conn.transaction(|conn| {
                finish(conn, &[(token, &Report::succeeded("1".into()))], OnLock::Skip)?;
                let (parents, keys) = ([head].into(), ["k".into()].into());
                gate::pass_early(conn, Hints { parents, keys, ..Hints::default() })?;
                assert_eq!(due_ids(conn), ids);
                ending
            })
        };
        assert!(turn(Err(Error::Refused("rolled back".into()))).is_err());
        turn(Ok(())).unwrap();
        assert!(due_ids(&mut conn).is_empty());
    });
}
