use super::*;

const CLEAN: &str = "name,url\n\"Grüner Tee, süß\",https://shop.test/tea\nKäse für Gäste,\"https://shop.test/a,b;c\"\n";

/// Each row's URL and cells.
type Rows = Vec<(String, Vec<String>)>;

/// What a list says, without the lines on which it says so.
fn content(bytes: impl AsRef<[u8]>) -> (Vec<String>, usize, Rows) {
    let list = read(bytes.as_ref()).unwrap();
    let columns = list.columns.iter().map(|name| name.to_lowercase()).collect();
    (columns, list.url_column, list.rows.into_iter().map(|row| (row.url.into(), row.cells)).collect())
}

fn urls(text: &str) -> Vec<String> {
    content(text).2.into_iter().map(|(url, _)| url).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes.as_ref()).unwrap_err().message
}

#[test]
fn a_table_as_people_save_it_is_read_like_a_clean_one() {
    let clean = content(CLEAN);
    assert_eq!((&clean.0[..], clean.1), (&["name", "url"].map(String::from)[..], 1));
    assert_eq!(clean.2[0].1, ["Grüner Tee, süß", "https://shop.test/tea"]);
    assert_eq!(clean.2[1].0, "https://shop.test/a,b;c");

    let semicolons = "name;URL\nGrüner Tee, süß;https://shop.test/tea\nKäse für Gäste;\"https://shop.test/a,b;c\"";
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",,\n\n,,,\n"),
        format!("sep=;\n{semicolons}"),
        format!("Prices, by URL;\nSource;https://shop.test\n\n{semicolons}\n# The end\nname;URL\n"),
        semicolons.lines().map(|line| format!(";{line}\n")).collect(),
        "name\tUrl\nGrüner Tee, süß\thttps://shop.test/tea\t\nKäse für Gäste\thttps://shop.test/a,b;c".into(),
        "name ; \"url\"\n Grüner Tee, süß ; \"https://shop.test/tea\" \nKäse für Gäste\u{a0};\"https://shop.test/a,b;c\""
            .into(),
    ] {
        assert_eq!(content(&text), clean, "{text:?}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(content(utf16), clean);
    assert_eq!(content(encoding_rs::WINDOWS_1252.encode(CLEAN).0), clean);
}

#[test]
fn in_a_plain_list_a_comma_is_part_of_the_url() {
    let list = "# Shops\nhttps://a.test/1,url;3\n\n \"https://b.test/?q=1,2\" \nc.test/x#top\n<https://localhost:8443>";
    let expected = ["https://a.test/1,url;3", "https://b.test/?q=1,2", "https://c.test/x", "https://localhost:8443/"];
    assert_eq!(urls(list), expected);
    assert_eq!(urls(&list.replace('\n', ";;\n")), expected);
    assert_eq!(urls(&format!("```\n{list}\n```")), expected);
    assert_eq!(urls(&format!("My pages\nURL\n{list}")), expected);
}

#[test]
fn pages_above_a_stray_header_are_not_taken_for_a_title() {
    assert_eq!(urls("https://a.test/\nurl\nhttps://b.test/"), ["https://a.test/", "https://b.test/"]);
}

#[test]
fn a_row_keeps_its_line_and_is_as_wide_as_the_header() {
    let list = read(b"Title\r\n\r\n,url,note\r\n#1,a.test,\"two\r\nlines\"\r\n\r\n\r\n#2,b.test\r\n").unwrap();
    assert_eq!(list.columns, ["", "url", "note"]);
    assert_eq!(list.rows.iter().map(|row| row.line).collect_vec(), [4, 8]);
    assert_eq!(list.rows[0].cells, ["#1", "a.test", "two\nlines"]);
    assert_eq!(list.rows[1].cells, ["#2", "b.test", ""]);
}

#[test]
fn a_bad_row_is_named_with_its_line() {
    for (row, fault) in [
        ("http://a.test,x", "https"),
        ("N/A,x", "(N/A): it is not a URL"),
        (",x", "it has no URL"),
        ("https://a.test/1,2,x", "more cells than the header's 2"),
        ("https://a.test/ https://b.test/,x", "more than a URL"),
        ("https://a.test/,\"x", "a quotation mark is not closed"),
        ("https://a.test/,\"x\nhttps://b.test/,\"y", "a quotation mark is not closed"),
        ("https://me:hunter2@a.test/,x", "(…@a.test/)"),
    ] {
        let message = refusal(format!("url,note\n\nhttps://good.test/,x\n{row}\nhttps://good.test/,y\n"));
        assert!(message.starts_with("the list has a bad row:\n  line 4") && message.contains(fault), "{message}");
    }
}

#[test]
fn only_the_first_bad_rows_are_listed() {
    let message = refusal(format!("url\n{}", "tea\n".repeat(12)));
    assert!(message.contains("12 bad rows") && message.contains("line 6") && message.ends_with("7 more"), "{message}");
    assert!(!message.contains("line 7"));
}

#[test]
fn a_table_with_no_url_column_is_not_taken_for_a_plain_list() {
    for table in ["link,name\nhttps://a.test/x,Tea", "https://a.test/x\tTea", "Tea,a.test/x"] {
        let message = refusal(table);
        assert!(message.contains("line 1") && message.contains("no header names a column `url`"), "{message}");
    }
    assert!(refusal("url,URL\na.test,b.test").contains("several columns named `url`"));
}

#[test]
fn what_is_no_list_is_refused_for_what_it_is() {
    assert!(refusal(b"PK\x03\x04\x14\0[Content_Types].xml").contains("spreadsheet"));
    assert!(refusal(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").contains("not text"));
    assert_eq!([refusal(""), refusal("name,url\n,\n")], ["the list has no pages"; 2]);
}

#[test]
fn limit_a_list_has_a_most_rows_bytes_and_columns() {
    let full = "https://a.test/\n".repeat(MAX_LIST_ROWS);
    assert_eq!(read(full.as_bytes()).unwrap().rows.len(), MAX_LIST_ROWS);
    assert!(refusal(full + "https://b.test/").contains("more than 100,000 rows"));
    assert!(refusal(vec![b'\n'; MAX_LIST_BYTES + 1]).contains("larger than 64 MiB"));
    assert!(refusal(format!("url{}\na.test", ",x".repeat(MAX_COLUMNS))).contains("more than 200 columns"));
}
