//! A handler whose settings have an unset variable.

use std::sync::Arc;

use futures_util::FutureExt;

use super::{Call, Failure};

/// Registers the handler's name for schedules, aliases and intakes. A runner that selects the
/// handler fails at startup, before it can make this call.
pub(super) fn build_call() -> Call {
    let message = "the handler's settings use an environment variable that is not set";
    Call::Async(Arc::new(move |_, _| std::future::ready(Err(Failure::new(message))).boxed()))
}
