//! How large an AppWrapper may be. It is measured as text, before anything is built from it.

use crate::api::appwrapper::AppWrapper;
use crate::util::text::one_line;

/// etcd takes 1.5 MiB, and the rest is for the status and for what admission adds.
pub(crate) const MOST_BYTES: usize = 1280 << 10;
/// Parsed, each takes up to a hundred times its text.
pub(super) const MOST_VALUES: usize = 20_000;
pub(super) const LONGEST_LIST: usize = 1000;
/// Of `podSets`, which the status repeats, and of `podSetInfos`.
const MOST_POD_SET_BYTES: usize = 64 << 10;

/// Why the JSON of an AppWrapper is past a limit, if it is.
pub(crate) fn excess(json: &str) -> Option<String> {
    if json.len() > MOST_BYTES {
        return Some(too_large(json.len()));
    }
    // For each list or map that is open: the field that holds it if it is a list, and its entries so far.
    let (mut open, mut values, mut last_text) = (Vec::<(Option<&str>, usize)>::new(), 0, "");
    let mut characters = json.bytes().enumerate();
    while let Some((position, character)) = characters.next() {
        match character {
            b'"' => {
                let mut escaped = false;
                let ends = |(_, next): &(usize, u8)| {
                    let ends = *next == b'"' && !escaped;
                    escaped = *next == b'\\' && !escaped;
                    ends
                };
                last_text = &json[position + 1..characters.find(ends)?.0];
            }
            b'[' | b'{' => open.push(((character == b'[').then_some(last_text), 1)),
            b']' | b'}' => drop(open.pop()),
            b',' => open.last_mut()?.1 += 1,
            _ => {}
        }
        values += usize::from(matches!(character, b'[' | b'{' | b','));
        if let Some((Some(list), _)) = open.last().filter(|(_, entries)| *entries > LONGEST_LIST) {
            return Some(format!("the list {} has more than {LONGEST_LIST} entries", one_line(list, 60)));
        }
        if values > MOST_VALUES {
            return Some(format!("the AppWrapper has more than {MOST_VALUES} fields and list entries; split the work"));
        }
    }
    None
}

pub(crate) fn too_large(bytes: usize) -> String {
    let (size, limit) = (bytes.div_ceil(1024), MOST_BYTES >> 10);
    format!(
        "the AppWrapper is too large: {size} KiB, where the limit is {limit} KiB; move bulky data to a volume or an image"
    )
}

/// What is stored past a limit must stay able to run and to go, so an update is refused only for adding to it.
pub(crate) fn excess_of_update(old: &AppWrapper, new: &AppWrapper, json: &str) -> Option<String> {
    let size = |appwrapper: &AppWrapper| {
        let metadata = &appwrapper.metadata;
        let entries = metadata.labels.iter().chain(&metadata.annotations).map(|(key, value)| key.len() + value.len());
        let owners =
            metadata.owner_references.iter().map(|owner| owner.name.len() + owner.uid.len() + owner.kind.len());
        entries.chain(owners).chain(metadata.finalizers.iter().map(String::len)).sum::<usize>()
    };
    (json.len() > MOST_BYTES + 2 * MOST_POD_SET_BYTES && size(new) > size(old)).then(|| too_large(json.len()))
}

pub(super) fn excess_of_pod_sets(appwrapper: &AppWrapper) -> Option<String> {
    let components = appwrapper.spec.components.iter();
    let sets: Vec<_> = components.map(|component| (&component.pod_sets, &component.pod_set_infos)).collect();
    let size = serde_json::to_vec(&sets).map_or(0, |json| json.len());
    (size > MOST_POD_SET_BYTES)
        .then(|| format!("podSets and podSetInfos take more than {} KiB", MOST_POD_SET_BYTES >> 10))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_limit_is_named_and_text_does_not_count_as_structure() {
        let fields = |count| Value::from_iter((0..count).map(|number: usize| (number.to_string(), 0)));
        let cases = [
            (json!({"data": "a,[{\\\"".repeat(140_000)}), None),
            (json!({"data": "a".repeat(MOST_BYTES)}), Some("too large: 1281 KiB")),
            (json!({"env": vec![0; LONGEST_LIST]}), None),
            (json!({"a": "\\", "env": vec![0; LONGEST_LIST + 1]}), Some("the list env has more than 1000")),
            (fields(MOST_VALUES), None),
            (fields(MOST_VALUES + 1), Some("more than 20000 fields")),
        ];
        for (value, expected) in cases {
            let found = excess(&value.to_string());
            assert_eq!(found.is_some(), expected.is_some(), "{found:?}");
            assert!(found.zip(expected).is_none_or(|(found, expected)| found.contains(expected)), "{expected:?}");
        }
    }
}
