//! Finds where a directive ends, and tells its code from comments and continuation marks.

use crate::input::place::Place;

pub const FIXED_WIDTH: usize = 72;
/// Those that can follow `target` without parentheses.
const BARE_WORDS: [&str; 7] = [
    "teams",
    "distribute",
    "parallel",
    "do",
    "simd",
    "loop",
    "nowait",
];
pub const SENTINEL_LENGTH: usize = "!$omp".len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    C,
    Free,
    Fixed,
}

/// What a fixed-form directive has after column 72. A compiler's option decides whether that counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    /// Nothing, or what the directive cannot do without.
    Code,
    /// Labels, such as the numbers of cards.
    Ignored,
    Doubtful,
}

pub struct Scan {
    pub form: Form,
    /// The directive's bytes, with a space for each that is not part of its name or clauses.
    pub code: Vec<u8>,
    pub margin: Margin,
}

/// The directive that `text` starts with. `None` if there is none, or its end is missing.
pub fn scan(text: &[u8], may_be_fixed: bool) -> Option<Scan> {
    if may_be_fixed && is_fixed(text) {
        return Some(scan_fixed(text));
    }
    let (form, code) = if free_sentinel_end(text).is_some() {
        (Form::Free, scan_free(text)?)
    } else {
        (Form::C, scan_c(text)?)
    };
    Some(Scan {
        form,
        code,
        margin: Margin::Code,
    })
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// clang also ends a line at a lone carriage return, and flang does not. Each byte keeps its place.
pub fn with_line_feeds(text: &[u8], place: &Place) -> Vec<u8> {
    let mut fed = text.to_vec();
    if !place.is_fortran() {
        for at in memchr::memchr_iter(b'\r', text) {
            if text.get(at + 1) != Some(&b'\n') {
                fed[at] = b'\n';
            }
        }
    }
    fed
}

fn scan_c(text: &[u8]) -> Option<Vec<u8>> {
    let mut code = Vec::new();
    let mut is_in_line_comment = false;
    while text.get(code.len()).is_some_and(|byte| *byte != b'\n') {
        let rest = &text[code.len()..];
        let blanks = if rest[0] == b'\\' && lines(&rest[1..]).next().is_none_or(is_blank) {
            let line = lines(rest).next()?;
            line.ends_with(b"\n").then_some(line.len())?
        } else if is_in_line_comment || rest.starts_with(b"//") {
            is_in_line_comment = true;
            1
        } else if let Some(comment) = rest.strip_prefix(b"/*") {
            memchr::memmem::find(comment, b"*/")? + "/**/".len()
        } else {
            code.push(rest[0]);
            0
        };
        code.resize(code.len() + blanks, b' ');
    }
    let mut rest = &code[..];
    for word in ["#", "pragma", "omp"] {
        rest = rest.trim_ascii_start().strip_prefix(word.as_bytes())?;
    }
    let sentinel_end = code.len() - rest.len();
    code[..sentinel_end].fill(b' ');
    Some(code)
}

fn scan_free(text: &[u8]) -> Option<Vec<u8>> {
    let mut code = Vec::new();
    for line in lines(text) {
        let Some(start) = free_sentinel_end(line) else {
            if !is_blank(line) && !line.trim_ascii_start().starts_with(b"!") {
                return None;
            }
            code.resize(code.len() + line.len(), b' ');
            continue;
        };
        let mut own = code_from(line, start);
        let is_continued = own.trim_ascii_end().ends_with(b"&");
        for mark in own.iter_mut().filter(|byte| **byte == b'&') {
            *mark = b' ';
        }
        code.append(&mut own);
        if !is_continued {
            return Some(code);
        }
    }
    None
}

fn scan_fixed(text: &[u8]) -> Scan {
    let mut code = Vec::new();
    let mut within_columns = Vec::new();
    let mut has_only_labels = true;
    let mut skipped = 0;
    for line in lines(text) {
        if !has_fixed_sentinel(line) && is_fixed_comment(line) {
            skipped += line.len();
            continue;
        }
        if !code.is_empty() && !is_fixed_continuation(line) {
            break;
        }
        code.resize(code.len() + std::mem::take(&mut skipped), b' ');
        within_columns.resize(code.len(), b' ');
        let own = code_from(line, SENTINEL_LENGTH + 1);
        has_only_labels &= own.trim_ascii_end().len() <= FIXED_WIDTH || label(line).is_some();
        within_columns.extend(own.iter().take(FIXED_WIDTH));
        code.extend(own);
    }
    within_columns.resize(code.len(), b' ');
    let count = |wanted| within_columns.iter().filter(|it| **it == wanted).count();
    let has_margin = code.trim_ascii_end() != within_columns.trim_ascii_end();
    let margin = if !has_margin || count(b'(') != count(b')') {
        Margin::Code
    } else if has_only_labels {
        code = within_columns;
        Margin::Ignored
    } else {
        Margin::Doubtful
    };
    Scan {
        form: Form::Fixed,
        code,
        margin,
    }
}

/// What a fixed-form line has after column 72, if that cannot be part of a directive.
pub fn label(line: &[u8]) -> Option<&[u8]> {
    let code = code_from(line, SENTINEL_LENGTH + 1);
    let margin = code.trim_ascii_end().get(FIXED_WIDTH..)?;
    let first_word = margin
        .split(u8::is_ascii_whitespace)
        .find(|it| !it.is_empty())?;
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let may_be_code = margin.iter().any(|byte| b"(),:".contains(byte))
        || (is_in_word(code[FIXED_WIDTH - 1]) && is_in_word(code[FIXED_WIDTH]))
        || BARE_WORDS
            .iter()
            .any(|it| first_word.eq_ignore_ascii_case(it.as_bytes()));
    (!may_be_code).then(|| line[FIXED_WIDTH..].trim_ascii_end())
}

/// One line of a Fortran directive, up to the end of its code.
pub fn line_code(line: &[u8], form: Form) -> Vec<u8> {
    let start = match form {
        Form::Fixed => has_fixed_sentinel(line).then_some(SENTINEL_LENGTH + 1),
        _ => free_sentinel_end(line),
    };
    let mut code = code_from(line, start.unwrap_or(line.len()));
    for mark in code.iter_mut().filter(|byte| **byte == b'&') {
        *mark = b' ';
    }
    code.truncate(code.trim_ascii_end().len());
    code
}

/// A Fortran line with spaces in place of its first bytes and its comment.
fn code_from(line: &[u8], start: usize) -> Vec<u8> {
    let start = start.min(line.len());
    let mut code = line.to_vec();
    code[..start].fill(b' ');
    if let Some(comment) = memchr::memchr(b'!', &code) {
        code[comment..].fill(b' ');
    }
    code
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

fn free_sentinel_end(line: &[u8]) -> Option<usize> {
    let indent = line.iter().position(|byte| !b" \t".contains(byte))?;
    let sentinel = line.get(indent..indent + SENTINEL_LENGTH)?;
    sentinel
        .eq_ignore_ascii_case(b"!$omp")
        .then_some(indent + SENTINEL_LENGTH)
}

fn has_fixed_sentinel(line: &[u8]) -> bool {
    line.get(..SENTINEL_LENGTH)
        .is_some_and(|it| b"!cC*".contains(&it[0]) && it[1..].eq_ignore_ascii_case(b"$omp"))
}

/// Files named for fixed form are often compiled as free form, which a final `&` gives away. In
/// column 73, it serves both forms.
fn is_fixed(text: &[u8]) -> bool {
    let first = lines(text).next().unwrap_or_default();
    let code = code_from(first, SENTINEL_LENGTH);
    let is_free = code.trim_ascii_end().ends_with(b"&") && label(first) != Some(b"&");
    has_fixed_sentinel(first) && !is_free
}

/// The preprocessor's lines count, so that what they hide is not taken for the directive's end.
fn is_fixed_comment(line: &[u8]) -> bool {
    is_blank(line) || b"cC*#".contains(&line[0]) || line.trim_ascii_start().starts_with(b"!")
}

fn is_fixed_continuation(line: &[u8]) -> bool {
    let mark = line.get(SENTINEL_LENGTH).copied().unwrap_or(b' ');
    has_fixed_sentinel(line) && !mark.is_ascii_whitespace() && mark != b'0'
}
