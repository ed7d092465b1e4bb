//! Ignores the second click of a double click, which would land on the next page's button.
//!
//! The response to a click sets a cookie with its time and its target, so this needs no script and
//! no state on the server.

use std::hash::{DefaultHasher, Hash, Hasher};

use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use chrono::Utc;

use super::visit::Visit;

const COOKIE: &str = "taskrow_click";
/// Desktop systems allow half a second by default.
const INTERVAL_MS: u64 = 1000;

impl Visit {
    /// A redirect to `path`, if this browser has just changed `target`.
    pub fn ignore_double_click(&self, target: &str, path: &str) -> Option<Response> {
        let (hash, time_ms) = self.cookies.get(COOKIE)?.value().split_once('.')?;
        let elapsed_ms = Utc::now().timestamp_millis().abs_diff(time_ms.parse().ok()?);
        (hash == hash_target(target) && elapsed_ms < INTERVAL_MS).then(|| match &self.notice {
            Some(_) => Redirect::to(&self.url(path)).into_response(),
            None => self.redirect(path, "The first click was applied, and the second was ignored."),
        })
    }

    /// [`redirect`](Self::redirect), after a click that changed `target`.
    pub fn redirect_after_click(&self, target: &str, path: &str, notice: &str) -> Response {
        let click = format!("{}.{}", hash_target(target), Utc::now().timestamp_millis());
        let cookies = CookieJar::new().add(self.cookie(COOKIE, Some(&click)));
        (cookies, self.redirect(path, notice)).into_response()
    }
}

fn hash_target(target: &str) -> String {
    let mut hasher = DefaultHasher::new();
    target.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
