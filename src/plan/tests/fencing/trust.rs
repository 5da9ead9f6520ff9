//! Methods that lie, and machines that cannot be told apart.

use std::sync::Arc;

use super::*;
use crate::api::{HttpSpec, Method};

const TWIN: &str = "00112233-4455-6677-8899-aabbccddeeff";
const TWIN_IN_OTHER_BYTE_ORDER: &str = "33221100-5544-7766-8899-AABBCCDDEEFF";

/// The `http` method has said Off of the first node, which is alive, and has been caught.
fn with_a_caught_liar() -> World {
    let mut world = cluster(with(fencing(json!([http()])), "gracePeriod", json!("1h")));
    world.inflict(SetPdu(0, Bmc::SaysOff));
    world.inflict(Restart);
    world.run_until(|world| world.node(0).distrusted.is_some());
    world
}

fn edit_method(world: &mut World, edit: impl FnOnce(&mut HttpSpec)) {
    world.edit_policy(|policy| {
        let method = &mut policy.spec.fencing.as_mut().unwrap().methods[0];
        let Some(Method::Http(spec)) = method.method() else { panic!("not http") };
        let mut spec = Arc::unwrap_or_clone(spec);
        edit(&mut spec);
        *method = serde_json::from_value(json!({"http": spec})).unwrap();
    });
}

#[test]
fn a_caught_lie_is_no_proof_after_a_restart_a_reboot_or_a_new_policy() {
    for faults in [vec![], vec![PowerCut(0), PowerOn(0)], vec![DeletePolicy, RecreatePolicy]] {
        let mut world = with_a_caught_liar();
        faults.into_iter().for_each(|fault| world.inflict(fault));
        world.run_for(seconds(4));
        world.inflict(Partition(0));
        world.inflict(Restart);
        world.run_for(seconds(600));
        assert_eq!(world.writes(), ["annotate"]);
        assert!(
            fencing_ready(&mut world).1.contains("kubectl annotate node node-0 noderecovery.dev/distrusted-")
        );
    }
}

#[test]
fn the_stored_distrust_keeps_its_format_and_other_entries() {
    let mut world = cluster(fencing(json!([http()])));
    world.edit_node(0, |node| node.distrusted = Some("Later:1:2".into()));
    world.inflict(SetPdu(0, Bmc::SaysOff));
    world.inflict(Restart);
    world.run_for(seconds(10));
    assert_eq!(world.node(0).distrusted.as_deref(), Some("Http:0f9bab4911fb:31153fedf4c3,Later:1:2"));
}

#[test]
fn a_verified_bmc_that_says_off_once_earns_its_trust_back_with_three_right_answers() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.inflict(SetBmc(0, Bmc::SaysOffOnce));
    world.run_for(seconds(29 * 60));
    world.run_until(|world| world.node(0).distrusted.is_some());
    assert_eq!(fencing_ready(&mut world).0, "False");

    let caught_at = world.actions.len();
    world.run_until(|world| world.node(0).distrusted.is_none());
    let checks = world.actions[caught_at..]
        .iter()
        .filter(|(_, it)| &*it.node.name == "node-0" && it.step.name() == "probe");
    assert_eq!(checks.count(), 3);
    world.run_for(seconds(2));
    assert_eq!(fencing_ready(&mut world).0, "True");
    assert_eq!(world.writes(), ["annotate", "withdraw_annotation"]);
    assert_eq!(after_power_cut(world).record(0).evidence, Some(Evidence::Redfish));
}

#[test]
fn a_method_with_no_identity_is_restored_only_by_an_edit_or_a_person() {
    let remedies: [fn(&mut World); 3] = [
        |world| world.inflict(RemoveDistrust(0)),
        |world| edit_method(world, |spec| spec.url = Some("https://other-pdu/{node}".into())),
        |world| edit_method(world, |spec| spec.secret_name = Some("pdu".into())),
    ];
    for remedy in remedies {
        let mut world = with_a_caught_liar();
        world.inflict(SetPdu(0, Bmc::Works));
        world.run_for(seconds(600));
        assert_eq!(fencing_ready(&mut world).0, "False");
        remedy(&mut world);
        world.run_for(seconds(2));
        assert_eq!(fencing_ready(&mut world).0, "True");
        assert_eq!(after_power_cut(world).record(0).evidence, Some(Evidence::Http));
    }
}

#[test]
fn an_edit_that_leaves_the_address_does_not_turn_a_lie_into_proof() {
    let mut world = with_a_caught_liar();
    world.inflict(Partition(0));
    edit_method(&mut world, |spec| spec.power_off = false);
    world.run_for(seconds(600));
    assert_eq!(world.writes(), ["annotate"]);
}

