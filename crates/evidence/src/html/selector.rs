//! CSS selectors, matched by Firefox's engine within a limit on steps.

use std::cell::Cell;

use html5ever::tree_builder::QuirksMode;
use html5ever::{Namespace, local_name};
use scraper::ElementRef;
use scraper::selector::{CssLocalName, CssString, NonTSPseudoClass, Parser, PseudoElement, Simple};
use selectors::attr::AttrSelectorOperator::Substring;
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::matching::{self, ElementSelectorFlags, MatchingContext, MatchingMode, SelectorCaches};
use selectors::parser::ParseRelative;
use selectors::{Element, OpaqueElement, SelectorList};

use crate::{BadCondition, PickProblem};

/// The parser and the matcher call themselves for each level of brackets.
pub(crate) const MAX_SELECTOR_DEPTH: usize = 4;
/// For one pick. A step is one look at a node or an attribute, or at a few bytes of text.
const MAX_STEPS: usize = 30_000_000;
const BYTES_IN_A_STEP: usize = 16;
/// The engine asks for an element's identity in order to remember something about it, which takes memory.
const STEPS_TO_REMEMBER: usize = 8;
/// How far below an element `:has` may look. The matcher calls itself for each level.
const MAX_DESCENT: usize = 256;
/// How many childless elements `:has` may look into while one element is tried. The engine may keep 4 KiB for each.
const MAX_LEAVES: usize = 50_000;

pub(crate) struct Selector {
    list: SelectorList<Simple>,
    /// The steps for going to an element, where each part of the selector may then be tried.
    steps_to_move: usize,
}

impl Selector {
    pub(crate) fn parse(source: &str) -> Result<Self, BadCondition> {
        check_depth(&mut cssparser::Parser::new(source), 0)?;
        let mut parser = cssparser::Parser::new(source);
        let list = SelectorList::parse(&Parser, &mut parser, ParseRelative::No)
            .map_err(|_| BadCondition::Selector(parser.current_source_location().column))?;
        Ok(Self { list, steps_to_move: 1 + source.len() / BYTES_IN_A_STEP })
    }

    pub(super) fn first_match<'a>(
        &self,
        candidates: impl Iterator<Item = ElementRef<'a>>,
        quirks_mode: QuirksMode,
    ) -> Result<Option<ElementRef<'a>>, PickProblem> {
        let meter = Meter { steps: Cell::new(0), leaves: Cell::new(0), steps_to_move: self.steps_to_move };
        let mut caches = SelectorCaches::default();
        for element in candidates {
            meter.spend(self.steps_to_move);
            let is_match = self.matches(&Metered { element, meter: &meter, descent: 0 }, &mut caches, quirks_mode);
            // Once the steps have run out the page looks empty to the engine, so its answer means nothing.
            if meter.has_run_out() {
                return Err(PickProblem::CostlySelector);
            }
            if is_match {
                return Ok(Some(element));
            }
            caches.relative_selector_filter_map = Default::default();
            meter.leaves.set(0);
        }
        Ok(None)
    }

    fn matches(&self, element: &Metered, caches: &mut SelectorCaches, quirks_mode: QuirksMode) -> bool {
        let quirks_mode = match quirks_mode {
            QuirksMode::Quirks => matching::QuirksMode::Quirks,
            QuirksMode::LimitedQuirks => matching::QuirksMode::LimitedQuirks,
            QuirksMode::NoQuirks => matching::QuirksMode::NoQuirks,
        };
        let mut context = MatchingContext::new(
            MatchingMode::Normal,
            None,
            caches,
            quirks_mode,
            matching::NeedsSelectorFlags::No,
            matching::MatchingForInvalidation::No,
        );
        matching::matches_selector_list(&self.list, element, &mut context)
    }
}

/// Refuses brackets that nest too deep, where `depth` of them are already open.
fn check_depth(parser: &mut cssparser::Parser, depth: usize) -> Result<(), BadCondition> {
    use cssparser::Token::{CurlyBracketBlock, Function, ParenthesisBlock, SquareBracketBlock};
    if depth > MAX_SELECTOR_DEPTH {
        return Err(BadCondition::DeepSelector);
    }
    while let Ok(token) = parser.next() {
        if matches!(token, Function(_) | ParenthesisBlock | SquareBracketBlock | CurlyBracketBlock) {
            let inner = parser.parse_nested_block(|inner| {
                check_depth(inner, depth + 1).map_err(cssparser::ParseError::<BadCondition>::custom)
            });
            inner.map_err(|_| BadCondition::DeepSelector)?;
        }
    }
    Ok(())
}

#[derive(Debug)]
struct Meter {
    steps: Cell<usize>,
    leaves: Cell<usize>,
    steps_to_move: usize,
}

impl Meter {
    fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get().saturating_add(steps));
    }

    fn has_run_out(&self) -> bool {
        self.steps.get() > MAX_STEPS
    }
}

