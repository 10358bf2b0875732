//! Waiting for the AppWrappers that `after` names.

use chrono::TimeDelta;

use super::decision::Decision;
use crate::api::record::Outcome;
use crate::api::status::{AWAITING_PREDECESSORS, MESSAGE_LIMIT, Phase};
use crate::decide::lifecycle::finding::Finding;
use crate::decide::lifecycle::reason::Reason;
use crate::decide::plan::{Event, Read};
use crate::model::pipeline::Standing;
use crate::util::text::one_line;

/// A pipeline that is applied anew may have its steps in any order, and the last run's must not be taken for them.
const TIME_TO_APPEAR: TimeDelta = TimeDelta::seconds(15);

impl Decision<'_> {
    /// Returns whether that is all for this decision.
    pub(super) fn await_predecessors(&mut self) -> bool {
        let (all, metadata) = (self.seen.predecessors, &self.seen.appwrapper.metadata);
        if all.is_empty() {
            self.clear(AWAITING_PREDECESSORS, Reason::PredecessorsSucceeded, "");
            return false;
        }
        let names =
            |wanted: Standing| Vec::from_iter(all.iter().filter(|(_, it)| *it == wanted).map(|(name, _)| name.clone()));
        let (absent, history_due) =
            (names(Standing::Absent), self.deadline(metadata.creation_timestamp, TIME_TO_APPEAR));
        if !absent.is_empty() && self.has_passed(history_due) {
            self.plan.reads.push(Read::History(absent));
            return true;
        } else if !absent.is_empty() {
            self.wake_at(history_due);
        }

        if let Some(failed) = names(Standing::Ended(Outcome::Failed)).first() {
            self.clear(AWAITING_PREDECESSORS, Reason::PredecessorFailed, "");
            self.treat([Finding::stop(
                Reason::PredecessorFailed,
                &format!("It comes after {failed}, which has failed"),
            )]);
            return true;
        }
        self.enter(Phase::Suspended);
        let wait = |(name, standing): &(String, Standing)| match standing {
            Standing::Ended(Outcome::Succeeded | Outcome::Failed) => None,
            Standing::Circle(way) => Some((
                0,
                Reason::PredecessorsInCircle,
                format!("itself, in the circle {} after {}", metadata.name, way.join(" after ")),
            )),
            Standing::Ended(Outcome::Deleted) => {
                Some((1, Reason::PredecessorNotFound, format!("{name}, which was deleted before it had ended")))
            }
            Standing::Absent | Standing::Unknown => {
                Some((1, Reason::PredecessorNotFound, format!("{name}, which does not exist")))
            }
            Standing::Unfinished => Some((2, Reason::PredecessorsUnfinished, name.clone())),
        };
        let mut waits = Vec::from_iter(all.iter().filter_map(wait));
        waits.sort_by_key(|(rank, ..)| *rank);
        let Some((_, reason, _)) = waits.first() else {
            self.status.queued_at = self.stamp();
            self.clear(AWAITING_PREDECESSORS, Reason::PredecessorsSucceeded, "");
            return true;
        };
        let list = Vec::from_iter(waits.iter().map(|(.., words)| words.as_str())).join("; ");
        let words = one_line(&format!("It waits for {list}"), MESSAGE_LIMIT);
        if *reason == Reason::PredecessorsInCircle
            && self.status.conditions.reason(AWAITING_PREDECESSORS) != reason.name()
        {
            self.emit(Event::warning(reason.name(), &words));
        }
        self.set(AWAITING_PREDECESSORS, true, *reason, &words);
        true
    }
}

#[test]
fn it_starts_only_once_every_predecessor_has_succeeded() {
    use Standing::*;

    use crate::decide::lifecycle::scene::{Scene, job};

    let (succeeded, circle) = (Ended(Outcome::Succeeded), Circle(vec!["b".into(), "aw".into()]));
    let cases = [
        ([succeeded.clone(), succeeded.clone()], "Suspended queued "),
        ([succeeded.clone(), Unfinished], "Suspended It waits for b"),
        ([Unfinished, Unknown], "Suspended It waits for b, which does not exist; a"),
        (
            [succeeded.clone(), Ended(Outcome::Deleted)],
            "Suspended It waits for b, which was deleted before it had ended",
        ),
        ([succeeded, circle], "Suspended It waits for itself, in the circle aw after b after aw"),
        ([Unfinished, Ended(Outcome::Failed)], "Failed "),
    ];
    for (standings, expected) in cases {
        let mut scene = Scene::new(job(1), &[]);
        scene.appwrapper.status = Default::default();
        scene.predecessors = ["a".into(), "b".into()].into_iter().zip(standings).collect();
        let status = scene.decides(1).appwrapper.status;
        let queued = if status.queued_at.is_some() { "queued " } else { "" };
        assert_eq!(
            format!("{} {queued}{}", status.phase.name(), status.conditions.message(AWAITING_PREDECESSORS)),
            expected
        );
    }
}
