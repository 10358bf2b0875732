//! Keeps the manual true to the code: the reference is generated, and the rest is checked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::Strings;
use crate::api::names::ANNOTATION_PREFIX;
use crate::config::file::Config;
use crate::config::parse::parse;
use crate::config::policy::Policy;
use crate::config::profile::Profile;
use crate::config::settings::FaultTolerance;
use crate::model::components::kinds::Kinds;
use crate::util::generated::assert_current;
use crate::util::json::{items, text};

fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

/// A table for an object's fields, then one for each object in it whose like has none yet.
fn describe(path: &str, schema: &Value, seen: &mut Vec<(Value, String)>, page: &mut String) {
    let mut inner = Vec::new();
    *page += &format!("\n## `{path}`\n\n| Field | Type | Meaning |\n|---|---|---|\n");
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (element, list) = field.get("items").map_or((field, ""), |element| (element, "list of "));
        // An optional field has `null` as a second type, and an enum with described variants has none.
        let mut kind = match element["type"].get(0).unwrap_or(&element["type"]).as_str().unwrap_or("string") {
            _ if element["format"] == "date-time" => "time".to_owned(),
            _ if element["additionalProperties"].is_object() => "map".to_owned(),
            kind => kind.to_owned(),
        };
        if let Some(fields) = element.get("properties") {
            if !seen.iter().any(|(known, _)| known == fields) {
                seen.push((fields.clone(), format!("{path}.{name}")));
                inner.push((format!("{path}.{name}"), element));
            }
            let (_, place) = seen.iter().find(|(known, _)| known == fields).unwrap();
            kind = format!("[object](#{})", place.replace('.', "").to_lowercase());
        }
        let required = if items(&schema["required"]).contains(&json!(name)) { ", required" } else { "" };
        *page +=
            &format!("| `{name}` | {list}{kind}{required} | {} |\n", text(&field["description"]).replace('\n', " "));
    }
    inner.into_iter().for_each(|(path, schema)| describe(&path, schema, seen, page));
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// Keeps the tables of a page current, which stand after its written part.
fn assert_tables(file: &str, root: &str, schema: &Value) {
    const MARK: &str = "<!-- The rest is generated from src/config. Do not edit. -->\n";
    let mut page = read(file).split(MARK).next().unwrap().to_owned() + MARK;
    describe(root, schema, &mut Vec::new(), &mut page);
    assert!(!page.contains("|  |\n"), "a key of {file} has no comment");
    assert_current(file, &page);
}

#[test]
fn the_api_page_is_current() {
    let root = &crate::api::crd::crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut page = format!(
        "# API\n\n<!-- Generated from src/api. Do not edit. -->\n\n\
         Kind `AppWrapper` in `{}`, namespaced, with the short name `aw`.\n",
        crate::api::names::API_VERSION
    );
    let mut seen = Vec::new();
    for part in ["spec", "status"] {
        describe(part, &root["properties"][part], &mut seen, &mut page);
    }
    assert_current("site/src/reference/api.md", &page);
}

#[test]
fn the_configuration_page_is_current() {
    assert_current("site/src/reference/defaults.yaml", &serde_saphyr::to_string(&Config::default()).unwrap());
    assert_tables("site/src/reference/configuration.md", "config", &schema_of::<Config>());
    let pages = read("site/src/reference/configuration.md") + &read("site/src/reference/annotations.md");
    for name in json!(FaultTolerance::default()).as_object().unwrap().keys() {
        assert!(pages.contains(&format!("`{name}`")), "reference/annotations.md does not explain {name}");
    }
}

#[test]
fn the_annotations_are_listed_with_their_defaults() {
    let page = read("site/src/reference/annotations.md");
    let rows = page.split("## Labels").next().unwrap().lines().filter(|line| line.starts_with("| `"));
    let rows: Vec<Vec<&str>> =
        rows.map(|row| row.split('|').skip(1).map(|cell| cell.trim_matches([' ', '`'])).collect()).collect();
    assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| row[0])), BTreeSet::from_iter(Policy::annotation_names()));

    let written: Strings =
        rows.iter().map(|row| (format!("{ANNOTATION_PREFIX}{}", row[0]), row[1].to_owned())).collect();
    assert_eq!(Policy::warnings(&written), [""; 0]);
    let (listed, default) =
        (Policy::new(&FaultTolerance::default(), &written), Policy::new(&FaultTolerance::default(), &Strings::new()));
    assert_eq!(listed, default);
}

#[test]
fn every_kind_is_named() {
    let page = read("site/src/kinds.md");
    for profile in Kinds::new(&[]).all() {
        assert!(page.contains(&format!("`{}`", profile.kind)), "kinds.md lacks {}", profile.kind);
    }
}

#[test]
fn the_page_on_kind_profiles_is_current_and_its_example_is_valid() {
    assert_tables("site/src/reference/kind-profiles.md", "profile", &schema_of::<Profile>());
    let page = read("site/src/reference/kind-profiles.md");
    let example = page.split("```yaml\n").find(|block| block.starts_with("appwrapper:")).unwrap();
    let parsed = parse(example.split("```").next().unwrap()).unwrap();
    assert_eq!((parsed.config.appwrapper.kinds.len(), parsed.unknown_keys.len()), (1, 0));
}

/// mdBook does not check them.
#[test]
fn every_page_is_listed_and_every_link_leads_somewhere() {
    let files =
        ["site/src", "site/src/reference"].into_iter().flat_map(|folder| in_repository(folder).read_dir().unwrap());
    let mut pages: Vec<PathBuf> = files.map(|file| file.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    let summary = read("site/src/SUMMARY.md");
    for name in pages.iter().map(|page| page.file_name().unwrap().to_str().unwrap()) {
        assert!(name == "SUMMARY.md" || summary.contains(&format!("{name})")), "SUMMARY.md lacks {name}");
    }
    for page in pages.into_iter().chain([in_repository("README.md")]) {
        let source = read(&page);
        let links = source.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://") && !link.is_empty()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let leads = target.exists() && (anchor.is_empty() || anchors(&read(&target)).any(|found| found == anchor));
            assert!(leads, "{}: {link} leads nowhere", page.display());
        }
    }
}

fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    })
}
