//! Builds a page's tree by the HTML standard, within limits on time and memory.
//!
//! The tokens come from html5gum and go to html5ever's tree builder one at a time, so that the work can be counted in
//! between. html5ever's own tokenizer compares each attribute of a tag with all before it, and cannot be stopped there.

use std::cell::RefCell;
use std::collections::HashMap;

use ego_tree::NodeId;
use html5ever::tendril::StrTendril;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Doctype, Tag, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts, TreeSink};
use html5ever::{Attribute, LocalName, QualName, ns};
use html5gum::emitters::callback::{Callback, CallbackEmitter, CallbackEvent};
use html5gum::{Emitter, ForwardingEmitter, Span, State, Tokenizer};
use scraper::node::Element;
use scraper::{Html, HtmlTreeSink};

use crate::PickProblem;

/// Elements, runs of text and comments. Misnested tags are copied, so a page can have more nodes than bytes.
const MAX_NODES: usize = 500_000;
const MAX_ATTRIBUTES: usize = 1_000_000;
/// Different names of tags and attributes. html5ever keeps them in a table that a page can make into one long list.
const MAX_NAMES: usize = 10_000;
/// A step is one look at an element that is still open.
const MAX_STEPS: usize = 100_000_000;

/// The tree builder compares each of these tags, attribute by attribute, with the open ones of its name.
const FORMATTING: [&str; 14] =
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];
/// When misnested, each of these can leave a marker in the tree builder's lists for good.
const LEAVING_MARKERS: [&str; 4] = ["applet", "marquee", "object", "template"];
const MARKERS_IN_A_STEP: usize = 4;

pub(super) fn parse(source: &str) -> Result<Html, PickProblem> {
    let tree = TreeBuilder::new(HtmlTreeSink::new(Html::new_document()), TreeBuilderOpts::default());
    let emitter = Bridge(CallbackEmitter::new(Builder::new(&tree)));
    if Tokenizer::new_with_emitter(source, emitter).next().is_some() {
        return Err(PickProblem::IntricatePage);
    }
    let _ = tree.process_token(Token::EOFToken, 1);
    tree.end();
    Ok(tree.sink.finish())
}

type Tree = TreeBuilder<NodeId, HtmlTreeSink>;

/// The one token that the tokenizer hands to its caller: the page is past a limit.
struct OverLimit;

/// Gives the tokenizer the answers that only the tree builder has.
struct Bridge<'a>(CallbackEmitter<Builder<'a>, OverLimit>);

impl ForwardingEmitter for Bridge<'_> {
    type Token = OverLimit;

    fn inner(&mut self) -> &mut impl Emitter<Token = OverLimit> {
        &mut self.0
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        let _ = self.0.emit_current_tag();
        self.0.callback_mut().next_state.take()
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.0.callback_mut().tree.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// Passes tokens to the tree builder, and counts what they cost.
struct Builder<'a> {
    tree: &'a Tree,
    /// The start tag that is being read.
    tag: Option<Tag>,
    /// Where in that tag the next attribute value belongs. `None` for a repeated attribute, which is dropped.
    attribute: Option<usize>,
    /// How the tokenizer has to read what follows the last tag, as after `<script>`.
    next_state: Option<State>,
    names: HashMap<Vec<u8>, Name>,
    start_tags: usize,
    markers: usize,
    nodes: usize,
    attributes: usize,
    steps: usize,
}

struct Name {
    atom: LocalName,
    /// The number of the last start tag with an attribute of this name.
    last_tag: Option<usize>,
}

impl Callback<OverLimit, ()> for Builder<'_> {
    fn handle_event(&mut self, event: CallbackEvent<'_>, _: Span<()>) -> Option<OverLimit> {
        self.take(event).err()
    }
}

