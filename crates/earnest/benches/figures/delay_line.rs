//! A TCP relay that makes a server on loopback seem far away.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use earnest_sandbox::{Running, listen};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

/// Passes each connection on to `server`, with half of `round_trip` added in each direction.
pub fn delay_line(listener: TcpListener, server: SocketAddr, round_trip: Duration) -> Running {
    Running::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            connections.spawn(connection(client, server, round_trip));
        }
    }))
}

/// The same URL by way of a delay line, for as long as the second value is kept.
pub async fn far_away(server: &Url, round_trip: Duration) -> Result<(Url, Running)> {
    let (listener, near) = listen("http").await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, server.port().context("it has no port")?));
    let mut url = server.clone();
    url.set_port(near.port()).ok().context("it cannot have a port")?;
    Ok((url, delay_line(listener, address, round_trip)))
}

async fn connection(client: TcpStream, server: SocketAddr, round_trip: Duration) -> Result<()> {
    // The kernel accepted the client at once, so the round trip of TCP's own handshake is made up for here.
    sleep(round_trip).await;
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::try_join!(
        copy_late(from_client, to_server, round_trip / 2),
        copy_late(from_server, to_client, round_trip / 2)
    )?;
    Ok(())
}

/// Reading goes on while bytes wait, so that those sent together arrive together.
async fn copy_late(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> Result<()> {
    let (sender, mut under_way) = mpsc::unbounded_channel();
    let reading = async move {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut buffer).await? {
            sender.send((Instant::now() + delay, buffer[..length].to_vec()))?;
        }
        anyhow::Ok(())
    };
    let writing = async move {
        while let Some((arrival, bytes)) = under_way.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await?;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(reading, writing)?;
    Ok(())
}
