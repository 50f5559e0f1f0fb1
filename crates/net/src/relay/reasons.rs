//! Tells from a relay's words what it refused, and why. NIP-01 fixes a few prefixes for `OK` and `CLOSED`, and none
//! for `NOTICE`, so the rest are the words that relays use in practice.

/// Whether a `NOTICE` reads as a denial, and not as a greeting or a hint.
pub fn is_denial(text: &str) -> bool {
    let forbidden = ["auth-required", "blocked", "denied", "not allowed", "pow:", "refused", "rejected", "restricted"];
    let over_a_limit = ["exceed", "max_limit", "too big", "too high", "too large", "too long", "too many"];
    let not_understood = ["bad req", "could not", "error", "invalid", "must be", "unsupported"];
    is_rate_limit(text) || contains_any(text, &[&forbidden[..], &over_a_limit, &not_understood].concat())
}

pub fn is_rate_limit(text: &str) -> bool {
    contains_any(text, &["rate-limit", "rate limit", "ratelimit", "slow down", "too fast"])
}

/// Whether the relay wants a login (NIP-42). Some relays say `restricted` where they mean `auth-required`.
pub fn wants_login(text: &str) -> bool {
    text.starts_with("auth-required") || text.starts_with("restricted")
}

/// Whether the connection has more subscriptions open than the relay allows.
pub fn is_subscription_cap(text: &str) -> bool {
    has_any_word(text, &["reqs", "subs", "subscriptions"])
}

/// Whether a refused subscription might be taken with another filter.
pub fn may_be_about_filter(text: &str) -> bool {
    !text.starts_with("auth-required") && !is_rate_limit(text) && !is_subscription_cap(text)
}

/// Whether the relay objects to the `limit` of a filter.
pub fn is_about_filter_limit(text: &str) -> bool {
    has_any_word(text, &["limit"]) && may_be_about_filter(text)
}

/// Whether the text can only be about a subscription, and so not about a published event.
pub fn is_about_subscriptions(text: &str) -> bool {
    is_subscription_cap(text)
        || contains_any(text, &["max_limit"])
        || has_any_word(text, &["req", "subscription", "filter", "filters"])
}

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn has_any_word(text: &str, words: &[&str]) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filters_limit_is_told_from_other_limits() {
        for text in ["invalid: limitation.max_limit 300", "invalid: \"[2].limit\" must be less than or equal to 500"] {
            assert!(is_denial(text) && is_about_filter_limit(text), "{text}");
        }
        for text in ["rate-limited: slow down", "Rate limit exceeded", "ERROR: too many concurrent REQs"] {
            assert!(is_denial(text) && !is_about_filter_limit(text), "{text}");
        }
        assert!(!is_denial("Welcome to our relay"));
    }
}
