//! `command` handlers: a task is a run of a program.

#[cfg(unix)]
mod group;

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::output::Capture;
use super::{Call, Context, Failure, HandlerResult};
use crate::Result;
use crate::config::{CommandLine, HandlerSettings, MaybeUnset, Secrets, Settings, Truncation};
use crate::task::MAX_TEXT_BYTES;

/// All that a program inherits. Windows starts few programs without `SystemRoot`.
const BASICS: [&str; 5] = ["PATH", "HOME", "LANG", "TZ", "SystemRoot"];
/// `EX_DATAERR` in sysexits.h.
const BAD_DATA: i32 = 65;
/// How long a program's helpers, such as a `tee`, may go on writing after it has exited.
const LINGER: Duration = Duration::from_secs(1);
const LAST_WORDS_BYTES: usize = 2000;

struct Program {
    line: CommandLine,
    base_directory: PathBuf,
    environment: BTreeMap<OsString, OsString>,
    secrets: Secrets,
}

pub(super) fn call(
    line: &MaybeUnset<CommandLine>,
    table: &HandlerSettings,
    settings: &Settings,
) -> Result<Call> {
    let MaybeUnset::Set(line) = line else { return Ok(super::incomplete::build_call()) };
    let basics = BASICS.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    let own = table.env.iter().flat_map(|env| &env.0);
    let program = Arc::new(Program {
        line: line.clone(),
        base_directory: std::path::absolute(settings.base_directory.join("."))?,
        environment: basics.chain(own.map(|(name, value)| (name.into(), value.into()))).collect(),
        secrets: settings.secrets.clone(),
    });
    // Not an error: the other handlers must run, and this one may be meant for another host.
    if let Err(why) = program.locate() {
        tracing::warn!("a command handler's tasks will fail here: {why}");
    }
    Ok(Call::Async(Arc::new(move |param, task| program.clone().run(param, task).boxed())))
}

impl Program {
    async fn run(self: Arc<Self>, param: String, task: Context) -> HandlerResult<String> {
        let mut command = self.command(&task)?;
        command.env("TASKROW_IDEMPOTENCY_KEY", task.idempotency_key(&param));
        let cannot_start = |error| self.failure(format_args!("cannot be started: {error}"));
        #[cfg(unix)]
        let (mut child, _group) = group::spawn(&mut command).map_err(cannot_start)?;
        #[cfg(not(unix))]
        let mut child = command.kill_on_drop(true).spawn().map_err(cannot_start)?;

        let (mut output, mut log) = (Capture::for_result(), Log::new(&task, &self.secrets));
        let status = converse(&mut child, &param, &mut output, &mut log).await?;
        if status.success() {
            return Ok(output.to_json(&self.secrets));
        }
        let ending = match status.code() {
            Some(code) => format!("exited with code {code}"),
            None => format!("was ended by {status}"),
        };
        let failure = self.failure(format_args!("{ending}{}", log.last_words(&output)));
        Err(if status.code() == Some(BAD_DATA) { Failure::permanent(failure) } else { failure })
    }

    fn command(&self, task: &Context) -> HandlerResult<Command> {
        let mut command = Command::new(self.locate()?);
        command
            .args(&self.line.args)
            .current_dir(&self.base_directory)
            .env_clear()
            .envs(&self.environment);
        command.env("TASKROW_ID", task.id().to_string());
        command.env("TASKROW_ATTEMPT", task.attempt().to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    /// Given a bare name and an environment of its own, `Command` would fork the whole runner.
    fn locate(&self) -> HandlerResult<PathBuf> {
        let path = self.environment.get(&OsString::from("PATH"));
        which::which_in(&self.line.program, path, &self.base_directory).map_err(|_| {
            self.failure(match self.line.program.contains(std::path::is_separator) {
                true => format!(
                    "is not an executable file, seen from {}",
                    self.base_directory.display()
                ),
                false => "is not on PATH; begin with ./ for a file beside the settings".into(),
            })
        })
    }

    fn failure(&self, what: impl std::fmt::Display) -> Failure {
        Failure::new(self.secrets.mask(&format!("{} {what}", self.line.program)))
    }
}

/// Feeds and reads a program at once, so that neither side waits on a full pipe.
async fn converse(
    child: &mut Child,
    input: &str,
    output: &mut Capture,
    log: &mut Log<'_>,
) -> std::io::Result<ExitStatus> {
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else { unreachable!("all piped") };
    // A program need not read its parameter.
    let feeding = async move { stdin.write_all(input.as_bytes()).await.or(Ok(())) };
    let (output, log) = (drain(stdout, |chunk| output.push(chunk)), drain(stderr, |c| log.push(c)));
    let mut talking = std::pin::pin!(async { tokio::try_join!(feeding, output, log) });
    tokio::select! {
        talked = &mut talking => talked.and(child.wait().await),
        status = child.wait() => match tokio::time::timeout(LINGER, talking).await {
            Ok(Err(error)) => Err(error),
            _ => status,
        },
    }
}

async fn drain(
    mut pipe: impl AsyncRead + Unpin,
    mut keep: impl FnMut(&[u8]),
) -> std::io::Result<()> {
    let mut chunk = Vec::with_capacity(16 << 10);
    while pipe.read_buf(&mut chunk).await? > 0 {
        keep(&chunk);
        chunk.clear();
    }
    Ok(())
}

/// Standard error. It becomes the attempt's log when dropped, and so also after a timeout.
struct Log<'a> {
    task: &'a Context,
    secrets: &'a Secrets,
    // Both hold more than is shown, so that a cut cannot leave half of a secret unmasked.
    head: Capture,
    tail: VecDeque<u8>,
    is_tail_truncated: bool,
}

impl<'a> Log<'a> {
    fn new(task: &'a Context, secrets: &'a Secrets) -> Self {
        let head = Capture::new(2 * MAX_TEXT_BYTES + secrets.max_encoded_len());
        Self { task, secrets, head, tail: VecDeque::new(), is_tail_truncated: false }
    }

    fn push(&mut self, chunk: &[u8]) {
        self.head.push(chunk);
        self.tail.extend(chunk);
        let tail_limit = 4 * LAST_WORDS_BYTES + self.secrets.max_encoded_len();
        let excess_bytes = self.tail.len().saturating_sub(tail_limit);
        self.tail.drain(..excess_bytes);
        self.is_tail_truncated |= excess_bytes > 0;
    }

    /// A colon and the end of the log, where a traceback has its cause. Without a log, of the output.
    fn last_words(&mut self, output: &Capture) -> String {
        let log = String::from_utf8_lossy(self.tail.make_contiguous());
        let truncation = Truncation { at_start: self.is_tail_truncated, at_end: false };
        let text = match log.trim().is_empty() {
            true => output.mask_text(self.secrets),
            false => self.secrets.mask_fragment(&log, truncation),
        };
        let text = text.trim();
        match text.ceil_char_boundary(text.len().saturating_sub(LAST_WORDS_BYTES)) {
            _ if text.is_empty() => String::new(),
            0 => format!(": {text}"),
            start => format!(": …{}", &text[start..]),
        }
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        let text = self.head.mask_text(self.secrets);
        if !text.trim().is_empty() {
            self.task.log(text.trim_end());
        }
    }
}
