//! Seeded, mangled AppWrappers for `validate` and both webhooks, which must agree and never panic.

use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::validate::judge;
use crate::config::settings::{Mode, Settings};
use crate::decide::admission::mutate::Requester;
use crate::decide::admission::review::{Hook, Outcome, Reviewer};
use crate::model::kueue::catalog::Catalog;
use crate::model::ruleset::Ruleset;
use crate::util::yaml;

fn samples() -> Vec<Value> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/samples")).unwrap();
    let mut files = Vec::from_iter(files.map(|file| file.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    let documents = files.iter().flat_map(|file| yaml::documents(&std::fs::read_to_string(file).unwrap()).unwrap());
    documents.filter(|document| document["kind"] == "AppWrapper").collect()
}

/// The pointer of every value in it.
fn places(value: &Value, pointer: String) -> Vec<String> {
    let below =
        |(step, child): (String, _)| places(child, format!("{pointer}/{}", jsonptr::Token::new(step).encoded()));
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(list) => {
            list.iter().take(3).enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    };
    children.into_iter().take(20).flat_map(below).chain([pointer.clone()]).collect()
}

/// A copy whose names and resources are its own, as sameness would hide quadratic work.
fn variant(value: &Value, number: usize) -> Value {
    let mut copy = value.clone();
    if let Some(Value::String(name)) = copy.get_mut("name") {
        name.push_str(&number.to_string());
    }
    if copy.get("image").is_some() {
        copy["resources"] = json!({"limits": {format!("a.b/{number}"): 1}});
    }
    copy
}

fn mangle(value: &mut Value, random: &mut Rng) {
    let odd = json!([
        null, true, -1, 0, 1.5, 1e300, i32::MAX, i64::MIN, u64::MAX, "", " ", "9e999", "99999999999Ei", "-1h", "a/b\n\u{1b}é",
        "template[", "template.spec[*][9999999999999999999]", [], {}, [null], [[]], {"": {}}
    ]);
    let count = random.choice([2, 8, 200, 1000, 1001]).unwrap();
    *value = match (random.u8(..10), &*value) {
        (0..6, Value::Array(list)) if !list.is_empty() && list[0].to_string().len() * count < 1 << 21 => {
            (0..count).map(|number| variant(&list[0], number)).collect()
        }
        (0..3, Value::Object(map)) => {
            map.clone().into_iter().chain((0..count * 10).map(|number| (format!("a.b/{number}"), "1".into()))).collect()
        }
        (3, Value::Object(map)) if map.contains_key("containers") => {
            let sidecar = json!({"name": "s", "image": "i", "restartPolicy": "Always"});
            let sidecars = (0..count).map(|number| variant(&sidecar, number)).collect();
            map.clone().into_iter().chain([("initContainers".into(), sidecars)]).collect()
        }
        (0..3, Value::String(text)) if text.len() < 1000 => text.repeat(count * 10).into(),
        (9, _) => (0..count.min(200)).fold(value.take(), |inner, _| json!({"spec": inner})),
        _ => random.choice(odd.as_array().unwrap()).unwrap().clone(),
    };
}

/// The result is what the webhooks store, if they let the object through.
fn admit(rules: &Ruleset, stored: Option<&Value>, mut submitted: Value) -> Option<Value> {
    let (catalog, stored) = (Catalog::default(), stored.map(Value::to_string));
    for hook in [Hook::Mutating, Hook::Validating] {
        let requester = Requester { name: "user", uid: "1", field_manager: "kubectl-client-side-apply" };
        let references = &mut Default::default();
        let reviewer = Reviewer {
            rules,
            mode: Some(Mode::External),
            catalog: &catalog,
            has_queued_parent: &|_| false,
            policy_of: &|metadata| rules.settings.policy(&metadata.annotations, &Default::default()),
            seed: 0,
            requester,
            references,
        };
        match reviewer.review(hook, "team", stored.as_deref(), &submitted.to_string()) {
            Outcome::Patch(patch) => {
                let patch: json_patch::Patch = serde_json::from_value(patch.into()).unwrap();
                json_patch::patch(&mut submitted, &patch).expect("our patch applies");
            }
            Outcome::Findings(_, findings) if findings.refusals.is_empty() => {}
            Outcome::Findings(..) | Outcome::Unreadable(_) => return None,
        }
    }
    Some(submitted)
}

/// Returns how many were admitted, and the longest that one took.
fn play(seeds: Range<u64>) -> (usize, Duration) {
    let (rules, samples) = (Ruleset::new(Settings::default()), samples());
    let (mut admitted, mut longest) = (0, Duration::ZERO);
    for seed in seeds {
        let mut random = Rng::with_seed(seed);
        let sample = random.choice(&samples).unwrap();
        let mut mangled = sample.clone();
        for _ in 0..random.u8(1..4) {
            let place = random.choice(places(&mangled["spec"]["components"], "/spec/components".into())).unwrap();
            let place =
                if random.u8(..8) == 0 { random.choice(places(&mangled, String::new())).unwrap() } else { place };
            mangled
                .pointer_mut(&place)
                .filter(|_| !place.is_empty())
                .into_iter()
                .for_each(|it| mangle(it, &mut random));
        }
        let began = Instant::now();
        let verdict = judge(&mangled, Some("team"), &rules.kinds);
        let words: usize = verdict.refusals.iter().chain(&verdict.warnings).map(String::len).sum();
        assert!(words < 64 << 10, "seed {seed}: {words} bytes of findings");
        // What breaks the CRD's schema never reaches a webhook as it is.
        if verdict.refusals.is_empty() || (mangled["metadata"].is_object() && mangled["spec"].is_object()) {
            let stored = admit(&rules, None, mangled.clone());
            assert!(stored.is_some() || !verdict.refusals.is_empty(), "seed {seed}: only the webhook refuses it");
            admitted += usize::from(stored.is_some());
            admit(&rules, stored.as_ref().or(Some(sample)), mangled);
        }
        longest = longest.max(began.elapsed());
    }
    (admitted, longest)
}

#[test]
fn mangled_appwrappers_get_short_answers() {
    let (admitted, _) = play(0..300);
    assert!((30..270).contains(&admitted), "{admitted} of 300 were admitted");
}

#[test]
#[ignore = "takes a minute"]
fn as_do_a_thousand_more() {
    let (admitted, longest) = play(300..1300);
    println!("{admitted} were admitted; the slowest took {longest:?}");
    assert!(admitted > 100);
}
