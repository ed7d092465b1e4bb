//! Random lives of a few tasks, played on a database and on a small model side by side.

use std::collections::BTreeMap;
use std::time::Duration;

use super::scratch::{Kind, Sql};
use super::{claim_due, on_each};
use crate::store::claim::Token;
use crate::store::finish::{OnLock, Stored, finish};
use crate::store::{Connection, complete, find, insert};
use crate::task::{NewTask, Outcome, Report, Retry, Status};

#[derive(Debug)]
struct Model {
    status: Status,
    retry_times: u32,
    max_attempts: u32,
    lost_in_a_row: u32,
    claim: Option<Token>,
    outcomes: Vec<Outcome>,
}

impl Model {
    fn end(&mut self, outcome: Outcome) {
        self.claim = None;
        let was_lost = std::mem::take(&mut self.lost_in_a_row);
        self.outcomes.push(outcome);
        if self.status != Status::Running {
            return;
        }
        self.retry_times += u32::from(outcome == Outcome::Failed);
        self.status = match outcome {
            Outcome::Succeeded => Status::Succeeded,
            Outcome::Failed if self.retry_times >= self.max_attempts => Status::Failed,
            Outcome::Lost if self.max_attempts == 1 || was_lost == 4 => Status::Failed,
            _ => Status::Pending,
        };
        if (outcome, self.status) == (Outcome::Lost, Status::Pending) {
            self.lost_in_a_row = was_lost + 1;
        }
    }
}

struct Game {
    conn: Connection,
    sql: Sql,
    tasks: BTreeMap<i64, Model>,
    /// Every claim ever made, so that stale ones are tried too.
    tokens: Vec<Token>,
    random: fastrand::Rng,
}

impl Game {
    fn step(&mut self) {
        let id = self.random.choice(self.tasks.keys()).copied();
        match (self.random.u8(..20), id) {
            (_, None) | (0, _) => self.insert(),
            (1..7, _) => self.claim(),
            (7..15, _) => self.finish(),
            (15, Some(id)) => self.change(id, Status::Cancelled, "'pending', 'running'"),
            (16..19, Some(id)) => {
                self.change(id, Status::Pending, "'succeeded', 'failed', 'cancelled'")
            }
            (_, Some(id)) => {
                self.sql.run(&format!("DELETE FROM taskrow WHERE id = {id}"));
                self.tasks.remove(&id);
            }
        }
    }

    fn insert(&mut self) {
        let max_attempts = self.random.u32(1..4);
        let task = NewTask::named("h", &1)
            .max_attempts(max_attempts)
            .run_at(std::time::UNIX_EPOCH + Duration::from_secs(1_000_000_000));
        let id = complete(insert::insert(&mut self.conn, &[task])).unwrap()[0].id;
        let model = Model {
            status: Status::Pending,
            retry_times: 0,
            max_attempts,
            lost_in_a_row: 0,
            claim: None,
            outcomes: Vec::new(),
        };
        assert!(self.tasks.insert(id, model).is_none());
    }

    fn claim(&mut self) {
        for claim in claim_due(&mut self.conn, 100).unwrap() {
            let model = self.tasks.get_mut(&claim.token.task).unwrap();
            assert_eq!(
                (model.status, model.claim, model.outcomes.len() + 1),
                (Status::Pending, None, claim.attempt as usize)
            );
            (model.status, model.claim) = (Status::Running, Some(claim.token));
            self.tokens.push(claim.token);
        }
        assert!(
            self.tasks
                .values()
                .all(|model| model.status != Status::Pending || model.claim.is_some())
        );
    }

    /// `Lost` is a crash: another runner ends the claim, and its owner may still try to later.
    fn finish(&mut self) {
        let mut ended = Vec::new();
        for _ in 0..self.random.u8(1..4) {
            let Some(&token) = self.random.choice(self.tokens.iter().rev().take(6)) else { return };
            let outcomes = [
                Outcome::Succeeded,
                Outcome::Failed,
                Outcome::Snoozed,
                Outcome::Lost,
                Outcome::Lost,
            ];
            let report = match self.random.choice(outcomes).unwrap() {
                Outcome::Succeeded => Report::succeeded(token.claim.to_string()),
                outcome => Report::unsuccessful(outcome, Retry::After(Duration::ZERO), "why"),
            };
            ended.retain(|(other, _)| *other != token);
            ended.push((token, Report { log: self.random.bool().then(|| "log".into()), ..report }));
        }
        let batch: Vec<_> = ended.iter().map(|(token, report)| (*token, report)).collect();
        let stored = self.conn.transaction(|conn| finish(conn, &batch, OnLock::Skip)).unwrap();
        for ((token, report), stored) in ended.iter().zip(stored) {
            let owned = self.tasks.get_mut(&token.task).filter(|model| model.claim == Some(*token));
            match stored {
                Stored::Succeeded | Stored::Otherwise(_) => assert!(owned.is_some()),
                _ => assert_eq!((stored, owned.is_some()), (Stored::Disowned, false)),
            }
            owned.into_iter().for_each(|model| model.end(report.outcome));
        }
    }

    fn change(&mut self, id: i64, to: Status, from: &str) {
        self.sql.run(&format!(
            "UPDATE taskrow SET status = '{to}' WHERE id = {id} AND status IN ({from})"
        ));
        let model = self.tasks.get_mut(&id).unwrap();
        if from.contains(model.status.as_str()) {
            model.status = to;
        }
    }

    fn compare(&mut self) {
        let Some((&id, model)) = self.random.choice(&self.tasks) else { return };
        let task = find::task(&mut self.conn, id).unwrap().unwrap();
        let attempts = find::attempts(&mut self.conn, id, u32::MAX).unwrap();
        let outcomes: Vec<_> = attempts.iter().map(|attempt| attempt.outcome).collect();
        assert_eq!(
            (task.status, task.retry_times, &outcomes),
            (model.status, model.retry_times, &model.outcomes)
        );
        assert!(
            attempts
                .iter()
                .all(|attempt| attempt.outcome != Outcome::Succeeded || attempt.result.is_some())
        );
    }
}

#[test]
fn the_table_follows_the_model() {
    on_each(&Kind::ALL, |db, conn| {
        let (tasks, tokens, random) = (BTreeMap::new(), Vec::new(), fastrand::Rng::new());
        let mut game = Game { conn, sql: db.connect(), tasks, tokens, random };
        for seed in 0..5 {
            println!("seed {seed}");
            game.random.seed(seed);
            for _ in 0..300 {
                game.step();
                game.compare();
            }
        }
    });
}
