//! Listening on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

pub type Running = AbortOnDropHandle<()>;

pub async fn listen(scheme: &str) -> anyhow::Result<(TcpListener, Url)> {
    let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).await?;
    let url = format!("{scheme}://{}", listener.local_addr()?).parse()?;
    Ok((listener, url))
}

/// For a page to be proven, whose URL needs a host name.
pub async fn listen_as_a_site() -> anyhow::Result<(TcpListener, Url)> {
    let (listener, mut url) = listen("https").await?;
    url.set_host(Some("localhost"))?;
    Ok((listener, url))
}

pub fn run(task: impl Future<Output = impl Sized> + Send + 'static) -> Running {
    AbortOnDropHandle::new(tokio::spawn(async { drop(task.await) }))
}

pub fn serve(listener: TcpListener, routes: axum::Router) -> Running {
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    run(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future())
}

/// The routes on a port of their own, for as long as the second value is kept.
pub async fn serving(routes: axum::Router) -> anyhow::Result<(Url, Running)> {
    let (listener, url) = listen("http").await?;
    Ok((url, serve(listener, routes)))
}

/// A test that panics while it holds a lock should fail for its own reason, not poison the servers.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
