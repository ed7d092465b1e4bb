//! A real HTTP server on loopback, which records what it is sent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::ConnectInfo;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};

use super::{wait, wait_until};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: String,
    pub peer: SocketAddr,
}

impl Request {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Service {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    server: tokio::task::JoinHandle<std::io::Result<()>>,
}

impl Service {
    /// `answer` also gets the number of earlier requests.
    pub fn start<R: IntoResponse>(
        answer: impl Fn(&Request, usize) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let record = requests.clone();
        let handle = move |ConnectInfo(peer), method, uri: Uri, headers, body| {
            let request = Request { method, uri: uri.to_string(), headers, body, peer };
            let mut record = record.lock().unwrap();
            let response: Response = answer(&request, record.len()).into_response();
            record.push(request);
            async { response }
        };
        let app = axum::Router::new().fallback(handle);
        wait(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let app = app.into_make_service_with_connect_info::<SocketAddr>();
            Self { url, requests, server: tokio::spawn(axum::serve(listener, app).into_future()) }
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) -> Vec<Request> {
        wait_until(&format!("{count} requests have come"), || self.requests().len() >= count);
        self.requests()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.server.abort();
    }
}
