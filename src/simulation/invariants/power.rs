//! Which machines may be switched off.

use super::{Verdict, ensure};
use crate::model::{FenceCall, Policy};
use crate::simulation::machine::ROLES;
use crate::simulation::{ETCD, LEASE_DURATION, World};

impl World {
    pub(super) fn check_intent(&self, node: usize) -> Verdict {
        let checkpoint = self.api.nodes[node].as_ref().and_then(|node| node.checkpoint());
        ensure(
            checkpoint.is_none_or(|it| it.power_off.is_some()),
            "the power is switched with no intent on the Node",
        )
    }

    pub(super) fn check_power_off(&self, node: usize, call: &FenceCall, policy: &Policy) -> Verdict {
        self.check_intent(node)?;
        ensure(call.method.abilities().powers_off, "a method that may only read is used to power off")?;
        ensure(!self.is_known_to_be_anothers(call), "another machine is switched off")?;
        let cordoned = self.ledger.nodes[node].cordoned.held_throughout(self.live_read_at());
        ensure(!cordoned, "a cordoned node is switched off")?;

        // It takes a Lease's duration for a machine's death to show.
        let may_be_up = |other: usize| {
            self.ledger.nodes[other].ready.held_at_all_since(self.informed_until())
                && self.machines[other].last_renewal + LEASE_DURATION >= self.informed_until()
        };
        ensure(self.has_quorum_without(node, may_be_up), "a power-off breaks etcd's quorum")?;

        let is_off_by_us = |other: &usize| {
            let truth = &self.ledger.nodes[*other];
            // A checkpoint that was garbled, or deleted with its Node, no longer records the power-off.
            let is_on_record = self.api.nodes[*other].as_ref().is_some_and(|it| {
                it.checkpoint().is_some_and(|checkpoint| {
                    checkpoint.power_off.is_some() && checkpoint.boot_id == it.boot_id
                })
            });
            let is_under_policy = truth
                .policies_since(self.informed_until())
                .all(|it| it.is_some_and(|it| it.name == policy.name));
            (truth.ordered_off || self.has_fence_job(*other)) && is_on_record && is_under_policy
        };
        let others = (0..self.machines.len()).filter(|other| *other != node).filter(is_off_by_us).count();
        let limit = policy.spec.fencing.as_ref().map_or(0, |fencing| fencing.max_powered_off);
        let is_counted = self.ledger.nodes[node].ordered_off || self.has_fence_job(node);
        ensure(
            is_counted || others < limit.try_into().unwrap(),
            "more than maxPoweredOff machines are switched off",
        )
    }

    /// etcd runs on the nodes with the role `etcd`, or on all with a role if none has that one. A
    /// Node that was deleted can no longer be counted.
    pub(in crate::simulation) fn has_quorum_without(
        &self,
        node: usize,
        is_up: impl Fn(usize) -> bool,
    ) -> bool {
        let with_roles = |roles: &[&str]| {
            let has_role = |index: &usize| {
                let labels =
                    self.api.nodes[*index].as_ref().map_or(&self.machines[*index].labels, |it| &it.labels);
                roles.iter().any(|role| labels.get(role).is_some())
            };
            let is_known = |index: &usize| {
                *index == node
                    || is_up(*index)
                    || !self.ledger.nodes[*index].deleted.held_at_all_since(self.informed_until())
            };
            Vec::from_iter((0..self.machines.len()).filter(has_role).filter(is_known))
        };
        [with_roles(&ROLES), with_roles(&[ETCD])].iter().filter(|members| members.contains(&node)).all(
            |members| {
                2 * members.iter().filter(|member| **member != node && is_up(**member)).count()
                    > members.len()
            },
        )
    }
}
