use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use earnest_sandbox::Sandbox;
pub use earnest_sandbox::eventually;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

/// A home, and the variables that its commands run with.
#[derive(Clone)]
pub struct Home {
    pub path: PathBuf,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Killed when dropped.
pub struct Running {
    pub process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Home {
    pub fn empty(sandbox: &Sandbox, name: &str) -> Self {
        Self { path: sandbox.path(name), variables: sandbox.variables().into() }
    }

    /// With a wallet that trusts `mint`.
    pub async fn new(sandbox: &Sandbox, name: &str, mint: &str) -> Result<Self> {
        let home = Self::empty(sandbox, name);
        home.json(&["init"]).await?;
        home.json(&["wallet", "trust", mint]).await?;
        Ok(home)
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_earnest"));
        command.env_clear().env("EARNEST_HOME", &self.path).envs(self.variables.clone()).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub async fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Result<Finished> {
        let mut process = self.command(arguments).stderr(Stdio::piped()).spawn()?;
        // A command that needs no input may be gone before it is written.
        process.stdin.take().unwrap().write_all(input).await.ok();
        let output = eventually(process.wait_with_output()).await??;
        Ok(Finished {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<Finished> {
        self.run_with_input(arguments, b"").await
    }

    /// The exit status, and the one JSON document on stdout.
    pub async fn try_json(&self, arguments: &[&str]) -> Result<(i32, Value)> {
        let finished = self.run(&[arguments, &["--json"]].concat()).await?;
        Ok((finished.status, serde_json::from_str(&finished.stdout).with_context(|| finished.stderr)?))
    }

    pub async fn json(&self, arguments: &[&str]) -> Result<Value> {
        let (status, json) = self.try_json(arguments).await?;
        ensure!(status == 0, "{arguments:?} failed: {json}");
        Ok(json)
    }

    pub fn start(&self, arguments: &[&str]) -> Result<Running> {
        let mut process = self.command(arguments).arg("--json").stderr(Stdio::null()).spawn()?;
        Ok(Running { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process })
    }

    /// Spendable, deferred and reserved, over all mints.
    pub async fn balance(&self) -> Result<[u64; 3]> {
        let balances = self.json(&["wallet", "balance"]).await?;
        let sum =
            |field| balances["balances"].as_array().unwrap().iter().map(|held| held[field].as_u64().unwrap()).sum();
        Ok(["spendable", "deferred", "reserved"].map(sum))
    }

    /// Repeats a command until it gives what `is_wanted`.
    pub async fn until(&self, arguments: &[&str], is_wanted: impl Fn(i32, &Value) -> bool) -> Result<Value> {
        eventually(async {
            loop {
                let (status, json) = self.try_json(arguments).await?;
                if is_wanted(status, &json) {
                    return Ok(json);
                }
            }
        })
        .await?
    }

    pub async fn send_all(&self) -> Result<String> {
        Ok(text(&self.json(&["wallet", "send", "--all"]).await?["token"]))
    }
}

impl Running {
    pub async fn next(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&eventually(self.lines.next_line()).await??.context("the process ended")?)?)
    }

    pub async fn until(&mut self, event: &str) -> Result<Value> {
        loop {
            let line = self.next().await?;
            if line["event"] == event {
                return Ok(line);
            }
        }
    }

    /// Its output is dropped, since a full pipe would stop it.
    pub fn unread(mut self) -> Child {
        tokio::spawn(async move { while let Ok(Some(_)) = self.lines.next_line().await {} });
        self.process
    }

    pub async fn signal(&mut self, name: &str) -> Result<Option<i32>> {
        self.send_signal(name).await?;
        Ok(eventually(self.process.wait()).await??.code())
    }

    /// Sends a signal that need not end the process.
    pub async fn send_signal(&self, name: &str) -> Result<()> {
        let kill = format!("kill -{name} {}", self.process.id().context("the process ended")?);
        ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success());
        Ok(())
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Runs a shell command on a terminal of its own, types each answer once its question is there, and gives the exit
/// status and all that was on the screen. The command finds the program in `$EARNEST`.
pub async fn on_a_terminal(home: &Home, command: &str, dialogue: &[(&str, &str)]) -> Result<(i32, String)> {
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", command, "/dev/null"]).envs(home.variables.clone());
    script.env("EARNEST", env!("CARGO_BIN_EXE_earnest")).env("EARNEST_HOME", &home.path).env("SHELL", "/bin/sh");
    let mut process = script.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut keyboard = process.stdin.take().unwrap();
    let mut output = BufReader::new(process.stdout.take().unwrap());
    let mut screen = Vec::new();
    for (question, answer) in dialogue {
        while !screen.ends_with(question.as_bytes()) {
            screen.push(eventually(output.read_u8()).await??);
        }
        // A program turns the echo off just after it has asked.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        keyboard.write_all(format!("{answer}\n").as_bytes()).await?;
    }
    eventually(output.read_to_end(&mut screen)).await??;
    Ok((process.wait().await?.code().unwrap(), String::from_utf8(screen)?))
}
