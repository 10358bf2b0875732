//! Holds the source to its layers: who may import whom, no circles, and no I/O below the client.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each layer, and those that it may import, beside all that they may.
const LAYERS: [(&str, &[&str]); 12] = [
    ("util", &[]),
    ("api", &["util"]),
    ("config", &["api"]),
    ("model", &["config"]),
    ("decide", &["model"]),
    ("reconcile", &["decide"]),
    ("client", &["model"]),
    ("operator", &["reconcile", "client"]),
    ("runtime", &["operator"]),
    ("plugin", &["decide", "client"]),
    ("agent", &["model"]),
    ("simulation", &["reconcile"]),
];

/// The runtime, the client, the clock and the global source of chance.
const IMPURE: [&str; 9] = [
    "tokio",
    "kube::Client",
    "kube::Api",
    "kube::api",
    "kube::runtime",
    "::now",
    "Instant",
    "SystemTime",
    "fastrand::u",
];

/// The code outside comments and unit tests, by module path.
type Sources = BTreeMap<String, String>;

fn read_sources(folder: &Path, module: &str, sources: &mut Sources) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = if name == "mod" { module.to_owned() } else { format!("{module}::{name}") };
        if path.is_dir() {
            read_sources(&path, &inner, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.lines().take_while(|line| *line != "mod tests {");
            sources
                .insert(inner, code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join(" "));
        }
    }
}

fn sources() -> Sources {
    let (src, mut sources) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Sources::new());
    for entry in src.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        read_sources(&entry.path(), entry.file_name().to_str().unwrap(), &mut sources);
    }
    sources.retain(|module, _| layer_of(module) != "bin");
    sources
}

fn layer_of(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn parent_of(module: &str) -> &str {
    module.rsplit_once("::").map_or("", |(parent, _)| parent)
}

/// Every path in the code, with `a::{b, c}` spelt out.
fn paths_in(code: &str) -> Vec<String> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![String::new()]);
    for piece in code.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        let path = format!("{}{word}", prefixes.last().unwrap());
        if piece.ends_with("::{") {
            prefixes.push(path);
            continue;
        }
        paths.extend((!word.is_empty() && path.contains("::")).then_some(path));
        if piece.ends_with('}') && prefixes.len() > 1 {
            prefixes.pop();
        }
    }
    paths
}

fn imports<'a>(module: &str, sources: &'a Sources) -> BTreeSet<&'a str> {
    let resolve = |path: String| {
        let (mut base, mut rest) = (module, path.as_str());
        while let Some(after) = rest.strip_prefix("super::") {
            (base, rest) = (parent_of(base), after);
        }
        let absolute = rest.strip_prefix("crate::").map_or(format!("{base}::{rest}"), str::to_owned);
        let mut enclosing = std::iter::successors(Some(absolute.as_str()), |path| Some(parent_of(path))).take(8);
        enclosing.find_map(|path| sources.get_key_value(path)).map(|(target, _)| target.as_str())
    };
    // `pub(in crate::…)` imports nothing.
    let paths = paths_in(&sources[module].replace("pub(in crate::", "pub(in ")).into_iter();
    paths.filter_map(resolve).filter(|target| *target != module).collect()
}

fn may_import(layer: &str, other: &str) -> bool {
    let (_, below) = LAYERS.iter().find(|(name, _)| *name == layer).unwrap_or_else(|| panic!("{layer} is no layer"));
    layer == other || below.iter().any(|below| may_import(below, other))
}

fn misplaced_imports(sources: &Sources) -> Vec<String> {
    let all = sources.keys().flat_map(|module| imports(module, sources).into_iter().map(move |other| (module, other)));
    let misplaced = all.filter(|(module, other)| !may_import(layer_of(module), layer_of(other)));
    misplaced.map(|(module, other)| format!("{module} imports {other}")).collect()
}

/// The imports that lie on a circle: between files, and between the folders that hold them.
fn circles(sources: &Sources) -> Vec<String> {
    let mut graph: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for module in sources.keys() {
        for other in imports(module, sources) {
            graph.entry(module.clone()).or_default().insert(other.to_owned());
            let (from, to): (Vec<_>, Vec<_>) = (module.split("::").collect(), other.split("::").collect());
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            if from.len().min(to.len()) > shared + 1 {
                let folder = |path: &[&str]| path[..=shared].join("/") + "/";
                graph.entry(folder(&from)).or_default().insert(folder(&to));
            }
        }
    }
    let leads_to = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(module) = open.pop() {
            open.extend(graph.get(module).into_iter().flatten().filter(|other| seen.insert(*other)));
        }
        seen.contains(goal)
    };
    let all = graph.iter().flat_map(|(module, others)| others.iter().map(move |other| (module, other)));
    all.filter(|(module, other)| leads_to(other, module)).map(|(module, other)| format!("{module} > {other}")).collect()
}

#[test]
fn each_layer_imports_only_those_below_it() {
    assert_eq!(misplaced_imports(&sources()), [""; 0]);
}

#[test]
fn no_import_leads_back_to_where_it_began() {
    assert_eq!(circles(&sources()), [""; 0]);
}

#[test]
fn all_that_the_pass_imports_is_pure() {
    for (module, code) in sources().iter().filter(|(module, _)| may_import("reconcile", layer_of(module))) {
        assert_eq!(IMPURE.iter().find(|name| code.contains(*name)), None, "in {module}");
    }
}

#[test]
fn a_breach_is_found() {
    let planted = [
        ("model::pods::pod", "use crate::{api::Time, decide::{plan::Plan}};"),
        ("decide::plan", "fn f() { super::other::g() }"),
        ("decide::other", "use super::plan::{self, Plan};"),
    ];
    let sources = Sources::from(planted.map(|(module, code)| (module.to_owned(), code.to_owned())));
    assert_eq!(misplaced_imports(&sources), ["model::pods::pod imports decide::plan"]);
    assert_eq!(circles(&sources), ["decide::other > decide::plan", "decide::plan > decide::other"]);
}
