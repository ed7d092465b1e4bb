//! `import`. The file is checked and spooled first, so that the transaction never waits for input.

mod csv_header;
mod csv_records;
mod csv_rows;
mod input;
mod objects;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::Context;
use chrono::{DateTime, Utc};

use super::invocation::Invocation;
use super::output;
use super::progress::Progress;
use crate::store::{Connection, complete, insert};
use crate::task::{Columns, RerunCheck, When};
use crate::{Error, NewTask, Result};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// JSON or CSV with the table's column names, or - for standard input
    file: PathBuf,
    /// Also add copies of exported tasks that are succeeded, cancelled or running; the copies run
    #[arg(long)]
    rerun: bool,
}

/// The objects of a file, on disk, in the order in which they are to be added.
struct Spool {
    file: File,
    rows: Vec<Row>,
    finished: usize,
    /// The first `run_at` without a UTC offset, with its line number.
    first_local_time: Option<(u64, DateTime<Utc>)>,
}

struct Row {
    line: u64,
    /// The id that it has in the file.
    id: Option<i64>,
    offset: u64,
    bytes: usize,
}

/// Tasks that are added by one call.
#[derive(Default)]
struct Batch<'a> {
    rows: Vec<&'a Row>,
    tasks: Vec<NewTask>,
    bytes: usize,
}

pub(super) async fn import(invocation: &Invocation, args: ImportArgs) -> anyhow::Result<()> {
    let client = invocation.client().await?;
    let cannot_read = || format!("cannot read {}", args.file.display());
    let spool = match args.file.to_str() {
        Some("-") => Spool::read(std::io::stdin(), args.rerun, || None),
        _ => {
            let file = File::open(&args.file).with_context(cannot_read)?;
            let length = file.metadata()?.len();
            // A pipe has no position.
            let get_progress = || Some((&file).stream_position().ok()? as f64 / length as f64);
            Spool::read(&file, args.rerun, get_progress)
        }
    };
    let spool = match spool {
        Err(Error::Io(error)) => Err(error).with_context(cannot_read)?,
        spool => spool.context("nothing was imported")?,
    };
    let (rows, finished) = (spool.rows.len(), spool.finished);
    let first_local_time = spool.first_local_time;
    let added = match client.store.run(move |conn| spool.add_all(conn)).await {
        Err(error @ Error::Refused(_)) => Err(error).context("nothing was imported")?,
        added => added?,
    };
    if added < rows {
        eprintln!("skipped {} whose task_key or request_id is taken", rows - added);
    }
    if finished > 0 && added > 0 {
        eprintln!(
            "{finished} of the file's tasks had finished; their copies are pending, and will run"
        );
    }
    if let Some((line, time)) = first_local_time {
        let time = output::local_time(Some(time), "%F %T%:z");
        eprintln!(
            "note: each run_at without a UTC offset was read as local time; line {line} is {time}"
        );
    }
    Ok(writeln!(std::io::stdout(), "{added}")?)
}

impl Spool {
    fn read(input: impl Read, rerun: bool, get_progress: impl Fn() -> Option<f64>) -> Result<Self> {
        let file = tempfile::tempfile()?;
        let (mut rows, mut offset, mut finished) = (Vec::new(), 0, 0);
        let (mut out, bar) = (BufWriter::new(&file), Progress::new("reading"));
        let (mut rerun_check, mut first_local_time) = (RerunCheck::default(), None);
        input::for_each_task(input, |line, object| {
            let add_line = |error| at(line, error);
            let columns = Columns::parse(object).map_err(add_line)?;
            let task = columns.to_task().map_err(add_line)?;
            let (id, status) = (columns.id()?, columns.status()?);
            if let When::At(time) = task.when
                && columns.has_local_run_at()
            {
                first_local_time.get_or_insert((line, time));
            }
            rerun_check.record_status(line, status);
            finished += usize::from(status.is_finished());
            rows.push(Row { line, id, offset, bytes: object.len() });
            offset += object.len() as u64;
            if rows.len() % BATCH_ROWS == 0
                && let Some(progress) = get_progress()
            {
                bar.set(progress);
            }
            Ok(out.write_all(object.as_bytes())?)
        })?;
        if !rerun {
            rerun_check.reject_reruns("--rerun", |line| format!("line {line}"))?;
        }
        out.flush()?;
        drop(out);
        // `list` writes the newest first, but `serial_key` and `after_ids` go by the order of ids.
        if rows.iter().all(|row| row.id.is_some()) {
            rows.sort_by_key(|row| row.id);
        }
        Ok(Self { file, rows, finished, first_local_time })
    }

