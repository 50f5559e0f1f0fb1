//! A shop that shows its visitors from Japan other prices and other stock, for a survey to find.

use super::message::Answer;

pub fn page(item: &str, is_from_japan: bool) -> Answer {
    let (price, stock) = match (item, is_from_japan) {
        ("sencha", _) => ("$12.50", "In stock"),
        ("matcha", false) => ("$31.00", "In stock"),
        ("matcha", true) => ("$19.00", "In stock"),
        ("teapot", false) => ("$64.00", "In stock"),
        ("teapot", true) => ("$48.00", "Sold out"),
        ("whisk", _) => ("$9.90", "In stock"),
        ("gift-card", false) => ("$25.00", "In stock"),
        ("gift-card", true) => return Answer::status(451),
        _ => return Answer::status(404),
    };
    let html = format!(r#"<!doctype html><h1>{item}</h1><p class="price">{price}</p><p class="stock">{stock}</p>"#);
    Answer::ok("text/html; charset=utf-8", html)
}
