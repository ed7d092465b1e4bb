//! One request as the pages see it: who is asking, and where the dashboard is mounted.

use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::{Cookie, SameSite};

use super::tokens::session_cookie;
use super::{App, Role};

const NOTICE: &str = "taskrow_notice";

#[derive(Clone)]
pub(super) struct Visit {
    /// `None` for a stranger, who reaches only the routes that are open.
    pub role: Option<Role>,
    pub has_sign_in: bool,
    /// The path and query, from the dashboard's own root.
    pub here: String,
    /// Whether asking for `here` again would change nothing.
    pub is_reading: bool,
    /// What came of the action that led here.
    pub notice: Option<String>,
    pub database: String,
    pub cookies: CookieJar,
    base: String,
    session_cookie: String,
    is_https: bool,
}

impl Visit {
    pub fn new(app: &App, request: &Parts, role: Option<Role>) -> Self {
        let inner = request.uri.path();
        let outer = request.extensions.get::<OriginalUri>().map_or(inner, |uri| uri.path());
        // A page that refreshes itself must not take the notice that is meant for another tab.
        let is_refresh = request.headers.contains_key("taskrow-refresh");
        let cookies = CookieJar::from_headers(&request.headers);
        let origin = request.headers.get("origin");
        Self {
            role,
            has_sign_in: app.access.sign_in().is_some(),
            here: request.uri.path_and_query().map_or("/", |here| here.as_str()).to_owned(),
            is_reading: request.method.is_safe(),
            notice: cookies.get(NOTICE).filter(|_| !is_refresh).map(|it| it.value().to_owned()),
            database: app.client.store.target().database.to_string(),
            cookies,
            base: outer.strip_suffix(inner).unwrap_or(outer).to_owned(),
            session_cookie: session_cookie(request),
            is_https: origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:")),
        }
    }

    pub fn may_change(&self) -> bool {
        self.role == Some(Role::Operator)
    }

    pub fn page_to_return_to(&self) -> &str {
        if self.is_reading { &self.here } else { "/" }
    }

    /// The address of one of the dashboard's paths. Whatever it is given, it stays on this site.
    pub fn url(&self, path: &str) -> String {
        let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        let path = if is_plain { path.trim_start_matches('/') } else { "" };
        // A nested router has its root at `/prefix`, and not at `/prefix/`.
        let is_nested_root = !self.base.is_empty() && (path.is_empty() || path.starts_with('?'));
        format!("{}{}{path}", self.base, if is_nested_root { "" } else { "/" })
    }

    /// Sends the browser to a page that will show this notice once.
    pub fn redirect(&self, path: &str, notice: &str) -> Response {
        let cookies = CookieJar::new().add(self.cookie(NOTICE, Some(notice)));
        (cookies, Redirect::to(&self.url(path))).into_response()
    }

    pub fn notice_shown(&self) -> Option<CookieJar> {
        self.notice.as_ref().map(|_| CookieJar::new().add(self.cookie(NOTICE, None)))
    }

    /// Begins a session, or with `None` ends it.
    pub fn session(&self, session: Option<&str>) -> CookieJar {
        CookieJar::new().add(self.cookie(&self.session_cookie, session))
    }

    pub fn cookie(&self, name: &str, value: Option<&str>) -> Cookie<'static> {
        // Lax, so that a link in an alert opens the task without another sign-in.
        let cookie = Cookie::build((name.to_owned(), value.unwrap_or_default().to_owned()))
            .path(self.url("/"))
            .http_only(true)
            .secure(self.is_https)
            .same_site(SameSite::Lax);
        if value.is_some() { cookie } else { cookie.removal() }.build()
    }
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = !;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, !> {
        Ok(request.extensions.remove().expect("the guard has seen every request"))
    }
}
