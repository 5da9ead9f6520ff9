//! Proposes a policy for a cluster, for `init`. No I/O.
//!
//! [`choice`] picks the way to get proof, [`policy`] writes that down with its reasons, and [`leftovers`] asks
//! the planner which workloads the policy would still leave to a person.

mod choice;
mod leftovers;
mod policy;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::choice::{Choice, Proof};
pub use self::leftovers::Leftover;
pub use self::policy::Entry;
use crate::model::{Facts, Policy, RateLimit};
use crate::report::some_of;

pub struct Proposal {
    /// The policy's lines.
    pub entries: Vec<Entry>,
    /// What to pass to Helm's `--set`. It is empty if the chart's defaults will do.
    pub helm_values: &'static str,
    /// What should change in the cluster itself.
    pub advice: Vec<String>,
    pub leftovers: Vec<Leftover>,
}

impl Proposal {
    pub fn of(mut facts: Facts) -> Result<Self, serde_saphyr::Error> {
        facts.machines.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        let choice = Choice::of(&facts);
        let (entries, advice) = (policy::entries(&facts, &choice), advice(&facts, &choice));
        let helm_values = match choice.proof {
            Proof::Gate => "agent.enabled=true,agent.namespace=kube-system,agent.device=",
            Proof::Watchdog => "agent.enabled=true,agent.namespace=kube-system",
            Proof::Timer => "",
        };
        let document: Value = serde_saphyr::from_str(&policy::as_yaml(&entries))?;
        let policy = Policy::read(policy::NAME.into(), policy::NAME.into(), &document["spec"]);
        Ok(Self { entries, helm_values, advice, leftovers: leftovers::under(policy, facts) })
    }
}

fn advice(facts: &Facts, choice: &Choice) -> Vec<String> {
    let members = facts.machines.iter().filter(|it| it.node.is_control_plane()).count();
    let is_stock = |limit: RateLimit| limit.per_second <= RateLimit::OF_A_STOCK_ATTACHER.per_second;
    let slow =
        Vec::from_iter(facts.attachers.iter().filter(|(_, it)| is_stock(it.limit)).map(|(pod, _)| &**pod));
    let all = [
        (
            (1..3).contains(&members),
            format!("The control plane runs on {members} of the nodes. While one of those is down, nothing can be recovered. Run it on three."),
        ),
        (
            choice.proof == Proof::Watchdog,
            "Each node needs a working /dev/watchdog. `node-recovery status` names those that have none.".to_owned(),
        ),
        (
            choice.has_ceph && !choice.ceph_blocklists,
            "Ceph's CSI driver runs without --enable-fencing, so each volume waits 30 s for Ceph to drop its old client. Turn on Rook's network fencing, and run init again.".to_owned(),
        ),
        (
            !slow.is_empty(),
            format!("The CSI attacher in {} moves about one volume a second. Give it --kube-api-qps=200 --kube-api-burst=400.", some_of(&slow, str::to_owned)),
        ),
    ];
    all.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}
