//! An operator's own program: JSON on its stdin, and an answer on its stdout. Nothing of a job is on its command line.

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

    /// Split into words as a shell would, but run without one.
    fn from_str(command: &str) -> Result<Self, ProgramError> {
        let mut words = shlex::split(command).unwrap_or_default().into_iter();
        Ok(Self { path: words.next().ok_or(ProgramError::Unreadable)?, arguments: words.collect() })
    }
}

impl Program {
    /// Its stderr is dropped, as that could repeat a secret into our log.
    pub(crate) async fn run(
        &self,
        input: &serde_json::Value,
        most_bytes: usize,
        time: Duration,
    ) -> Result<Vec<u8>, ProgramError> {
        let mut command = tokio::process::Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn()?;
        let (mut stdin, stdout) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
        let write = async move {
            // It may answer without reading.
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
        Ok(ended.map_err(|_| ProgramError::TooSlow(time))??.1)
    }
}
