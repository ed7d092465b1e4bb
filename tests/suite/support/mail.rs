//! A real SMTP server, and what other servers in Python need too.

use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use super::{Db, Output, Process, wait_until};

#[derive(Debug, Deserialize)]
pub struct Mail {
    pub to: Vec<String>,
    pub headers: Vec<String>,
    pub subject: String,
    pub body: String,
}

pub struct MailSink {
    pub port: u16,
    file: PathBuf,
    _process: Process,
}

impl Db {
    /// See `mail_sink.py`.
    pub fn mail_sink(&self, mode: &str) -> MailSink {
        let (process, port) = self.python_server(include_str!("mail_sink.py"), &[mode]);
        if !self.file("down").exists() {
            process.await_log("listening");
        }
        MailSink { port, file: self.file("mails.jsonl"), _process: process }
    }

    /// Starts a program that prints `port N ready`, in the Python that has Debian's packages.
    pub fn python_server(&self, program: &str, args: &[&str]) -> (Process, u16) {
        let mut python = Command::new("/usr/bin/python3");
        python.current_dir(self.folder()).args(["-W", "ignore", "-c", program]).args(args);
        let process = Process::start(&mut python, self);
        process.await_log(" ready");
        let port = process.log().split(' ').nth(1).unwrap().parse().unwrap();
        (process, port)
    }

    /// Writes `cert.pem` and `key.pem` for localhost.
    pub fn make_certificate(&self) {
        let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
                    -subj /CN=localhost -addext subjectAltName=DNS:localhost \
                    -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        Output::of(Command::new("openssl").current_dir(self.folder()).args(args.split(' ')), "")
            .ok();
    }
}

impl MailSink {
    /// An `[alerts]` table that more keys can follow.
    pub fn settings(&self) -> String {
        format!(
            "[alerts]\nemail = {{ smtp = 'smtp://127.0.0.1:{}', from = 'tasks@example.com', \
             to = ['Ops <ops@example.com>', 'closed@example.com'] }}\n",
            self.port
        )
    }

    pub fn mails(&self) -> Vec<Mail> {
        let text = std::fs::read_to_string(&self.file).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn await_mails(&self, count: usize) -> Vec<Mail> {
        wait_until(&format!("{count} mails have come"), || self.mails().len() >= count);
        self.mails()
    }
}
