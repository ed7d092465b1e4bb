//! What the tests are written with.

mod db;
mod fill;
pub mod mail;
mod port;
mod process;
pub mod program;
pub mod proxy;
pub mod redis;
#[cfg(feature = "rocketmq")]
pub mod rocketmq;
mod scratch;
pub mod server;
pub mod service;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use db::Db;
pub use process::{Output, Process};
pub(crate) use scratch::on_link;
pub use scratch::{Kind, Sql};

/// Generous, because CI is slow. No test passes by reaching it.
const PATIENCE: Duration = Duration::from_mins(1);

pub struct Case {
    pub name: &'static str,
    pub kinds: &'static [Kind],
    pub can_run: fn(Kind) -> bool,
    pub runs_alone: bool,
    pub run: fn(&Db),
}

inventory::collect!(Case);

/// Runs each of the functions on an empty database of every kind. `on [Postgres, Mysql]:` narrows
/// the kinds, and `if has_tools:` names a precondition. `alone:` is for tests that fill a small
/// machine, and would starve their neighbours past [`PATIENCE`].
///
/// The functions stay outside the macro, where rustfmt reaches them; one that is not listed is
/// dead code, which CI refuses.
macro_rules! cases {
    (@ [$($kind:ident),+], $needs:path, $runs_alone:literal: $($name:ident),+ $(,)?) => {
        const _: () = {
            const KINDS: &[$crate::support::Kind] = &[$($crate::support::Kind::$kind),+];
            $(inventory::submit!($crate::support::Case {
                name: concat!(module_path!(), "::", stringify!($name)),
                kinds: KINDS,
                can_run: $needs,
                runs_alone: $runs_alone,
                run: $name,
            });)+
        };
    };
    (alone: $($names:tt)+) => { cases!(@ [Sqlite, Postgres, Mysql], $crate::support::always, true: $($names)+); };
    (alone if $needs:path: $($names:tt)+) => { cases!(@ [Sqlite, Postgres, Mysql], $needs, true: $($names)+); };
    (on [$($kind:ident),+] if $needs:path: $($names:tt)+) => { cases!(@ [$($kind),+], $needs, false: $($names)+); };
    (on [$($kind:ident),+]: $($names:tt)+) => { cases!(on [$($kind),+] if $crate::support::always: $($names)+); };
    (if $needs:path: $($names:tt)+) => { cases!(on [Sqlite, Postgres, Mysql] if $needs: $($names)+); };
    ($($names:tt)+) => { cases!(on [Sqlite, Postgres, Mysql]: $($names)+); };
}

pub fn always(_: Kind) -> bool {
    true
}

/// Whether `scripts/test` has provided the programs that some tests drive.
pub fn has_tools(_: Kind) -> bool {
    std::env::var_os("TASKROW_TEST_TOOLS").is_some()
}

pub fn wait<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text:.4000}");
}
