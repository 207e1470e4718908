//! The expressions in C or C++ that a load or store can be for.
//!
//! Clang gives a store the column of its `=`, and a load that of its variable, its member or its `*`.
//! An optimiser may fold a load into the arithmetic that uses it, which has its operator's column.

use super::{Syntax, ancestors};
use omplens_core::trace::Operation;
use serde::{Deserialize, Serialize};
use tree_sitter::Node;

const REACHING: [&str; 3] = [
    "subscript_expression",
    "field_expression",
    "pointer_expression",
];
const WRITING: [&str; 2] = ["assignment_expression", "update_expression"];
/// In a path, this stands for a pointer that is cast or computed.
pub const UNNAMED: &str = "$";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Operands {
    /// Empty for a call, such as one of `memcpy`.
    pub candidates: Vec<Operand>,
    /// It may also be for a value that was loaded earlier in the source.
    pub is_in_doubt: bool,
    /// It lies in what looks like a macro.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Operand {
    pub text: String,
    /// The same as a list item would spell it.
    pub path: String,
    /// The type to which it follows a pointer that it has just cast.
    pub cast: Option<String>,
}

fn without_parentheses(mut node: Node) -> Node {
    while node.kind() == "parenthesized_expression"
        && let Some(inner) = node.named_child(0)
    {
        node = inner;
    }
    node
}

fn first_part(node: Node) -> Option<Node> {
    node.named_child(0).map(without_parentheses)
}

impl Syntax {
    /// `is_folded` if the instruction also computes.
    pub fn operands_at(
        &self,
        line: u32,
        column: u32,
        operation: Operation,
        is_folded: bool,
    ) -> Option<Operands> {
        let start = self.start_of_line(line) + column.checked_sub(1)? as usize;
        let node = self.innermost_around(start).filter(|_| !self.is_fortran)?;
        let is_operation = WRITING.contains(&node.kind()) || node.kind() == "binary_expression";
        let mut is_in_doubt = false;
        let mut nodes = Vec::new();
        if is_operation && operation == Operation::Read && is_folded {
            let sides = node.named_children(&mut node.walk()).collect::<Vec<_>>();
            for (position, side) in sides.into_iter().map(without_parentheses).enumerate() {
                let is_target = position == 0 && node.kind() == "assignment_expression";
                match side.kind() {
                    kind if REACHING.contains(&kind) => nodes.push(side),
                    "number_literal" | "binary_expression" => {}
                    _ => is_in_doubt |= !is_target,
                }
            }
            is_in_doubt |= nodes.is_empty() || (nodes.len() == 1 && self.is_updated(nodes[0]));
        } else if is_operation {
            let mut around = [node].into_iter().chain(ancestors(node));
            let write = around.find(|it| WRITING.contains(&it.kind()))?;
            is_in_doubt = write != node && operation != Operation::Update;
            nodes.extend(first_part(write));
        } else {
            nodes = loads_at(node);
        }
        let name = self.text(node);
        let is_hidden = node.kind() == "identifier"
            && node
                .parent()
                .is_some_and(|it| it.kind() == "call_expression")
            && name == name.to_uppercase();
        let candidates = nodes.into_iter().map(|it| self.operand(it)).collect();
        Some(Operands {
            candidates,
            is_in_doubt,
            is_hidden,
        })
    }

    /// Its own load would have been told by the store that follows.
    fn is_updated(&self, node: Node) -> bool {
        let parent = node.parent().filter(|it| WRITING.contains(&it.kind()));
        parent.and_then(first_part) == Some(node)
    }

    fn operand(&self, node: Node) -> Operand {
        let follows_pointer = REACHING.contains(&node.kind()) && node.kind() != "field_expression";
        let pointer = first_part(node).filter(|_| follows_pointer);
        Operand {
            text: Vec::from_iter(self.text(node).split_whitespace()).join(" "),
            path: self.path(node),
            cast: pointer.and_then(|it| self.pointee_of_cast(it)),
        }
    }

    fn path(&self, node: Node) -> String {
        let inner = || first_part(node).map_or(UNNAMED.into(), |it| self.path(it));
        let field = |name| node.child_by_field_name(name).map(|it| self.text(it));
        match node.kind() {
            "identifier" | "qualified_identifier" | "this" => self.text(node),
            "subscript_expression" => format!("{}[i]", inner()),
            "pointer_expression" if field("operator").as_deref() == Some("*") => {
                format!("{}[0]", inner())
            }
            "field_expression" => {
                let [operator, member] =
                    ["operator", "field"].map(|it| field(it).unwrap_or_default());
                format!("{}{operator}{member}", inner())
            }
            // `p++`, and `p + i`.
            "update_expression" | "binary_expression" => inner(),
            _ => UNNAMED.into(),
        }
    }

    /// `double` for `(const double *)p` and `reinterpret_cast<double *>(p)`.
    fn pointee_of_cast(&self, node: Node) -> Option<String> {
        let descriptor = match node.kind() {
            "cast_expression" => node.child_by_field_name("type")?,
            "call_expression" => {
                let function = node.child_by_field_name("function")?;
                let name = self.text(function.child_by_field_name("name")?);
                let arguments = function.child_by_field_name("arguments")?;
                arguments
                    .named_child(0)
                    .filter(|_| name.ends_with("_cast"))?
            }
            _ => return None,
        };
        let stars = self.text(descriptor).matches('*').count();
        let base = self.text(descriptor.child_by_field_name("type")?);
        Some(base + &"*".repeat(stars.checked_sub(1)?))
    }
}

/// A subscript has the column of what it is applied to.
fn loads_at(mut node: Node) -> Vec<Node> {
    if node.kind() == "field_identifier"
        && let Some(member) = node.parent()
    {
        node = member;
    }
    let mut loads = vec![node];
    for outer in ancestors(node) {
        if outer.named_child(0) != Some(node) {
            break;
        }
        match outer.kind() {
            "subscript_expression" => loads.push(outer),
            "template_function" | "qualified_identifier" => {}
            "call_expression" if node.kind() == "template_function" => loads.clear(),
            "call_expression" => return Vec::new(),
            _ => break,
        }
        node = outer;
    }
    let is_alone = loads.len() == 1;
    loads.retain(|it| REACHING.contains(&it.kind()) || (is_alone && it.kind() == "identifier"));
    loads
}
