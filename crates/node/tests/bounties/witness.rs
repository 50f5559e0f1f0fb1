//! The notary's client against each kind of site, and a Worker's limits against a notary that does as it likes.

use anyhow::Result;
use earnest_evidence::{Findings, Redirects, Target};
use earnest_net::{Address, Net, Network};
use earnest_node::witness::{Carrier, CarryError};
use earnest_node::{WorkerOptions, dry_run};
use earnest_protocol::{Cause, Reason};
use earnest_sandbox::{Site, listen_as_a_site, waited_out};
use futures_util::{SinkExt, StreamExt};
use nostr::Timestamp;
use rustls::{NamedGroup, ProtocolVersion};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite::Message;
use url::Url;

use crate::cast::eventually;
use crate::pages::page;

async fn tried(site: &Site, url: Url) -> Result<Findings, Cause> {
    dry_run(&Net::with_roots(Network::Loopback, &site.root_pem).unwrap(), &page(url), Timestamp::now()).await
}

fn text(found: &Findings) -> Option<&str> {
    assert!(found.accepted(), "{:?}", found.failures);
    found.body.as_ref()?.text()
}

#[tokio::test]
async fn each_version_group_and_kind_of_certificate_is_spoken() -> Result<()> {
    let site = Site::start().await?;
    let groups = [("x25519", NamedGroup::X25519), ("p256", NamedGroup::secp256r1), ("p384", NamedGroup::secp384r1)];
    for (version_label, version) in [("tls12", ProtocolVersion::TLSv1_2), ("tls13", ProtocolVersion::TLSv1_3)] {
        for (group_label, group) in groups {
            for key in ["key-p256", "key-rsa", "key-p384", "key-ed25519", "chain"] {
                let found =
                    tried(&site, site.page_at(&format!("{version_label}.{group_label}.{key}"), "/price")).await?;
                assert_eq!(text(&found), Some(Site::PRICE));
                let handshake = site.handshakes().pop().unwrap();
                assert_eq!((handshake.version, handshake.group), (version, group));
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_answer_is_read_to_its_end_however_that_is_marked() -> Result<()> {
    let site = Site::start().await?;
    for way in ["close-notify", "no-close-notify", "kept-open", "chunked", "stray-crlf", "http-1.0", "early-hints"] {
        let found = eventually(tried(&site, site.page(&format!("/framing/{way}")))).await??;
        assert_eq!(text(&found), Some(Site::PRICE), "{way}");
    }
    assert_eq!(text(&tried(&site, site.page("/consent")).await?), Some(Site::PRICE));
    assert!(text(&tried(&site, site.page("/large/8388608")).await?) == Some(&Site::large(8 << 20)));
    for (path, code) in [
        ("/framing/cut", "unframed_response"),
        ("/framing/short", "truncated_response"),
        ("/large/10000000", "response_too_large"),
    ] {
        assert_eq!(tried(&site, site.page(path)).await.unwrap_err().reason.to_string(), code);
    }
    Ok(())
}

#[tokio::test]
async fn a_redirect_to_plain_http_is_tried_as_its_twin_and_never_in_the_clear() -> Result<()> {
    let site = Site::start().await?;
    let plain = |labels| site.page_at(labels, "/price").as_str().replace("https:", "http:");
    assert_eq!(text(&tried(&site, site.redirect(301, &plain("other"))).await?), Some(Site::PRICE));
    let cause = tried(&site, site.redirect(301, &plain("plain"))).await.unwrap_err().to_string();
    assert!(cause.contains(&plain("plain")) && cause.contains("does not speak TLS"), "{cause}");
    assert!(site.requests().iter().all(|request| request.url.scheme() == "https"));
    Ok(())
}

#[tokio::test]
async fn a_fetch_has_sixty_seconds() -> Result<()> {
    let (silent_site, url) = listen_as_a_site().await?;
    let net = Net::new(Network::Loopback);
    let asked = page(url);
    let (outcome, seconds) = waited_out(dry_run(&net, &asked, Timestamp::now()), greeted(&silent_site)).await;
    let cause = outcome.unwrap_err();
    assert_eq!((seconds, &cause.reason), (60, &Reason::SiteBrokeOff));
    assert!(cause.to_string().contains("within 60 s"), "{cause}");
    Ok(())
}

/// Accepts a connection, and gives it once the client has begun its handshake.
async fn greeted(site: &TcpListener) -> std::io::Result<tokio::net::TcpStream> {
    let (client, _) = site.accept().await?;
    client.peek(&mut [0]).await?;
    Ok(client)
}

/// Has a Worker carry a session in which the notary sends just `script`. Gives the end, and the Worker's text messages.
async fn carried(target: Target, script: Vec<Message>) -> Result<(Result<(), CarryError>, Vec<String>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = Address::learnt(format!("http://{}", listener.local_addr()?).parse()?);
    let notary = async {
        let mut socket = tokio_tungstenite::accept_async(listener.accept().await?.0).await?;
        for message in script {
            socket.send(message).await.ok();
        }
        let mut texts = Vec::new();
        while let Some(Ok(message)) = socket.next().await {
            if let Message::Text(text) = message {
                texts.push(text.to_string());
            }
        }
        anyhow::Ok(texts)
    };
    let net = Net::new(Network::Loopback);
    let options = WorkerOptions::trusting(Vec::new());
    let carrier = Carrier { net: &net, options: &options, target: &target, visits: None };
    let (end, texts) = eventually(async { tokio::join!(carrier.carry(&endpoint, "", || {}), notary) }).await?;
    Ok((end, texts?))
}

fn connect(host: &str, port: u16) -> Message {
    Message::text(json!({ "connect": { "host": host, "port": port } }).to_string())
}

#[tokio::test]
async fn invariant_22_a_notary_cannot_make_a_worker_dial_or_send_more_than_a_fetch_takes() -> Result<()> {
    let (_silent_site, url) = listen_as_a_site().await?;
    let target = Target::get(url)?;
    let port = target.port();
    let greeting = |bytes: usize| Message::binary([&[22, 3][..], &vec![0; bytes - 2]].concat());
    let unfollowed = target.clone().with_redirects(Redirects::None);
    for (target, script, redirects, misconduct) in [
        (&target, vec![connect("localhost", port); 6], 5, "more connections"),
        (&unfollowed, vec![connect("localhost", port)], 0, "more connections"),
        (&target, vec![connect("127.0.0.1", port)], 0, "named no host"),
        (&target, vec![connect("someone@localhost", port)], 0, "named no host"),
        (&target, vec![Message::binary(&b"GET / HTTP/1.1\r\n\r\n"[..])], 0, "TLS handshake"),
        (&target, vec![greeting(9), connect("localhost", port), Message::binary(&b"HELO"[..])], 1, "TLS handshake"),
        (
            &target,
            vec![greeting(64 << 10), connect("localhost", port), greeting(64 << 10), greeting(2)],
            1,
            "sent more",
        ),
    ] {
        let (end, texts) = carried(target.clone(), script).await?;
        let error = end.unwrap_err();
        assert!(matches!(error, CarryError::Misconduct(_)) && error.to_string().contains(misconduct), "{error}");
        assert!(texts.len() <= 1 + redirects && texts.iter().all(|text| text == r#""connected""#), "{texts:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_worker_refuses_a_privileged_port_and_takes_only_a_plain_code() -> Result<()> {
    let (_silent_site, url) = listen_as_a_site().await?;
    let target = Target::get(url)?;
    let error = Message::text(json!({ "error": "<b>odd</b> code\n" }).to_string());
    // The address policy would refuse this name too, so that nothing is dialled even if the rule on ports were gone.
    let (end, texts) = carried(target, vec![connect("shop.test", 25), error]).await?;
    assert_eq!(end.unwrap_err().to_string(), "boddbcode");
    assert!(texts.len() == 2 && texts[1].contains("port_not_allowed"), "{texts:?}");
    Ok(())
}
