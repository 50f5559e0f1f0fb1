//! Every outgoing connection of Earnest, each under the address policy, the proxy, a time limit and a size limit.
//!
//! Read [`Address`] first, a URL with who chose it, and then [`Net`], which dials one if the policy allows it.
//! [`relay`] and [`blossom`] build on those two. A program that pays for proof should use `Home` in `earnest-app`.
//!
//! ```
//! use earnest_net::{Address, Network};
//!
//! let from_an_event = Address::learnt("https://192.168.1.1/admin".parse()?);
//! assert!(Network::Public.check(&from_an_event).is_err());
//! # Ok::<(), url::ParseError>(())
//! ```

pub mod auth;
pub mod blossom;
mod dial;
mod error;
mod http;
mod net;
mod policy;
mod pool;
mod progress;
mod proxy;
pub mod relay;
mod text;

pub use error::{Fault, NetError};
pub use http::{Limits, Request, Response};
pub use net::{BadLocalAddress, BadRoots, Net, WebSocket, tls_provider};
pub use policy::{Address, Forbidden, Network, Source, is_localhost, is_onion};
pub use pool::Repeat;
pub use progress::{Progress, Stalled};
pub use proxy::{BadProxy, BadProxyVariable, Proxies, Proxy};
pub use text::{BadUrl, base_url, pasted_url, printable, under, without_error_number};
