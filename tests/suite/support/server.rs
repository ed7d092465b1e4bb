//! A database server of a test's own, which it may crash.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use tempfile::TempDir;

pub use super::port::free_port;
use super::scratch::Scratch;
use super::{Db, Kind, Process, Sql, wait_until};

pub struct Server {
    kind: Kind,
    pub port: u16,
    command: Command,
    process: Option<Process>,
    folder: TempDir,
}

/// A folder that the unprivileged user whom servers run as can enter.
pub fn open_folder() -> TempDir {
    tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap()
}

impl Server {
    pub fn start(kind: Kind, env: &[(&str, &str)], options: &[&str]) -> Self {
        Self::start_in(open_folder(), kind, env, options)
    }

    /// A PostgreSQL server that follows this one.
    pub fn replica(&self) -> Self {
        let folder = open_folder();
        let mut backup =
            Command::new(Path::new(&std::env::var("POSTGRES_BIN").unwrap()).join("pg_basebackup"));
        backup
            .args(["-R", "--checkpoint=fast", "--no-sync", "-d", &self.url(), "-D"])
            .arg(folder.path().join("data"));
        super::Output::of(&mut backup, "").ok();
        Self::start_in(folder, self.kind, &[], &[])
    }

    fn start_in(folder: TempDir, kind: Kind, env: &[(&str, &str)], options: &[&str]) -> Self {
        let port = free_port();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server"));
        command
            .arg(kind.name())
            .arg(folder.path())
            .arg(port.to_string())
            .args(options)
            .envs(env.iter().copied());
        let mut server = Self { kind, port, command, process: None, folder };
        server.restart();
        server
    }

    pub fn url(&self) -> String {
        let (scheme, user) = (self.kind.name(), self.kind.pick("", "postgres", "root"));
        format!("{scheme}://{user}@127.0.0.1:{}/{scheme}", self.port)
    }

    /// It goes with the server.
    pub fn database(&self) -> Db {
        Db::of(Scratch::on(self.kind, Some(self.url())).left_behind())
    }

    /// Without a checkpoint or a goodbye.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            // SIGKILL would leave PostgreSQL's other processes running.
            process.signal(self.kind.pick(Signal::SIGKILL, Signal::SIGQUIT, Signal::SIGKILL));
            process.exit();
        }
    }

    pub fn restart(&mut self) {
        self.process = Some(Process::logging_in(self.folder.path(), &mut self.command));
        wait_until("the server answers", || Sql::try_open(&self.url()).is_ok());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
