//! `backup --encrypt`, and the way back with `init --from-backup`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use age::secrecy::ExposeSecret;
use anyhow::Result;
use earnest_sandbox::Sandbox;
use serde_json::{Value, json};
use tar::EntryType;

use crate::backups::{names_in, used_home};
use crate::home::{Home, on_a_terminal, text};

const PASSPHRASE: &str = "tea for twö";

fn word(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The message with which a command fails, given this on stdin.
async fn refusal(home: &Home, arguments: &[&str], input: &str) -> Result<String> {
    let finished = home.run_with_input(&[arguments, &["--json"]].concat(), input.as_bytes()).await?;
    Ok(text(&serde_json::from_str::<Value>(&finished.stdout)?["error"]["message"]))
}

/// A new key, with its secret half in a file as Windows would save it.
fn new_key(file: &Path) -> Result<age::pq::Recipient> {
    let identity = age::pq::Identity::generate();
    std::fs::write(file, format!("\u{feff}# my key\r\n{} \r\n", identity.to_string().expose_secret()))?;
    Ok(identity.to_public())
}

#[tokio::test]
async fn a_backup_under_a_passphrase_brings_the_money_back_and_leaves_no_plain_copy() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = used_home(&sandbox).await?;
    std::fs::write(home.path.join("config.toml"), "skew = 30")?;
    let backups = tempfile::tempdir()?;
    let file = backups.path().join("home.age");
    let back_up = ["backup", "--encrypt", word(&file)];
    assert!(refusal(&home, &back_up, "short\n").await?.contains("at least 8 characters"));
    // A backup that was killed leaves this.
    std::fs::create_dir_all(home.path.join("backup.unfinished/earnest-backup"))?;
    assert_eq!(home.run_with_input(&back_up, PASSPHRASE.as_bytes()).await?.status, 0);
    assert!(refusal(&home, &back_up, PASSPHRASE).await?.contains("already exists"));

    assert!(names_in(backups.path())? == ["home.age"] && !home.path.join("backup.unfinished").exists());
    let content = String::from_utf8_lossy(&std::fs::read(&file)?).into_owned();
    let stanza = content.lines().nth(1).unwrap();
    assert!(stanza.starts_with("-> scrypt ") && stanza.ends_with(" 18") && !content.contains("SQLite"), "{stanza}");

    let new = Home::empty(&sandbox, "new");
    let restore = ["init", "--from-backup", word(&file)];
    assert!(refusal(&new, &restore, "tea for two").await?.contains("the passphrase is wrong") && !new.path.exists());
    assert!(refusal(&home, &restore, PASSPHRASE).await?.contains("--home"));
    let saved = sandbox.path("passphrase.txt");
    std::fs::write(&saved, format!("\u{feff}{PASSPHRASE}\r\n"))?;
    std::fs::create_dir(&new.path)?;
    std::fs::write(new.path.join("config.toml"), "skew = 40")?;
    let restored = new.json(&[&restore[..], &["--passphrase-file", word(&saved)]].concat()).await?;
    let files = ["bounties.db", "directory.db", "wallet.db"];
    assert_eq!(
        restored,
        json!({ "pubkey": home.json(&["id"]).await?["pubkey"], "files": files, "kept": ["config.toml"] })
    );
    assert_eq!(std::fs::read_to_string(new.path.join("config.toml"))?, "skew = 40");
    for path in [new.path.clone(), new.path.join("wallet.db"), file] {
        assert_eq!(path.metadata()?.permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(sandbox.issuer()?.spend(&new.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn a_backup_to_a_key_opens_only_whole_and_with_that_key() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, new) = (used_home(&sandbox).await?, Home::empty(&sandbox, "new"));
    let [file, copy, key, other_key] = ["home.age", "copy.age", "key.txt", "other.txt"].map(|name| sandbox.path(name));
    let recipient = new_key(&key)?.to_string();
    new_key(&other_key)?;
    let mistaken =
        refusal(&home, &["backup", "--encrypt", word(&file), "--recipient", "AGE-SECRET-KEY-1X"], "").await?;
    assert!(mistaken.contains("a public age key") && !mistaken.contains("SECRET"), "{mistaken}");
    home.json(&["backup", "--encrypt", word(&file), "--recipient", &recipient]).await?;

    let whole = std::fs::read(&file)?;
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (content, identity, cause) in [
        (&whole[..], &other_key, "another key"),
        (b"", &key, "not a file in age's"),
        (&whole[..whole.len() - 1], &key, "cut short"),
        (&flipped, &key, "damaged"),
        (b"hello", &key, "not a file in age's"),
    ] {
        std::fs::write(&copy, content)?;
        let message = refusal(&new, &["init", "--from-backup", word(&copy), "--identity", word(identity)], "").await?;
        assert!(message.contains(cause), "{message}");
    }
    assert!(refusal(&new, &["init", "--from-backup", word(&file)], "").await?.contains("--identity"));
    assert_eq!(names_in(&new.path)?, ["backup.lock"]);
    new.json(&["init", "--from-backup", word(&file), "--identity", word(&key)]).await?;
    assert_eq!(sandbox.issuer()?.spend(&new.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn a_restore_that_was_cut_off_is_finished_by_the_next_and_a_directory_is_no_obstacle() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, new) = (used_home(&sandbox).await?, Home::empty(&sandbox, "new"));
    let [file, key] = ["home.age", "key.txt"].map(|name| sandbox.path(name));
    home.json(&["backup", "--encrypt", word(&file), "--recipient", &new_key(&key)?.to_string()]).await?;
    let restore = ["init", "--from-backup", word(&file), "--identity", word(&key)];
    new.json(&["mints", "sync", "--no-probe"]).await?;
    std::fs::write(new.path.join("bounties.db"), "another home's")?;
    assert!(refusal(&new, &restore, "").await?.ends_with("bounties.db"));
    std::fs::remove_file(new.path.join("bounties.db"))?;

    assert_eq!(new.json(&restore).await?["kept"], json!(["directory.db"]));
    // The wallet is put in last.
    std::fs::remove_file(new.path.join("wallet.db"))?;
    assert_eq!(new.json(&restore).await?["files"], json!(["wallet.db"]));
    assert_eq!(sandbox.issuer()?.spend(&new.send_all().await?).await?, 100);
    Ok(())
}

#[tokio::test]
async fn an_archive_with_anything_but_a_homes_files_is_refused_whole() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let (home, plain) = (used_home(&sandbox).await?, sandbox.path("plain"));
    home.json(&["backup", word(&plain)]).await?;
    let outer = tempfile::tempdir()?;
    let new = Home { path: outer.path().join("new"), ..home };
    let (file, key) = (sandbox.path("odd.age"), sandbox.path("key.txt"));
    let recipient = new_key(&key)?;
    let restore = ["init", "--from-backup", word(&file), "--identity", word(&key)];
    let write_with = |name: &str, kind, wallet: &Path| {
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_path_with_name(wallet, "earnest-backup/wallet.db")?;
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty())?;
        anyhow::Ok(std::fs::write(&file, age::encrypt(&recipient, &archive.into_inner()?)?)?)
    };
    for (name, kind) in [
        ("earnest-backup/../../outside", EntryType::Regular),
        (word(&outer.path().join("outside")), EntryType::Regular),
        ("earnest-backup/locks/inner", EntryType::Regular),
        ("earnest-backup/wallet.db", EntryType::Regular),
        ("earnest-backup/wallet.db-wal", EntryType::Regular),
        ("earnest-backup/link", EntryType::Symlink),
        ("earnest-backup/link", EntryType::Link),
    ] {
        write_with(name, kind, &plain.join("wallet.db"))?;
        assert!(refusal(&new, &restore, "").await?.contains("something that no backup"), "{name}");
        assert_eq!([names_in(outer.path())?, names_in(&new.path)?], [["new"], ["backup.lock"]]);
    }
    write_with("earnest-backup/note", EntryType::Regular, &key)?;
    assert!(refusal(&new, &restore, "").await?.contains("its wallet cannot be opened"));
    assert_eq!(names_in(&new.path)?, ["backup.lock"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Debian's age, tar and script"]
async fn age_and_tar_open_a_backup_under_a_typed_passphrase_or_to_a_key() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let home = used_home(&sandbox).await?;
    let folder = tempfile::tempdir()?;
    let run = async |command: &str, dialogue: &[(&str, &str)]| {
        on_a_terminal(&home, &format!("cd '{}' && {command}", folder.path().display()), dialogue).await
    };
    let back_up = "$EARNEST backup --encrypt typed.age";
    let (status, screen) = run(back_up, &[("Passphrase: ", PASSPHRASE), ("Once more: ", "tea for three")]).await?;
    assert!(status == 2 && screen.contains("differ") && names_in(folder.path())?.is_empty(), "{screen}");
    let (status, screen) = run(back_up, &[("Passphrase: ", PASSPHRASE), ("Once more: ", PASSPHRASE)]).await?;
    assert!(status == 0 && !screen.contains("tea for"), "{screen}");
    let (status, screen) = run("age -d typed.age | tar x", &[("passphrase:", PASSPHRASE)]).await?;
    assert_eq!(status, 0, "{screen}");

    let to_a_key = "age-keygen -o key && $EARNEST backup --encrypt keyed.age --recipient $(age-keygen -y key) \
        && age -d -i key keyed.age | tar t && $EARNEST --home new init --from-backup keyed.age --identity key";
    let (status, screen) = run(to_a_key, &[]).await?;
    assert!(status == 0 && screen.contains("earnest-backup/wallet.db"), "{screen}");

    let unpacked = Home { path: folder.path().join("earnest-backup"), ..home.clone() };
    assert_eq!(unpacked.path.metadata()?.permissions().mode() & 0o077, 0);
    assert_eq!(sandbox.issuer()?.spend(&unpacked.send_all().await?).await?, 100);
    Ok(())
}
