//! Picks on pages as shops and newspapers write them, and on pages that are written to be slow.
#![allow(clippy::unwrap_used)]

use earnest_evidence::{BadCondition, Body, Condition, Failure, PickProblem};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

const SHOP: &str = include_str!("pages/shop.html");
const NEWSPAPER: &str = include_str!("pages/newspaper.html");
const LARGEST_BODY: usize = 8 << 20;

fn picks(texts: &[&str]) -> Vec<Condition> {
    texts.iter().map(|text| Condition::from_pick(text).unwrap()).collect()
}

fn pick(page: &str, locator: &str) -> Result<String, Failure> {
    let body = Body::new(page.into(), Some("text/html; charset=utf-8"));
    let mut found = Condition::evaluate_all(&picks(&[&format!("value={locator}")]), &body);
    found.values.pop().map(|(_, value)| value).ok_or_else(|| found.failures.remove(0))
}

#[track_caller]
fn assert_values(page: &str, cases: &[(&str, &str)]) {
    for (locator, value) in cases {
        assert_eq!(pick(page, locator).as_deref(), Ok(*value), "{locator}");
    }
}

#[track_caller]
fn problem(page: &str, locator: &str) -> PickProblem {
    match pick(page, locator) {
        Err(Failure::UnusablePick { problem, .. }) => problem,
        other => panic!("{locator}: {other:?}"),
    }
}

fn matches_nothing(page: &str, locator: &str) -> bool {
    matches!(pick(page, locator), Err(Failure::ConditionUnmet(Condition::Pick(_))))
}

/// `start`, and then as many of `piece` as the largest body holds.
fn filled(start: &str, piece: &str) -> String {
    start.to_owned() + &piece.repeat((LARGEST_BODY - start.len()) / piece.len())
}

