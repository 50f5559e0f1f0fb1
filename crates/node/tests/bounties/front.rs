//! A TCP front for an Oracle's endpoint, which lets only some of its routes be reached.

use anyhow::Result;
use earnest_node::{OracleOptions, RunningOracle};
use earnest_sandbox::{Running, Sandbox, listen};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::cast::*;

impl Cast {
    /// Starts the Oracle behind a front that hangs up on all but a GET of these paths, and so on its mailbox.
    pub async fn oracle_serving_only(&self, paths: &'static [&str]) -> Result<(RunningOracle, Running)> {
        let (listener, endpoint) = listen("http").await?;
        let options = OracleOptions { endpoint: Some(endpoint), ..Sandbox::oracle_options(FEE_PPM) };
        let oracle = self.oracle.start_oracle(options).await?;
        let address = oracle.listening_on;
        let front = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                connections.spawn(async move {
                    let mut head = [0; 64];
                    client.peek(&mut head).await?;
                    if paths.iter().any(|path| head.starts_with(format!("GET {path}").as_bytes())) {
                        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?).await?;
                    }
                    anyhow::Ok(())
                });
            }
        });
        Ok((oracle, Running::new(front)))
    }
}
