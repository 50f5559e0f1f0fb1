//! How the directory is shown to people.

use earnest_app::directory::{Binding, Circle, Counters, Detail, Entry, Lister, MintStatus, Opinion, RelayState, Xray};
use earnest_app::{PublicKey, ToBech32, printable};

use crate::output::{self, counted};

const PROBES_SHOWN: usize = 48;
const OPINIONS_SHOWN: usize = 30;

pub fn list(mints: &[Entry]) -> String {
    let row = |mint: &Entry| {
        let fee = mint.info.as_ref().and_then(|info| info.fee_ppk);
        let notes = [
            mint.holds_escrow.then_some("escrow"),
            mint.operator.map(|_| "bound"),
            mint.info.as_ref().filter(|info| info.deposits_disabled).map(|_| "no deposits"),
            mint.network.as_deref().filter(|network| *network != "mainnet"),
        ];
        [
            format!("{:.2}", mint.score),
            mint.reviews.to_string(),
            printable(mint.name.as_deref().unwrap_or_default(), 22),
            mint.id.replace("https://", ""),
            match mint.status {
                MintStatus::Offline => format!("offline ×{}", mint.failures),
                MintStatus::Unchecked if !mint.id.contains("://") => "fedimint".into(),
                status => status.to_string(),
            },
            fee.map(|ppk| ppk.to_string()).unwrap_or_default(),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    output::table(["SCORE", "REVIEWS", "NAME", "MINT", "STATUS", "PPK", "NOTES"], mints.iter().map(row))
}

fn standing(mint: &Entry) -> String {
    let rating = mint.rating.map(|mean| format!(", rated {mean:.1} on average")).unwrap_or_default();
    let near = if mint.ratings_from_circles > 0 {
        format!(", {} from your circles", mint.ratings_from_circles)
    } else {
        String::new()
    };
    format!("{:.2}, from {}{near}{rating}", mint.score, counted(mint.reviews, "review"))
}

fn health(mint: &Entry) -> String {
    let problem = mint.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
    match (mint.status, mint.checked_at) {
        (MintStatus::Offline, Some(at)) => format!(
            "offline{problem} for {} in a row, last at {}",
            counted(mint.failures.into(), "probe"),
            output::utc(at)
        ),
        (status, Some(at)) => format!("{status} at {}", output::utc(at)),
        (status, None) => format!("{status}{problem}"),
    }
}

/// What the directory knows of a mint that the wallet is about to deal with.
pub fn reputation(mint: &str, entry: Option<&Entry>) -> String {
    match entry {
        Some(entry) => format!("The directory gives {mint} a score of {}. It was {}.", standing(entry), health(entry)),
        None => format!("The directory has nothing on {mint}. `earnest mints sync` brings it up to date."),
    }
}

fn person(key: PublicKey, name: Option<&str>) -> String {
    // Anyone can take any name, so it never stands without its key.
    let Ok(npub) = key.to_bech32();
    format!("{}{npub:.20}…", name.map(|name| format!("{} ", printable(name, 30))).unwrap_or_default())
}

pub fn detail(detail: &Detail) -> String {
    let mint = &detail.entry;
    let info = mint.info.as_ref();
    let marks: String = detail
        .probes
        .iter()
        .rev()
        .take(PROBES_SHOWN)
        .rev()
        .map(|probe| if probe.latency_ms.is_some() { '▪' } else { '×' })
        .collect();
    let latency = mint.latency_ms.map(|mean| format!(", in {mean} ms on average")).unwrap_or_default();
    let numbers = |nuts: &[u16]| nuts.iter().map(u16::to_string).collect::<Vec<_>>().join(" ");
    let warnings = [
        info.filter(|info| info.deposits_disabled).map(|_| "It takes no deposits."),
        info.filter(|info| info.withdrawals_disabled).map(|_| "It pays nothing out."),
        info.filter(|info| info.needs_login()).map(|_| "It needs a login."),
        detail.is_missing_from_its_urls.then_some("Its info lists its URLs, and this is not one of them."),
    ];
    let facts = [
        ("Name", mint.name.clone()),
        ("About", detail.description.clone()),
        ("Notice", info.and_then(|info| info.motd.clone())),
        ("Score", Some(standing(mint))),
        ("Status", Some(health(mint))),
        (
            "Uptime",
            mint.uptime.map(|share| {
                format!("{:.0}% of {}{latency}  {marks}", share * 100.0, counted(detail.probes.len() as u64, "probe"))
            }),
        ),
        ("Warning", Some(warnings.into_iter().flatten().collect::<Vec<_>>().join(" "))),
        ("Network", mint.network.clone()),
        ("Software", info.and_then(|info| info.version.clone())),
        ("Units", info.map(|info| info.units.join(" "))),
        ("Fee", info.and_then(|info| info.fee_ppk).map(|ppk| format!("{ppk} for every 1000 proofs spent"))),
        ("NUTs", info.map(|info| numbers(&info.nuts))),
        ("Escrow", info.map(|_| if mint.holds_escrow { "can hold one" } else { "cannot hold one" }.to_owned())),
    ];
    let mut lines = vec![mint.id.clone()];
    lines.extend(facts.into_iter().filter_map(|(name, value)| {
        Some(format!("  {name:<9}{}", printable(&value.filter(|text| !text.is_empty())?, 300)))
    }));
    if !detail.listed_by.is_empty() {
        lines.push(format!("\nListed by {}", counted(mint.listers, "signer")));
        lines.extend(detail.listed_by.iter().take(OPINIONS_SHOWN).map(lister));
    }
    if !detail.opinions.is_empty() {
        let is_cut = detail.opinions.len() > OPINIONS_SHOWN;
        lines.push(if is_cut {
            format!("\nReviews (the first {OPINIONS_SHOWN}; --json has more)")
        } else {
            "\nReviews".into()
        });
        lines.extend(detail.opinions.iter().take(OPINIONS_SHOWN).map(opinion));
    }
    lines.join("\n")
}

fn lister(lister: &Lister) -> String {
    let verdict = match &lister.binding {
        Some(Binding::Bound) => {
            "bound: the mint names this key. That shows who runs it, not that they are honest".into()
        }
        Some(Binding::NotBound { .. }) => "a third party: the mint does not name this key, which is usual".into(),
        Some(Binding::Unknown) => "unknown: the mint has not answered in the last day".into(),
        None => lister.invites.iter().map(|invite| format!("\n    {invite}")).collect::<String>(),
    };
    format!("  {}  {verdict}", person(lister.signer, lister.signer_name.as_deref()))
}

fn opinion(opinion: &Opinion) -> String {
    let stars = opinion.rating.map_or("  -  ".into(), |stars| format!("{:☆<5}", "★".repeat(stars.into())));
    let circle = match opinion.circle {
        Some(Circle::You) => "  [you]",
        Some(Circle::Followed) => "  [you follow them]",
        Some(Circle::FollowedByFollowed) => "  [followed by someone you follow]",
        None => "",
    };
    let role = match opinion.is_operator {
        true if opinion.rating.is_some() && !opinion.counts => "  [the operator; not counted]",
        true => "  [said to be a contact of the mint]",
        false => "",
    };
    let text = Some(printable(&opinion.text.split_whitespace().collect::<Vec<_>>().join(" "), 400))
        .filter(|text| !text.is_empty());
    let who = person(opinion.author, opinion.author_name.as_deref());
    format!(
        "  {stars}  {:.10}{circle}{role}  {who}{}",
        output::utc(opinion.created_at),
        text.map(|text| format!("\n         {text}")).unwrap_or_default()
    )
}

pub fn counters(counters: &Counters) -> String {
    let Counters { received, refused, refused_by_reason, accepted, stale, bound, not_bound, unknown, pending } =
        counters;
    let reasons: Vec<_> =
        refused_by_reason.iter().map(|(reason, count)| format!("{count} {}", reason.replace('_', " "))).collect();
    let reasons = if reasons.is_empty() { String::new() } else { format!(" ({})", reasons.join(", ")) };
    format!(
        "{}: {accepted} new, {stale} known or outdated, {refused} refused{reasons}.\n\
         Announcers: {bound} bound, {not_bound} not bound, {unknown} unknown. {} to be checked.",
        counted(*received, "event"),
        counted(*pending, "mint"),
    )
}

pub fn relays(relays: &[RelayState]) -> String {
    let row = |relay: &RelayState| {
        let state = match (&relay.problem, relay.may_be_missing.len()) {
            (Some(problem), _) => problem.clone(),
            (None, 0) => "read".into(),
            (None, crowded) => {
                format!("read, but its cap may hide events of {}", counted(crowded as u64, "crowded second"))
            }
        };
        [relay.url.to_string(), relay.cursor.map_or("never".into(), output::utc), state]
    };
    output::table(["RELAY", "COMPLETE UP TO", "LAST PASS"], relays.iter().map(row))
}

pub fn xray(xray: &Xray) -> String {
    let filters: String = xray.filters.iter().map(|filter| format!("\n  {}", serde_json::json!(filter))).collect();
    let paths: String = xray
        .paths
        .iter()
        .map(|path| format!("\n  {} ({})\n    {}", path.name, path.kind, path.steps.join("\n    ")))
        .collect();
    let relays = if xray.relays.is_empty() { "No relay has been read yet.".into() } else { relays(&xray.relays) };
    format!("{}\n\n{relays}\n\nFilters{filters}\n\nPaths{paths}", counters(&xray.counters))
}
