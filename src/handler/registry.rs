//! The handlers that a runner has: those linked into the program, those given to it, and those
//! in its settings.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::{Call, Handler};
use crate::config::{Policy, Settings};
use crate::task::{is_handler_name, nearest};
use crate::{Error, Result};

/// Gives a handler to every runner in the program, under its parameter's
/// [`HANDLER`](crate::Param::HANDLER) name. There is no central list to add it to.
///
/// ```
/// use taskrow::{Context, HandlerResult, Param};
/// # #[derive(serde::Deserialize)] struct Ping;
/// # impl Param for Ping { const HANDLER: &str = "ping"; type Output = (); }
/// # #[derive(serde::Deserialize)] struct Resize;
/// # impl Param for Resize { const HANDLER: &str = "resize"; type Output = (); }
///
/// async fn ping(_: Ping, _: Context) -> HandlerResult<()> {
///     Ok(())
/// }
/// taskrow::register!(ping);
///
/// fn resize(_: Resize, _: Context) -> HandlerResult<()> {
///     Ok(())
/// }
/// taskrow::register!(blocking resize);
/// ```
///
/// Rust does not link a crate that no file names. If your handlers are in a crate of their own,
/// write `use my_handlers as _;` in the binary.
#[macro_export]
macro_rules! register {
    (blocking $function:path) => {
        $crate::__private::submit!($crate::__private::Registration(|| $crate::Handler::blocking(
            $function
        )));
    };
    ($function:path) => {
        $crate::__private::submit!($crate::__private::Registration(|| $crate::Handler::new(
            $function
        )));
    };
}

#[doc(hidden)]
pub struct Registration(pub fn() -> Handler);

inventory::collect!(Registration);

pub(crate) fn linked() -> impl Iterator<Item = Handler> {
    inventory::iter::<Registration>().map(|registration| registration.0())
}

/// A name that rows can use.
pub(crate) struct Entry {
    pub name: Arc<str>,
    /// The names that it is an alias of, from its own `alias` to the handler itself.
    pub alias_targets: Vec<String>,
    pub call: Call,
    pub policy: Policy,
    pub tally: super::tally::Tally,
}

impl Entry {
    /// A pause covers a handler's aliases, as its limits do.
    pub fn is_paused(&self, paused_names: &HashSet<String>) -> bool {
        paused_names.contains(&*self.name)
            || self.alias_targets.iter().any(|target| paused_names.contains(target))
    }
}

pub(crate) struct Registry {
    /// In the order of their names.
    pub entries: Vec<Arc<Entry>>,
}

impl Registry {
    pub fn new(given: &[Handler], settings: &Settings) -> Result<Self> {
        let mut handlers = BTreeMap::<String, Handler>::new();
        let configured = (settings.handlers.iter())
            .filter_map(|(name, table)| Handler::configured(name, table, settings).transpose())
            .collect::<Result<Vec<_>>>()?;
        for handler in linked().chain(given.iter().cloned()).chain(configured) {
            if let Some(first) = handlers.get(&handler.name) {
                return Err(duplicate(first, &handler.origin));
            }
            handlers.insert(handler.name.clone(), handler);
        }
        let aliases = settings.handlers.iter().filter(|(_, table)| table.alias.is_some());
        let names = handlers.keys().chain(aliases.map(|(name, _)| name));
        let mut entries =
            names.map(|name| entry(name, &handlers, settings)).collect::<Result<Vec<_>>>()?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let registry = Self { entries };
        // Not an error: one settings file may serve programs that have different handlers.
        for name in settings.handlers.keys().filter(|name| !registry.has(name)) {
            tracing::warn!(
                "the settings have [handlers.{name:?}], but {}",
                registry.explain_missing(name)
            );
        }
        Ok(registry)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).is_ok()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.name)
    }

    pub fn explain_missing(&self, name: &str) -> String {
        explain_missing(name, self.names())
    }
}

/// Follows `name` through its aliases to a handler.
fn entry(
    name: &str,
    handlers: &BTreeMap<String, Handler>,
    settings: &Settings,
) -> Result<Arc<Entry>> {
    if !is_handler_name(name) {
        return Err(Error::Settings(format!(
            "the handler name {name:?} must have 1 to 200 characters"
        )));
    }
    let mut chain = vec![name];
    loop {
        let last = chain[chain.len() - 1];
        let alias = settings.handlers.get(last).and_then(|table| table.alias.as_deref());
        let flaw = match (handlers.get(last), alias) {
            (Some(handler), None) => {
                let (call, policy) = (handler.call.clone(), settings.policy(&chain));
                return Ok(Arc::new(Entry {
                    name: name.into(),
                    alias_targets: chain[1..].iter().map(|&target| target.into()).collect(),
                    call,
                    policy,
                    tally: Default::default(),
                }));
            }
            (Some(handler), Some(_)) => return Err(duplicate(handler, "an alias in the settings")),
            (None, Some(target)) if !chain.contains(&target) => {
                chain.push(target);
                continue;
            }
            (None, Some(target)) => format!("it leads back to {target:?}"),
            (None, None) => explain_missing(last, handlers.keys().map(|name| &**name)),
        };
        return Err(Error::Settings(format!("the alias {name:?} cannot be used: {flaw}")));
    }
}

fn duplicate(first: &Handler, second: &str) -> Error {
    Error::Settings(format!(
        "two handlers are named {:?}: {} and {second}",
        first.name, first.origin
    ))
}

fn explain_missing<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = nearest(name, known).map(|known| format!("; the nearest is {known:?}"));
    let nearest = nearest.unwrap_or_default();
    format!(
        "this program has no handler named {name:?}{nearest}. Define one with `http` or `command` \
         in the settings, or with `register!` (in another crate, also `use that_crate as _;`)"
    )
}
