//! A page as a browser parses it, and the values in its elements.
//!
//! HTML's parsing rules and CSS selectors both take far more than linear time on some inputs, so both count their steps.
//! A count, unlike a timer, gives every Oracle the same verdict.

mod parser;
mod selector;

use ego_tree::NodeRef;
use ego_tree::iter::Edge;
use scraper::node::Element;
use scraper::{ElementRef, Html, Node};

pub(crate) use self::selector::{MAX_SELECTOR_DEPTH, Selector};
use crate::{PickProblem, text};

/// Elements whose content a browser does not show.
const UNSHOWN: [&str; 10] =
    ["datalist", "desc", "iframe", "noembed", "noframes", "noscript", "script", "style", "template", "title"];
/// Elements that a browser sets apart from the text beside them.
#[rustfmt::skip]
const SET_APART: [&str; 45] = [
    "address", "article", "aside", "blockquote", "br", "caption", "center", "dd", "details", "dialog", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup", "hr",
    "legend", "li", "main", "menu", "nav", "ol", "optgroup", "option", "p", "pre", "search", "section", "summary", "table",
    "td", "th", "tr", "ul",
];

pub(crate) struct Page(Html);

impl Page {
    pub(crate) fn parse(source: &str) -> Result<Self, PickProblem> {
        parser::parse(source).map(Self)
    }

    /// The text of the first element that matches, or the attribute of the first that matches and has it.
    pub(crate) fn first_value(
        &self,
        selector: &Selector,
        attribute: Option<&str>,
    ) -> Result<Option<String>, PickProblem> {
        let Some(name) = attribute else {
            return Ok(selector.first_match(self.elements(), self.0.quirks_mode)?.map(shown_text));
        };
        let candidates = self.elements().filter(|element| attribute_of(element.value(), name).is_some());
        let found = selector.first_match(candidates, self.0.quirks_mode)?;
        Ok(found.and_then(|element| attribute_of(element.value(), name)).map(text::tidy))
    }

    /// The source of each `<script type="application/ld+json">`.
    pub(crate) fn linked_data_blocks(&self) -> impl Iterator<Item = &str> {
        self.elements().filter(|element| is_linked_data(element.value())).filter_map(|script| script.text().next())
    }

    /// The elements in the page's order, without the content of templates, which is not part of the page.
    fn elements(&self) -> impl Iterator<Item = ElementRef<'_>> {
        walk(self.0.tree.root(), Node::is_fragment).filter_map(|edge| match edge {
            Edge::Open(node) => ElementRef::wrap(node),
            Edge::Close(_) => None,
        })
    }
}

/// Walks through `root` and what it holds, leaving out each node below it that `is_skipped`, with that node's content.
fn walk<'a>(root: NodeRef<'a, Node>, is_skipped: fn(&Node) -> bool) -> impl Iterator<Item = Edge<'a, Node>> {
    let mut skipping = None;
    root.traverse().filter(move |edge| {
        match (edge, skipping) {
            (Edge::Open(node), None) if node.id() != root.id() && is_skipped(node.value()) => {
                skipping = Some(node.id())
            }
            (_, None) => return true,
            (Edge::Close(node), Some(skipped)) if node.id() == skipped => skipping = None,
            (_, Some(_)) => {}
        }
        false
    })
}

/// The text that a reader sees in `element`, as far as the markup tells without style sheets.
fn shown_text(element: ElementRef) -> String {
    let mut shown = String::new();
    for edge in walk(*element, is_unshown) {
        let (Edge::Open(node) | Edge::Close(node)) = edge;
        match (node.value(), edge) {
            (Node::Text(run), Edge::Open(_)) => shown.push_str(run),
            (Node::Element(element), _) if SET_APART.contains(&element.name()) => shown.push(' '),
            _ => {}
        }
    }
    text::tidy(&shown)
}

fn is_unshown(node: &Node) -> bool {
    let Some(element) = node.as_element() else { return false };
    UNSHOWN.contains(&element.name()) || attribute_of(element, "hidden").is_some()
}

fn is_linked_data(element: &Element) -> bool {
    if element.name() != "script" {
        return false;
    }
    let media_type = attribute_of(element, "type").and_then(|value| value.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/ld+json"))
}

fn attribute_of<'a>(element: &'a Element, wanted: &str) -> Option<&'a str> {
    element.attrs().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
}
