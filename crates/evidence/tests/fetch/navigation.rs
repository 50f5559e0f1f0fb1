//! What a client sends at each hop, and when it gives up.

use earnest_evidence::fetch::{Navigation, Step};
use earnest_evidence::http::{Answer, Closing, MAX_BODY};
use earnest_evidence::{Failure, Format, Headers, Method, Redirects, Target};

use crate::web::*;

/// The requests of a navigation as they go on the wire, with `|` for each line break.
fn requests(mut navigation: Navigation, redirects: &[&str]) -> Vec<String> {
    let handshake = Web::new().handshake("shop.test", "shop.test", TIME).unwrap();
    let mut requests = vec![navigation.request()];
    for text in redirects {
        assert_eq!(navigation.advance(handshake.clone(), answer(text)), Ok(Step::Redirected));
        requests.push(navigation.request());
    }
    requests.into_iter().map(|request| String::from_utf8(request).unwrap().replace("\r\n", "|")).collect()
}

fn failure(navigation: Navigation, answers: &[&str]) -> String {
    Web::new().navigate(navigation, answers).unwrap_err()
}

fn logged_in(url: &str) -> Navigation {
    start(get(url)).with_secret_headers("Authorization: Bearer hunter2\nCookie: id=hunter3; seen=1".parse().unwrap())
}

#[test]
fn a_request_names_earnest_and_a_public_header_replaces_a_default() {
    let challenge = hex::encode(CHALLENGE);
    let target = get("https://shop.test:8443/a b?c#d");
    let expected = format!(
        "GET /a%20b?c HTTP/1.1|Host: shop.test:8443|X-Earnest-Challenge: {challenge}|\
         User-Agent: Mozilla/5.0 (compatible; Earnest)|Accept: */*|Accept-Encoding: gzip, deflate, br, zstd|\
         Connection: close||"
    );
    assert_eq!(requests(start(target.clone()), &[]), [expected]);

    let headers = Headers::from_lines(["user-agent: study/1", "Accept-Language: de"]).unwrap();
    let request = &requests(start(target.with_headers(headers)), &[])[0];
    assert!(request.contains("|Accept-Language: de|user-agent: study/1|") && !request.contains("Mozilla"));
}

#[test]
fn a_location_is_resolved_as_a_browser_resolves_it() {
    let web = Web::new();
    for (location, url) in [
        ("black", "https://shop.test/tea/black"),
        ("../a b?c=d#e", "https://shop.test/a%20b?c=d"),
        ("?page=2", "https://shop.test/tea/green?page=2"),
        ("//WWW.Shop.test:443", "https://www.shop.test/"),
        ("https://other.test:8443/größe", "https://other.test:8443/gr%C3%B6%C3%9Fe"),
        ("https://bücher.test/", "https://xn--bcher-kva.test/"),
        ("http://other.test:80/plain", "https://other.test/plain"),
        ("http://other.test:8080/plain", "https://other.test:8080/plain"),
    ] {
        let target = get("https://shop.test/tea/green?page=1");
        let findings = web.check(&claim(target.clone()), &web.fetch(target, &[&redirect(302, location), PAGE]));
        assert!(findings.accepted(), "{location}: {:?}", findings.failures);
        assert_eq!(findings.url.unwrap().as_str(), url);
    }
}

#[test]
fn only_307_and_308_repeat_a_post() {
    let web = Web::new();
    let post = Target::new("https://shop.test/ask".parse().unwrap(), Method::Post, "<a/>".into()).unwrap();
    let post = post.with_headers(Headers::from_lines(["Content-Type: text/xml", "Accept-Language: de"]).unwrap());
    for status in [301, 302, 303, 307, 308] {
        let redirect = redirect(status, "/told");
        let second = &requests(start(post.clone()), &[&redirect])[1];
        assert!(second.contains("Accept-Language: de"));
        if status >= 307 {
            assert!(second.starts_with("POST /told ") && second.contains("text/xml") && second.ends_with(": 4||<a/>"));
        } else {
            assert!(second.starts_with("GET /told ") && !second.contains("Content-") && second.ends_with("||"));
        }
        assert!(web.check(&claim(post.clone()), &web.fetch(post.clone(), &[&redirect, PAGE])).accepted());
    }
}

#[test]
fn five_redirects_are_followed_and_a_sixth_is_not() {
    let web = Web::new();
    let again = redirect(301, "a/");
    let fetch = web.fetch(get("https://shop.test/"), &[&again, &again, &again, &again, &again, PAGE]);
    let findings = web.check(&claim(get("https://shop.test/")), &fetch);
    assert!(findings.accepted() && findings.redirects.len() == 5);
    assert_eq!(
        failure(start(get("https://shop.test/")), &[again.as_str(); 6]),
        "hop 6 (https://shop.test/a/a/a/a/a/): the site redirects more than 5 times"
    );
}

#[test]
fn the_first_answer_is_the_last_without_redirects_or_a_location_or_in_tlsnotarys_format() {
    let web = Web::new();
    let target = get("https://shop.test/");
    let moved = redirect(301, "/new");
    for (navigation, text) in [
        (start(target.clone().with_redirects(Redirects::None)), moved.as_str()),
        (Navigation::new(target.clone(), CHALLENGE, TIME, Format::Tlsnotary), &moved),
        (start(target.clone()), "HTTP/1.1 302 Found|Content-Length: 0||"),
        (start(target.clone()), &redirect(300, "/new")),
        (start(target.clone()), &redirect(201, "/new")),
    ] {
        assert_eq!(web.navigate(navigation, &[text]).unwrap().hops.len(), 1);
    }
    let request = Navigation::new(target.clone(), CHALLENGE, TIME, Format::Tlsnotary).request();
    assert_eq!(request, target.to_request(&CHALLENGE));
    assert!(String::from_utf8(request).unwrap().contains("Accept-Encoding: identity"));
}