impl<'a> Builder<'a> {
    fn new(tree: &'a Tree) -> Self {
        Self {
            tree,
            tag: None,
            attribute: None,
            next_state: None,
            names: HashMap::new(),
            start_tags: 0,
            markers: 0,
            nodes: 0,
            attributes: 0,
            steps: 0,
        }
    }

    fn take(&mut self, event: CallbackEvent<'_>) -> Result<(), OverLimit> {
        let text = |bytes: &[u8]| StrTendril::from_slice(&String::from_utf8_lossy(bytes));
        match event {
            CallbackEvent::OpenStartTag { name } => {
                self.start_tags += 1;
                self.tag = Some(self.new_tag(TagKind::StartTag, name)?);
            }
            CallbackEvent::AttributeName { name } => self.add_attribute(name)?,
            CallbackEvent::AttributeValue { value } => {
                if let (Some(tag), Some(index)) = (&mut self.tag, self.attribute) {
                    tag.attrs[index].value.push_slice(&String::from_utf8_lossy(value));
                }
            }
            CallbackEvent::CloseStartTag { self_closing } => {
                if let Some(tag) = self.tag.take() {
                    self.markers += usize::from(LEAVING_MARKERS.contains(&&*tag.name));
                    self.steps += self.steps_to_compare(&tag);
                    self.build(Token::TagToken(Tag { self_closing, ..tag }))?;
                }
            }
            CallbackEvent::EndTag { name } => {
                let tag = self.new_tag(TagKind::EndTag, name)?;
                self.build(Token::TagToken(tag))?;
            }
            // A browser shows no null character.
            CallbackEvent::String { value } => {
                self.build(Token::CharacterTokens(String::from_utf8_lossy(value).replace('\0', "").into()))?;
            }
            CallbackEvent::Comment { value } | CallbackEvent::ProcessingInstruction { data: value, .. } => {
                self.build(Token::CommentToken(text(value)))?;
            }
            CallbackEvent::Doctype { name, public_identifier, system_identifier, force_quirks } => {
                self.build(Token::DoctypeToken(Doctype {
                    name: Some(text(name)),
                    public_id: public_identifier.map(text),
                    system_id: system_identifier.map(text),
                    force_quirks,
                }))?;
            }
            CallbackEvent::Error(_) => {}
        }
        Ok(())
    }

    fn new_tag(&mut self, kind: TagKind, name: &[u8]) -> Result<Tag, OverLimit> {
        let name = self.name(name)?.atom.clone();
        Ok(Tag { kind, name, self_closing: false, attrs: Vec::new(), had_duplicate_attributes: false })
    }

    fn add_attribute(&mut self, name: &[u8]) -> Result<(), OverLimit> {
        // First, since the tokenizer goes on to this attribute's value even if its name is over the limit.
        self.attribute = None;
        let this_tag = Some(self.start_tags);
        let name = self.name(name)?;
        let is_repeated = std::mem::replace(&mut name.last_tag, this_tag) == this_tag;
        let name = QualName::new(None, ns!(), name.atom.clone());
        if !is_repeated && let Some(tag) = &mut self.tag {
            self.attribute = Some(tag.attrs.len());
            tag.attrs.push(Attribute { name, value: StrTendril::new() });
        }
        Ok(())
    }

    fn name(&mut self, bytes: &[u8]) -> Result<&mut Name, OverLimit> {
        if self.names.len() == MAX_NAMES && !self.names.contains_key(bytes) {
            return Err(OverLimit);
        }
        let new = || Name { atom: LocalName::from(String::from_utf8_lossy(bytes)), last_tag: None };
        Ok(self.names.entry(bytes.to_vec()).or_insert_with(new))
    }

