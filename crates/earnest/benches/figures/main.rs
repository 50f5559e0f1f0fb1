//! The figures of `docs/performance.md`, measured on the `earnest` binary as a process of its own.
//! Arguments name the groups to run; with none, all are.

mod directory;
mod measure;
mod wallet;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |group: &str| named.is_empty() || named.iter().any(|name| name == group);
    if is_wanted("wallet") {
        wallet::run().await?;
    }
    if is_wanted("directory") {
        directory::run().await?;
    }
    Ok(())
}
