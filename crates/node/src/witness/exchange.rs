//! One request and its answer over TLS, and the words for each way in which that can fail.

use std::io::BufRead;
use std::sync::Arc;

use earnest_evidence::fetch::{HandshakeRecorder, ServerHandshake};
use earnest_evidence::http::{Answer, AnswerReader, Closing, Progress};
use earnest_evidence::tlsn::{self, Invalid};
use earnest_evidence::{Failure, Format, Roots};
use earnest_net::Net;
use earnest_protocol::{Cause, Reason};
use heck::ToSnakeCase;
use nostr::Timestamp;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, ClientConfig, ClientConnection, InvalidMessage, NamedGroup};
use tokio::net::TcpStream;

use super::route::{DirectRoute, Route};

/// A TLS client for one connection, which keeps what the server shows of itself.
pub(super) struct TlsClient {
    tls: ClientConnection,
    recorder: Arc<HandshakeRecorder>,
    answer: AnswerReader,
}

/// One request's whole answer over TLS 1.2, with what a TLSNotary presentation needs of the handshake.
pub struct Exchange {
    pub handshake: tlsn::Handshake,
    pub received: Vec<u8>,
}

impl Exchange {
    /// Sends any bytes as the request, for a prover that writes its own.
    pub async fn run(site: TcpStream, net: &Net, server_name: &str, sent: &[u8]) -> Result<Self, Cause> {
        let roots = Arc::new(net.roots().to_vec().into());
        let client = TlsClient::new(server_name, Format::Tlsnotary, roots, Timestamp::now())?;
        let (handshake, answer) = client.exchange(&mut DirectRoute::over(net, site), sent).await?;
        Self::of(&handshake, answer)
    }

    pub(super) fn of(handshake: &ServerHandshake, answer: Answer) -> Result<Self, Cause> {
        let handshake = tlsn::Handshake::new(&handshake.certificates, &handshake.signed, &handshake.signature);
        let handshake = handshake.map_err(|unusable| Cause::new(Reason::TlsUnsupported, unusable.to_string()))?;
        Ok(Self { handshake, received: answer.bytes })
    }
}

impl TlsClient {
    /// `time` is that of the fetch, at which the certificates have to be valid.
    pub fn new(server_name: &str, format: Format, roots: Arc<Roots>, time: Timestamp) -> Result<Self, Cause> {
        let name = ServerName::try_from(server_name.to_owned());
        let name = name.map_err(|_| Cause::new(Reason::BadHostName, "no certificate can cover that host name"))?;
        let recorder = HandshakeRecorder::new(roots, time.as_secs());
        let mut tls = ClientConnection::new(config(format, recorder.clone()).into(), name).map_err(tls_cause)?;
        tls.set_buffer_limit(None);
        Ok(Self { tls, recorder, answer: AnswerReader::default() })
    }

    /// Has the answer read by this reader, in place of one that waits for all of it.
    pub fn reading_with(self, answer: AnswerReader) -> Self {
        Self { answer, ..self }
    }

    /// Sends the request, and reads until the answer is whole or the connection ends.
    pub async fn exchange(
        mut self,
        route: &mut impl Route,
        request: &[u8],
    ) -> Result<(ServerHandshake, Answer), Cause> {
        // rustls holds the request back until the server is verified, and then sends it with the handshake's end.
        std::io::Write::write_all(&mut self.tls.writer(), request).expect("the buffer has no limit");
        let closing = loop {
            let mut outgoing = Vec::new();
            while self.tls.wants_write() {
                self.tls.write_tls(&mut outgoing).expect("writing to memory cannot fail");
            }
            if !outgoing.is_empty() {
                route.send(outgoing).await?;
            }
            let incoming = route.receive().await?;
            if incoming.is_empty() {
                break Closing::Unproven;
            }
            if let Some(closing) = self.read(&incoming)? {
                break closing;
            }
        };
        match self.recorder.take() {
            Some(Ok(handshake)) if !self.tls.is_handshaking() => Ok((handshake, self.answer.finish(closing))),
            _ => Err(Cause::new(Reason::SiteBrokeOff, "the connection was closed during the TLS handshake")),
        }
    }

    /// Decrypts what has arrived. Once there is no more to wait for, it says how far the connection had closed.
    fn read(&mut self, mut incoming: &[u8]) -> Result<Option<Closing>, Cause> {
        while !incoming.is_empty() {
            let overflow = |_| Cause::new(Reason::TlsFailed, "a message of the TLS handshake is too large");
            self.tls.read_tls(&mut incoming).map_err(overflow)?;
            let processed = self.tls.process_new_packets();
            let has_closed = processed.as_ref().is_ok_and(|state| state.peer_has_closed());
            // An error that follows a whole answer does not spoil it.
            if self.take_plaintext()? == Progress::Whole || has_closed {
                return Ok(Some(if has_closed { Closing::Proper } else { Closing::Unproven }));
            }
            if let Err(error) = processed {
                return Err(match self.recorder.take() {
                    Some(Err(invalid)) => certificate_cause(&invalid),
                    _ => tls_cause(error),
                });
            }
        }
        Ok(None)
    }

    fn take_plaintext(&mut self) -> Result<Progress, Failure> {
        let mut plaintext = self.tls.reader();
        while let Ok(record @ [_, ..]) = plaintext.fill_buf() {
            if self.answer.push(record)? == Progress::Whole {
                return Ok(Progress::Whole);
            }
            let length = record.len();
            plaintext.consume(length);
        }
        Ok(Progress::Partial)
    }
}

fn config(format: Format, recorder: Arc<HandshakeRecorder>) -> ClientConfig {
    let mut provider = earnest_net::tls_provider();
    let mut versions = rustls::ALL_VERSIONS.to_vec();
    if format == Format::Tlsnotary {
        // That file holds a TLS 1.2 key exchange on P-256 and nothing else, so nothing else is offered.
        provider.kx_groups.retain(|group| group.name() == NamedGroup::secp256r1);
        versions = vec![&rustls::version::TLS12];
    }
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)
        .expect("ring supports both versions")
        .dangerous()
        .with_custom_certificate_verifier(recorder)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    config
}

fn certificate_cause(invalid: &Invalid) -> Cause {
    Cause::new(Reason::BadCertificate, invalid.to_string())
}

fn tls_cause(error: rustls::Error) -> Cause {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, NoApplicationProtocol, ProtocolVersion};
    match error {
        rustls::Error::AlertReceived(alert) => {
            let is_a_mismatch =
                matches!(alert, HandshakeFailure | InsufficientSecurity | NoApplicationProtocol | ProtocolVersion);
            let reason = if is_a_mismatch { Reason::TlsUnsupported } else { Reason::TlsFailed };
            let name = alert.as_str().unwrap_or("unknown").to_snake_case();
            Cause::new(reason, format!("the site sent the TLS alert {name} ({})", u8::from(alert)))
        }
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Cause::new(Reason::TlsFailed, "the site does not speak TLS")
        }
        rustls::Error::PeerIncompatible(why) => {
            Cause::new(Reason::TlsUnsupported, format!("the site's TLS is of a kind that is not offered ({why:?})"))
        }
        other => Cause::new(Reason::TlsFailed, format!("TLS failed: {other}")),
    }
}
