//! What each path answers.

use std::error::Error;
use std::sync::Arc;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use parking_lot::Mutex;
use replication::link::{Holding, PeerState};
use tokio::task::block_in_place;
use tokio::time::{MissedTickBehavior, interval};

use super::history::{self, History};
use super::{page, prometheus};
use crate::node::Node;
use crate::status::{self, Status};

const PLAIN: &str = "text/plain; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
/// Should some text ever escape its quoting, it still could neither run nor fetch anything.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Site {
    node: Arc<Node>,
    history: Mutex<History>,
    /// A status can take a while, so however many ask for one, they occupy one thread between them.
    reading: tokio::sync::Mutex<()>,
}

impl Site {
    pub(super) fn new(node: Arc<Node>) -> Self {
        Self { node, history: Mutex::default(), reading: Default::default() }
    }

    pub(super) async fn keep_history(&self) {
        let mut ticks = interval(history::INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let (operations, peers) = (self.node.metrics.operations(), status::peers(&self.node));
            self.history.lock().record(self.node.uptime(), &operations, &peers);
        }
    }

    pub(super) async fn answer(&self, request: Parts) -> Response<String> {
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "this listener is read-only; use GET");
        }
        self.route(request.uri.path()).await.unwrap_or_else(|error| {
            // The cause may name an entry, so only the log gets it.
            tracing::warn!("cannot answer an HTTP request: {error}");
            plain(StatusCode::INTERNAL_SERVER_ERROR, "the store cannot be read; see the node's log")
        })
    }

    async fn route(&self, path: &str) -> Result<Response<String>> {
        Ok(match path {
            "/health/live" => plain(StatusCode::OK, "live"),
            "/health/ready" => match self.why_not_ready()? {
                None => plain(StatusCode::OK, "ready"),
                Some(cause) => plain(StatusCode::SERVICE_UNAVAILABLE, &format!("not ready: {cause}")),
            },
            "/metrics" => {
                let text = prometheus::text(self.status().await?, &self.node, self.why_not_ready()?.is_none())?;
                response(StatusCode::OK, prometheus::CONTENT_TYPE, text)
            }
            "/" => {
                let (status, connections) = (self.status().await?, self.node.metrics.open_connections());
                response(StatusCode::OK, HTML, page::html(&status, connections, &self.history.lock())?)
            }
            _ => plain(StatusCode::NOT_FOUND, "no such page; try /, /metrics, /health/live or /health/ready"),
        })
    }

    async fn status(&self) -> storage::Result<Status> {
        let _turn = self.reading.lock().await;
        block_in_place(|| Status::of(&self.node))
    }

    /// A node with a whole copy stays ready when it is cut off: serving on is what the other masters are for.
    fn why_not_ready(&self) -> storage::Result<Option<&'static str>> {
        // Peers first: a link that is live by now has already marked the store, if there is anything to copy.
        let peers = status::peers(&self.node);
        let informed = peers.is_empty() || peers.iter().any(|peer| peer.state == PeerState::Live);
        Ok(match self.node.store.snapshot()?.totals()?.summary.holding {
            Holding::Copying { .. } => Some("the first copy is under way"),
            Holding::Empty if !informed => Some("this node is empty, and has not reached a peer that might have data"),
            Holding::Empty | Holding::Whole => None,
        })
    }
}

fn plain(code: StatusCode, line: &str) -> Response<String> {
    response(code, PLAIN, format!("{line}\n"))
}

fn response(code: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
