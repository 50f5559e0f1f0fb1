//! A body in the forms that conditions read.

use std::cell::OnceCell;

use crate::html::Page;
use crate::linked_data::LinkedData;
use crate::{Body, PickProblem, json};

/// Parses each form of a body when a condition first needs it, and only once.
pub(crate) struct Reading<'a> {
    body: &'a Body,
    json: OnceCell<Option<json::Document<'a>>>,
    page: OnceCell<Result<Page, PickProblem>>,
    linked_data: OnceCell<Result<LinkedData, PickProblem>>,
}

impl<'a> Reading<'a> {
    pub(crate) fn new(body: &'a Body) -> Self {
        Self { body, json: OnceCell::new(), page: OnceCell::new(), linked_data: OnceCell::new() }
    }

    /// The body's text, or its bytes if it is not text.
    pub(crate) fn searched(&self) -> &[u8] {
        self.body.text().map_or(self.body.bytes(), str::as_bytes)
    }

    pub(crate) fn json(&self) -> Option<&json::Document<'a>> {
        self.json.get_or_init(|| json::Document::parse(self.body.text()?.into())).as_ref()
    }

    pub(crate) fn page(&self) -> Result<&Page, PickProblem> {
        let page = self.page.get_or_init(|| Page::parse(self.body.text().ok_or(PickProblem::NotText)?));
        page.as_ref().map_err(|problem| *problem)
    }

    pub(crate) fn linked_data(&self) -> Result<&LinkedData, PickProblem> {
        let linked_data = self.linked_data.get_or_init(|| LinkedData::parse(self.page()?.linked_data_blocks()));
        linked_data.as_ref().map_err(|problem| *problem)
    }
}
