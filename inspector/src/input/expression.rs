//! Parses a list item such as `(*p).cells[i].flux[0:n]` or `mesh%volume(2:n)`.

#[derive(Clone, Debug, PartialEq)]
pub enum Step<'a> {
    Member(&'a str),
    Dereference,
    /// A subscript, with its value if that is a literal.
    Index(Option<u64>),
    Section,
}

#[derive(Debug, PartialEq)]
pub struct Expression<'a> {
    pub variable: &'a str,
    pub steps: Vec<Applied<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct Applied<'a> {
    pub step: Step<'a>,
    /// The text of the value that the step applies to.
    pub to: &'a str,
}

impl<'a> Expression<'a> {
    fn apply(&mut self, step: Step<'a>, to: &'a str) {
        self.steps.push(Applied { step, to });
    }
}

const DEEPEST_NESTING: usize = 32;

pub fn parse(text: &str) -> Option<Expression<'_>> {
    parse_nested(text, 0)
}

fn parse_nested(text: &str, depth: usize) -> Option<Expression<'_>> {
    let text = text.trim();
    if depth > DEEPEST_NESTING {
        return None;
    }
    if let Some(pointer) = text.strip_prefix('*') {
        let mut expression = parse_nested(pointer, depth + 1)?;
        expression.apply(Step::Dereference, pointer);
        return Some(expression);
    }
    let (mut expression, mut rest) = primary(text, depth)?;
    while !rest.is_empty() {
        let so_far = &text[..text.len() - rest.len()];
        if rest.starts_with("->") {
            expression.apply(Step::Dereference, so_far);
        }
        let (step, after) = postfix(rest)?;
        expression.apply(step, so_far);
        rest = after;
    }
    Some(expression)
}

/// The variable or parenthesis that `text` starts with, and what follows it.
fn primary(text: &str, depth: usize) -> Option<(Expression<'_>, &str)> {
    if text.starts_with('(') {
        let (inner, rest) = bracketed(text)?;
        return Some((parse_nested(inner, depth + 1)?, rest));
    }
    let (variable, rest) = name(text)?;
    let steps = Vec::new();
    Some((Expression { variable, steps }, rest))
}

/// The member or subscript that `text` starts with, and what follows it.
fn postfix(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(member) = text.strip_prefix("->").or(text.strip_prefix(['.', '%'])) {
        let (member, rest) = name(member)?;
        return Some((Step::Member(member), rest));
    }
    let (inside, rest) = bracketed(text)?;
    let step = if bounds(inside).is_some() {
        Step::Section
    } else if text.starts_with('[') {
        Step::Index(inside.trim().parse().ok())
    } else {
        // Fortran's subscripts need not start at 0.
        Step::Index(None)
    };
    Some((step, rest))
}

/// The last part of a possibly qualified name, and what follows it.
fn name(mut text: &str) -> Option<(&str, &str)> {
    loop {
        let length = text
            .find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
            .unwrap_or(text.len());
        let (word, rest) = text.split_at(length);
        let rest = if rest.starts_with('<') {
            bracketed(rest)?.1
        } else {
            rest
        };
        match rest.strip_prefix("::") {
            Some(inner) => text = inner,
            None => return (!word.is_empty()).then_some((word, rest)),
        }
    }
}

/// The inside of the brackets that `text` starts with, and what follows them.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    let open = text.chars().next()?;
    let close = match open {
        '[' => ']',
        '(' => ')',
        '<' => '>',
        _ => return None,
    };
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        if character == open {
            depth += 1;
        } else if character == close {
            depth -= 1;
        }
        if depth == 0 {
            return Some((&text[1..at], &text[at + 1..]));
        }
    }
    None
}

/// The two sides of a section's colon, which is not one of `::` or `?:`.
fn bounds(inside: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, character) in inside.char_indices() {
        match character {
            '(' | '[' | '?' => depth += 1,
            ')' | ']' => depth -= 1,
            ':' if inside[..at].ends_with(':') || inside[at + 1..].starts_with(':') => {}
            ':' if depth == 0 => return Some((inside[..at].trim(), inside[at + 1..].trim())),
            ':' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// A list item that ends in a section or subscript, taken apart.
#[derive(Debug, PartialEq)]
pub struct Subscripted<'a> {
    pub array: &'a str,
    pub lower: &'a str,
    /// `None` for a single element, and empty for "to the end".
    pub length: Option<&'a str>,
}

pub fn last_subscript(text: &str) -> Option<Subscripted<'_>> {
    let last = parse(text)?.steps.pop()?;
    if !matches!(last.step, Step::Section | Step::Index(_)) {
        return None;
    }
    let (inside, _) = bracketed(text.trim().strip_prefix(last.to)?)?;
    let section = bounds(inside);
    Some(Subscripted {
        array: last.to,
        lower: section.map_or(inside, |(lower, _)| lower),
        length: section.map(|(_, length)| length),
    })
}

/// The item without the sections at its end: what a finding calls it.
pub fn without_sections(mut text: &str) -> &str {
    while let Some(Subscripted {
        array,
        length: Some(_),
        ..
    }) = last_subscript(text)
    {
        text = array;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{Step::*, *};

    fn steps(text: &str) -> (&str, Vec<Step<'_>>) {
        let expression = parse(text).unwrap();
        (
            expression.variable,
            expression.steps.into_iter().map(|it| it.step).collect(),
        )
    }

    #[test]
    fn c_and_fortran_items() {
        assert_eq!(steps("ns::G<int>::g.a"), ("g", vec![Member("a")]));
        assert_eq!(
            steps("(*p).m[2][i]"),
            (
                "p",
                vec![Dereference, Member("m"), Index(Some(2)), Index(None)]
            )
        );
        assert_eq!(
            steps("this->Base::q[:n]"),
            ("this", vec![Dereference, Member("q"), Section])
        );
        assert_eq!(steps("a[x ? N::i : 0]"), ("a", vec![Index(None)]));
        assert_eq!(
            steps("x(3)%v(2:n)"),
            ("x", vec![Index(None), Member("v"), Section])
        );
        assert_eq!(parse("((char *)p)[0:n]"), None);
    }

    #[test]
    fn subscripts() {
        let section = Subscripted {
            array: "s.m[1]",
            lower: "f(a[0])",
            length: Some("n + 1"),
        };
        assert_eq!(last_subscript("s.m[1][f(a[0]):n + 1]"), Some(section));
        assert_eq!(without_sections("m[1:2][:]"), "m");
        assert_eq!(without_sections("cells[3]"), "cells[3]");
    }
}
