//! The wallet against real mints. Those tests that Nutshell can play also run against it, in the second tier.

#![allow(clippy::unwrap_used)]

/// Makes two tests of each function: one against the sandbox's mint, and one against Nutshell.
macro_rules! on_both_mints {
    ($($test:ident),* $(,)?) => {
        mod cdk {$(
            #[tokio::test]
            async fn $test() -> anyhow::Result<()> {
                super::$test($crate::bench::Software::Cdk).await
            }
        )*}
        mod nutshell {$(
            #[tokio::test]
            #[ignore = "needs the Nutshell that scripts/interop installs"]
            async fn $test() -> anyhow::Result<()> {
                super::$test($crate::bench::Software::Nutshell).await
            }
        )*}
    };
}

mod bad_tokens;
mod bench;
mod keysets;
mod lightning;
mod limits;
mod locks;
mod outages;
mod queue;
mod restoring;
mod sending;
mod token_text;
