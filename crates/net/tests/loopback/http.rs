use std::time::Duration;

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, get};
use axum::{Router, body::Body, extract::Path};
use earnest_net::blossom::{BlobHash, DownloadError};
use earnest_net::{Address, Fault, Forbidden, Limits, Net, Network, Request, auth};
use earnest_sandbox::{Blossom, Site, eventually, listen, serving};
use nostr::{Keys, Timestamp};
use url::Url;

const LIMITS: Limits = Limits { time: Duration::from_secs(10), bytes: 1000 };

/// For the rest of the test.
async fn serve(routes: Router) -> Result<Url> {
    let (url, server) = serving(routes).await?;
    server.detach();
    Ok(url)
}

async fn fault_of(net: &Net, request: Request, limits: Limits) -> Fault {
    net.send(request, limits).await.err().unwrap().fault
}

#[tokio::test]
async fn invariant_19_neither_a_learnt_url_nor_a_redirect_reaches_a_private_address() -> Result<()> {
    let (private, over_tls) = listen("https").await?;
    let location = over_tls.to_string();
    let redirecting =
        serve(Router::new().fallback(async move || (StatusCode::FOUND, [("location", location)]))).await?;

    let (net, forbidden) = (Net::new(Network::Public), Fault::Forbidden(Forbidden::NotPublic));
    let learnt = Address::learnt(over_tls);
    assert_eq!(fault_of(&net, Request::get(learnt.clone()), LIMITS).await, forbidden);
    assert_eq!(net.connect(&learnt).await.unwrap_err().fault, forbidden);
    assert_eq!(net.websocket(&learnt, None, 1000).await.unwrap_err().fault, forbidden);
    assert_eq!(fault_of(&net, Request::get(Address::configured(redirecting)), LIMITS).await, forbidden);
    assert!(private.into_std()?.accept().is_err(), "it was dialled");
    Ok(())
}

#[tokio::test]
async fn limit_three_redirects_are_followed_without_credentials_and_none_with_a_body() -> Result<()> {
    let hop = async |Path(left): Path<u8>, headers: HeaderMap| match left {
        0 => (StatusCode::OK, [("location", String::new())], headers.contains_key("authorization").to_string()),
        _ => (StatusCode::TEMPORARY_REDIRECT, [("location", (left - 1).to_string())], String::new()),
    };
    let (net, server) =
        (Net::new(Network::Loopback), Address::learnt(serve(Router::new().route("/{left}", any(hop))).await?));
    let get = |left| Request::get(server.join(&[left])).header("authorization", "secret");
    assert_eq!(net.send(get("0"), LIMITS).await?.body, b"true");
    assert_eq!(net.send(get("3"), LIMITS).await?.body, b"false");
    assert_eq!(fault_of(&net, get("4"), LIMITS).await, Fault::TooManyRedirects);
    assert_eq!(net.send(Request::post_json(server.join(&["1"]), &"proofs"), LIMITS).await?.status, 307);
    Ok(())
}

#[tokio::test]
async fn a_login_in_the_operators_own_url_is_sent_as_a_header() -> Result<()> {
    let echo = async |headers: HeaderMap| headers["authorization"].as_bytes().to_vec();
    let mut url = serve(Router::new().fallback(echo)).await?;
    url.set_username("me").and(url.set_password(Some("p@ss"))).unwrap();
    let response = Net::new(Network::Loopback).send(Request::get(Address::configured(url)), LIMITS).await?;
    assert_eq!(response.body, b"Basic bWU6cEBzcw==");
    Ok(())
}

