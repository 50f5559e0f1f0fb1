//! How the directory is shown to people.

use earnest_app::directory::{
    Binding, Circle, Counters, Detail, Entry, Lister, MintStatus, Opinion, Period, RelayState, SharedName, Xray,
};
use earnest_app::{Mints, PublicKey, ToBech32, printable};
use itertools::Itertools;

use crate::output::{self, counted};

const OPINIONS_SHOWN: usize = 30;

pub fn list(Mints { mints, trusted, .. }: &Mints) -> String {
    let row = |mint: &Entry| {
        let fee = mint.info.as_ref().and_then(|info| info.fee_ppk);
        let notes = [
            trusted.contains(&mint.id).then_some("trusted"),
            mint.shared_name.as_ref().map(|shared| match &shared.seen_first {
                Some(first) if *first == mint.id => "SHARED NAME (seen first)",
                Some(_) => "SHARED NAME (seen later)",
                None => "SHARED NAME",
            }),
            mint.holds_escrow.then_some("escrow"),
            mint.operator.is_some().then_some("bound"),
            mint.info.as_ref().is_some_and(|info| info.deposits_disabled).then_some("no deposits"),
            mint.network.as_deref().filter(|network| *network != "mainnet"),
        ];
        [
            format!("{:.2}", mint.score),
            mint.reviews.to_string(),
            printable(mint.name.as_deref().unwrap_or_default(), 22),
            mint.id.replace("https://", ""),
            match mint.status {
                status if mint.is_stale => format!("{status} {}", age(mint)),
                MintStatus::Offline => format!("offline ×{}", mint.failures),
                MintStatus::Unchecked if !mint.id.contains("://") => "fedimint".into(),
                MintStatus::Unchecked => "not checked".into(),
                MintStatus::Online => "online".into(),
            },
            fee.map(|ppk| ppk.to_string()).unwrap_or_default(),
            notes.into_iter().flatten().join(", "),
        ]
    };
    output::table(["SCORE", "REVIEWS", "NAME", "MINT", "STATUS", "PPK", "NOTES"], mints.iter().map(row))
}

fn standing(mint: &Entry) -> String {
    let rating = mint.rating.map(|mean| format!(", rated {mean:.1} on average")).unwrap_or_default();
    let near = match mint.ratings_from_circles {
        0 => String::new(),
        count => format!(", {count} from your circles"),
    };
    format!("{:.2}, from {}{near}{rating}", mint.score, counted(mint.reviews, "review"))
}

fn age(mint: &Entry) -> String {
    output::ago(output::now().saturating_sub(mint.checked_at.unwrap_or_default()))
}

fn health(mint: &Entry) -> String {
    let problem = mint.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
    let Some(time) = mint.checked_at.map(output::utc) else { return format!("not checked{problem}") };
    let time = if mint.is_stale { format!("{time}, {}, and has not been checked since", age(mint)) } else { time };
    if mint.status == MintStatus::Offline {
        return format!("offline{problem} for {} in a row, last at {time}", counted(mint.failures.into(), "probe"));
    }
    format!("{} at {time}", mint.status)
}

/// What the directory knows of a mint that the wallet is about to deal with. `shared` goes by the name that the mint
/// has just given, where that is known.
pub fn reputation(mint: &str, entry: Option<&Entry>, shared: Option<&SharedName>) -> String {
    let known = match entry {
        Some(entry) => format!("The directory gives {mint} a score of {}. It was {}.", standing(entry), health(entry)),
        None => format!("The directory has nothing on {mint}. `earnest mints sync` brings it up to date."),
    };
    match shared.or_else(|| entry?.shared_name.as_ref()) {
        Some(shared) => format!("{known}\n{}", shared_name(mint, shared)),
        None => known,
    }
}

