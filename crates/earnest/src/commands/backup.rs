//! `backup`, and `init --from-backup`, which is the way back from an encrypted one.

use std::path::{Path, PathBuf};

use earnest_app::Home;

use crate::input;
use crate::output::{Outcome, Output, counted};

#[derive(clap::Args)]
pub struct Arguments {
    /// A new folder or, with --encrypt, a new file
    path: PathBuf,
    /// Write one file in the age format, under a passphrase. `earnest init --from-backup` reads it
    #[arg(long)]
    encrypt: bool,
    /// Encrypt to this public age key instead; repeat for several
    #[arg(long, value_name = "age1…", requires = "encrypt", conflicts_with = "passphrase_file")]
    recipient: Vec<String>,
    /// A file whose first line is the passphrase [default: ask on a terminal, else stdin]
    #[arg(long, value_name = "FILE", requires = "encrypt")]
    passphrase_file: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, home: &Home, output: Output) -> Outcome {
        let done =
            |files: &[PathBuf]| format!("Backed up {} to {}", counted(files.len() as u64, "file"), self.path.display());
        if !self.encrypt {
            let backup = home.back_up(&self.path)?;
            warn_of_damage(&backup.left_out, home, output);
            return output.succeed(&backup, || format!("{}. Whoever can read it has your money.", done(&backup.files)));
        }
        let passphrase = || input::passphrase(self.passphrase_file.as_deref(), &["Passphrase: ", "Once more: "]);
        let backup = home.back_up_encrypted(&self.path, &self.recipient, passphrase)?;
        warn_of_damage(&backup.left_out, home, output);
        let key = if self.recipient.is_empty() { "the passphrase" } else { "a recipient's secret key" };
        output.succeed(&backup, || format!("{}. Nobody can open it without {key}.", done(&backup.files)))
    }
}

fn warn_of_damage(left_out: &[PathBuf], home: &Home, output: Output) {
    for path in left_out.iter().map(|name| home.folder().join(name)) {
        let next_step = "It holds no money: stop Earnest and delete it, and it is made anew.";
        output.tell(&format!("warning: {} is damaged, and was left out. {next_step}", path.display()));
    }
}

pub fn restore(
    file: &Path,
    identity: Option<&Path>,
    passphrase_file: Option<&Path>,
    home: &Home,
    output: Output,
) -> Outcome {
    let restored = home.restore_backup(file, identity, || input::passphrase(passphrase_file, &["Passphrase: "]))?;
    for path in restored.kept.iter().map(|name| home.folder().join(name)) {
        output.tell(&format!("warning: {} was there already, and is kept in place of the backup's", path.display()));
    }
    let done = format!("Restored {} to {}", counted(restored.files.len() as u64, "file"), home.folder().display());
    let next_step = "Stop the old home for good. Next: earnest wallet restore, and earnest recover";
    output.succeed(&restored, || format!("{done}\nPublic key: {}\n\n{next_step}", restored.pubkey))
}
