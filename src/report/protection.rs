//! The condition `Protected`: could every node with stateful pods be recovered without a person?
//!
//! The answer takes a list of all pods, which the operator does not otherwise need. So it is worked out
//! seldom, the more seldom the larger the cluster, and is put off while a recovery needs the API server.

mod scan;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::scan::{Listed, Listing, Page};
use self::scan::{Scan, Unprotected};
use super::{ConditionDraft, some_of};
use crate::api::{Condition, Phase, PolicyStatus};
use crate::model::{Moment, Name, Policy, Uid};
use crate::plan::{Failure, Need, NodeCounts, Planner, Report};

const BETWEEN_PAGES: Duration = Duration::from_millis(50);
/// For each page of a scan: how long its result is good, and how long we rest at least before the next.
const GOOD_FOR_PER_PAGE: Duration = Duration::from_secs(15);
const REST_PER_PAGE: Duration = Duration::from_millis(250);
const GOOD_FOR_AT_LEAST: Duration = Duration::from_secs(60);
const GOOD_FOR_AT_MOST: Duration = Duration::from_secs(3600);
/// A recovery can be stuck for days.
const POSTPONED_AT_MOST: Duration = Duration::from_secs(900);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Protection {
    /// The policies for which the pods must be looked at, as of the last report.
    wanted: BTreeMap<Name, Basis>,
    /// The scan that is under way, and what was wanted when it began.
    scan: Option<(Scan, BTreeMap<Name, Basis>)>,
    results: BTreeMap<Name, (Basis, Shortfall)>,
    /// Why the last scan failed.
    failure: Option<String>,
    is_listing: bool,
    rest_until: Moment,
    expires_at: Option<Moment>,
    due: Option<Moment>,
}

/// What a result rests on, apart from the pods and their volumes.
#[derive(Clone, PartialEq)]
struct Basis {
    policy: Uid,
    generation: i64,
    nodes_without_method: usize,
    nodes_with_gate_alone: usize,
}

