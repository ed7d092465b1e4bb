//! Real processes: runners to kill and freeze, and the stock binary's commands.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Db, program, wait_until};

/// A child that is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Db {
    /// Starts a runner that has the test handlers and the shop, and waits until it is up.
    pub fn runner(&self, settings: &str) -> Process {
        self.runner_at(&self.process_url(), settings)
    }

    /// The same, by another way to the database.
    pub fn runner_at(&self, url: &str, settings: &str) -> Process {
        let runner = Process::start(&mut self.program(url, settings, &["run"]), self);
        runner.await_log("runner started");
        runner
    }

    /// Runs everything that is due, and returns the log.
    #[track_caller]
    pub fn run_once(&self, settings: &str) -> String {
        let mut runner = self.spawn(settings, &["run", "--once"]);
        assert_eq!(runner.exit().code(), Some(0), "{}", runner.log());
        runner.log()
    }

    pub fn spawn(&self, settings: &str, args: &[&str]) -> Process {
        Process::start(&mut self.program(&self.process_url(), settings, args), self)
    }

    /// The test program's command, for a test that must change it first.
    pub fn program(&self, url: &str, settings: &str, args: &[&str]) -> Command {
        let file = self.file(&format!("{:x}.toml", fastrand::u64(..)));
        std::fs::write(&file, settings).unwrap();
        let mut command = self.command(std::env::current_exe().unwrap());
        command
            .env(program::LEDGER, self.file("ledger"))
            .args(["--database", url, "--config"])
            .arg(file)
            .args(args);
        command
    }

    /// Runs a command of the stock binary on this database.
    pub fn cli(&self, args: &[&str]) -> Output {
        self.client();
        Output::of(self.stock().args(args).args(["--database", &self.process_url()]), "")
    }

    /// The test program's `run` as the last arguments of another program.
    pub fn runner_under(&self, wrapper: &[&str], settings: &str) -> Process {
        // Without verified TLS, which a wrapper that shifts the clock would fail.
        let runner = self.program(&self.url, settings, &["run"]);
        let mut command = self.command(wrapper[0].into());
        command.args(&wrapper[1..]).arg(runner.get_program()).args(runner.get_args());
        let runner = Process::start(command.env(program::LEDGER, self.file("ledger")), self);
        runner.await_log("runner started");
        runner
    }

    /// The stock binary, in the test's folder, with no database named.
    pub fn stock(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_taskrow").into())
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env("TZ", "Asia/Kolkata").env("RUST_BACKTRACE", "0");
        command.env("NO_PROXY", "127.0.0.1,localhost");
        for name in ["DATABASE_URL", "TASKROW_DATABASE_URL", "TASKROW_CONFIG", "TASKROW_LOG_FORMAT"]
        {
            command.env_remove(name);
        }
        command
    }
}

impl Process {
    pub fn start(command: &mut Command, db: &Db) -> Self {
        Self::logging_in(db.folder(), command)
    }

    pub fn logging_in(folder: &Path, command: &mut Command) -> Self {
        let log = folder.join(format!("{:x}.log", fastrand::u64(..)));
        let file = File::create(&log).unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// A number from the process's status in `/proc`, such as `VmHWM`.
    pub fn status(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let value = status
            .split(&format!("{field}:"))
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next());
        value.unwrap().parse().unwrap()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        wait_until("the process exits", || self.has_exited());
        self.child.wait().unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(std::fs::read(&self.log).unwrap_or_default())
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        wait_until(&format!("the log has {part:?}"), || self.log().contains(part));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            eprintln!("--- the log of process {}\n{:.1500}", self.id(), self.log());
        }
    }
}

impl Output {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        // A command may refuse its input without reading all of it.
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// What a command that must succeed printed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out.trim_end().to_owned()
    }

    /// What a command that must fail with this code said.
    #[track_caller]
    pub fn failed(self, code: i32) -> String {
        assert_eq!(self.code, code, "{self:?}");
        self.err
    }
}
