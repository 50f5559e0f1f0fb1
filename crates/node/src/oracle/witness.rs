//! The witness notary: the Oracle runs a TLS 1.2 client through the Worker, and signs what it saw.
//!
//! This is not MPC. The Oracle reads the whole exchange, which is why it sends nothing but the terms. The Worker
//! only copies ciphertext, so the site is seen from the Worker's address and the Worker cannot change a byte.

use std::{sync::Arc, time::Duration};

use axum::extract::ws::{Message, WebSocket};
use base64::{Engine, engine::general_purpose::STANDARD};
use earnest_evidence::tlsn::{Handshake, NotarySigner, Witnessed};
use earnest_evidence::{Failure, FailureCode, Target, http};
use earnest_net::Net;
use earnest_protocol::Reason;
use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{AlertDescription, DigitallySignedStruct, NamedGroup, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

use crate::Node;
use crate::tunnel::{MAX_CHUNK, MAX_RECEIVED, SESSION_TIME, SessionEnd};

/// How long the Worker has to take the presentation.
const FAREWELL_TIME: Duration = Duration::from_secs(60);

pub async fn session(mut socket: WebSocket, node: &Node, notary: &NotarySigner, target: &Target, challenge: &[u8; 32]) {
    let (ours, theirs) = tokio::io::duplex(2 * MAX_CHUNK);
    let witnessing = async {
        let time = node.now().as_secs();
        let server_name = target.server_name();
        let sent = target.to_request(challenge);
        let Exchange { handshake, received } = Exchange::run(ours, &node.net, server_name, &sent).await?;
        let witnessed = Witnessed { server_name, time, handshake, sent: &sent, received: &received };
        Ok(witnessed.sign(notary, &mut rand::thread_rng()))
    };
    let witnessed = async {
        tokio::select! {
            biased;
            presentation = witnessing => presentation,
            code = copy(&mut socket, theirs) => Err(code),
        }
    };
    let end = match timeout(SESSION_TIME, witnessed).await.unwrap_or(Err(Reason::SiteBrokeOff)) {
        Ok(presentation) => SessionEnd::Presentation(STANDARD.encode(presentation)),
        Err(code) => SessionEnd::Error(code),
    };
    let last_message = Message::text(serde_json::to_string(&end).expect("it is one text"));
    // It can be 12 MB, and the farewell can be long.
    drop(end);
    let farewell = async {
        socket.send(last_message).await.ok();
        // Closing with bytes unread would reset the connection, and could take the last message with it.
        while let Some(Ok(_)) = socket.recv().await {}
    };
    timeout(FAREWELL_TIME, farewell).await.ok();
}

/// Copies bytes between the Worker's socket and our TLS client. Returns only if the session cannot go on.
async fn copy(socket: &mut WebSocket, mut tls: DuplexStream) -> Reason {
    let mut buffer = vec![0; MAX_CHUNK];
    let mut received = 0;
    loop {
        let copied = tokio::select! {
            message = socket.recv() => match message {
                Some(Ok(Message::Binary(bytes))) if bytes.is_empty() => tls.shutdown().await.is_ok(),
                Some(Ok(Message::Binary(bytes))) => {
                    received += bytes.len();
                    if received > MAX_RECEIVED {
                        return FailureCode::ResponseTooLarge.into();
                    }
                    tls.write_all(&bytes).await.is_ok()
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => true,
                _ => false,
            },
            Ok(length @ 1..) = tls.read(&mut buffer) => socket.send(Message::binary(buffer[..length].to_vec())).await.is_ok(),
        };
        if !copied {
            return Reason::SiteBrokeOff;
        }
    }
}

/// One request and its whole answer over TLS 1.2, with what a presentation needs of the handshake.
pub struct Exchange {
    pub handshake: Handshake,
    pub received: Vec<u8>,
}

impl Exchange {
    pub async fn run(
        tunnel: impl AsyncRead + AsyncWrite + Unpin,
        net: &Net,
        server_name: &str,
        sent: &[u8],
    ) -> Result<Self, Reason> {
        let (config, recorder) = tls_config(net).map_err(|_| Reason::TlsUnsupported)?;
        let name = ServerName::try_from(server_name.to_owned()).map_err(|_| Reason::BadHostName)?;
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let mut tls = connector.connect(name, tunnel).await.map_err(|error| reason_for(&error))?;
        let handshake = recorder.handshake.lock().take().ok_or(Reason::TlsUnsupported)?;

        tls.write_all(sent).await.and(tls.flush().await).map_err(|_| Reason::SiteBrokeOff)?;
        let mut received = Vec::new();
        let mut next_look = 0;
        loop {
            received.reserve(MAX_CHUNK);
            let has_ended = !matches!(tls.read_buf(&mut received).await, Ok(1..));
            // Each look starts from the top, so past a megabyte they are spaced out. The site was asked to close at the end.
            if has_ended || received.len() >= next_look {
                next_look = if received.len() > 1 << 20 { received.len() + MAX_CHUNK } else { 0 };
                match http::check_framing(&received, http::Closing::Unproven) {
                    Ok(()) => return Ok(Self { handshake, received }),
                    Err(Failure::TruncatedResponse) if !has_ended => {}
                    Err(Failure::TruncatedResponse) => return Err(Reason::SiteBrokeOff),
                    Err(hopeless) => return Err(hopeless.code().into()),
                }
            }
        }
    }
}

/// The presentation format holds a TLS 1.2 key exchange on P-256 and nothing else, so nothing else is offered.
fn tls_config(net: &Net) -> Result<(rustls::ClientConfig, Arc<Recorder>), Box<dyn std::error::Error>> {
    let mut provider = earnest_net::tls_provider();
    provider.kx_groups.retain(|group| group.name() == NamedGroup::secp256r1);
    let provider = Arc::new(provider);
    let roots = Arc::new(net.roots().iter().cloned().collect());
    let inner = WebPkiServerVerifier::builder_with_provider(roots, provider.clone()).build()?;
    let recorder = Arc::new(Recorder { inner, chain: Mutex::default(), handshake: Mutex::default() });
    let builder =
        rustls::ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&rustls::version::TLS12])?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(recorder.clone()).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok((config, recorder))
}

fn reason_for(error: &std::io::Error) -> Reason {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => Reason::BadCertificate,
        Some(
            rustls::Error::PeerIncompatible(_)
            | rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion),
        ) => Reason::TlsUnsupported,
        Some(_) => Reason::TlsFailed,
        None => Reason::SiteBrokeOff,
    }
}

/// Verifies a server as usual, and keeps what it showed.
#[derive(Debug)]
struct Recorder {
    inner: Arc<WebPkiServerVerifier>,
    chain: Mutex<Vec<CertificateDer<'static>>>,
    handshake: Mutex<Option<Handshake>>,
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        *self.chain.lock() = [leaf].into_iter().chain(intermediates).map(|der| der.clone().into_owned()).collect();
        self.inner.verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        key_exchange: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        *self.handshake.lock() = Handshake::new(&self.chain.lock(), key_exchange, signed.signature()).ok();
        self.inner.verify_tls12_signature(key_exchange, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
