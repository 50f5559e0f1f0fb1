//! Runs a script of `tests/clients` with Node.js and the client libraries of the second tier.

use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use earnest_sandbox::Outside;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

pub async fn run_script(script: &str, given: Value) -> Result<()> {
    run_script_with(script, given, async |name, _| bail!("the script asked for {name}")).await
}

/// The same, for a script that calls `backstage(name, detail)` to have something done that it cannot do itself.
pub async fn run_script_with(
    script: &str,
    given: Value,
    mut backstage: impl AsyncFnMut(&str, Value) -> Result<Value>,
) -> Result<()> {
    let mut node = tokio::process::Command::new("node");
    node.arg(format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR"))).env("GIVEN", given.to_string());
    node.env("NODE_PATH", Outside::tool("clients/node_modules")?).kill_on_drop(true);
    let mut process = node.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut replies = process.stdin.take().unwrap();
    let mut requests = BufReader::new(process.stdout.take().unwrap()).lines();
    let answering = async {
        while let Some(line) = requests.next_line().await? {
            let mut request: Value = serde_json::from_str(&line)?;
            let detail = request["detail"].take();
            let reply = backstage(request["name"].as_str().unwrap_or_default(), detail).await?;
            replies.write_all(format!("{reply}\n").as_bytes()).await?;
        }
        anyhow::Ok(())
    };
    let mut errors = String::new();
    let mut stderr = process.stderr.take().unwrap();
    tokio::try_join!(answering, async { Ok(stderr.read_to_string(&mut errors).await?) })?;
    ensure!(process.wait().await?.success(), "{errors}");
    Ok(())
}
