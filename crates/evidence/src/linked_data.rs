//! The JSON-LD in which shops and newspapers describe a page to search engines.

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::json::{self, Document, MAX_OBJECTS_AND_LISTS, outside_strings};
use crate::{BadCondition, PickProblem};

/// Members that hold what a page is about, where the outer entity is only the page or a family of products.
const INNER_ENTITIES: [&str; 2] = ["mainEntity", "hasVariant"];

/// The blocks of a page that can be read, each as a list of entities.
pub(crate) struct LinkedData(Vec<Document<'static>>);

/// A JSON path in single segments. JSON-LD lets any member hold one value or a list of them, so between two segments a
/// list may have to be opened.
pub(crate) struct Path(Vec<Segment>);

struct Segment {
    query: JsonPath,
    /// Whether the segment names a member, which a list lacks and its items may have.
    opens_lists: bool,
}

impl LinkedData {
    /// Passes over a block that is not JSON, since one broken plug-in should not hide the others' blocks.
    pub(crate) fn parse<'a>(blocks: impl Iterator<Item = &'a str>) -> Result<Self, PickProblem> {
        let mut documents = Vec::new();
        let mut objects_and_lists = 0;
        for list in blocks.filter_map(as_list) {
            objects_and_lists += json::objects_and_lists(&list);
            if objects_and_lists > MAX_OBJECTS_AND_LISTS {
                return Err(PickProblem::IntricatePage);
            }
            documents.extend(Document::parse(list.into()));
        }
        if documents.is_empty() {
            return Err(PickProblem::NoLinkedData);
        }
        Ok(Self(documents))
    }

    /// Tries the path on the outer entities of all blocks in the page's order, and then on their inner ones.
    pub(crate) fn first_value(&self, path: &Path) -> Option<String> {
        let outer = self.0.iter().flat_map(|block| {
            let graphs = members(block.root(), "@graph");
            std::iter::once(block.root()).chain(graphs).map(move |entities| (block, entities))
        });
        let inner = outer.clone().flat_map(|(block, entities)| {
            INNER_ENTITIES.iter().flat_map(|name| members(entities, name)).map(move |inner| (block, inner))
        });
        outer.chain(inner).find_map(|(block, entities)| first_node(entities, &path.0).map(|node| block.text_of(node)))
    }
}

impl Path {
    /// Reads a JSON path in which a keyword such as `@type` needs no brackets outside a filter.
    pub(crate) fn parse(expression: &str) -> Result<Self, BadCondition> {
        let path = json::with_root(expression);
        let segments: Vec<_> = split(&path[1..]).into_iter().map(quote_keyword).collect();
        // The bounds on cost are for the whole path.
        json::path(&format!("${}", segments.concat()))?;
        segments.iter().map(|text| Segment::parse(text)).collect::<Result<_, _>>().map(Self)
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, BadCondition> {
        let opens_lists = match text.strip_prefix('[') {
            Some(selectors) => selectors.trim_start().starts_with(['\'', '"']),
            None => !text.starts_with("..") && !text.starts_with(".*"),
        };
        Ok(Self { query: json::path(&format!("${text}"))?, opens_lists })
    }
}

/// A block's JSON as a list. Sites keep writing what search engines forgive: a comment or CDATA marker around the JSON,
/// a semicolon after it, and comments, trailing commas and line breaks within strings inside it.
fn as_list(block: &str) -> Option<String> {
    let content = match block.split_once("<![CDATA[") {
        Some((before, after)) if !before.contains('{') => after,
        _ => block,
    };
    let mut source = content[content.find(['{', '['])?..].to_owned();
    // It may fail on what follows the JSON. Whether the JSON itself is sound is found out below.
    let _ = json_strip_comments::strip(&mut source);
    let source = source.replace(|symbol| symbol < ' ', " ");
    let mut values = serde_json::Deserializer::from_str(&source).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let value = &source[..values.byte_offset()];
    if value.starts_with('[') {
        return Some(value.into());
    }
    Some(format!("[{value}]"))
}

/// The items of a list, or a value that stands alone.
fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn members<'a>(entities: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> + Clone {
    one_or_many(entities).iter().filter_map(move |entity| entity.get(name))
}

fn first_node<'a>(from: &'a Value, segments: &[Segment]) -> Option<&'a Value> {
    let Some((segment, rest)) = segments.split_first() else {
        // In JSON-LD, null means that there is no value.
        return one_or_many(from).iter().find(|value| !value.is_null());
    };
    let below = |node| segment.query.query(node).into_iter().find_map(|child| first_node(child, rest));
    if segment.opens_lists {
        return one_or_many(from).iter().filter(|item| item.is_object()).find_map(below);
    }
    below(from)
}

/// Splits what follows a path's `$` before each `.`, `..` and `[` that is outside brackets.
fn split(path: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    let mut start = 0;
    for next in outside_strings(path) {
        let begins_segment = matches!((next.symbol, next.depth), ('.', 0) | ('[', 1));
        if begins_segment && next.at > start && !path[..next.at].ends_with('.') {
            segments.push(path[start..next.at].trim_end());
            start = next.at;
        }
    }
    if start < path.len() {
        segments.push(&path[start..]);
    }
    segments
}

/// Writes `.@type` as `['@type']`, which is how RFC 9535 wants it.
fn quote_keyword(segment: &str) -> String {
    match segment.split_once('@') {
        Some((".", keyword)) => format!("['@{keyword}']"),
        Some(("..", keyword)) => format!("..['@{keyword}']"),
        _ => segment.into(),
    }
}
