//! What only a source file's syntax shows, in C, C++ and free-form Fortran.
//!
//! tree-sitter parses the file without its OpenMP directives, which our own scanner reads. Nothing is
//! preprocessed and no name is resolved, so a use through a macro, a reference or a call is not seen.
//! Where the syntax leaves a doubt, there is no answer.

mod mentions;
mod names;
mod operands;
mod scalars;
mod statements;
#[cfg(test)]
mod tests;
mod updates;

pub use operands::{Operand, Operands, UNNAMED};
pub use scalars::WrittenScalar;
pub use statements::Statement;
pub use updates::UpdatePoint;

use super::directive::{self, Directive};
use super::place::Place;
use std::ops::Range;
use tree_sitter::{Language, Node, Parser, Tree};

const FUNCTIONS: [&str; 6] = [
    "function_definition",
    "lambda_expression",
    "subroutine",
    "function",
    "program",
    "module_procedure",
];
const LOOP_WORDS: [&str; 5] = ["for", "do", "distribute", "loop", "simd"];
const DATA_WORDS: [&str; 5] = ["data", "update", "enter", "exit", "declare"];

pub struct Syntax {
    /// With spaces in place of the directives.
    code: Vec<u8>,
    tree: Tree,
    directives: Vec<Placed>,
    is_fortran: bool,
}

struct Placed {
    line: u32,
    bytes: Range<usize>,
    directive: Directive,
}

impl Placed {
    fn is_about_a_device(&self) -> bool {
        self.directive.has("target")
    }

    fn is_kernel(&self) -> bool {
        let has = |word: &&str| self.directive.has(word);
        self.is_about_a_device() && !self.directive.has("end") && !DATA_WORDS.iter().any(has)
    }

    fn has_loop(&self) -> bool {
        LOOP_WORDS.iter().any(|word| self.directive.has(word))
    }
}

fn line_of(node: Node) -> u32 {
    node.start_position().row as u32 + 1
}

fn ancestors(node: Node) -> impl Iterator<Item = Node> {
    std::iter::successors(node.parent(), Node::parent)
}

/// The node and all below it, in the order of the source.
fn descendants(node: Node) -> impl Iterator<Item = Node> {
    let mut waiting = vec![node];
    std::iter::from_fn(move || {
        let next = waiting.pop()?;
        let children = Vec::from_iter(next.named_children(&mut next.walk()));
        waiting.extend(children.into_iter().rev());
        Some(next)
    })
}

impl Syntax {
    /// `place` tells the language. `None` for fixed-form Fortran.
    pub fn parse(text: &[u8], place: &Place) -> Option<Self> {
        let is_fortran = place.is_fortran();
        let language: Language = match place.file.as_deref()? {
            _ if is_fortran && place.may_be_fixed_form() => return None,
            _ if is_fortran => tree_sitter_fortran::LANGUAGE.into(),
            file if file.ends_with(".c") => tree_sitter_c::LANGUAGE.into(),
            _ => tree_sitter_cpp::LANGUAGE.into(),
        };
        let mut code = text.to_vec();
        let mut directives: Vec<Placed> = Vec::new();
        let mut start = 0;
        for (line, bytes) in (1..).zip(directive::lines(text)) {
            let may_begin = matches!(bytes.trim_ascii_start(), [b'#' | b'!', ..]);
            let is_free = directives.last().is_none_or(|it| it.bytes.end <= start);
            if may_begin
                && is_free
                && let Some(directive) = Directive::parse(&text[start..], place)
            {
                let bytes = start..start + directive.text().len();
                for byte in code[bytes.clone()].iter_mut().filter(|it| **it != b'\n') {
                    *byte = b' ';
                }
                directives.push(Placed {
                    line,
                    bytes,
                    directive,
                });
            }
            start += bytes.len();
        }
        let mut parser = Parser::new();
        parser.set_language(&language).ok()?;
        let tree = parser.parse(&code, None)?;
        Some(Self {
            code,
            tree,
            directives,
            is_fortran,
        })
    }

    /// In lower case for Fortran.
    fn text(&self, node: Node) -> String {
        self.comparable(&String::from_utf8_lossy(&self.code[node.byte_range()]))
    }

    fn comparable(&self, name: &str) -> String {
        if self.is_fortran {
            name.to_lowercase()
        } else {
            name.to_owned()
        }
    }

    fn directive_at(&self, line: u32) -> Option<&Placed> {
        self.directives.iter().find(|it| it.line == line)
    }

    fn directives_in(&self, bytes: Range<usize>) -> impl Iterator<Item = &Placed> {
        self.directives
            .iter()
            .filter(move |it| bytes.contains(&it.bytes.start))
    }

    fn innermost_around(&self, byte: usize) -> Option<Node<'_>> {
        self.tree
            .root_node()
            .named_descendant_for_byte_range(byte, byte + 1)
    }

    fn function_around(&self, byte: usize) -> Option<Node<'_>> {
        let node = self.innermost_around(byte)?;
        [node]
            .into_iter()
            .chain(ancestors(node))
            .find(|it| FUNCTIONS.contains(&it.kind()))
    }

    /// The code that a directive applies to.
    fn body_of(&self, placed: &Placed) -> Option<Range<usize>> {
        let start = placed.bytes.end;
        if self.is_fortran && !placed.has_loop() {
            let is_its_end = |it: &&Placed| it.directive.has("end") && it.is_about_a_device();
            return Some(
                start
                    ..self
                        .directives_in(start..self.code.len())
                        .find(is_its_end)?
                        .bytes
                        .start,
            );
        }
        Some(start..self.statement_after(placed)?.end_byte())
    }

    fn statement_after(&self, placed: &Placed) -> Option<Node<'_>> {
        let Range { start, end } = placed.bytes;
        let around = self
            .tree
            .root_node()
            .named_descendant_for_byte_range(start, end)?;
        let mut cursor = around.walk();
        let mut children = around.named_children(&mut cursor);
        children.find(|it| it.start_byte() >= end && it.kind() != "comment")
    }

    /// The code of each kernel in a function.
    fn kernels_in(&self, function: Node) -> Vec<Range<usize>> {
        let kernels = self
            .directives_in(function.byte_range())
            .filter(|it| it.is_kernel());
        kernels.filter_map(|it| self.body_of(it)).collect()
    }
}
