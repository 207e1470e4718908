//! How to give a kernel a pointer that it can use, by the pointer's type and language.

use super::pointer::{Kind, Pointer};
use crate::analysis::replay::{Process, Site};
use crate::input::debuginfo::model::Shape;

pub const FUNCTION_ADVICE: &str =
    "take the function's address inside the kernel; a host address cannot be mapped";
pub const VIRTUAL_ADVICE: &str = "construct the object inside a kernel, or call the function of its own class by its qualified name";

/// Those whose elements lie side by side, at `.data()`.
const CONTIGUOUS: [&str; 4] = ["vector", "span", "string", "basic_string"];
const OWNING: [&str; 2] = ["unique_ptr", "shared_ptr"];

impl Pointer {
    pub fn advice(&self, process: &Process, launch: &Site, is_target_mapped: bool) -> String {
        let path = self.name().replace("[]", "[i]");
        let last_part = |separator| path.rsplit(separator).next().unwrap_or_default();
        let type_of = |text: &str| process.catalog.type_of(launch, text);
        let section = match self.kind {
            _ if launch.is_fortran => last_part("::").into(),
            // A pointer to a function, or an integer.
            Kind::Plain if type_of(&path).is_some_and(|it| it.shape == Shape::Scalar) => {
                return format!(
                    "take the address inside the kernel; no clause can map what `{path}` leads to"
                );
            }
            Kind::Plain => format!("{path}[0:n]"),
            Kind::Captured => {
                return format!(
                    "map what it points to around the launch, with `target data map(tofrom: {}[0:n])`",
                    last_part(".")
                );
            }
            Kind::InContainer => {
                let container = type_of(&path);
                return for_container(&path, container.as_ref().map(|it| it.name.as_str()));
            }
            Kind::VirtualTable => return VIRTUAL_ADVICE.into(),
            Kind::Hidden => return format!("map what the pointers inside `{path}` point to"),
        };
        if !is_target_mapped && type_of(&section).is_some_and(|it| it.shape == Shape::Pointer) {
            return format!(
                "map its pointers with `target enter data map(to: {section})`, and then each row \
                 with `map(to: {path}[j][0:m])`; fetch the rows the same way"
            );
        }
        let each = if path.contains("[i]") {
            ", for each `i`"
        } else {
            ""
        };
        if is_target_mapped {
            format!("attach it, by mapping `{section}` after what holds it{each}")
        } else {
            format!("map what it points to, `map(tofrom: {section})`{each}")
        }
    }
}

/// One of unknown type is most likely a vector.
fn for_container(path: &str, type_name: Option<&str>) -> String {
    match type_name {
        Some(name) if OWNING.contains(&own_name(name)) => format!(
            "give the kernel a plain pointer in its place, `auto *p = {path}.get()`, with \
             `map(tofrom: p[0:n])`"
        ),
        Some(name) if name.contains('<') && !CONTIGUOUS.contains(&own_name(name)) => {
            format!(
                "no clause can map the inside of `{path}`; copy what the kernel needs into an array"
            )
        }
        _ => format!(
            "give the kernel a plain pointer in its place, `auto *p = {path}.data()`, with \
             `map(tofrom: p[0:{path}.size()])`"
        ),
    }
}

/// `vector` for `const class std::vector<int>`.
fn own_name(type_name: &str) -> &str {
    let qualified = type_name.split('<').next().unwrap_or_default();
    qualified.rsplit([' ', ':']).next().unwrap_or_default()
}
