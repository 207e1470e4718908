//! The texts in which compilers describe directives, kernels and mapped items.

use super::place::{Place, is_fortran_file};
use omplens_core::offload_entry::KERNEL_PREFIX;

/// `;FIRST;SECOND;LINE;COLUMN;;`
struct Fields<'a> {
    /// The first two fields. Only a file's name can hold a semicolon, so the caller splits them.
    names: &'a str,
    line: Option<u32>,
    column: Option<u32>,
}

impl<'a> Fields<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let rest = text.strip_prefix(';')?.strip_suffix(";;")?;
        let (rest, column) = rest.rsplit_once(';')?;
        let (names, line) = rest.rsplit_once(';')?;
        Some(Self {
            names,
            line: known_number(line),
            column: known_number(column),
        })
    }
}

fn known_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| *number != 0)
}

fn known(text: &str) -> Option<String> {
    match text {
        "" | "unknown" | "FIRModule" => None,
        _ => Some(text.to_owned()),
    }
}

/// From a directive's `;FILE;FUNCTION;LINE;COLUMN;;`.
pub fn directive_place(text: &str) -> Option<Place> {
    let fields = Fields::parse(text)?;
    let (file, function) = fields.names.rsplit_once(';')?;
    Some(Place {
        file: known(file),
        function: known(function),
        line: fields.line,
        column: fields.column,
        ..Place::default()
    })
}

/// The last two parts of a kernel's `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
pub fn function_and_line(symbol: &str) -> Option<(&str, &str)> {
    let rest = symbol.strip_prefix(KERNEL_PREFIX)?;
    let (_device, rest) = rest.split_once('_')?;
    let (_file, rest) = rest.split_once('_')?;
    rest.rsplit_once("_l")
}

/// From a kernel's symbol, which needs no `-g`.
pub fn kernel_place(symbol: &str) -> Option<Place> {
    let (function, rest) = function_and_line(symbol)?;
    // A count follows if the line has several kernels.
    let line = rest.split('_').next()?;
    Some(Place {
        function: Some(demangled(function)),
        line: line.parse().ok(),
        ..Place::default()
    })
}

/// From a directive's place and its kernel's symbol, neither of which needs `-g`.
pub fn is_from_flang(location: Option<&str>, kernel: Option<&str>) -> bool {
    location.is_some_and(|it| it.starts_with(";FIRModule;"))
        || kernel.is_some_and(|it| {
            ["__QQ", "__QM", "__QF", "__QP"]
                .iter()
                .any(|sign| it.contains(sign))
        })
}

/// Whether the compiler made this function from a directive.
pub fn is_outlined(function: &str) -> bool {
    ["omp_offloading", "omp_outlined", "omp_task", "omp_par"]
        .iter()
        .any(|part| function.contains(part))
}

/// `std::vector::resize` for `std::vector<int>::resize(unsigned long)`.
pub fn without_arguments(function: &str) -> String {
    let mut name = String::new();
    let mut depth = 0;
    for character in function.chars() {
        let names_an_operator = name.trim_end_matches(['<', '>', '-']).ends_with("operator");
        match character {
            '(' if depth == 0 => break,
            '<' if !names_an_operator => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    name
}

/// A C++ or flang symbol as its author wrote it.
pub fn demangled(symbol: &str) -> String {
    // The pointer through which a device reaches a `link` variable.
    let symbol = symbol.strip_suffix("_decl_tgt_ref_ptr").unwrap_or(symbol);
    match symbol.strip_prefix("_Q") {
        Some("Qmain") => "main program".into(),
        // flang's names are lower case, and an upper-case letter says what each is.
        Some(name) => name
            .split(char::is_uppercase)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("::"),
        // Any other name may spell a type: `n` is `__int128`.
        None if symbol.starts_with("_Z") => {
            addr2line::demangle_auto(symbol.into(), None).into_owned()
        }
        None => symbol.into(),
    }
}

/// clang calls a C function's static variable `FUNCTION.NAME`, and numbers its namesakes.
pub fn variable_name(symbol: &str) -> String {
    let name = demangled(symbol);
    let mut parts = name.rsplit('.');
    let own = parts.find(|part| part.parse::<u32>().is_err());
    own.unwrap_or(&name).into()
}

/// What the compiler says about a mapped item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ItemName {
    pub expression: Option<String>,
    /// The line that declares the member which the expression ends in, or else its variable.
    pub declared_at: Option<u32>,
    pub fortran: bool,
}

impl ItemName {
    /// From clang's `;EXPRESSION;FILE;LINE;COLUMN;;` or flang's `;FILE;EXPRESSION;LINE;COLUMN;;`.
    pub fn parse(text: &str) -> Self {
        let Some(fields) = Fields::parse(text) else {
            return Self::default();
        };
        if let Some((file, expression)) = fields.names.rsplit_once(';')
            && is_fortran_file(file)
            && !is_path(expression)
        {
            // For a component, flang gives the directive's line.
            let is_component = expression.contains('%');
            return Self {
                expression: known(expression),
                declared_at: if is_component { None } else { fields.line },
                fortran: true,
            };
        }
        Self {
            expression: fields.names.split(';').next().and_then(known),
            declared_at: fields.line,
            fortran: false,
        }
    }
}

/// The C expression `s.f` looks like a Fortran file, so the other field has to decide.
fn is_path(text: &str) -> bool {
    let before_subscripts = text.split('(').next().unwrap_or(text);
    before_subscripts.contains(['.', '/', '<']) || (text.contains('.') && !text.contains(')'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_functions_name_is_shortened() {
        for (function, short) in [
            (
                "std::map<int, std::pair<a, b> >::at(int const&) const",
                "std::map::at",
            ),
            ("Grid<2>::operator<<(int)", "Grid::operator<<"),
            ("qsort", "qsort"),
        ] {
            assert_eq!(without_arguments(function), short);
        }
    }

    #[test]
    fn names_from_both_compilers() {
        let parsed = |text| {
            let name = ItemName::parse(text);
            (name.expression, name.declared_at, name.fortran)
        };
        assert_eq!(
            parsed(";s.p[2:4];e.c;9;21;;"),
            (Some("s.p[2:4]".into()), Some(9), false)
        );
        assert_eq!(
            parsed(";s.f;odd;name.c;9;21;;"),
            (Some("s.f".into()), Some(9), false)
        );
        assert_eq!(
            parsed(";/a/b.F90;grid(1:n/2);21;14;;"),
            (Some("grid(1:n/2)".into()), Some(21), true)
        );
        assert_eq!(
            parsed(";b.f90;x%v;21;14;;"),
            (Some("x%v".into()), None, true)
        );
        assert_eq!(parsed(";unknown;unknown;0;0;;"), (None, None, false));
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        for plain in ["n", "i", "d", "Pi", "Ss", "St"] {
            assert_eq!(demangled(plain), plain);
        }
        assert_eq!(demangled("_ZN4mesh1nE"), "mesh::n");
        assert_eq!(variable_name("main.table.2"), "table");
    }

    #[test]
    fn kernel_symbols_carry_function_and_line() {
        let place = |symbol| kernel_place(symbol).unwrap().to_string();
        assert_eq!(
            place("__omp_offloading_fe00_98c_step_left_l13"),
            "line 13 in `step_left`"
        );
        assert_eq!(
            place("__omp_offloading_fe00_98c__ZN1a1fEv_l7_2"),
            "line 7 in `a::f()`"
        );
        assert_eq!(
            place("__omp_offloading_fe00_98c__QMmeshPrelax_l25"),
            "line 25 in `mesh::relax`"
        );
    }
}