#[test]
fn a_fence_agent_whose_node_returns_with_the_same_boot_is_distrusted_even_by_a_new_leader() {
    for is_back_before_the_restart in [false, true] {
        let mut world = cluster(fencing(json!([job()])));
        world.inflict(SetAgent(0, Bmc::SaysOff));
        world.inflict(Partition(0));
        world.run_to(0, OutOfService, Cleared);
        if is_back_before_the_restart {
            world.inflict(Reconnect(0));
            world.run_to(0, Releasing, Stabilizing);
        }
        world.inflict(Restart);
        world.run_for(seconds(1));
        world.inflict(Reconnect(0));
        world.run_until(|world| !world.is_tainted(0));
        assert!(fencing_ready(&mut world).1.contains("node-0: it said Off"));
    }
}

#[test]
fn a_new_leader_that_sees_the_policy_late_still_catches_the_lie_behind_a_checkpoint() {
    let mut world = cluster(fencing(json!([job()])));
    world.inflict(SetAgent(0, Bmc::SaysOff));
    world.inflict(Partition(0));
    world.run_to(0, OutOfService, Cleared);
    world.inflict(DeletePolicy);
    world.inflict(Restart);
    world.run_for(seconds(10));
    world.inflict(RecreatePolicy);
    world.run_for(seconds(5));
    world.inflict(Reconnect(0));
    world.run_until(|world| !world.is_tainted(0));
    assert!(fencing_ready(&mut world).1.contains("node-0: it said Off"));
}

#[test]
fn two_methods_with_one_address_are_distrusted_together_by_one_write() {
    let mut world = cluster(fencing(json!([http(), with(http(), "http.secretName", json!("pdu"))])));
    world.inflict(SetPdu(0, Bmc::SaysOff));
    world.inflict(Restart);
    world.run_for(seconds(100));
    world.inflict(SetPdu(0, Bmc::Works));
    world.run_for(seconds(100));
    assert_eq!(world.writes(), ["annotate"]);
    assert_eq!(world.policy_status("default").fencing_problems.len(), 2);
}

#[test]
fn a_method_that_is_in_doubt_cannot_be_tried_and_so_rules_out_the_fallback() {
    let doubts: [fn(&mut World); 3] = [
        |world| world.inflict(SetBmc(0, Bmc::SaysOff)),
        |world| (0..2).for_each(|node| world.set_system_uuid(node, TWIN)),
        |world| world.set_system_uuid(0, "03000200-0400-0500-0006-000700080009"),
    ];
    for doubt in doubts {
        let mut world = cluster(with(fencing(json!([redfish()])), "fencing.fallbackAfter", json!("1s")));
        doubt(&mut world);
        world.inflict(Restart);
        world.run_for(seconds(10));
        world.inflict(Partition(0));
        world.run_for(seconds(200));
        assert_eq!((world.status(0), world.is_tainted(0)), (Some((Held, NoProof)), false));
    }
}

#[test]
fn a_uuid_that_two_nodes_share_identifies_neither_even_once_one_is_deleted_in_the_outage() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.set_system_uuid(0, TWIN);
    world.set_system_uuid(1, TWIN_IN_OTHER_BYTE_ORDER);
    let (status, message) = fencing_ready(&mut world);
    assert!(
        status == "False" && message.contains("2 of 4") && message.contains("same systemUUID"),
        "{message}"
    );

    world.set_system_uuid(1, TWIN);
    world.machines[0].devices.bmc_of = 1;
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.inflict(DeleteNode(1));
    world.run_for(seconds(200));
    assert_eq!(world.writes(), NOTHING);

    world.machines[0].devices.bmc_of = 0;
    world.inflict(Reconnect(0));
    world.run_for(seconds(10));
    assert_eq!(fencing_ready(&mut world).0, "True");
}

#[test]
fn proof_that_an_answer_of_on_has_voided_stays_void_for_a_new_leader() {
    let mut world = cluster(fencing(json!([with(redfish(), "redfish.powerOff", json!(false))])));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(Partition(0));
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, DeletingPods);
    world.inflict(PowerOn(0));
    world.run_to(0, Held, NoProof);
    world.inflict(SetBmc(0, Bmc::Hangs));
    world.trouble.deletes_refused_on = None;
    world.inflict(Restart);
    world.run_for(seconds(100));
    assert_eq!((world.node_of("db"), world.status(0)), (Some(0), Some((Held, NoProof))));
}

#[test]
fn a_checkpoint_on_voided_proof_does_not_spare_a_new_leader_the_grace_period() {
    let mut world = cluster(with(fencing(json!([redfish()])), "gracePeriod", json!("2m")));
    world.trouble.deletes_refused_on = Some(0);
    world.inflict(Partition(0));
    world.inflict(PowerCut(0));
    world.run_to(0, Clearing, DeletingPods);
    world.inflict(PowerOn(0));
    world.run_to(0, Held, GracePeriod);
    assert_eq!(
        world.node(0).checkpoint().unwrap().evidence,
        None,
        "the first release would take it for proof"
    );
    world.inflict(Restart);
    assert!(world.run_until(|world| !world.machines[0].powered) >= seconds(120));
}