#[tokio::test]
async fn an_endless_or_silent_answer_is_cut_off_and_errors_hide_the_path() -> Result<()> {
    let endless = async || Body::from_stream(futures_util::stream::repeat(Ok::<_, String>("flood")));
    let silent = async || Body::from_stream(futures_util::stream::pending::<Result<String, String>>());
    let server = Address::learnt(
        serve(Router::new().route("/endless", get(endless)).route("/secret-quote", get(silent))).await?,
    );
    let net = Net::new(Network::Loopback);
    assert_eq!(fault_of(&net, Request::get(server.join(&["endless"])), LIMITS).await, Fault::TooLarge(1000));

    let brief = Limits { time: Duration::from_millis(100), ..LIMITS };
    let error = net.send(Request::get(server.join(&["secret-quote"])), brief).await.err().unwrap();
    assert!(error.fault == Fault::TimedOut && !error.never_sent() && !error.to_string().contains("secret"));
    Ok(())
}

#[tokio::test]
async fn a_further_root_is_trusted_only_when_it_is_given() -> Result<()> {
    let site = Site::start().await?;
    let price = || Request::get(Address::learnt(site.page("/price")));
    assert_eq!(
        Net::with_roots(Network::Loopback, &site.root_pem)?.send(price(), LIMITS).await?.body,
        Site::PRICE.as_bytes()
    );
    assert!(Net::new(Network::Loopback).send(price(), LIMITS).await.err().unwrap().never_sent());
    assert!(Net::with_roots(Network::Loopback, "not a certificate").is_err());
    Ok(())
}

#[tokio::test]
async fn a_blob_is_checked_and_the_next_server_is_tried() -> Result<()> {
    let (net, honest, empty) = (Net::new(Network::Loopback), Blossom::start().await?, Blossom::start().await?);
    let lying = Address::learnt(serve(Router::new().fallback(async || "something else")).await?);
    let (blob, server, missing) =
        (vec![7; 100_000], Address::learnt(honest.url.clone()), Address::learnt(empty.url.clone()));
    let hash = BlobHash::of(&blob);
    let authorization = |hash| auth::authorize_upload(&Keys::generate(), &honest.url, hash, None, Timestamp::now());

    assert_eq!(net.upload_blob(&server, &blob, "Nostr e30".into()).await.unwrap_err().fault, Fault::Status(401));
    assert_eq!(
        net.upload_blob(&server, &blob, authorization(BlobHash::of(b"other"))).await.unwrap_err().fault,
        Fault::Status(409)
    );
    assert!(net.upload_blob(&lying, b"blob", authorization(hash)).await.is_err());
    net.upload_blob(&server, &blob, authorization(hash)).await?;

    assert_eq!(net.download_blob(&[lying.clone(), missing.clone(), server.clone()], hash, blob.len()).await?, blob);
    assert_eq!(net.download_blob(std::slice::from_ref(&lying), hash, blob.len()).await, Err(DownloadError::Mismatch));
    assert_eq!(net.download_blob(&[server], hash, 5).await, Err(DownloadError::Mismatch));
    assert!(matches!(net.download_blob(&[missing, lying], hash, blob.len()).await, Err(DownloadError::Unavailable(_))));
    Ok(())
}

#[tokio::test]
async fn a_silent_server_does_not_hold_up_a_blob_that_the_next_has_and_a_browser_may_fetch_it() -> Result<()> {
    let (net, honest, (_silent, silent)) =
        (Net::new(Network::Loopback), Blossom::start().await?, listen("http").await?);
    // For a blob this large, the first is given longer than `eventually` waits.
    let large = vec![7; 16 << 20];
    let (hash, servers) = (BlobHash::of(&large), [silent, honest.url.clone()].map(Address::learnt));
    let authorization = auth::authorize_upload(&Keys::generate(), &honest.url, hash, None, Timestamp::now());
    net.upload_blob(&servers[1], &large, authorization).await?;
    assert!(eventually(net.download_blob(&servers, hash, large.len())).await?? == large);

    let client = reqwest::Client::builder().no_proxy().build()?;
    for (method, path) in [(reqwest::Method::GET, hash.to_string()), (reqwest::Method::OPTIONS, "upload".into())] {
        let response = client.request(method, honest.url.join(&path)?).send().await?.error_for_status()?;
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
    }
    Ok(())
}
