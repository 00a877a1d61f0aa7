//! The `[http]` listener: metrics, health checks and the status page. It changes nothing, and shows no entry's data.

mod drawing;
mod history;
mod markup;
mod page;
mod prometheus;
mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::routes::Site;
use crate::config::{Address, Config};
use crate::node::Node;
use crate::socket::{accept, bind_tcp};

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 32 << 10;
/// For a whole connection, which carries one request.
const MAX_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on http://{address}: {cause}; stop whatever uses it, or change `http.listen`")]
pub struct ListenError {
    address: Address,
    cause: io::Error,
}

#[derive(Default)]
pub struct Listener(Option<(Address, AbortOnDropHandle<()>)>);

/// A socket that is bound and not served yet, so that a reload that fails later changes nothing.
pub enum Bound {
    Unchanged,
    Off,
    New(Address, TcpListener),
}

impl Listener {
    pub async fn bind(&self, config: &Config) -> Result<Bound, ListenError> {
        let Some(address) = config.http.as_ref().map(|http| http.listen.clone()) else { return Ok(Bound::Off) };
        if self.0.as_ref().is_some_and(|(current, _)| *current == address) {
            return Ok(Bound::Unchanged);
        }
        match bind_tcp(&address).await {
            Ok(socket) => Ok(Bound::New(address, socket)),
            Err(cause) => Err(ListenError { address, cause }),
        }
    }

    pub fn serve(&mut self, node: &Arc<Node>, bound: Bound) {
        match bound {
            Bound::Unchanged => {}
            Bound::Off => self.0 = None,
            Bound::New(address, socket) => {
                let port = socket.local_addr().map_or(address.port, |local| local.port());
                tracing::info!("listening on http://{}", Address { port, ..address.clone() });
                let site = Arc::new(Site::new(node.clone()));
                let task = tokio::spawn(async move {
                    tokio::join!(site.keep_history(), accept_all(&site, socket));
                });
                self.0 = Some((address, AbortOnDropHandle::new(task)));
            }
        }
        node.metrics.set_wanted(self.0.is_some());
    }
}

async fn accept_all(site: &Arc<Site>, socket: TcpListener) {
    let mut open = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let (stream, _) = accept(|| socket.accept()).await;
        open.retain(|task| !task.is_finished());
        // The oldest gives way. Were the newest refused, idle connections could fail the health checks of a sound node.
        if open.len() >= MAX_CONNECTIONS {
            open.pop_front();
        }
        open.push_back(AbortOnDropHandle::new(tokio::spawn(converse(site.clone(), stream))));
    }
}

async fn converse(site: Arc<Site>, stream: TcpStream) {
    let service = service_fn(|request| {
        let site = site.clone();
        async move { Ok::<_, Infallible>(site.answer(request.into_parts().0).await) }
    });
    let mut options = http1::Builder::new();
    options.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    if let Ok(Err(error)) = timeout(MAX_TIME, options.serve_connection(TokioIo::new(stream), service)).await {
        tracing::debug!("an HTTP connection failed: {error}");
    }
}
