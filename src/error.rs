use std::time::Duration;

use diesel::result::{DatabaseErrorKind, Error as DieselError};

/// The result of a taskrow call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a taskrow call failed. A handler's own failure is a [`Failure`](crate::Failure) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings, the database URL or the set of handlers cannot be used.
    #[error("{0}")]
    Settings(String),
    /// A value breaks a rule of the table. Nothing was written.
    #[error("{0}")]
    Refused(String),
    /// There is no task with this id.
    #[error("there is no task {0}")]
    NotFound(i64),
    /// The task's state does not allow the change.
    #[error("{0}")]
    Conflict(String),
    /// The tables are missing, or belong to another release.
    #[error("{0}")]
    Schema(String),
    /// No connection could be opened.
    #[error("cannot connect to {database}: {cause}")]
    Connect {
        /// The database's URL, without its password.
        database: String,
        /// What the driver reported.
        cause: String,
    },
    /// The database did not answer in time. A write may or may not have been committed.
    #[error("the database did not answer within {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// The database reported an error.
    #[error("database error: {0}")]
    Database(DieselError),
    /// The operating system reported an error.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<DieselError> for Error {
    fn from(error: DieselError) -> Self {
        let DieselError::DatabaseError(kind, info) = &error else { return Self::Database(error) };
        let is_data_exception = has_sqlstate(&error, "22") || has_sqlstate(&error, "54");
        let is_refusal = matches!(kind, DatabaseErrorKind::CheckViolation)
            || is_data_exception
            // diesel has no kind for SQLite's triggers or MariaDB's checks.
            || ["CHECK constraint", "CONSTRAINT `taskrow_"]
                .iter()
                .any(|sign| info.message().contains(sign));
        if !is_refusal {
            return Self::Database(error);
        }
        // A failing row is the caller's own data, in full.
        let detail = info.details().filter(|detail| !detail.starts_with("Failing row"));
        let detail = detail.map(|detail| format!(" ({detail})")).unwrap_or_default();
        Self::Refused(format!("the database refused a value: {}{detail}", info.message()))
    }
}

impl Error {
    pub(crate) fn without_feature(feature: &str) -> Self {
        Self::Settings(format!("this program was built without taskrow's `{feature}` feature"))
    }

    /// Whether the database gave up on a transaction to end a deadlock, so that it can be repeated.
    pub(crate) fn is_deadlock(&self) -> bool {
        matches!(self, Self::Database(error) if has_sqlstate(error, "40"))
    }

    /// Whether a grant is missing. MySQL's SQLSTATE for that is also the one for wrong syntax.
    pub(crate) fn is_denied(&self) -> bool {
        matches!(self, Self::Database(error)
            if has_sqlstate(error, "42501") || error.to_string().contains("command denied"))
    }

    /// Whether the server gave up on one statement's wait for a lock. MySQL has no SQLSTATE for that.
    pub(crate) fn is_lock_timeout(&self) -> bool {
        matches!(self, Self::Database(error)
            if has_sqlstate(error, "55P03") || error.to_string().starts_with("Lock wait timeout"))
    }

    pub(crate) fn is_unique_violation(&self) -> bool {
        matches!(
            self,
            Self::Database(DieselError::DatabaseError(DatabaseErrorKind::UniqueViolation, _))
        )
    }
}

/// Two characters name a class of states, and five a single one.
fn has_sqlstate(error: &DieselError, prefix: &str) -> bool {
    matches!(error, DieselError::DatabaseError(_, info)
        if info.sqlstate().is_some_and(|state| state.to_string().starts_with(prefix)))
}
