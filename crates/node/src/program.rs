//! An operator's own program: JSON on its stdin, and a reply on its stdout. Nothing of a bounty is on its command line.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Program {
    path: String,
    arguments: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("is empty, or has a quote that is not closed")]
    Unreadable,
    #[error("cannot be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("ended with {0}")]
    Failed(std::process::ExitStatus),
    #[error("printed more than {0} bytes")]
    TooMuch(usize),
    #[error("took more than {} s", .0.as_secs())]
    TooSlow(Duration),
}

impl std::str::FromStr for Program {
    type Err = ProgramError;

    /// Splits a command into words as a shell would. It is run without one.
    fn from_str(command: &str) -> Result<Self, ProgramError> {
        let mut words = shlex::split(command).unwrap_or_default().into_iter();
        Ok(Self { path: words.next().ok_or(ProgramError::Unreadable)?, arguments: words.collect() })
    }
}

impl Program {
    /// Runs the program and returns its stdout. Its stderr is dropped, as that could repeat a secret into our log.
    pub(crate) async fn run(
        &self,
        input: &serde_json::Value,
        most_bytes: usize,
        time: Duration,
    ) -> Result<Vec<u8>, ProgramError> {
        let mut command = tokio::process::Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn()?;
        let mut stdin = process.stdin.take().expect("stdin is piped");
        let stdout = process.stdout.take().expect("stdout is piped");
        let write = async move {
            // The program may reply without reading.
            stdin.write_all(format!("{input}\n").as_bytes()).await.ok();
            Ok(())
        };
        let read = async {
            let mut output = Vec::new();
            if stdout.take(most_bytes as u64 + 1).read_to_end(&mut output).await? > most_bytes {
                return Err(ProgramError::TooMuch(most_bytes));
            }
            let status = process.wait().await?;
            if status.success() { Ok(output) } else { Err(ProgramError::Failed(status)) }
        };
        let ended = tokio::time::timeout(time, async { tokio::try_join!(write, read) }).await;
        let ((), output) = ended.map_err(|_| ProgramError::TooSlow(time))??;
        Ok(output)
    }
}