/// An element that counts what the engine asks of it. When the steps have run out it has no neighbours and no
/// attributes, which ends any search.
#[derive(Debug, Clone)]
struct Metered<'a> {
    element: ElementRef<'a>,
    meter: &'a Meter,
    /// How many times the engine went to a child on its way here.
    descent: usize,
}

impl<'a> Metered<'a> {
    /// Those of `items` that the steps last for.
    fn counted<T>(&self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.take_while(|_| {
            self.meter.spend(1);
            !self.meter.has_run_out()
        })
    }

    fn move_to_first(&self, nodes: impl Iterator<Item = ego_tree::NodeRef<'a, scraper::Node>>) -> Option<Self> {
        self.meter.spend(self.meter.steps_to_move);
        let element = self.counted(nodes).find_map(ElementRef::wrap)?;
        Some(Self { element, ..*self })
    }

    /// The value of an attribute, which the caller may read once for the steps that this takes.
    fn attribute(&self, wanted: &html5ever::LocalName) -> Option<&'a str> {
        let (_, value) = self.counted(self.element.value().attrs.iter()).find(|(name, _)| name.local == *wanted)?;
        self.meter.spend(value.len() / BYTES_IN_A_STEP);
        Some(value)
    }
}

impl Element for Metered<'_> {
    type Impl = Simple;

    fn opaque(&self) -> OpaqueElement {
        self.meter.spend(STEPS_TO_REMEMBER);
        self.element.opaque()
    }

    fn parent_element(&self) -> Option<Self> {
        self.move_to_first(self.element.parent().into_iter())
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.move_to_first(self.element.prev_siblings())
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.move_to_first(self.element.next_siblings())
    }

    fn first_element_child(&self) -> Option<Self> {
        let child = self.move_to_first(self.element.children());
        if child.is_none() {
            self.meter.leaves.set(self.meter.leaves.get() + 1);
        }
        if self.descent > MAX_DESCENT || self.meter.leaves.get() > MAX_LEAVES {
            self.meter.spend(usize::MAX);
        }
        child.map(|child| Self { descent: self.descent + 1, ..child })
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&Namespace>,
        name: &CssLocalName,
        operation: &AttrSelectorOperation<&CssString>,
    ) -> bool {
        let Some(value) = self.attribute(&name.0) else { return false };
        // A search that ignores case compares the wanted text at each byte of the value.
        if let AttrSelectorOperation::WithValue { operator: Substring, case_sensitivity, value: wanted } = operation
            && *case_sensitivity == CaseSensitivity::AsciiCaseInsensitive
        {
            self.meter.spend(value.len() * wanted.0.len() / BYTES_IN_A_STEP);
        }
        !self.meter.has_run_out() && operation.eval_str(value)
    }

    fn has_id(&self, wanted: &CssLocalName, case: CaseSensitivity) -> bool {
        self.attribute(&local_name!("id")).is_some_and(|id| case.eq(id.as_bytes(), wanted.0.as_bytes()))
    }

    fn has_class(&self, wanted: &CssLocalName, case: CaseSensitivity) -> bool {
        let classes = self.attribute(&local_name!("class")).unwrap_or_default();
        classes.split_ascii_whitespace().any(|class| case.eq(class.as_bytes(), wanted.0.as_bytes()))
    }

    fn is_empty(&self) -> bool {
        !self.counted(self.element.children()).any(|child| child.value().is_element() || child.value().is_text())
    }

    fn is_root(&self) -> bool {
        self.element.is_root()
    }

    fn is_html_element_in_html_document(&self) -> bool {
        self.element.is_html_element_in_html_document()
    }

    fn has_local_name(&self, name: &CssLocalName) -> bool {
        self.element.has_local_name(name)
    }

    fn has_namespace(&self, namespace: &Namespace) -> bool {
        self.element.has_namespace(namespace)
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.element.is_same_type(&other.element)
    }

    // The rest is about a live page, with shadow trees, states and styles, and no selector that parses asks for it.

    fn parent_node_is_shadow_root(&self) -> bool {
        false
    }

    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }

    fn is_pseudo_element(&self) -> bool {
        false
    }

    fn match_non_ts_pseudo_class(&self, _: &NonTSPseudoClass, _: &mut MatchingContext<Simple>) -> bool {
        false
    }

    fn match_pseudo_element(&self, _: &PseudoElement, _: &mut MatchingContext<Simple>) -> bool {
        false
    }

    fn apply_selector_flags(&self, _: ElementSelectorFlags) {}

    fn is_link(&self) -> bool {
        false
    }

    fn is_html_slot_element(&self) -> bool {
        false
    }

    fn has_custom_state(&self, _: &CssLocalName) -> bool {
        false
    }

    fn imported_part(&self, _: &CssLocalName) -> Option<CssLocalName> {
        None
    }

    fn is_part(&self, _: &CssLocalName) -> bool {
        false
    }

    fn add_element_unique_hashes(&self, _: &mut BloomFilter) -> bool {
        false
    }
}
