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
                super::$test($crate::bench::Software::Nutshell(earnest_sandbox::Nutshell::V0_21_0)).await
            }
        )*}
    };
}

/// Makes a test of each function against every release of Nutshell that is deployed, in the second tier.
macro_rules! on_each_nutshell {
    ($($test:ident),* $(,)?) => {
        on_each_nutshell!(@release nutshell_0_18, V0_18_2, $($test),*);
        on_each_nutshell!(@release nutshell_0_20, V0_20_1, $($test),*);
        on_each_nutshell!(@release nutshell_0_21, V0_21_0, $($test),*);
    };
    (@release $module:ident, $release:ident, $($test:ident),*) => {
        mod $module {$(
            #[tokio::test]
            #[ignore = "needs the Nutshell that scripts/interop installs"]
            async fn $test() -> anyhow::Result<()> {
                super::$test($crate::bench::Software::Nutshell(earnest_sandbox::Nutshell::$release)).await
            }
        )*}
    };
}

mod bad_tokens;
mod bench;
mod clock;
mod damage;
mod history;
mod keysets;
mod lightning;
mod limits;
mod locks;
mod moving;
mod old_mints;
mod outages;
mod queue;
mod relocating;
mod repeats;
mod requests;
mod requiring;
mod restoring;
mod sending;
mod throttling;
mod token_forms;
mod token_frames;
mod token_text;
