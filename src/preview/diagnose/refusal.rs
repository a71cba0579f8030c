//! A refusal that no budget explains, such as a webhook's. Only the controller has heard it.

use crate::{
    model::{Pod, Time, time},
    preview::{
        diagnosis::{Diagnosis, Obstacle},
        evidence::Evidence,
    },
    rules::outcome::Blocker,
};

/// From the controller's events since the pod came due.
pub fn diagnose(pod: &Pod, due: Time, evidence: &Evidence) -> Option<(Blocker, Diagnosis)> {
    let lead = Blocker::Failure(String::new()).to_string();
    let refusals = evidence.events.get(&*pod.uid)?.iter().filter_map(|event| {
        // Its stamp has whole seconds.
        let at = (event.last_timestamp).filter(|at| time::after(*at, time::SECOND) >= due)?;
        let (_, words) = event.message.split_once(&lead)?;
        Some((at, words.rsplit_once("; retrying").map_or(words, |it| it.0)))
    });
    let ((first, _), (_, words)) = refusals.clone().min().zip(refusals.max())?;
    // Without its name, the pods that one webhook keeps share a message.
    let shared = words.replace(&format!("pods \"{}\" is ", pod.name), "");
    let fix = match ["webhook", "AdmissionPolicy"]
        .iter()
        .any(|it| words.contains(it))
    {
        true => {
            "mend or remove what refuses it; see `kubectl get validatingwebhookconfigurations,validatingadmissionpolicies`"
        }
        false => "run `taint-evictor doctor`, and see the controller's log",
    };
    let diagnosis = Diagnosis::new(
        Obstacle::EvictionRefused,
        format!("its eviction fails: {shared}"),
    )
    .fix(fix);
    Some((
        Blocker::Failure(words.to_owned()),
        diagnosis.since(Some(first)),
    ))
}
