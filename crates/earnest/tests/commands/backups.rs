//! `backup` of a home that is damaged or cannot be written, and onto a disk with no room.

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use anyhow::Result;
use earnest_sandbox::Sandbox;
use serde_json::{Value, json};

use crate::home::{Home, text};

const PAGE: usize = 4096;

/// A home with all three databases and 100 sats, which no process has open.
pub async fn used_home(sandbox: &Sandbox) -> Result<Home> {
    let home = Home::new(sandbox, "user", &sandbox.mint_url.to_string()).await?;
    home.json(&["wallet", "topup", "100"]).await?;
    home.json(&["recover"]).await?;
    home.json(&["mints", "sync"]).await?;
    Ok(home)
}

pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

fn zero_page(file: &Path, page: usize) -> Result<()> {
    Ok(std::fs::File::options().write(true).open(file)?.write_all_at(&[0; PAGE], (page * PAGE) as u64)?)
}

#[tokio::test]
async fn a_damaged_database_is_named_and_never_copied() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = used_home(&sandbox).await?;
    let backups = tempfile::tempdir()?;
    let target = backups.path().join("copy");
    let back_up = ["backup", target.to_str().unwrap()];

    for name in ["wallet.db", "bounties.db"] {
        let file = home.path.join(name);
        let sound = std::fs::read(&file)?;
        for page in [Some(0), Some(1), Some(sound.len() / PAGE - 1), None] {
            match page {
                Some(page) => zero_page(&file, page)?,
                None => std::fs::write(&file, "")?,
            }
            let (status, answer) = home.try_json(&back_up).await?;
            assert_eq!(status, 1, "{name}, {page:?}");
            let message = text(&answer["error"]["message"]);
            assert!(message.contains(&format!("{name} is damaged")) && message.contains("init --restore"), "{message}");
            assert_eq!(names_in(backups.path())?, [""; 0]);
            std::fs::write(&file, &sound)?;
        }
    }

    zero_page(&home.path.join("directory.db"), 1)?;
    assert_eq!(home.json(&back_up).await?["left_out"], json!(["directory.db"]));
    assert_eq!(names_in(&target)?, ["bounties.db", "wallet.db"]);
    Ok(())
}

#[tokio::test]
async fn a_home_that_cannot_be_written_is_copied_with_the_commits_in_its_log() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = used_home(&sandbox).await?;
    // While another process has the wallet open, a top-up stays in the write-ahead log. A kill leaves it there.
    let mut server = home.start(&["serve", "--listen", "127.0.0.1:0"])?;
    server.until("ready").await?;
    home.json(&["wallet", "topup", "28"]).await?;
    server.signal("KILL").await?;
    assert!(home.path.join("wallet.db-wal").metadata()?.len() > 0);

    // Permissions do not bind root. A folder in the place of the `-shm` file stops SQLite as a full disk does.
    let shared_memory = home.path.join("wallet.db-shm");
    std::fs::remove_file(&shared_memory)?;
    std::fs::create_dir(&shared_memory)?;
    let names = names_in(&home.path)?;
    for name in &names {
        std::fs::set_permissions(home.path.join(name), PermissionsExt::from_mode(0o400))?;
    }
    std::fs::set_permissions(&home.path, PermissionsExt::from_mode(0o500))?;
    let copy = Home::empty(&sandbox, "copy");
    let outcome = home.json(&["backup", copy.path.to_str().unwrap()]).await;
    std::fs::set_permissions(&home.path, PermissionsExt::from_mode(0o700))?;

    assert_eq!(outcome?["files"], json!(["bounties.db", "wallet.db", "directory.db"]));
    assert_eq!(names_in(&copy.path)?, ["bounties.db", "directory.db", "wallet.db"]);
    assert_eq!(sandbox.issuer()?.spend(&copy.send_all().await?).await?, 128);
    Ok(())
}

#[tokio::test]
async fn a_disk_with_no_room_is_named_and_left_with_no_part_of_a_backup() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = used_home(&sandbox).await?;
    let backups = tempfile::tempdir()?;
    // In blocks of 512 bytes. The second limit lets SQLite open the home, and is still below the wallet's size.
    for blocks in ["1", "80"] {
        let script = r#"trap '' XFSZ; ulimit -f "$1"; exec "$2" backup "$3" --json"#;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", script, "sh", blocks, env!("CARGO_BIN_EXE_earnest")]).arg(backups.path().join("copy"));
        let output = shell.env_clear().env("EARNEST_HOME", &home.path).output().await?;
        assert_eq!(output.status.code(), Some(1));
        let message = text(&serde_json::from_slice::<Value>(&output.stdout)?["error"]["message"]);
        assert!(message.contains("the disk that the backup goes to") && message.contains("is full"), "{message}");
        assert_eq!(names_in(backups.path())?, [""; 0]);
    }
    Ok(())
}
