//! A pick's value as a reader sees it.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

/// Trims `text`, makes each run of white space one space, and drops the invisible marks that tell where a line may break.
pub(crate) fn tidy(text: &str) -> String {
    let visible = text.replace(['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'], "");
    let mut tidied = String::new();
    for word in visible.split_whitespace() {
        if !tidied.is_empty() {
            tidied.push(' ');
        }
        tidied.push_str(word);
    }
    tidied
}

/// Tidies text that no HTML parser has read, and so may still hold entities.
pub(crate) fn from_source(source: &str) -> String {
    if !source.contains('&') {
        return tidy(source);
    }
    // Entities are decoded as in an attribute, where the `&copy=2` of a URL stays as it is.
    let tag = format!(r#"<a b="{}">"#, source.replace('"', "&quot;"));
    // The default emitter would queue a token for each faulty character.
    let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| match event {
        CallbackEvent::AttributeValue { value } => Some(String::from_utf8_lossy(value).into_owned()),
        _ => None,
    });
    tidy(&Tokenizer::new_with_emitter(&tag, emitter).flatten().collect::<String>())
}
