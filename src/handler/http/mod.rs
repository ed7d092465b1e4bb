//! `http` handlers: a task is a call to a service.

pub(crate) mod client;
mod fields;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method};
use reqwest::redirect::Policy;

use super::output::Capture;
use super::{Call, Context, Failure, HandlerResult};
use crate::Result;
use crate::config::{HandlerSettings, MaybeUnset, Secrets, Settings, Success, UrlTemplate};

const MAX_REDIRECTS: usize = 5;
/// A service's mistake must not put a task off for years.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);

struct Service {
    client: reqwest::Client,
    url: UrlTemplate,
    method: Method,
    success: Success,
    secrets: Secrets,
}

pub(super) fn call(
    url: &MaybeUnset<UrlTemplate>,
    table: &HandlerSettings,
    settings: &Settings,
) -> Result<Call> {
    let MaybeUnset::Set(url) = url else { return Ok(super::incomplete::build_call()) };
    let method = table.method.clone().map_or(Method::POST, |method| method.0);
    let mut headers = table.headers.clone().unwrap_or_default().0;
    if method != Method::GET {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    }
    let redirects = match table.follow_redirects {
        Some(true) => faithful_redirects(method == Method::GET),
        _ => Policy::none(),
    };
    let authority = table.ca.as_ref().map(|file| settings.base_directory.join(file));
    let service = Arc::new(Service {
        client: client::new(&url.example, authority.as_deref(), headers, redirects)?,
        url: url.clone(),
        method,
        success: table.success.clone().unwrap_or_default(),
        secrets: settings.secrets.clone(),
    });
    Ok(Call::Remote(Arc::new(move |param, task| service.clone().call(param, task).boxed())))
}

/// A 302 would turn a POST into a GET, whose 200 would pass for work done. Another origin would be
/// sent the handler's headers.
fn faithful_redirects(is_get: bool) -> Policy {
    Policy::custom(move |hop| {
        let is_faithful = is_get || matches!(hop.status().as_u16(), 307 | 308);
        let is_home = hop.previous().iter().all(|url| url.origin() == hop.url().origin());
        match is_faithful && is_home && hop.previous().len() <= MAX_REDIRECTS {
            true => hop.follow(),
            false => hop.stop(),
        }
    })
}

impl Service {
    async fn call(self: Arc<Self>, param: String, task: Context) -> HandlerResult<String> {
        let url = fields::fill(&self.url, &param).map_err(Failure::permanent)?;
        let request = (self.client.request(self.method.clone(), url))
            .header("taskrow-id", task.id())
            .header("taskrow-attempt", task.attempt())
            .header("idempotency-key", task.idempotency_key(&param));
        let request = if self.method == Method::GET { request } else { request.body(param) };
        let mut reply = request.send().await.map_err(|error| self.broken(error))?;
        let status = reply.status();
        if !status.is_success() {
            return Err(self.refused(reply).await);
        }
        let mut body = Capture::for_result();
        while let Some(chunk) = reply.chunk().await.map_err(|error| self.broken(error))? {
            body.push(&chunk);
        }
        if let Err(why) = fields::check(&self.success, &body) {
            let (why, body) = (self.secrets.mask(&why), client::excerpt(&body, &self.secrets));
            return Err(Failure::new(format!("HTTP {status}, but {why}{body}")));
        }
        Ok(body.to_json(&self.secrets))
    }

    fn broken(&self, error: reqwest::Error) -> Failure {
        Failure::new(client::explain(error, &self.url.example, &self.secrets))
    }

    async fn refused(&self, mut reply: reqwest::Response) -> Failure {
        let (status, delay) = (reply.status(), retry_after(reply.headers(), Utc::now()));
        let location = reply.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let redirect = location.filter(|_| status.is_redirection()).map(|location| {
            // Masked first, because a secret may contain `?`.
            let location = self.secrets.mask(location);
            format!(
                " to {}, which was not followed",
                location.split('?').next().unwrap_or_default()
            )
        });
        let body =
            client::excerpt(&client::start_of(&mut reply, &self.secrets).await, &self.secrets);
        let why = format!("HTTP {status}{}{body}", redirect.unwrap_or_default());
        match (status.as_u16(), delay) {
            (400 | 410 | 422, _) => Failure::permanent(why),
            (_, Some(delay)) => Failure::new(why).retry_in(delay),
            (_, None) => Failure::new(why),
        }
    }
}

fn retry_after(headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let delay = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - now).to_std().unwrap_or_default()
        }
    };
    Some(delay.min(LONGEST_RETRY_AFTER))
}
