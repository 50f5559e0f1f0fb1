//! A stand-in for an outside TLSNotary prover. It keeps the contract, but is its own notary and runs no MPC.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use earnest_evidence::tlsn::{NotaryKey, NotarySigner, Witnessed};
use earnest_net::{Address, Net, Proxies};
use earnest_node::Exchange;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, unix::pipe};
use url::{Position, Url};

use crate::server::{Running, locked, run};

pub struct StandInProver {
    /// For `work --prover`. It passes its stdin and stdout through pipes to this process, one job at a time.
    pub command: String,
    pub notary_key: NotaryKey,
    errands: Arc<Mutex<Vec<serde_json::Value>>>,
    _server: Running,
}

#[derive(Deserialize)]
struct Errand {
    url: Url,
    address: Option<SocketAddr>,
    proxy: Option<String>,
    exempt_address: Option<SocketAddr>,
    method: String,
    body: String,
    revealed_headers: BTreeMap<String, String>,
    hidden_headers: BTreeMap<String, String>,
}

impl StandInProver {
    /// It leaves the first `shown_bytes` of each hidden header's value revealed, as a careless prover would.
    pub fn start(folder: &Path, net: Net, shown_bytes: usize) -> Result<Self> {
        std::fs::create_dir_all(folder)?;
        let [errands_pipe, answers_pipe] = ["errands", "answers"].map(|name| folder.join(name));
        ensure!(
            std::process::Command::new("mkfifo").args([&errands_pipe, &answers_pipe]).status()?.success(),
            "mkfifo failed"
        );
        let (notary, errands) =
            (NotarySigner::new(&rand::random()).ok_or(anyhow!("that is no key"))?, Arc::<Mutex<Vec<_>>>::default());
        Ok(Self {
            command: format!(r#"sh -c 'cat > "$0/errands"; head -n 1 "$0/answers"' '{}'"#, folder.display()),
            notary_key: notary.key(),
            errands: errands.clone(),
            _server: run(serve([errands_pipe, answers_pipe], errands, net, notary, shown_bytes)),
        })
    }

    /// All that it was given on stdin.
    pub fn errands(&self) -> Vec<serde_json::Value> {
        locked(&self.errands).clone()
    }
}

async fn serve(
    [from, to]: [PathBuf; 2],
    errands: Arc<Mutex<Vec<serde_json::Value>>>,
    net: Net,
    notary: NotarySigner,
    shown_bytes: usize,
) -> Result<()> {
    // Held open at both ends, so that they outlast each command.
    let open = |path| std::fs::File::options().read(true).write(true).open(path);
    let (mut lines, mut answers) =
        (BufReader::new(pipe::Receiver::from_file(open(from)?)?).lines(), pipe::Sender::from_file(open(to)?)?);
    while let Some(line) = lines.next_line().await? {
        locked(&errands).push(serde_json::from_str(&line)?);
        let presentation = prove(serde_json::from_str(&line)?, &net, &notary, shown_bytes).await.unwrap_or_default();
        answers.write_all(format!("{}\n", hex::encode(presentation)).as_bytes()).await?;
    }
    Ok(())
}

async fn prove(errand: Errand, net: &Net, notary: &NotarySigner, shown_bytes: usize) -> Result<Vec<u8>> {
    let Errand { url, address, proxy, exempt_address, method, body, revealed_headers, hidden_headers } = errand;
    let (path, host) = (&url[Position::BeforePath..], &url[Position::BeforeHost..Position::AfterPort]);
    let (mut sent, mut hidden) =
        (format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {}\r\n", body.len()), Vec::new());
    sent.extend(revealed_headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    for (name, value) in hidden_headers {
        sent += &format!("{name}: {value}");
        hidden.extend(
            Some(sent.len() - value.len().saturating_sub(shown_bytes)..sent.len()).filter(|range| !range.is_empty()),
        );
        sent += "\r\n";
    }
    let (sent, server_name) = (format!("{sent}\r\n{body}").into_bytes(), url.host_str().unwrap_or_default());
    let site = match address.or(exempt_address) {
        Some(address) => TcpStream::connect(address).await?,
        None => {
            let proxies = Proxies::all(proxy.unwrap_or_default().parse()?, "");
            net.clone().with_proxies(proxies).connect(&Address::configured(url.clone())).await?
        }
    };
    let Exchange { handshake, received } =
        Exchange::run(site, net, server_name, &sent).await.map_err(|code| anyhow!(code))?;
    let witnessed =
        Witnessed { server_name, time: nostr::Timestamp::now().as_secs(), handshake, sent: &sent, received: &received };
    Ok(witnessed.sign_hiding(&hidden, notary, &mut rand::thread_rng()))
}