/// The reason and the message of the condition if it is False.
type Shortfall = Option<(&'static str, String)>;

impl Protection {
    /// Decides when the next page is to be listed.
    pub fn schedule(&mut self, report: &Report, planner: &Planner, now: Moment) {
        let basis = |policy: &Policy| Basis::of(policy, report.node_counts.get(&policy.name)?);
        self.wanted = planner.policies().filter_map(|it| Some((it.name.clone(), basis(it)?))).collect();
        self.results.retain(|name, (had, _)| {
            self.wanted
                .get(name)
                .is_some_and(|it| (&it.policy, it.generation) == (&had.policy, had.generation))
        });

        let mut asking = planner.policies().filter(|policy| self.wanted.contains_key(&policy.name));
        let lacks_answer =
            asking.any(|it| !self.results.contains_key(&it.name) && stored(it, &it.status).is_none());
        let is_outdated = self.results.iter().any(|(name, (had, _))| self.wanted.get(name) != Some(had));
        let is_storm = report.node_counts.values().any(|counts| counts.storm.is_some());
        let mut phases = report.nodes.iter().map(|node| node.status.phase);
        let is_busy = phases.any(|phase| matches!(phase, Phase::Waiting | Phase::Fencing | Phase::Clearing));

        // A new leader trusts what the last leader has stored, for a while.
        let expires_at = *self.expires_at.get_or_insert(now + GOOD_FOR_AT_LEAST);
        self.due = if self.wanted.is_empty() || is_storm {
            self.scan = None;
            None
        } else if is_busy && !lacks_answer && now < expires_at + POSTPONED_AT_MOST {
            self.scan = None;
            Some(expires_at + POSTPONED_AT_MOST)
        } else if lacks_answer || is_outdated || self.scan.is_some() {
            Some(now)
        } else {
            Some(expires_at)
        };
    }

    pub fn list_at(&self) -> Option<Moment> {
        if self.is_listing { None } else { Some(self.due?.max(self.rest_until)) }
    }

    pub fn next_listing(&mut self) -> Listing {
        self.is_listing = true;
        let (scan, _) = self.scan.get_or_insert_with(|| (Scan::default(), self.wanted.clone()));
        scan.next.clone()
    }

    /// Returns whether the scan has ended, so that the condition may have changed.
    pub fn listed(&mut self, result: Result<Page, Failure>, planner: &Planner, now: Moment) -> bool {
        self.is_listing = false;
        let Some((mut scan, bases)) = self.scan.take() else { return false };
        let rest = REST_PER_PAGE * scan.pages;
        match result.map(|page| scan.take(page, planner)) {
            Ok(false) => {
                (self.scan, self.rest_until) = (Some((scan, bases)), now + BETWEEN_PAGES);
                return false;
            }
            Ok(true) => {
                let with_verdict = |(name, basis): (Name, Basis)| {
                    let verdict = scan.gaps.get(&name).and_then(verdict);
                    (name, (basis, verdict))
                };
                self.results = bases.into_iter().map(with_verdict).collect();
                let good_for = (GOOD_FOR_PER_PAGE * scan.pages).clamp(GOOD_FOR_AT_LEAST, GOOD_FOR_AT_MOST);
                (self.failure, self.expires_at, self.rest_until) = (None, Some(now + good_for), now + rest);
            }
            Err(failure) => {
                let (message, asked) = match failure {
                    Failure::Error { message, retry_after } => (message, retry_after.unwrap_or_default()),
                    _ => ("the list has expired".to_owned(), Duration::ZERO),
                };
                (self.failure, self.expires_at) = (Some(message), Some(now));
                self.rest_until = now + rest.max(asked).max(REST_AFTER_FAILURE);
            }
        }
        self.due = None;
        true
    }

    /// `None` for a policy that cannot be read.
    pub fn finding(
        &self,
        policy: &Policy,
        status: &PolicyStatus,
        counts: &NodeCounts,
    ) -> Option<ConditionDraft> {
        let finding = |status, reason, message| Some((Condition::PROTECTED, status, reason, message));
        let needs_scan = self.wanted.contains_key(&policy.name);
        match (self.results.get(&policy.name), &self.failure) {
            _ if policy.stalled.is_some() => None,
            (Some((_, Some((reason, message)))), _) => finding("False", *reason, message.clone()),
            (_, Some(error)) if needs_scan => finding(
                "Unknown",
                "ListFails",
                format!("The pods or their volumes cannot be listed: {error}"),
            ),
            (result, _) if result.is_none() && needs_scan || counts.fencing.unchecked > 0 => {
                stored(policy, status)
                    .or_else(|| finding("Unknown", "Checking", "Checking the pods and their nodes.".into()))
            }
            _ => finding(
                "True",
                RECOVERABLE,
                "Every node with stateful pods can be recovered without a person.".into(),
            ),
        }
    }
}

impl Basis {
    /// `None` if no pod could make a node of this policy wait.
    fn of(policy: &Policy, counts: &NodeCounts) -> Option<Self> {
        let spec = &policy.spec;
        let (nodes_without_method, nodes_with_gate_alone) =
            (counts.fencing.without_method, counts.fencing.with_gate_alone);
        let could_wait = match &spec.fencing {
            Some(_) => nodes_without_method + nodes_with_gate_alone > 0,
            None => counts.governed > 0 && (policy.checks_storage() || spec.pods.require_proof.is_some()),
        };
        let basis = Self {
            policy: policy.uid.clone(),
            generation: policy.generation,
            nodes_without_method,
            nodes_with_gate_alone,
        };
        (could_wait && policy.stalled.is_none()).then_some(basis)
    }
}

const RECOVERABLE: &str = "Recoverable";
const NO_WORKING_METHOD: &str = "NoWorkingMethod";
const STORAGE_NOT_FENCED: &str = "StorageNotFenced";
const PROOF_REQUIRED: &str = "ProofRequired";

/// The answer that the status already has for this generation of the policy.
fn stored(policy: &Policy, status: &PolicyStatus) -> Option<ConditionDraft> {
    let condition =
        status.condition(Condition::PROTECTED).filter(|it| it.observed_generation == policy.generation)?;
    let reasons = [RECOVERABLE, NO_WORKING_METHOD, STORAGE_NOT_FENCED, PROOF_REQUIRED];
    let reason = reasons.into_iter().find(|reason| *reason == condition.reason)?;
    let status = if reason == RECOVERABLE { "True" } else { "False" };
    Some((Condition::PROTECTED, status, reason, condition.message.clone()))
}

fn verdict(gaps: &Unprotected) -> Shortfall {
    let example = gaps.example.as_ref()?;
    let (pod, node) = (&example.pod, &example.node);
    let mut message = match gaps.nodes.len() {
        1 => "1 node would be held until a person confirms that it is off.".to_owned(),
        nodes => format!("{nodes} nodes would be held until a person confirms that they are off."),
    };
    if !gaps.drivers.is_empty() {
        let drivers = some_of(&Vec::from_iter(gaps.drivers.iter().map(|it| &**it)), str::to_owned);
        message += &format!(" Volumes that are not fenced on detach: {drivers}.");
    }
    let (reason, advice) = match (example.need, example.risks.first()) {
        (Need::WorkingMethod, _) => (
            NO_WORKING_METHOD,
            format!("No fence method works for {node}, which runs {pod}. See FencingReady."),
        ),
        (Need::ProofForItsVolumes, Some(risk)) => {
            let declare = if risk.may_be_declared() {
                ", or list a driver that does fence in volumes.fencedOnDetach"
            } else {
                ""
            };
            let advice = format!(
                "One is used by {pod} on {node}. {} Add a fence method{declare}.",
                risk.explanation()
            );
            (STORAGE_NOT_FENCED, advice)
        }
        _ => (PROOF_REQUIRED, format!("pods.requireProof selects {pod} on {node}. Add a fence method.")),
    };
    Some((reason, format!("{message} {advice}")))
}
