//! Opens WebSockets.

use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::{self, client::IntoClientRequest, protocol::WebSocketConfig};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream, client_async_tls_with_config};
use url::Position;

use crate::dial::{CONNECT_TIMEOUT, uses_tls};
use crate::error::describe;
use crate::net::USER_AGENT;
use crate::{Address, Fault, Net, NetError};

/// The read buffer is an eighth of tungstenite's default, since hundreds of relays can be open at once.
const READ_BUFFER: usize = 16 << 10;

pub type WebSocket = WebSocketStream<MaybeTlsStream<TcpStream>>;

impl Net {
    /// Opens a WebSocket at a `ws(s)` or `http(s)` URL. No redirect is followed.
    pub async fn websocket(
        &self,
        address: &Address,
        authorization: Option<&str>,
        max_message: usize,
    ) -> Result<WebSocket, NetError> {
        let stream = self.connect(address).await?;
        let config = WebSocketConfig::default()
            .max_message_size(Some(max_message))
            .max_frame_size(Some(max_message))
            .read_buffer_size(READ_BUFFER);
        let upgrading = async {
            let scheme = if uses_tls(&address.url) { "wss" } else { "ws" };
            let mut request = format!("{scheme}{}", &address.url[Position::AfterScheme..]).into_client_request()?;
            request.headers_mut().insert("user-agent", USER_AGENT.parse()?);
            if let Some(value) = authorization {
                request.headers_mut().insert("authorization", value.parse()?);
            }
            client_async_tls_with_config(request, stream, Some(config), Some(Connector::Rustls(self.tls.clone()))).await
        };
        let fault = match tokio::time::timeout(CONNECT_TIMEOUT, upgrading).await {
            Ok(Ok((socket, _response))) => return Ok(socket),
            Ok(Err(tungstenite::Error::Http(response))) => Fault::Status(response.status().as_u16()),
            Ok(Err(error)) => Fault::Unreachable(describe(&error)),
            Err(_) => Fault::TimedOut,
        };
        Err(NetError::new(&address.url, fault))
    }
}
