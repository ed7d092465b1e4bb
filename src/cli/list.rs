use std::io::{BufWriter, Stdout, Write};
use std::time::{Duration, Instant};

use super::columns::COLUMNS;
use super::csv_cell::encode_cell;
use super::filters::FilterArgs;
use super::invocation::Invocation;
use super::output;
use super::progress::Progress;
use crate::client::Pages;
use crate::{Json, Status, Task};

const PAGE_ROWS: usize = 2000;
const HELD_FOR: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// How many tasks at most; 0 for all
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    /// One object a line, with the column names
    Json,
    Csv,
}

pub(super) async fn list(invocation: &Invocation, args: ListArgs) -> anyhow::Result<()> {
    let filter = args.filters.parse()?;
    let mut pages = Pages::new(&invocation.client().await?, &filter);
    let mut left = if args.limit == 0 { usize::MAX } else { args.limit };
    let mut printer = Printer::new(args.format)?;
    let bar = Progress::new("looking");
    while left > 0
        && let Some(page) = pages.next(left.min(PAGE_ROWS)).await?
    {
        left -= page.tasks.len();
        bar.aside(|| printer.print(&page.tasks))?;
        bar.set(pages.share_done());
    }
    drop(bar);
    printer.print_table()?;
    if printer.tasks == 0 && args.format == Format::Table {
        eprintln!("no tasks match");
    }
    Ok(())
}

struct Printer {
    format: Format,
    out: BufWriter<Stdout>,
    tasks: usize,
    /// Rows are held back, so that they line up with those of later pages.
    table: Vec<Vec<String>>,
    held_since: Instant,
}

impl Printer {
    fn new(format: Format) -> std::io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout());
        if format == Format::Csv {
            writeln!(out, "{}", COLUMNS.map(|(name, _)| name).join(","))?;
        }
        Ok(Self { format, out, tasks: 0, table: Vec::new(), held_since: Instant::now() })
    }

    fn print(&mut self, tasks: &[Task]) -> std::io::Result<()> {
        self.tasks += tasks.len();
        match self.format {
            Format::Table => self.table.extend(tasks.iter().map(table_row)),
            Format::Json => write_json(&mut self.out, tasks)?,
            Format::Csv => write_csv(&mut self.out, tasks)?,
        }
        if self.table.len() >= PAGE_ROWS || self.held_since.elapsed() > HELD_FOR {
            self.print_table()?;
        }
        self.out.flush()
    }

    fn print_table(&mut self) -> std::io::Result<()> {
        let headings =
            ["ID", "TYPE", "HANDLER", "STATUS", "RETRIES", "RUN AT", "PARAM", "RESULT OR ERROR"];
        if !self.table.is_empty() {
            writeln!(self.out, "{}", output::table(&headings, self.table.drain(..)))?;
            self.held_since = Instant::now();
        }
        self.out.flush()
    }
}

fn table_row(task: &Task) -> Vec<String> {
    let result = task.exec_result.as_ref().map(Json::as_str);
    let error = task.last_error.as_deref().filter(|_| task.status != Status::Succeeded);
    vec![
        task.id.to_string(),
        output::clipped(&task.task_type, 16),
        output::clipped(&task.exec_handler, 32),
        task.status.to_string(),
        task.retry_times.to_string(),
        output::local_time(task.run_at, "%F %T"),
        output::clipped(task.exec_param.as_str(), 32),
        output::clipped(result.or(error).unwrap_or_default(), 48),
    ]
}

fn write_json(out: &mut impl Write, tasks: &[Task]) -> std::io::Result<()> {
    tasks.iter().try_for_each(|task| writeln!(out, "{}", output::json(task)?))
}

fn write_csv(out: &mut impl Write, tasks: &[Task]) -> std::io::Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    for task in tasks {
        csv.write_record(COLUMNS.map(|(name, cell)| {
            cell(task).map(|text| encode_cell(name, &text)).unwrap_or_default()
        }))?;
    }
    out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
