//! Cuts short the wait between two looks for new tasks when someone writes to the database.

use std::path::Path;
use std::time::Duration;

/// A commit shows some time after its write to the log, so looks follow at doubling pauses.
const FIRST_PAUSE: Duration = Duration::from_micros(250);
/// Writes during a shorter pause go unheard, or a busy database would be asked without rest.
const ATTENTIVE_PAUSE: Duration = Duration::from_millis(4);

pub(in crate::store) struct LogWatch {
    writes: Option<Writes>,
    pause: Duration,
}

impl LogWatch {
    /// The database must be open, or it has no write-ahead log.
    pub fn new(database: &Path) -> Self {
        let writes = database.canonicalize().and_then(|file| {
            let mut log = file.into_os_string();
            log.push("-wal");
            Writes::to(log.as_ref())
        });
        let writes = writes.inspect_err(|error| tracing::debug!(%error, "cannot watch the log"));
        Self { writes: writes.ok(), pause: Duration::MAX }
    }

    /// Waits until a look is worthwhile, and no longer than `limit`.
    pub fn pause(&mut self, limit: Duration) {
        let pause = self.pause.min(limit);
        self.pause = pause * 2;
        match &self.writes {
            Some(writes) if pause >= ATTENTIVE_PAUSE => {
                if writes.came_within(pause) {
                    self.pause = FIRST_PAUSE;
                    self.pause(limit);
                }
            }
            _ => std::thread::sleep(pause),
        }
    }
}

/// inotify opens no file. Closing one would release this process's locks on it.
#[cfg(target_os = "linux")]
struct Writes(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Writes {
    fn to(file: &Path) -> std::io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

        let events = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        add_watch(&events, file, WatchFlags::MODIFY)?;
        Ok(Self(events))
    }

    fn came_within(&self, limit: Duration) -> bool {
        use rustix::event::{PollFd, PollFlags, poll};

        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], limit.try_into().ok().as_ref()).ok();
        // The kernel merges events that are alike, so one read takes them all.
        rustix::io::read(&self.0, &mut [0; 512]).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
enum Writes {}

#[cfg(not(target_os = "linux"))]
impl Writes {
    fn to(_file: &Path) -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    fn came_within(&self, _limit: Duration) -> bool {
        match *self {}
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_by_another_connection_is_heard_once() {
    use crate::store::{Missing, Target, migrate, state};

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tasks.db");
    let target = Target::new(file.to_str().unwrap(), Missing::Create).unwrap();
    let mut conn = target.connect().unwrap();
    migrate::apply(&mut conn).unwrap();
    let writes = LogWatch::new(&file).writes.unwrap();
    state::newest_id(&mut conn).unwrap();
    assert!(!writes.came_within(Duration::ZERO));
    state::request_scan(&mut target.connect().unwrap()).unwrap();
    assert!(writes.came_within(Duration::ZERO));
    assert!(!writes.came_within(Duration::ZERO));
}
