//! The rules' manual pages.

use crate::text::{Align, Table};

pub struct Page {
    pub name: &'static str,
    /// Markdown: a heading, an empty line, a one-line summary, and the rest.
    pub text: &'static str,
    pub needs_deep: bool,
}

impl Page {
    pub fn summary(&self) -> &'static str {
        self.text.lines().nth(2).unwrap_or_default()
    }
}

pub fn index(pages: &[Page]) -> String {
    let mut table = Table::new(&[Align::Left; 3]);
    for page in pages {
        let mode = if page.needs_deep { "--deep" } else { "" };
        table.row(&[page.name, mode, page.summary()]);
    }
    table.lines("").join("\n") + "\n"
}

pub fn whole(introduction: &str, pages: &[Page]) -> String {
    let mut text = introduction.to_owned();
    for page in pages {
        text.push('\n');
        text.push_str(page.text);
    }
    text
}