    fn build(&mut self, token: Token) -> Result<(), OverLimit> {
        self.check_limits()?;
        let mut open = self.markers / MARKERS_IN_A_STEP;
        self.for_each_open(|_| open += 1);
        self.next_state = match self.tree.process_token(token, 1) {
            TokenSinkResult::Plaintext => Some(State::PlainText),
            TokenSinkResult::RawData(RawKind::Rcdata) => Some(State::RcData),
            TokenSinkResult::RawData(RawKind::Rawtext) => Some(State::RawText),
            TokenSinkResult::RawData(_) => Some(State::ScriptData),
            _ => None,
        };
        let page = self.tree.sink.0.borrow();
        let new_nodes = page.tree.values().len() - self.nodes;
        let new_elements = page.tree.values().rev().take(new_nodes).filter_map(|node| node.as_element());
        self.attributes += new_elements.map(|element| element.attrs.len()).sum::<usize>();
        self.nodes += new_nodes;
        // The tree builder may search the open elements for the token, and again for each node that it makes.
        self.steps += open * (1 + new_nodes);
        self.check_limits()
    }

    fn check_limits(&self) -> Result<(), OverLimit> {
        if self.nodes > MAX_NODES || self.attributes > MAX_ATTRIBUTES || self.steps > MAX_STEPS {
            return Err(OverLimit);
        }
        Ok(())
    }

    /// What it costs to compare a start tag with the open ones, for which the attributes of both are copied and sorted.
    fn steps_to_compare(&self, tag: &Tag) -> usize {
        if !FORMATTING.contains(&&*tag.name) {
            return 0;
        }
        let weight = |name: &QualName, value: &str| 8 + name.local.len() + value.len() / 64;
        let own: usize = tag.attrs.iter().map(|attribute| weight(&attribute.name, &attribute.value)).sum();
        let to_compare =
            |other: &Element| own + other.attrs.iter().map(|(name, value)| weight(name, value)).sum::<usize>();
        let page = self.tree.sink.0.borrow();
        let mut steps = 0;
        self.for_each_open(|id| {
            if let Some(other) = page.tree.get(id).and_then(|node| node.value().as_element())
                && other.name.local == tag.name
            {
                steps += to_compare(other);
            }
        });
        steps
    }

    /// Visits the elements that the tree builder holds: the open ones, and formatting that it may open again.
    fn for_each_open(&self, visit: impl FnMut(NodeId)) {
        self.tree.trace_handles(&Visit(RefCell::new(visit)));
    }
}

struct Visit<F>(RefCell<F>);

impl<F: FnMut(NodeId)> Tracer for Visit<F> {
    type Handle = NodeId;

    fn trace_handle(&self, node: &NodeId) {
        self.0.borrow_mut()(*node);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[rustfmt::skip]
    const PIECES: [&str; 52] = [
        "<p>", "</p>", "<b>", "</b>", "<i x=1 x=2 Y='&lt;'>", "</i>", "<a href=?a&copy=1>", "</a z=1>", "<div hidden>", "</div>",
        "<table>", "</table>", "<tr>", "<td>", "<li>", "<select>", "<option>", "</select>", "<template>", "</template>",
        "<svg viewbox=0>", "</svg>", "<math>", "<path/>", "<foreignObject>", "<![CDATA[<b>]]>", "<script>", "</script>",
        "<style>", "</style>", "<title>", "</title>", "<textarea>", "</textarea>", "<noscript>", "</noscript>", "<pre>",
        "<!---->", "<!DOCTYPE html>", "<body class=a>", "<br>", "</br>", "<form>", "</form>", "<object>", "<meta charset=utf-8>",
        "tea", " ", "\r\n", "&amp;&notit;&#x80;", "< ", "é",
    ];

    #[test]
    fn the_tree_is_the_one_that_html5ever_builds_with_its_own_tokenizer() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let count = rng.gen_range(0..30);
            let soup: String = (0..count).map(|_| *PIECES.choose(&mut rng).unwrap()).collect();
            let ours = parse(&soup).unwrap();
            let theirs = Html::parse_document(&soup);
            assert_eq!((ours.html(), ours.quirks_mode), (theirs.html(), theirs.quirks_mode), "{soup}");
        }
    }
}
