//! When an edit of a stored AppWrapper could never take effect.

use super::findings::Findings;
use crate::api::appwrapper::AppWrapper;
use crate::api::names::{ANNOTATION_PREFIX, BOOKKEEPING};
use crate::api::status::Phase;
use crate::config::profile::Lifetime;
use crate::model::components::kinds::Kinds;
use crate::model::components::lifetime::lifetime_of;

/// The manager acts on these itself.
const OF_MANAGER: [&str; 5] = ["after", "cancelled", "notify", "paused", "restartAttempt"];

/// The indexes of the components whose templates differ.
pub(super) fn edited(old: &AppWrapper, new: &AppWrapper) -> Vec<usize> {
    let pairs = old.spec.components.iter().zip(&new.spec.components).enumerate();
    pairs.filter(|(_, (old, new))| !old.template.means_the_same_as(&new.template)).map(|(index, _)| index).collect()
}

pub(super) fn check(old: &AppWrapper, new: &AppWrapper, edited: &[usize], kinds: &Kinds, findings: &mut Findings) {
    for &index in edited {
        let field = format!("spec.components[{index}].template");
        if matches!(old.status.phase, Phase::Succeeded | Phase::Failed) {
            findings.refuse(field, "cannot change, as the AppWrapper has ended; use `kubectl appwrapper rerun -f`");
        } else if lifetime_of(old, index, kinds) != Lifetime::Attempt {
            findings.refuse(
                field,
                "cannot change, as it outlives the attempts and is not made again; edit the object itself",
            );
        }
    }
    let is_for_worker = |key: &&String| {
        !BOOKKEEPING.contains(&key.as_str())
            && key.strip_prefix(ANNOTATION_PREFIX).is_some_and(|name| !OF_MANAGER.contains(&name))
    };
    let [before, after] = [old, new].map(|it| &it.metadata.annotations);
    let mut changed = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key));
    if let Some(key) = changed.find(is_for_worker).filter(|_| old.is_dispatched() && old.status.is_active()) {
        let words = "reaches another cluster only with the job's next copy; `kubectl appwrapper restart` makes one";
        findings.warn(format!("metadata.annotations[{key}]"), words);
    }
}