fn shared_name(mint: &str, shared: &SharedName) -> String {
    let order = match &shared.seen_first {
        Some(first) if first == mint => "This one was seen with it first, which does not prove it genuine.".into(),
        Some(first) => format!("{first} was seen with it first."),
        None => "It is not known which had it first.".into(),
    };
    let others = counted(shared.others, "other mint");
    let mut lines = vec![format!("Warning: it shares its name with {others}, so go by the address. {order}")];
    for namesake in &shared.earliest {
        let since = namesake.seen_at.map(|time| format!("  since {}", output::utc(time))).unwrap_or_default();
        lines.push(format!("  {}{since}", namesake.id));
    }
    lines.join("\n")
}

fn person(key: PublicKey, name: Option<&str>) -> String {
    // Anyone can take any name, so it never stands without its key.
    let Ok(npub) = key.to_bech32();
    format!("{}{npub:.20}…", name.map(|name| format!("{} ", printable(name, 30))).unwrap_or_default())
}

pub fn detail(detail: &Detail) -> String {
    let mint = &detail.entry;
    let info = mint.info.as_ref();
    let escrow = if mint.holds_escrow { "can hold one" } else { "cannot hold one" };
    let facts = [
        ("Name", mint.name.clone()),
        ("About", detail.description.clone()),
        ("Notice", info.and_then(|info| info.motd.clone())),
        ("Score", Some(standing(mint))),
        ("Status", Some(health(mint))),
        ("Uptime", uptime(detail)),
        ("Warning", Some(warnings(detail))),
        ("Network", mint.network.clone()),
        ("Software", info.and_then(|info| info.version.clone())),
        ("Units", info.map(|info| info.units.join(" "))),
        ("Fee", info.and_then(|info| info.fee_ppk).map(|ppk| format!("{ppk} for every 1000 proofs spent"))),
        ("NUTs", info.map(|info| info.nuts.iter().join(" "))),
        ("Escrow", info.is_some().then(|| escrow.to_owned())),
    ];
    let mut lines = vec![mint.id.clone()];
    for (name, value) in facts {
        if let Some(text) = value.filter(|text| !text.is_empty()) {
            lines.push(format!("  {name:<9}{}", printable(&text, 300)));
        }
    }
    if let Some(shared) = &mint.shared_name {
        lines.push(format!("\n{}", shared_name(&mint.id, shared)));
    }
    if mint.listers + mint.reviews == 0 {
        lines.push("\nNobody has listed it, so it is not probed. This is what it told your wallet.".into());
    }
    if !detail.listed_by.is_empty() {
        lines.push(format!("\nListed by {}", counted(mint.listers, "signer")));
        lines.extend(detail.listed_by.iter().take(OPINIONS_SHOWN).map(|one| lister(one, detail)));
    }
    if detail.opinions.len() > OPINIONS_SHOWN {
        lines.push(format!("\nReviews (the first {OPINIONS_SHOWN}; --json has more)"));
    } else if !detail.opinions.is_empty() {
        lines.push("\nReviews".into());
    }
    lines.extend(detail.opinions.iter().take(OPINIONS_SHOWN).map(opinion));
    lines.join("\n")
}

/// The share of the time online, with a mark for each period from the first probe until now.
fn uptime(Detail { entry, periods, .. }: &Detail) -> Option<String> {
    // It is rounded down, so that only a mint that never failed has 100%.
    let percent = (entry.uptime? * 100.0).floor();
    let since = output::utc(periods.first()?.from);
    let latency = entry.latency_ms.map(|mean| format!(", in {mean} ms on average")).unwrap_or_default();
    let mark = |period: &Period| match (period.online_seconds, period.offline_seconds) {
        (0, 0) => '·',
        (_, 0) => '▪',
        _ => '×',
    };
    let marks: String = periods.iter().map(mark).collect();
    Some(format!("{percent}% of the time checked since {since}{latency}  {marks}"))
}

fn warnings(detail: &Detail) -> String {
    let info = detail.entry.info.as_ref();
    let warnings = [
        info.is_some_and(|info| info.deposits_disabled).then_some("It takes no deposits."),
        info.is_some_and(|info| info.withdrawals_disabled).then_some("It pays nothing out."),
        info.is_some_and(|info| info.needs_login()).then_some("It needs a login."),
        detail.is_missing_from_its_urls.then_some("Its info lists its URLs, and this is not one of them."),
    ];
    warnings.into_iter().flatten().join(" ")
}

