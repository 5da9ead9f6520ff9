//! What a person needs to know of one node beyond its reason: which pod, volume or method, and the ways out.

use super::fences::{Fence, PowerOffState};
use super::fencing::{Trigger, trigger};
use super::recovery::{Hold, Objections, ReleaseStage, Releasing, State};
use super::{Cause, NodeInfo, Risk};
use crate::api::{Detail, Evidence};
use crate::model::{Name, Power};

const NODE_IS_DELETED: &str = "Its Node is deleted, so Kubernetes will move its pods and volumes by itself within \
                               about six minutes. Make sure now that the machine is off.";
const SAID_ON: &str = "A fence method has said that the machine is on, and no heartbeat has come since. So the \
                       timer does not apply.";
const MOUNT_MAY_REVIVE: &str = "It has run on while its volumes were moved, and their old mounts could come back \
                                to life and write stale data. Only a reboot ends them.";
const HUNG: &str = "The machine runs, and the node has been not Ready for fencing.hungAfter.";
const CUT_OFF: &str = "Its gate has cut it off, and the machine may still be on.";
const MUST_REBOOT: &str =
    "It returns only after a reboot, which its agent does if it runs and hears of the order.";
const REBOOT_IS_HELD: &str = "Its agent does not reboot it while that would cost the control plane its quorum. If no other member is to come, reboot it when you can spare the control plane.";

pub fn of(info: &NodeInfo, state: &State, objections: &Objections) -> Option<Detail> {
    let detail = |message: String, rule: Option<&str>| Detail {
        message,
        rule: rule.map(str::to_owned),
        cannot_be_confirmed: info.is_deleted(),
        can_be_fenced: false,
    };
    let ways_out = |otherwise: String| if info.is_deleted() { NODE_IS_DELETED.to_owned() } else { otherwise };
    match state {
        State::Held(Hold::ProofRequired) => Some(match (objections.volume(info), &objections.pod) {
            (Some(risk), _) if risk.cause == Cause::BeyondTheGate => {
                detail(beyond_the_gate(risk), Some("spec.fencing"))
            }
            (Some(risk), _) => {
                let (subject, why, ways_out) =
                    (risk.subject(), risk.explanation(), ways_out(ways_out_of(risk)));
                let message = format!("{subject} {why} A second writer could destroy its data. {ways_out}");
                detail(message, Some("spec.withoutProof"))
            }
            (None, pod) => {
                let message = format!("{} {}", selected(pod.as_ref()?), ways_out(ADD_FENCING.to_owned()));
                detail(message, Some("spec.pods.requireProof"))
            }
        }),
        State::Held(Hold::DataOnNode) => {
            let (namespace, name) = objections.pod_with_data(info)?.split_once('/')?;
            let message = format!(
                "It is {namespace}/{name}, whose eviction can no longer be cancelled. Bring the node back, or give up \
                 that data with: kubectl delete pod --force -n {namespace} {name}"
            );
            Some(detail(message, Some("spec.withoutProof")))
        }
        State::Held(Hold::SaidOn) => Some(detail(SAID_ON.to_owned(), None)),
        State::Releasing(Releasing { stage: ReleaseStage::AwaitingReboot, .. }) => {
            let is_by_default = info.node.checkpoint()?.needs_reboot;
            is_by_default.then(|| detail(MOUNT_MAY_REVIVE.to_owned(), Some("spec.withoutProof")))
        }
        State::Waiting(_) | State::Held(_) if let Some(risk) = &objections.beyond_the_gate => {
            Some(detail(beyond_the_gate(risk), Some("spec.fencing")))
        }
        State::Clearing(_) | State::OutOfService(_) if info.proof() == Some(Evidence::Gate) => {
            let is_held =
                info.cache.watchdogs.get(&info.node.name).is_some_and(|it| it.object.spec.hold_reboot);
            Some(detail(format!("{CUT_OFF} {}", if is_held { REBOOT_IS_HELD } else { MUST_REBOOT }), None))
        }
        State::Fencing(it) if it.verdict.trigger == Some(Trigger::Hung) && state.is_powering_off() => {
            Some(Detail {
                cannot_be_confirmed: true,
                ..detail(HUNG.to_owned(), Some("spec.fencing.hungAfter"))
            })
        }
        State::Waiting(_) | State::Held(_) | State::Fencing(_) => running(info, state),
        _ => None,
    }
}

const ADD_FENCING: &str = "A fence method in the policy would get the proof, now and next time.";

fn ways_out_of(risk: &Risk) -> String {
    let mut ways = format!("{ADD_FENCING} Or switch the machine off, and confirm that.");
    if risk.may_be_declared() {
        ways += &format!(" If {} does fence as you run it, list it in volumes.fencedOnDetach.", risk.driver);
    }
    ways
}

fn beyond_the_gate(risk: &Risk) -> String {
    format!("Its closed gate is no proof. {} {}", risk.subject(), risk.explanation())
}

fn selected(pod: &Name) -> String {
    format!("It runs the pod {pod}, which pods.requireProof selects.")
}

/// What shows that the machine runs, and what can be done about that.
fn running(info: &NodeInfo, state: &State) -> Option<Detail> {
    let is_on = |fence: &&Fence| fence.probe_in(info.silence()).is_some_and(|it| it.result == Ok(Power::On));
    let saying_on = || info.fences.usable().filter(is_on);
    let mut message = if info.outage.is_none() {
        let is_awaiting_fence = info.request().is_some() && !state.is_powering_off();
        info.streak().filter(|_| !info.node.is_ready() || is_awaiting_fence)?;
        "Its kubelet shows that the machine is running.".to_owned()
    } else if saying_on().any(Fence::is_self_fence) {
        "Its kubelet is silent, but its agent shows that the machine is running.".to_owned()
    } else {
        format!("The {} method says that the machine is on.", saying_on().next()?.method.key())
    };
    let has_failed =
        |fence: &Fence| matches!(fence.power_off_state(info.silence(), info.timer), PowerOffState::Failed(_));
    let can_be_fenced = info.fences.usable().any(|fence| fence.can_power_off() && !has_failed(fence));
    let is_hung_soon = matches!(state, State::Waiting(_))
        && !info.node.may_be_in_maintenance()
        && trigger::hung_at(info, None).is_some();
    if !can_be_fenced {
        message += " No fence method can stop it, so repair the node or switch it off yourself.";
    } else if !info.is_enforced() {
        message += " It cannot be fenced while it is excluded, or its policy observes or is paused.";
    } else if is_hung_soon {
        message += " It is fenced when fencing.hungAfter ends, if not before.";
    }
    let is_being_fenced = info.request().is_some() || state.is_powering_off();
    Some(Detail {
        message,
        rule: None,
        cannot_be_confirmed: true,
        can_be_fenced: can_be_fenced && info.is_enforced() && !is_being_fenced,
    })
}
