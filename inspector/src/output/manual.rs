//! The rules' manual pages.

use crate::text::{Align, Table};

pub struct Page {
    pub name: &'static str,
    /// Markdown: a heading, an empty line, a one-line summary, and the rest.
    pub text: &'static str,
    /// The option that it needs, if any.
    pub option: &'static str,
}

impl Page {
    pub fn summary(&self) -> &'static str {
        self.text.lines().nth(2).unwrap_or_default()
    }

    /// The paragraph after the summary, on one line.
    pub fn description(&self) -> String {
        let paragraph = self.text.split("\n\n").nth(2).unwrap_or_default();
        paragraph.replace('\n', " ")
    }
}

pub fn index(pages: &[Page]) -> String {
    let mut table = Table::new(&[Align::Left; 3]);
    for page in pages {
        table.row(&[page.name, page.option, page.summary()]);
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
