//! Paths into a wrapped resource, such as `template.spec.replicatedJobs[0].template`.

use jsonptr::PointerBuf;
use serde_json::Value;

const FORM: &str = "a path starts with \"template\" and goes on with .field and [index] steps";

/// The JSON pointer, relative to the wrapped resource, that `path` means.
pub(crate) fn pointer(path: &str) -> Result<PointerBuf, &'static str> {
    let mut rest = path.trim().strip_prefix("template").ok_or(FORM)?;
    let mut pointer = PointerBuf::new();
    while !rest.is_empty() {
        if let Some(step) = rest.strip_prefix('[') {
            let (index, after) = step.split_once(']').ok_or(FORM)?;
            pointer.push_back(index.parse::<usize>().map_err(|_| FORM)?);
            rest = after;
        } else {
            let step = rest.strip_prefix('.').ok_or(FORM)?;
            let (field, after) = step.split_at(step.find(['.', '[']).unwrap_or(step.len()));
            if field.is_empty() {
                return Err(FORM);
            }
            pointer.push_back(field);
            rest = after;
        }
    }
    Ok(pointer)
}

/// What is at `path`, unless that is nothing or null.
pub(crate) fn find<'a>(resource: &'a Value, path: &str) -> Option<&'a Value> {
    pointer(path).ok()?.resolve(resource).ok().filter(|value| !value.is_null())
}

/// The pod template at `path`.
pub(crate) fn pod_template<'a>(resource: &'a Value, path: &str) -> Result<&'a Value, String> {
    let found = pointer(path).map_err(|form| format!("{path:?} is malformed: {form}"))?.resolve(resource);
    let found = found.map_err(|_| format!("{path:?} leads to nothing in the template"))?;
    if found["spec"]["containers"].is_array() {
        Ok(found)
    } else {
        Err(format!("{path:?} leads to no pod template: there is no spec.containers list there"))
    }
}

pub(crate) fn pod_template_mut<'a>(resource: &'a mut Value, path: &str) -> Result<&'a mut Value, String> {
    pod_template(resource, path)?;
    pointer(path)?.resolve_mut(resource).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn paths_become_pointers() {
        assert_eq!(pointer("template").unwrap().as_str(), "");
        assert_eq!(pointer("template.spec.jobs[12].a/b").unwrap().as_str(), "/spec/jobs/12/a~1b");
        for path in ["", "spec", "templates", "template.", "template..a", "template[", "template[-1]", "template[0]a"] {
            assert_eq!(pointer(path), Err(FORM), "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::util::seeded(2000))]

        #[test]
        fn only_a_path_to_the_pod_template_finds_it(path in r"template(\.a|\.|\[0\]|\[[0-9]{0,25}\]?|\PC){0,4}|\PC*") {
            let resource = serde_json::json!({"a": [{"spec": {"containers": []}}]});
            let found = pod_template(&resource, &path).is_ok();
            prop_assert_eq!(found, pointer(&path).is_ok_and(|pointer| pointer.as_str() == "/a/0"));
        }
    }
}
