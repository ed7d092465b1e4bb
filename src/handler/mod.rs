//! Handlers: the functions that do a task's work, and what they are given.

mod command;
mod context;
mod failure;
#[cfg(feature = "http")]
pub(crate) mod http;
mod idempotency;
mod incomplete;
mod output;
mod registry;
mod tally;
mod transaction;

use std::panic::Location;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use context::Context;
pub(crate) use context::{Live, Services, States, Stop};
pub use failure::{Failure, HandlerResult};
pub use registry::Registration;
pub(crate) use registry::{Entry, Registry, linked};
pub use transaction::Transaction;

use crate::config::{HandlerSettings, Settings};
use crate::task::Param;

/// A function and the name that rows call it by.
///
/// [`register!`](crate::register!) makes one for every runner in the program. Make one yourself to
/// give a closure to a single [`Runner`](crate::Runner).
#[derive(Clone)]
pub struct Handler {
    pub(crate) name: String,
    /// Where it was defined, for the error about a duplicate name.
    pub(crate) origin: String,
    pub(crate) call: Call,
}

type AsyncFunction =
    Arc<dyn Fn(String, Context) -> BoxFuture<'static, HandlerResult<String>> + Send + Sync>;

/// Takes the parameter and returns the result, both as JSON text.
#[derive(Clone)]
pub(crate) enum Call {
    Async(AsyncFunction),
    /// Its work happens in another system, and continues even if the future is dropped.
    Remote(AsyncFunction),
    Blocking(Arc<dyn Fn(String, Context) -> HandlerResult<String> + Send + Sync>),
}

impl Handler {
    /// An async handler. It is stopped by being dropped.
    #[track_caller]
    pub fn new<P, F, Fut>(function: F) -> Self
    where
        P: Param<Output: Serialize> + DeserializeOwned,
        F: Fn(P, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = HandlerResult<P::Output>> + Send + 'static,
    {
        let call = move |json: String, task| {
            let called = parse(&json).map(|param| function(param, task));
            async move { to_json(&called?.await?) }.boxed()
        };
        Self::defined_here(P::HANDLER, Call::Async(Arc::new(call)))
    }

    /// A handler that blocks, and so gets a thread of its own. It cannot be stopped from outside:
    /// a long one should watch [`Context::is_stopped`].
    #[track_caller]
    pub fn blocking<P, F>(function: F) -> Self
    where
        P: Param<Output: Serialize> + DeserializeOwned,
        F: Fn(P, Context) -> HandlerResult<P::Output> + Send + Sync + 'static,
    {
        let call = move |json: String, task| to_json(&function(parse(&json)?, task)?);
        Self::defined_here(P::HANDLER, Call::Blocking(Arc::new(call)))
    }

    /// The handler that a `[handlers.NAME]` table defines, if it does.
    fn configured(
        name: &str,
        table: &HandlerSettings,
        settings: &Settings,
    ) -> crate::Result<Option<Self>> {
        let call = match (&table.http, &table.command) {
            #[cfg(feature = "http")]
            (Some(url), _) => http::call(url, table, settings),
            #[cfg(not(feature = "http"))]
            (Some(_), _) => Err(crate::Error::without_feature("http")),
            (None, Some(line)) => command::call(line, table, settings),
            (None, None) => return Ok(None),
        };
        let call =
            call.map_err(|error| crate::Error::Settings(format!("[handlers.{name:?}]: {error}")))?;
        Ok(Some(Self { name: name.into(), origin: "the settings".into(), call }))
    }

    #[track_caller]
    fn defined_here(name: &str, call: Call) -> Self {
        let place = Location::caller();
        Self { name: name.into(), origin: format!("{}:{}", place.file(), place.line()), call }
    }
}

impl std::fmt::Debug for Handler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Handler({} at {})", self.name, self.origin)
    }
}

/// A parameter that does not fit never will, so that fails for good.
fn parse<P: DeserializeOwned>(json: &str) -> HandlerResult<P> {
    serde_json::from_str(json).map_err(|error| {
        // Keeping track of the path costs time, so it is done only now.
        let tracked =
            serde_path_to_error::deserialize::<_, P>(&mut serde_json::Deserializer::from_str(json));
        let why = tracked.err().map_or_else(|| error.to_string(), |error| error.to_string());
        Failure::permanent(format!("exec_param does not fit the handler: {why}"))
    })
}

/// The work is done by now, and must not be repeated for the sake of its result.
fn to_json(output: &impl Serialize) -> HandlerResult<String> {
    serde_json::to_string(output)
        .map_err(|error| Failure::permanent(format!("the handler's result is not JSON: {error}")))
}
