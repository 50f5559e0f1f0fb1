//! Mints, relays and web servers that other people wrote, started on loopback. `scripts/install-tools` installs them in `EARNEST_TOOLS`.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::{process::Stdio, time::Duration};

use anyhow::{Context, bail};
use tempfile::TempDir;
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::{Child, Command};
use url::Url;

const START_TIME: Duration = Duration::from_secs(120);

/// The releases of Nutshell that differ in how they treat locks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nutshell {
    V0_18_2,
    V0_20_1,
    V0_21_0,
}

impl Nutshell {
    fn mint_command(self) -> anyhow::Result<Command> {
        let folder = if self == Self::V0_18_2 { "nutshell_0_18" } else { "nutshell" };
        let mut mint = Command::new(Outside::tool(&format!("{folder}/bin/mint"))?);
        if self == Self::V0_20_1 {
            mint.env("PYTHONPATH", Outside::tool("nutshell_0_20")?);
        }
        Ok(mint)
    }
}

/// Killed when dropped.
pub struct Outside {
    pub url: Url,
    _process: Child,
    _folder: TempDir,
}

impl Outside {
    pub fn tool(path: &str) -> anyhow::Result<PathBuf> {
        let tools = std::env::var_os("EARNEST_TOOLS").context("EARNEST_TOOLS is not set; run scripts/interop")?;
        Ok(PathBuf::from(tools).join(path))
    }

    /// Nutshell's mint, with fake Lightning. Its default rate limits hold for every client but 127.0.0.1.
    pub async fn nutshell(release: Nutshell, fee_ppk: u64) -> anyhow::Result<Self> {
        Self::nutshell_with(release, fee_ppk, &[]).await
    }

    /// The same, with further variables of Nutshell's.
    pub async fn nutshell_with(release: Nutshell, fee_ppk: u64, variables: &[(&str, &str)]) -> anyhow::Result<Self> {
        Self::start("http", |port, _| {
            let mut mint = release.mint_command()?;
            mint.envs([
                ("MINT_PRIVATE_KEY", format!("test key {port}")),
                ("MINT_LISTEN_PORT", port.to_string()),
                ("MINT_INPUT_FEE_PPK", fee_ppk.to_string()),
            ]);
            mint.envs([
                ("MINT_LISTEN_HOST", "127.0.0.1"),
                ("MINT_BACKEND_BOLT11_SAT", "FakeWallet"),
                ("MINT_DATABASE", "./data"),
                ("MINT_RATE_LIMIT", "true"),
                ("MINT_QUOTE_BACKEND_CHECK_RATE_LIMIT", "0"),
                ("FAKEWALLET_DELAY_INCOMING_PAYMENT", "0"),
                ("FAKEWALLET_DELAY_OUTGOING_PAYMENT", "0"),
            ]);
            mint.envs(variables.iter().copied());
            Ok(mint)
        })
        .await
    }

    /// Nutshell's wallet command, with its data in `folder`. Left to itself it would use a public mint.
    pub fn nutshell_wallet(folder: &std::path::Path, mint: &str) -> anyhow::Result<Command> {
        std::fs::create_dir_all(folder)?;
        let mut wallet = Command::new(Self::tool("nutshell/bin/cashu")?);
        wallet
            .current_dir(folder)
            .env("HOME", folder)
            .env("CASHU_DIR", folder)
            .env("MINT_URL", mint)
            .env("TOR", "false")
            .arg("-y");
        Ok(wallet)
    }

    /// PyPI's `nostr-relay`, which departs from NIP-01 in ways that a client should survive. It answers with 100 at most.
    pub async fn python_relay() -> anyhow::Result<Self> {
        Self::start("ws", |port, folder| {
            let settings = serde_json::json!({
                "storage": { "sqlalchemy.url": "sqlite+aiosqlite:///events.sqlite3", "validators": ["nostr_relay.validators.is_signed"] },
                "gunicorn": { "bind": format!("127.0.0.1:{port}"), "workers": 1 },
                "max_limit": 100,
            });
            std::fs::write(folder.path().join("settings.yaml"), settings.to_string())?;
            let mut relay = Command::new(Self::tool("python_relay/bin/nostr-relay")?);
            relay.args(["-c", "settings.yaml", "serve", "--use-uvicorn"]);
            Ok(relay)
        })
        .await
    }

    /// npm's `@nostr-relay/core`, which is strict about the size of tags. It answers with 100 at most.
    pub async fn npm_relay() -> anyhow::Result<Self> {
        Self::start("ws", |port, _| {
            let mut node = Command::new("node");
            node.env("NODE_PATH", Self::tool("npm_relay/node_modules")?)
                .env("PORT", port.to_string())
                .args(["-e", include_str!("npm_relay.cjs")]);
            Ok(node)
        })
        .await
    }

    /// Runs a program in a folder of its own, and waits until it listens on the port that it was given.
    pub(crate) async fn start(
        scheme: &str,
        command: impl FnOnce(u16, &TempDir) -> anyhow::Result<Command>,
    ) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        // Bound and not listening, so that the program can have the port and no other test is given it meanwhile.
        let reservation = TcpSocket::new_v4()?;
        reservation.set_reuseaddr(true)?;
        reservation.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = reservation.local_addr()?;
        let url = format!("{scheme}://{address}").parse()?;
        let log = folder.path().join("log");
        let mut command = command(address.port(), &folder)?;
        // Its own folder and home, so that no `.env` of the machine is read.
        command.current_dir(folder.path()).env("HOME", folder.path()).kill_on_drop(true);
        let program = command.as_std().get_program().display().to_string();
        let mut process = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log)?)
            .spawn()
            .with_context(|| format!("{program} cannot be run; .ci/run installs it"))?;
        let started = tokio::time::Instant::now();
        while TcpStream::connect(address).await.is_err() {
            if process.try_wait()?.is_some() || started.elapsed() > START_TIME {
                bail!("it did not start:\n{}", std::fs::read_to_string(&log)?);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(Self { url, _process: process, _folder: folder })
    }
}
