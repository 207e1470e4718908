//! No module of the workspace imports from a layer above its own, and no imports form a circle
//! between a crate's parts.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The names that lead to a module from its crate's root.
type Module = Vec<String>;
/// For each module, the paths that it mentions.
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Each crate's sources and its layers, the lowest first.
const CRATES: [(&str, &[&str]); 4] = [
    ("src", &[]),
    (
        "rewriter/src",
        &[
            "image",
            "trap",
            "moving",
            "lazy",
            "access_log",
            "dataflow",
            "kernel_checks",
            "host_checks",
        ],
    ),
    (
        "preload/src",
        &["base", "process", "checks", "observe", "hooks"],
    ),
    (
        "inspector/src",
        &["os", "text", "input", "analysis", "output", "launch", "cli"],
    ),
];

fn imports_of(sources: &str) -> Imports {
    let mut imports = Imports::new();
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    read_folder(&workspace.join(sources), &[], &mut imports);
    assert!(imports.values().any(|it| !it.is_empty()), "{sources}");
    imports
}

fn read_folder(folder: &Path, module: &[String], imports: &mut Imports) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut inner = module.to_vec();
        if !["mod", "lib", "main"].contains(&name) {
            inner.push(name.into());
        }
        if name.ends_with("tests") {
            continue;
        } else if path.is_dir() {
            read_folder(&path, &inner, imports);
        } else if path.extension().is_some_and(|it| it == "rs") {
            let paths = mentioned_in(&fs::read_to_string(&path).unwrap(), &inner);
            imports.entry(inner).or_default().extend(paths);
        }
    }
}

fn mentioned_in(code: &str, module: &[String]) -> BTreeSet<Module> {
    let without_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut paths = BTreeSet::new();
    scan(without_tests.parse().unwrap(), module, None, &mut paths);
    paths
}

/// `prefix` is the path before the braces that hold `tokens`, if they are part of one.
fn scan(
    tokens: TokenStream,
    module: &[String],
    prefix: Option<&Module>,
    found: &mut BTreeSet<Module>,
) {
    let mut path = prefix.cloned();
    let mut awaits_name = true;
    for token in tokens {
        let open = path
            .take()
            .filter(|_| awaits_name || token.to_string() == ":");
        awaits_name = false;
        match token {
            TokenTree::Ident(name) if name == "crate" => path = Some(Module::new()),
            TokenTree::Ident(name) if name == "super" => {
                let mut outer = open.unwrap_or_else(|| module.to_vec());
                outer.pop();
                path = Some(outer);
            }
            TokenTree::Ident(name) => {
                path = open.map(|outer| [outer, vec![name.to_string()]].concat());
                found.extend(path.clone());
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => (path, awaits_name) = (open, true),
            TokenTree::Punct(mark) if mark.as_char() == ',' => {
                (path, awaits_name) = (prefix.cloned(), true);
            }
            TokenTree::Group(group) => {
                let prefix = open.filter(|_| group.delimiter() == Delimiter::Brace);
                scan(group.stream(), module, prefix.as_ref(), found);
            }
            _ => {}
        }
    }
}

/// The same imports between modules that have one parent, each with all that it contains.
fn between_siblings(imports: &Imports) -> Imports {
    let mut siblings = Imports::new();
    for (from, paths) in imports {
        for to in paths {
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared))
                && imports.contains_key(to)
            {
                siblings.entry(from.into()).or_default().insert(to.into());
            }
        }
    }
    siblings
}

fn on_circles(siblings: &Imports) -> Vec<String> {
    let mut modules = Vec::new();
    for (start, first) in siblings {
        let mut reached = BTreeSet::new();
        let mut to_visit = Vec::from_iter(first);
        while let Some(module) = to_visit.pop() {
            if reached.insert(module) {
                to_visit.extend(siblings.get(module).into_iter().flatten());
            }
        }
        if reached.contains(start) {
            modules.push(start.join("::"));
        }
    }
    modules
}

#[test]
fn no_module_imports_from_a_layer_above_its_own() {
    for (sources, layers) in CRATES {
        let height = |module: &Module| layers.iter().position(|it| module == &[*it]);
        for (from, used) in between_siblings(&imports_of(sources)) {
            for to in used {
                let is_upward = height(&from).is_some() && height(&to) > height(&from);
                assert!(!is_upward, "{sources}: {from:?} uses {to:?}");
            }
        }
    }
}

#[test]
fn no_checker_uses_another() {
    for (from, used) in between_siblings(&imports_of("preload/src")) {
        let is_checker = matches!(&from[..], [layer, _] if layer == "checks");
        assert!(!is_checker, "{from:?} uses {used:?}");
    }
}

#[test]
fn no_part_lies_on_a_circle_of_imports() {
    // Deeper than this lie the files of one part, such as a checker, which may refer to each other.
    let depths = [
        ("src", usize::MAX),
        ("rewriter/src", 1),
        ("preload/src", 2),
        ("inspector/src", usize::MAX),
    ];
    for (sources, depth) in depths {
        let mut siblings = between_siblings(&imports_of(sources));
        siblings.retain(|module, _| module.len() <= depth);
        let circles = on_circles(&siblings);
        assert_eq!(circles, [""; 0], "{sources}");
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let mut imports = Imports::new();
    for (module, code) in [
        ("a", "// crate::d\nuse crate::{text, b::{self, Thing}};"),
        ("b", ""),
        ("b::inner", "fn f() { show!(super::super::c::VALUE) }"),
        ("c", "pub(crate) fn d() -> super::a::Thing {}"),
        ("d", "use super::a;"),
    ] {
        let module = Module::from_iter(module.split("::").map(String::from));
        imports.insert(module.clone(), mentioned_in(code, &module));
    }
    assert_eq!(on_circles(&between_siblings(&imports)), ["a", "b", "c"]);
}
