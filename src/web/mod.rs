//! The dashboard, the JSON API, Prometheus metrics and a health check, as an axum router.
//!
//! ```
//! use taskrow::web::{Access, Web};
//!
//! # fn example(running: &taskrow::Running, token: &str) -> taskrow::Result<()> {
//! let web = Web::new(running.client(), Access::tokens(Some(token), None)?).runner(running);
//! let app: axum::Router = axum::Router::new().nest_service("/ops/tasks", web.router());
//! # Ok(()) }
//! ```
//!
//! Without a server of your own, use a [`Listener`].

mod access;
mod api;
mod app;
mod assets;
mod cache;
mod double_click;
mod guard;
mod health;
mod metrics;
mod pages;
mod problem;
mod query;
mod server;
mod time_zone;
mod tokens;
mod visit;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::get;

pub use access::{Access, Role};
pub use server::{Listener, Server};

use crate::{Client, Running};
use app::{App, OwnRunner};
use problem::Problem;

/// Sets up the dashboard and the API for a router of your own.
#[must_use]
pub struct Web(App);

impl Web {
    /// Serves the client's database to those whom `access` admits. It opens up to four
    /// connections of its own, so that visitors never use up the client's.
    pub fn new(client: &Client, access: Access) -> Self {
        Self(App::new(client, access))
    }

    /// Makes `/healthz` and `/metrics` report on this runner too.
    pub fn runner(mut self, running: &Running) -> Self {
        self.0.runner = Some(OwnRunner::of(running));
        self
    }

    /// Every route, to nest under any path. The pages find out where they are.
    pub fn router(self) -> Router {
        Router::new()
            .merge(pages::routes())
            .merge(api::routes())
            .route("/metrics", get(metrics::metrics))
            .route("/healthz", get(health::health))
            .route("/assets/{name}", get(assets::serve))
            .fallback(Problem::new(StatusCode::NOT_FOUND, "there is nothing at this address"))
            .method_not_allowed_fallback(async |method: Method| {
                Problem::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    format!("this address takes no {method}"),
                )
            })
            .layer(from_fn_with_state(self.0.clone(), guard::guard))
            .with_state(self.0)
    }
}

impl std::fmt::Debug for Web {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Web").field(&self.0.client).finish()
    }
}