fn numbered(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

#[test]
fn a_selector_gives_the_text_that_a_reader_sees() {
    assert_values(
        SHOP,
        &[
            ("css:.price", "12,50 €"),
            ("css:head > title", "Sencha Uji – Tee & Mehr"),
            ("css:[itemprop=name]", "Sencha Uji 100 g"),
            ("css:#facts > tbody > tr:nth-child(2) > td", "Mai"),
            ("css:#facts", "Herkunft Japan Ernte Mai"),
            ("css:ul, h2", "mild süß"),
            ("css:span:has(> bdi) :is(sup, sub)", "50"),
            (r"css:.md\:text-lg del", "14,90"),
            ("css:script#__NEXT_DATA__", r#"{"stock": 3}"#),
            ("css:#stock", ""),
        ],
    );
    assert_values(NEWSPAPER, &[("css:div.story h1", "Town hall: Mayor’s budget fails"), ("css:p + p b", "Second")]);
    assert!(matches_nothing(SHOP, "css:.Price"), "only a page without a doctype ignores the case of a class");
    assert!(matches_nothing(SHOP, "css:template span"));
}

#[test]
fn an_attribute_follows_the_one_at_sign_that_is_not_part_of_the_selector() {
    assert_values(
        SHOP,
        &[
            ("css:meta[property='og:title']@content", "Sencha \"Uji\""),
            ("css:link[rel=canonical] @href", "https://tee.example/p?id=7&copy=2&lang=de"),
            (r#"css:a[href$="@tee.example"]"#, "Schreiben"),
            (r#"css:a[href$="@tee.example"]@href"#, "mailto:shop@tee.example"),
            (r"css:[\@click]@data-SKU", "T-7"),
            (r"css:.\@lg sup", "50"),
            ("css:svg@viewBox", "0 0 8 8"),
            ("css:button@disabled", ""),
        ],
    );
    assert_values(NEWSPAPER, &[("css:time@datetime", "2026-03-01")]);
    assert!(matches_nothing(SHOP, "css:h1@href"));
}

#[test]
fn linked_data_is_searched_through_blocks_graphs_and_lists() {
    assert_values(
        SHOP,
        &[
            ("ld:offers.price", "12.50"),
            ("ld:$['offers']['price']", "12.50"),
            ("ld:$..price", "12.50"),
            ("ld:offers[2].price", "13.90"),
            ("ld:offers[?@.priceCurrency=='CHF'].price", "13.90"),
            ("ld:name", "Tee & Mehr"),
            ("ld:[?@['@type']=='Product'].name", "Sencha „Uji“"),
            ("ld:[?@['@type']=='BreadcrumbList'].itemListElement[-1].name", "Grüner Tee"),
            ("ld:@graph[1].@type", "BreadcrumbList"),
            ("ld:description", "Erste Ernte. Schonend gedämpft."),
            ("ld:image", "https://tee.example/1.jpg"),
            ("ld:sku", "40123456789012345678901"),
        ],
    );
    assert_values(
        NEWSPAPER,
        &[
            ("ld:headline", "Mayor’s budget fails"),
            ("ld:author.name", "A. Writer"),
            ("ld:isAccessibleForFree", "false"),
        ],
    );
    let page = |data: serde_json::Value| format!(r#"<script type="application/ld+json">{data}</script>"#);
    let product = json!({"@type": "Product", "offers": {"price": "5.00"}});
    for data in [
        product.clone(),
        json!({"@graph": product}),
        json!([{"@graph": [{"@type": "ItemPage", "mainEntity": product}]}]),
        json!({"@type": "ProductGroup", "hasVariant": [product]}),
        json!({"isSimilarTo": {"offers": {"price": 1}}, "hasVariant": {"offers": {"price": 2}}, "@graph": [product]}),
    ] {
        assert_values(&page(data), &[("ld:offers.price", "5.00")]);
    }
    assert!(matches_nothing(NEWSPAPER, "ld:offers.price"));
    assert_eq!(problem("<script type=application/ld+json>{broken}</script>", "ld:name"), PickProblem::NoLinkedData);
}

#[test]
fn json_values_are_as_the_site_wrote_them() {
    let body = r#"{"z": {"price": 12.50}, "a": [1E3, -0, 0.10000000000000000001, 123456789012345678901234567890],
        "twice": "x", "twice": [], "twice": {"n": 1.0}, "twice": {"n": 2.00}, "\u006eame": " Tea &amp;\n\"cake\" ",
        "url": "/?a=1&copy=2", "none": null, "tags": [ "a b", {"n": 1.10} ], "b": {"price": 3}}"#;
    assert_values(
        body,
        &[
            ("json:z.price", "12.50"),
            ("json:$..price", "12.50"),
            ("json:a[0]", "1E3"),
            ("json:a[1]", "-0"),
            ("json:a[?@>0 && @<1]", "0.10000000000000000001"),
            ("json:a[-1]", "123456789012345678901234567890"),
            ("json:twice.n", "2.00"),
            ("json:name", "Tea & \"cake\""),
            ("json:url", "/?a=1&copy=2"),
            ("json:none", "null"),
            ("json:tags", r#"["a b",{"n":1.10}]"#),
        ],
    );
    assert!(matches_nothing(body, "json:price"));
    assert_eq!(pick(SHOP, "json:price"), Err(Failure::NotJson));
}

#[test]
fn a_pattern_gives_its_first_group_or_else_its_match() {
    assert_values(
        SHOP,
        &[
            (r#"regex:"stock": (\d+)"#, "3"),
            (r"regex:T-\d+", "T-7"),
            ("regex:(?s)<title>(.*?)</title>", "Sencha Uji – Tee & Mehr"),
            (r"regex:Harvest<td>(\w+)|Ernte<td>(\w+)", "Mai"),
        ],
    );
    let pdf = Body::new(b"%PDF-1.7\n\xe2\xe3".to_vec(), Some("application/pdf"));
    let found = Condition::evaluate_all(&picks(&[r"version=regex:^%PDF-([\d.]+)", "title=css:title"]), &pdf);
    assert_eq!(found.values["version"], "1.7");
    assert_eq!(found.failures[0].to_string(), "the pick title=css:title has no value: the body is not text");
}

#[test]
fn values_keep_their_order_and_a_failure_names_its_pick() {
    let conditions = picks(&["z=css:h1", "gone=css:.sold-out", "a=ld:offers.price"]);
    let found = Condition::evaluate_all(&conditions, &Body::new(SHOP.into(), None));
    assert_eq!(serde_json::to_string(&found.values).unwrap(), r#"{"z":"Sencha Uji 100 g","a":"12.50"}"#);
    assert_eq!(found.failures, [Failure::ConditionUnmet(conditions[1].clone())]);
    assert!(found.failures[0].to_string().contains("gone=css:.sold-out"));
}

#[test]
fn picks_travel_as_conditions() {
    let conditions = picks(&["next=css:a[rel=next]@href", "price = ld:offers.price"]);
    let wire = json!([
        {"type": "pick", "name": "next", "from": "css", "expression": "a[rel=next]", "attribute": "href"},
        {"type": "pick", "name": "price", "from": "ld", "expression": "offers.price"},
    ]);
    assert_eq!(json!(conditions), wire);
    assert_eq!(serde_json::from_value::<Vec<Condition>>(wire).unwrap(), conditions);
}

#[test]
fn limit_bad_picks_are_refused() {
    let refusal = |text: &str| Condition::from_pick(text).unwrap_err();
    for text in ["css:h1", "title=h1", "title=xpath://h1", "css:a[rel=next]", "title=a:first-child"] {
        assert_eq!(refusal(text), BadCondition::PickForm, "{text}");
    }
    for name in ["", "two words", "a\u{1b}", "<b>", &"n".repeat(65)] {
        assert_eq!(refusal(&format!("{name}=css:h1")), BadCondition::PickName, "{name}");
    }
    for selector in ["h1 >", "a:hover", "p::text", "p:contains('a')", "//h1", "a[href*=@]"] {
        assert!(matches!(refusal(&format!("a=css:{selector}")), BadCondition::Selector(_)), "{selector}");
    }
    assert_eq!(["a=css:a@", "a=css:a@b@c"].map(refusal), [BadCondition::Attribute, BadCondition::Attribute]);
    assert_eq!(["a=css:@href", "a=json:"].map(refusal), [BadCondition::Length, BadCondition::Length]);
    assert_eq!(refusal(&format!("a=css:{}", "a".repeat(1025))), BadCondition::Length);
    assert_eq!(refusal(&format!("a=css:/*'*/{}", ":is(".repeat(250))), BadCondition::DeepSelector);
    assert_eq!(["a=json:$..*..*", "a=ld:..a..b"].map(refusal), [BadCondition::CostlyPath, BadCondition::CostlyPath]);
    assert!(matches!(refusal("a=ld:offers."), BadCondition::Path(_)));
    assert!(matches!(refusal("a=regex:(a"), BadCondition::Regex(_)));
    assert_eq!(refusal(&format!("a=regex:{}", "(a)".repeat(9))), BadCondition::TooManyGroups);

    let repeated = picks(&["a=css:h1", "a=css:h2"]);
    assert_eq!(Condition::validate_all(&repeated), Err(BadCondition::RepeatedName("a".into())));
    let patterns = [picks(&["a=regex:.{200}"]), vec![Condition::Regex { expression: ".{200}".into() }]].concat();
    assert_eq!(Condition::validate_all(&patterns), Err(BadCondition::CostlyRegex));
    let many: Vec<_> = (0..17).map(|number| Condition::from_pick(&format!("n{number}=css:p")).unwrap()).collect();
    assert_eq!([&many[..16], &many].map(Condition::validate_all), [Ok(()), Err(BadCondition::TooMany)]);
}

#[test]
fn garbled_picks_are_refused_or_read_back_as_written() {
    let pieces = [
        "a",
        "offers",
        "price",
        ".",
        "..",
        "$",
        "@",
        "@type",
        "[",
        "]",
        "[0]",
        "*",
        "'",
        "\"",
        "\\",
        "(",
        ")",
        ":has(",
        ":nth-child(2n)",
        " ",
        ">",
        "~",
        ",",
        "?",
        "é",
        "/*",
    ];
    let mut rng = StdRng::seed_from_u64(2);
    let body = Body::new(NEWSPAPER.into(), None);
    let mut valid = 0;
    for _ in 0..4000 {
        let kind = ["css", "json", "ld", "regex"].choose(&mut rng).unwrap();
        let expression: String = (0..rng.gen_range(1..6)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        let Ok(condition) = Condition::from_pick(&format!("a={kind}:{expression}")) else { continue };
        assert_eq!(Condition::from_pick(&condition.as_pick().unwrap().to_string()).as_ref(), Ok(&condition));
        let found = Condition::evaluate_all(&[condition], &body);
        assert_eq!(found.values.len() + found.failures.len(), 1);
        valid += 1;
    }
    assert!(valid > 400, "{valid}");
}

#[test]
fn limit_a_value_has_64_kib() {
    let page = |bytes| format!("<p>  {}  </p>", "a".repeat(bytes));
    assert_eq!(pick(&page(64 << 10), "css:p").unwrap().len(), 64 << 10);
    for locator in ["css:p", "regex:a+"] {
        assert_eq!(problem(&page((64 << 10) + 1), locator), PickProblem::LongValue);
    }
    assert_eq!(problem(&filled("&", "\0"), "regex:(?s).+"), PickProblem::LongValue);
}

#[test]
fn limit_the_largest_ordinary_page_is_read() {
    let card = r#"<li class="card card--wide" data-id="1234567"><a href="/products/green-tea-from-uji?variant=1234567">
        <img src="/images/green-tea-from-uji.jpg" alt="Green tea" loading="lazy"></a><p class="price">12.50</p></li>"#;
    let page = filled(&format!("<!doctype html>{}<ul>", "<div class=wrap>".repeat(25)), card) + "<li><b>last";
    let conditions = picks(&["a=css:div.wrap ul > li:nth-last-child(1) b", "b=css:li:not(:has(.price))"]);
    let found = Condition::evaluate_all(&conditions, &Body::new(page.into(), None));
    assert_eq!(json!(found.values), json!({"a": "last", "b": "last"}));
}

#[test]
fn limit_tags_that_are_never_closed() {
    assert_values(&("<div><font size=2>".repeat(1000) + "<p>deep"), &[("css:div div p", "deep")]);
    assert_eq!(problem(&filled("", "<div>"), "css:p"), PickProblem::IntricatePage);
}

#[test]
fn limit_nodes_and_their_copies() {
    assert_eq!(problem(&filled("", "<p>a"), "css:h1"), PickProblem::IntricatePage);
    let formatting = format!("<p><b {}>", numbered(5000, |number| format!("a{number} ")));
    assert_eq!(problem(&filled(&formatting, "<p>a"), "css:h1"), PickProblem::IntricatePage);
}

#[test]
fn limit_attributes_and_names() {
    let attributes = |count| numbered(count, |number| format!("a{number} "));
    assert_values(&format!("<p {}>wide", attributes(9999)), &[("css:[a9998]", "wide")]);
    assert_eq!(problem(&format!("<p {}>", attributes(1_000_000)), "css:p"), PickProblem::IntricatePage);
    let alike = numbered(2000, |number| format!("<b {} z={number}>", attributes(500)));
    assert_eq!(problem(&alike, "css:p"), PickProblem::IntricatePage);
}

#[test]
fn limit_markers_that_the_parser_keeps() {
    let markers = format!("<table><tr>{}</table>", "<td><object></td>".repeat(100_000));
    assert_eq!(problem(&filled(&markers, "<b></b>"), "css:p"), PickProblem::IntricatePage);
}

#[test]
fn limit_selectors_that_backtrack() {
    let deep = "<div>".repeat(2000);
    assert!(matches_nothing(&deep, &format!("css:p {}", "div ".repeat(3))));
    assert_eq!(problem(&deep, &format!("css:p {}", "div ".repeat(200))), PickProblem::CostlySelector);
    assert_eq!(problem(&deep, "css::is(:is(:is(p *) *) *) *"), PickProblem::CostlySelector);
    assert_eq!(problem(&deep, "css:div:has(p)"), PickProblem::CostlySelector);
}

#[test]
fn limit_selectors_over_many_siblings() {
    let wide = "<br>".repeat(400_000) + "<hr>";
    assert_values(&wide, &[("css:br:nth-child(400000)", "")]);
    for locator in ["css:p ~ br", "css:br:has(~ p)", "css::has(a, b) ~ hr"] {
        assert_eq!(problem(&wide, locator), PickProblem::CostlySelector);
    }
    assert!(matches_nothing(&"<br>".repeat(250_000), "css:br:has(a, b)"));
    let types = numbered(9000, |number| format!("<t{number}></t{number}>"));
    assert_eq!(problem(&types, "css::nth-last-of-type(2)"), PickProblem::CostlySelector);
}

#[test]
fn limit_selectors_over_long_attributes() {
    let page = format!("<div class='{}'>{}", "a ".repeat(1 << 20), "<br>".repeat(10_000));
    for locator in ["css:[class*=b] br", &format!("css:[class*='{}b' i]", "a ".repeat(400))] {
        assert_eq!(problem(&page, locator), PickProblem::CostlySelector);
    }
}

#[test]
fn limit_json_that_is_deep_and_wide() {
    let numbers = filled(&"[".repeat(127), "0,") + "1.50" + &"]".repeat(127);
    assert_values(&numbers, &[(&format!("json:{}[-1]", "[0]".repeat(126)), "1.50")]);
    let block = format!("<script type=application/ld+json>[{}{{}}]</script>", "{},".repeat(999));
    assert_eq!(problem(&block.repeat(200), "ld:name"), PickProblem::IntricatePage);
}

#[test]
fn a_name_past_the_limit_fails_the_pick_whatever_value_follows_it() {
    for names in 9997..=10_000 {
        let page = format!("<p{}><p y=1 z=1 x=1>", numbered(names, |number| format!(" a{number}")));
        assert!(matches!(pick(&page, "css:p"), Err(Failure::UnusablePick { .. })), "{names}");
    }
}
