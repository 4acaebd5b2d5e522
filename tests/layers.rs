//! The crate's top-level modules form layers: none imports one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The top-level modules that each one names in its code.
type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_module_imports_one_that_imports_it() {
    let imports = imports();
    for module in imports.keys() {
        if let Some(path) = path_between(&imports, module, module) {
            panic!("import circle: {}", path.join(" -> "));
        }
    }
}

#[test]
fn policies_import_nothing_from_the_engine() {
    let imports = imports();
    assert!(imports["engine"].contains("policy"), "imports are not being found");
    assert_eq!(path_between(&imports, "policy", "engine"), None);
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code = "use crate::{a::{X, Y}, b, Z}; // crate::comment
        use super::super::c::X; use super::sibling; fn f() { crate::d::g() }";
    assert_eq!(names_from_root(&without_comments(code), 2), ["a", "b", "Z", "d", "c"]);
}

fn imports() -> Imports {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = without_comments(&fs::read_to_string(src.join("lib.rs")).unwrap());
    let mut imports = Imports::new();
    for entry in fs::read_dir(src).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module != "lib" {
            let homes = names_in(&path, 1).into_iter().map(|name| home_of(&name, &root));
            imports.entry(module.into()).or_default().extend(homes.filter(|home| home != module));
        }
    }
    imports
}

/// What the code in a file or folder takes from the crate's root, which is `depth` modules above it.
fn names_in(path: &Path, depth: usize) -> Vec<String> {
    if !path.is_dir() {
        let code = without_comments(&fs::read_to_string(path).unwrap());
        // Unit tests may drive their module from above.
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        return names_from_root(code, depth);
    }
    let files = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    files.flat_map(|file| names_in(&file, depth + usize::from(!file.ends_with("mod.rs")))).collect()
}

fn without_comments(code: &str) -> String {
    code.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn names_from_root(code: &str, depth: usize) -> Vec<String> {
    let to_root = ["crate::".to_owned(), "super::".repeat(depth)];
    to_root.iter().flat_map(|prefix| code.split(prefix).skip(1)).flat_map(first_segments).collect()
}

/// The first segment of the path that starts the text, or of each path in the braces that do.
fn first_segments(text: &str) -> Vec<String> {
    let first_word = |text: &str| words(text).next().unwrap_or_default().to_owned();
    let mut segments = Vec::new();
    let mut nesting = 0;
    for (at, mark) in text.char_indices() {
        nesting += i32::from(mark == '{') - i32::from(mark == '}');
        if nesting == 0 {
            return if at == 0 { vec![first_word(text)] } else { segments };
        }
        let rest = &text[at + mark.len_utf8()..];
        if nesting == 1 && matches!(mark, '{' | ',') && !rest.trim_start().starts_with('}') {
            segments.push(first_word(rest));
        }
    }
    segments
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|mark: char| !mark.is_alphanumeric() && mark != '_').filter(|word| !word.is_empty())
}

/// The module that a name of the root stands for: itself, or the one from which the root exports it.
fn home_of(name: &str, root: &str) -> String {
    let is_module = root.contains(&format!("mod {name};"));
    let mut exports = root.split("use ").skip(1).map(|rest| rest.split(';').next().unwrap());
    let export = exports.find(|export| !is_module && words(export).any(|word| word == name));
    export.and_then(|export| words(export).next()).unwrap_or(name).into()
}

/// A shortest chain of imports from one module to another, or back to itself.
fn path_between<'a>(imports: &'a Imports, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let mut paths = std::collections::VecDeque::from([vec![from]]);
    let mut seen = BTreeSet::new();
    while let Some(path) = paths.pop_front() {
        for next in imports.get(path[path.len() - 1]).into_iter().flatten() {
            let longer = [&path[..], &[next.as_str()]].concat();
            if next == to {
                return Some(longer);
            }
            if seen.insert(next) {
                paths.push_back(longer);
            }
        }
    }
    None
}
