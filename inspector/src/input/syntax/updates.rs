//! Finds where a `target update` can stand before a read by the host.

use super::mentions::{Role, is_known_reader};
use super::{Syntax, ancestors, descendants, line_of};
use crate::text::words;
use serde::{Deserialize, Serialize};
use tree_sitter::Node;

/// Their children are statements that run one after another.
const C_BLOCKS: [&str; 1] = ["compound_statement"];
const FORTRAN_BLOCKS: [&str; 7] = [
    "program",
    "subroutine",
    "function",
    "do_loop",
    "if_statement",
    "else_clause",
    "block_construct",
];

/// A new line can go before this one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct UpdatePoint {
    pub line: u32,
    pub indent: String,
}

impl Syntax {
    /// `items` are those of the directive at `mapped_at`. The place follows every kernel that runs
    /// before the read, lies outside the loops that have none, and gives the items their meaning.
    pub fn update_point(&self, mapped_at: u32, items: &str, read_at: u32) -> Option<UpdatePoint> {
        let origin = self
            .directive_at(mapped_at)
            .filter(|_| mapped_at < read_at)?;
        if origin.directive.has("device") || origin.directive.has("if") {
            return None;
        }
        let function = self
            .function_around(origin.bytes.start)
            .filter(|it| !it.has_error())?;
        let on_line = Vec::from_iter(
            descendants(function).filter(|it| line_of(*it) == read_at && it.kind() == "identifier"),
        );
        let (&read, last) = on_line.first().zip(on_line.last())?;
        if self.function_around(read.start_byte()) != Some(function) {
            return None;
        }

        let has_kernels = |node: &Node| {
            self.directives_in(node.byte_range())
                .any(|it| it.is_about_a_device())
        };
        let statement = [read]
            .into_iter()
            .chain(ancestors(read))
            .find(|it| it.parent().is_some_and(|it| has_kernels(&it)))?;
        let blocks: &[&str] = if self.is_fortran {
            &FORTRAN_BLOCKS
        } else {
            &C_BLOCKS
        };
        let is_head = [
            "do_statement",
            "parenthesized_expression",
            "elseif_clause",
            "else_clause",
        ]
        .contains(&statement.kind())
            && self.is_fortran;
        if !blocks.contains(&statement.parent()?.kind())
            || is_head
            // A `goto` would pass the update by.
            || descendants(statement).any(|it| it.kind() == "labeled_statement")
            || statement.end_byte() < last.end_byte()
            || !self.launches_nothing(statement)
        {
            return None;
        }

        // A host's directive for the statement must stay right above it.
        let before = statement.prev_sibling().map_or(0, |it| it.end_byte());
        let own = self
            .directives_in(before..statement.start_byte())
            .filter(|it| !it.is_about_a_device() && !it.directive.has("end"));
        let (line, start) = own
            .map(|it| (it.line, it.bytes.start))
            .next()
            .unwrap_or((line_of(statement), statement.start_byte()));
        let kernels = self.kernels_in(function);
        let is_on_host = |byte: usize| !kernels.iter().any(|it| it.contains(&byte));
        let mut earlier = self
            .directives_in(function.start_byte()..start)
            .filter(|it| is_on_host(it.bytes.start));
        let has_threads = earlier.any(|it| {
            !it.is_about_a_device()
                && !it.directive.has("end")
                && self
                    .body_of(it)
                    .is_none_or(|body| self.is_fortran || body.contains(&start))
        });

        let is_changed = |name| {
            let mut later = self
                .mentions(function, name)
                .into_iter()
                .filter(|it| it.node.start_byte() > origin.bytes.end);
            later.any(|it| {
                is_on_host(it.node.start_byte()) && !matches!(it.role, Role::Read | Role::Lent)
            })
        };
        let indent = self.indent_of(statement)?;
        (!has_threads && !words(items).any(is_changed)).then_some(UpdatePoint { line, indent })
    }

    /// Fortran's functions are taken for arrays.
    fn launches_nothing(&self, statement: Node) -> bool {
        let kind = if self.is_fortran {
            "subroutine_call"
        } else {
            "call_expression"
        };
        descendants(statement)
            .filter(|it| it.kind() == kind)
            .all(|call| {
                let name = call
                    .named_child(0)
                    .map_or(String::new(), |it| self.text(it));
                is_known_reader(&name) || name.to_lowercase().starts_with("mpi_")
            })
    }

    /// `None` unless it begins its line.
    fn indent_of(&self, statement: Node) -> Option<String> {
        let start = statement.start_byte();
        let indent = &self.code[start - statement.start_position().column..start];
        indent
            .trim_ascii()
            .is_empty()
            .then(|| String::from_utf8_lossy(indent).into())
    }
}