    /// Returns how many were added.
    fn add_all(&self, conn: &mut Connection) -> Result<usize> {
        let mut batch = Batch::default();
        match conn.transaction(|conn| self.add_in_batches(conn, &mut batch)) {
            Err(Error::Refused(why)) => {
                Err(batch.find_refused(conn).unwrap_or(Error::Refused(why)))
            }
            added => added,
        }
    }

    /// After an error, `batch` holds the tasks that the database may have refused.
    fn add_in_batches<'a>(&'a self, conn: &mut Connection, batch: &mut Batch<'a>) -> Result<usize> {
        let bar = Progress::new("importing");
        // By id in the file: the id in the table, once it has one.
        let mut new_ids: HashMap<i64, Option<i64>> = HashMap::new();
        let mut added = 0;
        for (position, row) in self.rows.iter().enumerate() {
            let mut task = self.task(row)?;
            let needs_batch = task.after_ids.iter().any(|id| new_ids.get(id) == Some(&None));
            if needs_batch || batch.rows.len() == BATCH_ROWS || batch.bytes >= BATCH_BYTES {
                added += batch.add(conn, &mut new_ids)?;
                bar.set(position as f64 / self.rows.len() as f64);
            }
            if let Some(id) = row.id {
                for parent in &mut task.after_ids {
                    let new = new_ids.get(parent).copied().flatten();
                    *parent = new.ok_or_else(|| at(row.line, unknown_parent(*parent)))?;
                }
                if new_ids.insert(id, None).is_some() {
                    return Err(at(row.line, format!("the file has id {id} twice")));
                }
            }
            batch.bytes += row.bytes;
            batch.rows.push(row);
            batch.tasks.push(task);
        }
        Ok(added + batch.add(conn, &mut new_ids)?)
    }

    fn task(&self, row: &Row) -> Result<NewTask> {
        let mut object = vec![0; row.bytes];
        (&self.file).seek(SeekFrom::Start(row.offset))?;
        (&self.file).read_exact(&mut object)?;
        Columns::parse(&String::from_utf8_lossy(&object))?.to_task()
    }
}

impl Batch<'_> {
    fn add(
        &mut self,
        conn: &mut Connection,
        new_ids: &mut HashMap<i64, Option<i64>>,
    ) -> Result<usize> {
        let enqueued = complete(insert::insert(conn, &self.tasks))?;
        let rows = std::mem::take(self).rows.into_iter().zip(&enqueued);
        new_ids.extend(rows.filter_map(|(row, task)| Some((row.id?, Some(task.id)))));
        Ok(enqueued.iter().filter(|task| task.added).count())
    }

    /// The database does not say which row it refused, so each is tried alone and rolled back.
    fn find_refused(&self, conn: &mut Connection) -> Option<Error> {
        for (row, task) in self.rows.iter().zip(self.tasks.chunks(1)) {
            if conn.is_broken() {
                break;
            }
            let roll_back = Err::<(), _>(Error::Conflict("only a trial".into()));
            let tried =
                conn.transaction(|conn| complete(insert::insert(conn, task)).and(roll_back));
            if let Err(Error::Refused(why)) = tried {
                return Some(at(row.line, why));
            }
        }
        None
    }
}

fn unknown_parent(id: i64) -> String {
    format!(
        "after_ids has {id}, which is no earlier task of this file; \
         to mean this table's task {id}, remove the line's own \"id\""
    )
}

fn at(line: u64, why: impl std::fmt::Display) -> Error {
    Error::Refused(format!("line {line}: {why}"))
}
