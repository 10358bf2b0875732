//! Which rank of a job that hangs stands out from the others.

use std::collections::BTreeMap;

use super::blame::judged_by_node;
use crate::api::status::{Failure, MESSAGE_LIMIT};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::view::View;
use crate::model::agents::protocol::Stand;
use crate::model::pods::pod::Pod;
use crate::util::text::{counted, one_line};

pub(in crate::decide::lifecycle) struct Odd<'a> {
    /// None if no rank stands out.
    pub rank: Option<(&'a Pod, Option<u32>)>,
    pub words: String,
}

/// None if no agent has said where its ranks stand.
pub(in crate::decide::lifecycle) fn odd_rank<'a>(view: View<'a, '_>) -> Option<Odd<'a>> {
    let mut groups = BTreeMap::<_, Vec<(&Pod, &Stand)>>::new();
    for (pod, heard) in view.heard().filter(|(pod, _)| pod.live && view.matters(pod.component)) {
        for stand in heard.stands.iter().flatten() {
            groups.entry((stand.waits, &stand.place)).or_default().push((pod, stand));
        }
    }
    // The ranks that wait for nobody come first, and of those that are alike in that, the fewest.
    let mut groups = Vec::from_iter(groups.into_iter().map(|((waits, _), ranks)| ((waits, ranks.len()), ranks)));
    groups.sort_by_key(|(order, _)| *order);
    let ((order, odd), others) = groups.split_first()?;
    let (pod, stand) = *odd.iter().min_by_key(|(_, stand)| stand.rank)?;
    let place = |it: &Stand| {
        if it.inside.is_empty() { it.place.clone() } else { format!("{}, inside {}", it.place, it.inside) }
    };
    let crowd = |ranks: &[(&Pod, &Stand)]| {
        let verb = if ranks[0].1.waits { "waiting" } else { "standing" };
        format!("{} {verb} at {}", counted(ranks.len() as i64, "rank"), place(ranks[0].1))
    };
    let largest = others.iter().map(|(_, ranks)| ranks).max_by_key(|ranks| ranks.len());
    if others.first().map_or(odd.len() > 1, |(next, _)| next == order) {
        return Some(Odd { rank: None, words: format!("no rank stands out, with {}", crowd(largest.unwrap_or(odd))) });
    }
    let who = stand.rank.map_or(format!("pod {}", pod.name), |rank| format!("rank {rank}"));
    let alike = if odd.len() > 1 { format!(" and {}", counted(odd.len() as i64 - 1, "other")) } else { String::new() };
    let verb = if stand.moves { "was busy" } else { "stood" };
    let rest = largest.map(|ranks| format!(", with {}", crowd(ranks))).unwrap_or_default();
    Some(Odd { rank: Some((pod, stand.rank)), words: format!("{who}{alike} {verb} at {}{rest}", place(stand)) })
}

/// Adds to the finding of a hang what the agents have found.
pub(in crate::decide::lifecycle) fn explain(view: View, mut finding: Finding) -> Finding {
    let Some(Odd { rank, words }) = odd_rank(view) else { return finding };
    finding.failure.message = one_line(&format!("{}; {words}", finding.failure.message), MESSAGE_LIMIT);
    let Some((pod, rank)) = rank else { return finding };
    // A hang speaks against a node only where other pods got further.
    let node_is_blameless = view.heard().all(|(other, _)| other.node == pod.node);
    let failure =
        Failure { rank, node_is_blameless, pod: Some(pod.name.clone()), node: pod.node.clone(), ..finding.failure };
    Finding { failure: judged_by_node(view, failure, Some(pod)), resources: Some(pod.resources.clone()), ..finding }
}
