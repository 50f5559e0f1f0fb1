//! The flags that `ask` and `survey` share.

use std::path::{Path, PathBuf};

use earnest_app::{BountyFields, Credentials, Error, EscrowType, Format, SecretHeaders, Visibility};

use crate::input::{self, Question};

const MAX_HEADERS_FILE: usize = 64 << 10;

/// Who judges, who may work, and how the money is held.
#[derive(clap::Args)]
pub struct TermFlags {
    /// An Oracle that you trust to judge, as hex or npub; repeat for several [default: the first 5 that the home trusts]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    oracle: Vec<String>,
    /// Who may read the evidence once it is approved: `public` or `requester_only` [default: `requester_only`]
    #[arg(long, value_parser = visibility)]
    visibility: Option<Visibility>,
    /// How many Oracles have to approve [default: only one is hired]
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u8).range(1..))]
    quorum: Option<u8>,
    /// The lock: `p2pk_frost` if the Oracles are a FROST group, or `htlc`, for which few mints are safe [default: `p2pk_quorum`]
    #[arg(long, value_name = "TYPE", value_parser = escrow_type)]
    escrow: Option<EscrowType>,
    /// Let only this Worker read the request and quote; repeat for several
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    invite: Vec<String>,
    /// Have the Oracle's program look at the result too, and add warnings
    #[arg(long)]
    ai_check: bool,
    /// The time allowed for quotes, and then again for the work [default: 25s and 10m for a page, else 1h]
    #[arg(long, value_name = "DURATION", value_parser = input::seconds)]
    deadline: Option<u64>,
    /// The most Workers that are hired, one after another, for one Oracle fee [default: 3 for a page, else 1]
    #[arg(long, value_name = "N")]
    tries: Option<u8>,
    /// Collect quotes for this long, and take the cheapest of the Workers with the best record
    #[arg(long, value_name = "DURATION", value_parser = input::seconds)]
    wait: Option<u64>,
    /// The most that each Oracle may charge [default: a tenth of the bid]
    #[arg(long, value_name = "SATS")]
    max_fee: Option<u64>,
    /// The mint that holds the escrow [default: the best ranked of those at which you can pay, and that the Oracles serve]
    #[arg(long, value_name = "URL")]
    mint: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a page")]
pub struct PageFlags {
    #[command(flatten)]
    question: Question,
    /// The Worker's address has to be in this country or network, as in DE or AS3320; several mean any of them
    #[arg(long, value_name = "PLACE")]
    from: Vec<String>,
    /// Post nothing: fetch the page from this machine, and show the status, the values, the conditions and the cost
    #[arg(long)]
    dry_run: bool,
    /// A request header, which is part of the proof and so must hold no secret; repeat for several
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Secret headers for a GET, one `Name: value` to a line, which only the one Oracle gets; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "headers")]
    notary_headers: Option<PathBuf>,
    /// Prove the first answer, rather than follow up to 5 redirects
    #[arg(long)]
    no_redirects: bool,
    /// The proof's format: `cose`, or `tlsnotary`, which holds one answer over TLS 1.2 [default: `cose`]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// Publish only the URL's domain; the selected Worker and the Oracle get the rest of it, the body and the conditions
    #[arg(long)]
    private: bool,
    /// An outside notary that you trust, in place of the Oracle's own; repeat for several
    #[arg(long, value_name = "HEX")]
    notary_key: Vec<String>,
    /// With an outside notary, secret headers for the Worker alone, one `Name: value` to a line; `-` is stdin
    #[arg(long, value_name = "FILE", requires_all = ["notary_key", "invite"])]
    headers: Option<PathBuf>,
}

impl TermFlags {
    /// The fields of a bounty that has yet to be given its work and its bid.
    pub fn into_fields(self, page: PageFlags) -> Result<BountyFields, Error> {
        let credentials = read_secret_headers(page.headers.as_deref(), "--headers")?;
        let notary_headers = read_secret_headers(page.notary_headers.as_deref(), "--notary-headers")?;
        let Question { expect, contains, regex, pick, status, post } = page.question;
        Ok(BountyFields {
            oracles: self.oracle,
            visibility: self.visibility,
            quorum: self.quorum.map(Into::into),
            escrow_type: self.escrow,
            deadline: self.deadline,
            tries: self.tries,
            wait: self.wait,
            max_fee: self.max_fee,
            mint: self.mint,
            invite: self.invite,
            ai_check: self.ai_check,
            expect,
            contains,
            regex,
            pick,
            status,
            from: page.from,
            headers: page.header,
            notary_headers: SecretHeaders(notary_headers),
            no_redirects: page.no_redirects,
            format: page.format,
            dry_run: page.dry_run,
            post,
            private: page.private,
            notary_keys: page.notary_key,
            credentials,
            ..BountyFields::default()
        })
    }
}

impl PageFlags {
    /// Whether secret headers are to come from stdin.
    pub fn reads_stdin(&self) -> bool {
        [&self.headers, &self.notary_headers].into_iter().flatten().any(|file| file == Path::new("-"))
    }
}

fn visibility(text: &str) -> Result<Visibility, &'static str> {
    text.replace('-', "_").parse().map_err(|_| "it is `public` or `requester_only`")
}

fn format(text: &str) -> Result<Format, &'static str> {
    text.to_lowercase().parse().map_err(|_| "it is `cose` or `tlsnotary`")
}

fn escrow_type(text: &str) -> Result<EscrowType, &'static str> {
    let text = text.to_lowercase().replace('-', "_");
    text.parse().or(format!("p2pk_{text}").parse()).map_err(|_| "it is `htlc`, `p2pk_quorum` or `p2pk_frost`")
}

fn read_secret_headers(file: Option<&Path>, flag: &str) -> Result<Credentials, Error> {
    let Some(file) = file else { return Ok(Credentials::default()) };
    // An error about the file would repeat its name, which here is the secret.
    if file.to_string_lossy().contains(':') && !file.exists() {
        return Err(Error::usage(format!("{flag} takes a file that holds the headers, or `-` for stdin")));
    }
    let headers: Credentials = input::read_text(file, MAX_HEADERS_FILE)?.parse().map_err(Error::usage)?;
    if headers.is_empty() {
        return Err(Error::usage(format!("the file of {flag} holds none")));
    }
    Ok(headers)
}