fn lister(lister: &Lister, Detail { entry, description, .. }: &Detail) -> String {
    let binding = match &lister.binding {
        Some(Binding::Bound) => "bound: the mint names this key. That shows who runs it, not that they are honest",
        Some(Binding::NotBound { .. }) => "a third party: the mint does not name this key, which is usual",
        Some(Binding::Unknown) if entry.checked_at.is_none() => "unknown: the mint has not been checked",
        Some(Binding::Unknown) if entry.is_stale => "unknown: the mint has not been checked lately",
        Some(Binding::Unknown) => "unknown: no probe of the last day was answered",
        None => &lister.invites.iter().map(|invite| format!("\n    {invite}")).join(""),
    };
    let speaks_for_itself = description.is_some() || entry.operator.is_some();
    let words = lister.description.as_ref().filter(|_| !speaks_for_itself);
    let words = words.map(|words| format!("\n    This key, not the mint, says: {}", printable(words, 300)));
    let words = words.unwrap_or_default();
    format!("  {}  {binding}{words}", person(lister.signer, lister.signer_name.as_deref()))
}

fn opinion(opinion: &Opinion) -> String {
    let stars = opinion.rating.map_or("  -  ".into(), |stars| format!("{:☆<5}", "★".repeat(stars.into())));
    let circle = match opinion.circle {
        _ if opinion.is_own => "  [you]",
        Some(Circle::Followed) => "  [you follow them]",
        Some(Circle::FollowedByFollowed) => "  [followed by someone you follow]",
        Some(Circle::You) | None => "",
    };
    let role = if !opinion.is_operator {
        ""
    } else if opinion.rating.is_some() && !opinion.counts {
        "  [the operator; not counted]"
    } else {
        "  [said to be a contact of the mint]"
    };
    let who = person(opinion.author, opinion.author_name.as_deref());
    let heading = format!("  {stars}  {:.10}{circle}{role}  {who}", output::utc(opinion.created_at));
    let text = printable(&opinion.text.split_whitespace().join(" "), 400);
    if text.is_empty() { heading } else { format!("{heading}\n         {text}") }
}

pub fn counters(counters: &Counters) -> String {
    let Counters { received, refused, refused_by_reason, accepted, stale, bound, not_bound, unknown, pending } =
        counters;
    let reasons = refused_by_reason.iter().map(|(why, count)| format!("{count} {}", why.replace('_', " "))).join(", ");
    let reasons = if reasons.is_empty() { reasons } else { format!(" ({reasons})") };
    let events = format!("{accepted} new, {stale} known or outdated, {refused} refused{reasons}");
    let announcers = format!("Announcers: {bound} bound, {not_bound} not bound, {unknown} unknown");
    format!("{}: {events}.\n{announcers}. {} to be checked.", counted(*received, "event"), counted(*pending, "mint"))
}

pub fn relays(relays: &[RelayState]) -> String {
    let row = |relay: &RelayState| {
        let crowded = counted(relay.may_be_missing.len() as u64, "crowded second");
        let state = match &relay.problem {
            Some(problem) => problem.clone(),
            None if relay.may_be_missing.is_empty() => "read".into(),
            None => format!("read, but its cap may hide events of {crowded}"),
        };
        [relay.url.to_string(), relay.cursor.map_or("never".into(), output::utc), state]
    };
    output::table(["RELAY", "COMPLETE UP TO", "LAST PASS"], relays.iter().map(row))
}

pub fn xray(xray: &Xray) -> String {
    let filters: String = xray.filters.iter().map(|filter| format!("\n  {}", serde_json::json!(filter))).collect();
    let mut paths = String::new();
    for path in &xray.paths {
        paths += &format!("\n  {} ({})\n    {}", path.name, path.kind, path.steps.join("\n    "));
    }
    let relays = if xray.relays.is_empty() { "No relay has been read yet.".into() } else { relays(&xray.relays) };
    format!("{}\n\n{relays}\n\nFilters{filters}\n\nPaths{paths}", counters(&xray.counters))
}