#[test]
fn a_redirect_that_cannot_be_proven_says_why() {
    for (location, why) in [
        ("https://192.0.2.1/", "IP address"),
        ("https://me:pw@shop.test/", "user name"),
        ("ftp://shop.test/", "neither https nor http"),
        ("javascript:alert(1)", "neither https nor http"),
        ("https://", "not a URL"),
        ("/a|Location: /b", "several Location"),
        (&"a".repeat(64 << 10), "too long"),
    ] {
        let message = failure(start(get("https://shop.test/")), &[&redirect(302, location)]);
        assert!(message.starts_with("hop 1 (https://shop.test/): ") && message.contains(why), "{message}");
    }
}

#[test]
fn a_page_that_is_only_served_in_plain_http_is_named() {
    let to_plain = redirect(301, "http://shop.test/old");
    let message = failure(start(get("https://shop.test/")), &[&to_plain, &to_plain]);
    assert!(message.starts_with("hop 3 (the https twin of http://shop.test/old): ") && message.contains("plain HTTP"));
}

#[test]
fn cookies_are_sent_back_to_those_who_may_have_them() {
    let sent = requests(
        start(get("https://www.shop.test/")),
        &[
            "HTTP/1.1 302 Found|Set-Cookie: own=1|Set-Cookie: wide=2;| Domain=shop.test|Location: //id.shop.test/||",
            &redirect(302, "https://other.test/"),
            &redirect(302, "https://www.shop.test/"),
        ],
    );
    let cookies = sent.iter().map(|request| request.split('|').find_map(|line| line.strip_prefix("Cookie: ")));
    assert_eq!(Vec::from_iter(cookies), [None, Some("wide=2"), None, Some("own=1; wide=2")]);
}

#[test]
fn secret_headers_go_only_to_the_first_origin_and_never_into_the_proof() {
    let answers = [
        "HTTP/1.1 302 Found|Set-Cookie: seen=2|Location: /next||",
        &redirect(302, "https://shop.test:8443/"),
        &redirect(302, "https://www.shop.test/"),
        &redirect(302, "https://shop.test/back"),
        "HTTP/1.1 204 OK|Set-Cookie: id=new|Server: a||",
    ];
    let sent = requests(logged_in("https://shop.test/"), &answers[..4]);
    assert!(sent[0].contains("|Authorization: Bearer hunter2|Cookie: id=hunter3; seen=1|"));
    assert!(sent[1].contains("|Authorization: Bearer hunter2|Cookie: seen=2; id=hunter3|"));
    assert_eq!(Vec::from_iter(sent.iter().map(|request| request.contains("hunter"))), [true, true, false, false, true]);

    let web = Web::new();
    let fetch = web.navigate(logged_in("https://shop.test/"), &answers).unwrap();
    assert!(!String::from_utf8_lossy(&sign(&fetch)).contains("hunter"));
    assert!(fetch.hops[2].secret_headers.is_empty());
    let findings = web.check(&claim(get("https://shop.test/")), &fetch);
    assert!(findings.accepted());
    assert_eq!(findings.secret_headers, ["Authorization", "Cookie"]);
    assert_eq!(Vec::from_iter(findings.headers.iter().map(|header| &header.name)), ["server"]);
}

#[test]
fn no_message_quotes_a_path_behind_a_login() {
    let answers = [&redirect(302, "/users/alice"), "HTTP/1.1 200 OK|Content-Length: 1||"];
    assert_eq!(
        failure(logged_in("https://shop.test/"), &answers),
        "hop 2 (https://shop.test): the response is cut short"
    );

    let web = Web::new();
    let fetch = web.navigate(logged_in("https://shop.test/"), &[answers[0], "HTTP/1.1 403 No|Content-Length: 0||"]);
    let cause = web.check(&claim(get("https://shop.test/")), &fetch.unwrap()).cause();
    assert_eq!(cause.unwrap(), "the server answered with status 403, at hop 2 (https://shop.test)");
}

#[test]
fn a_body_without_a_length_needs_a_proper_close_and_a_file_that_can_say_so() {
    let handshake = Web::new().handshake("shop.test", "shop.test", TIME).unwrap();
    let outcome = |format, closing| {
        let mut navigation = Navigation::new(get("https://shop.test/"), CHALLENGE, TIME, format);
        navigation.advance(handshake.clone(), Answer { closing, ..answer("HTTP/1.0 200 OK||12.50") })
    };
    assert_eq!(outcome(Format::Cose, Closing::Proper), Ok(Step::Arrived));
    assert_eq!(outcome(Format::Cose, Closing::Unproven), Err(Failure::UnframedResponse));
    assert_eq!(outcome(Format::Tlsnotary, Closing::Proper), Err(Failure::UnframedResponse));
}

#[test]
fn the_limit_on_what_is_received_holds_for_all_hops_together() {
    let large = format!("HTTP/1.1 302 Found|Location: /||{}", "a".repeat(MAX_BODY / 2));
    let message = failure(start(get("https://shop.test/")), &[large.as_str(); 3]);
    assert_eq!(message, format!("hop 3 (https://shop.test/): {}", Failure::ResponseTooLarge));
}
