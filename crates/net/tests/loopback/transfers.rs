//! Blobs over links that are slow, and over links that have stalled.

use std::time::Duration;

use anyhow::Result;
use earnest_net::blossom::{BlobHash, DownloadError};
use earnest_net::{Address, Fault, Net, Network, auth};
use earnest_sandbox::{Blossom, eventually, listen, skip_ahead, waited_out};
use nostr::{Keys, Timestamp};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// A slow link moves this much, and then nothing for [`STEP_SECONDS`]: some 100 KiB a second.
const STEP_BYTES: usize = 1 << 20;
const STEP_SECONDS: u64 = 10;

/// Lets the other side take in what was moved, and then skips the clock ahead.
async fn wait_one_step() {
    tokio::time::sleep(Duration::from_millis(5)).await;
    skip_ahead(STEP_SECONDS).await;
}

async fn read_head(stream: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(head).unwrap()
}

async fn accept_request(listener: &TcpListener) -> TcpStream {
    let (mut stream, _) = listener.accept().await.unwrap();
    read_head(&mut stream).await;
    stream
}

async fn read_slowly(stream: &mut TcpStream, bytes: usize) {
    for _ in 0..bytes / STEP_BYTES {
        let read = copy(&mut stream.take(STEP_BYTES as u64), &mut sink()).await.unwrap();
        assert_eq!(read, STEP_BYTES as u64, "the sender gave up");
        wait_one_step().await;
    }
}

async fn write_slowly(stream: &mut TcpStream, bytes: &[u8]) {
    for step in bytes.chunks(STEP_BYTES) {
        wait_one_step().await;
        stream.write_all(step).await.unwrap();
    }
}

/// Sends the head of an upload, and returns once the server is ready for the body.
async fn begin_upload(server: &Blossom, blob: &[u8]) -> Result<TcpStream> {
    let authorization =
        auth::authorize_upload(&Keys::generate(), &server.url, BlobHash::of(blob), None, Timestamp::now());
    let headers = format!("Authorization: {authorization}\r\nContent-Length: {}\r\nExpect: 100-continue", blob.len());
    let mut stream = TcpStream::connect(server.url.authority()).await?;
    stream.write_all(format!("PUT /upload HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await?;
    assert!(read_head(&mut stream).await.contains("100 Continue"));
    Ok(stream)
}

#[tokio::test]
async fn the_client_keeps_up_an_upload_and_a_download_that_take_minutes() -> Result<()> {
    // Loopback's own buffer grows to megabytes, which would hide the link's progress from the sender.
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(64 << 10)?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(1)?;
    let url = format!("http://{}", listener.local_addr()?).parse()?;
    let net = Net::new(Network::Loopback);
    let servers = [Address::learnt(url)];
    let blob = vec![7; 16 << 20];
    let hash = BlobHash::of(&blob);
    let head = |length| format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");

    let (uploaded, _) = tokio::join!(net.upload_blob(&servers[0], &blob, String::new()), async {
        let mut stream = accept_request(&listener).await;
        read_slowly(&mut stream, blob.len()).await;
        let descriptor = format!(r#"{{"sha256":"{hash}"}}"#);
        stream.write_all((head(descriptor.len()) + &descriptor).as_bytes()).await.unwrap();
    });
    uploaded?;

    let (downloaded, _) = tokio::join!(net.download_blob(&servers, hash, blob.len()), async {
        let mut stream = accept_request(&listener).await;
        stream.write_all(head(blob.len()).as_bytes()).await.unwrap();
        write_slowly(&mut stream, &blob).await;
    });
    assert!(downloaded? == blob);
    Ok(())
}

#[tokio::test]
async fn the_client_gives_up_a_stalled_download_after_30_seconds_and_a_stalled_upload_after_120() -> Result<()> {
    let (listener, url) = listen("http").await?;
    let net = Net::new(Network::Loopback);
    let servers = [Address::learnt(url)];
    let blob = vec![7; 1 << 20];

    let download = net.download_blob(&servers, BlobHash::of(&blob), blob.len());
    let (outcome, seconds) = waited_out(download, accept_request(&listener)).await;
    assert!(matches!(outcome, Err(DownloadError::Unavailable(error)) if error.fault == Fault::TimedOut));
    assert_eq!(seconds, 30);

    let read_without_answering = async {
        let mut stream = accept_request(&listener).await;
        stream.read_exact(&mut vec![0; blob.len()]).await.map(|_| stream)
    };
    let (outcome, seconds) =
        waited_out(net.upload_blob(&servers[0], &blob, String::new()), read_without_answering).await;
    assert_eq!((outcome.unwrap_err().fault, seconds), (Fault::TimedOut, 120));
    Ok(())
}

#[tokio::test]
async fn the_server_keeps_up_an_upload_and_a_download_that_take_minutes() -> Result<()> {
    let server = Blossom::start().await?;
    let blob = vec![7; 16 << 20];
    let mut stream = begin_upload(&server, &blob).await?;
    write_slowly(&mut stream, &blob).await;
    assert!(read_head(&mut stream).await.contains("201 Created"));

    let mut stream = TcpStream::connect(server.url.authority()).await?;
    stream.write_all(format!("GET /{} HTTP/1.1\r\n\r\n", BlobHash::of(&blob)).as_bytes()).await?;
    assert!(read_head(&mut stream).await.contains("200 OK"));
    read_slowly(&mut stream, blob.len()).await;
    Ok(())
}

#[tokio::test]
async fn the_server_ends_an_upload_that_has_stalled_for_30_seconds() -> Result<()> {
    let server = Blossom::start().await?;
    let mut stream = begin_upload(&server, b"blob").await?;
    skip_ahead(30).await;
    assert!(eventually(read_head(&mut stream)).await?.contains("408 Request Timeout"));
    Ok(())
}
