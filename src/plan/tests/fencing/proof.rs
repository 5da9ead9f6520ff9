//! What counts as proof, and what voids it.

use super::*;

#[test]
fn proof_starts_the_recovery_while_the_node_still_says_ready_and_that_never_releases_it() {
    let spec = with(fencing(json!([redfish()])), "release.stableFor", json!("1s"));
    let mut world = cluster(spec);
    world.inflict(PowerCut(0));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(7));
    assert!(world.node(0).is_ready());
    world.run_for(seconds(100));
    assert_eq!(world.writes(), ["claim_and_taint", "force_delete_pod db"]);
    assert_eq!(world.record(0).evidence, Some(Evidence::Redfish));
}

#[test]
fn a_machine_that_is_back_within_one_lease_must_still_prove_stable() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.run_for(seconds(60));
    world.inflict(PowerCut(0));
    world.run_until(|world| world.is_tainted(0));
    world.inflict(PowerOn(0));
    assert!(world.run_until(|world| !world.is_tainted(0)) >= seconds(10));
}

#[test]
fn a_kubelet_restart_gets_its_power_read_and_leaves_no_trace() {
    let mut world = cluster(fencing(json!([redfish(), job()])));
    world.run_for(seconds(10));
    let checks = world.actions.len();
    world.inflict(Partition(0));
    world.run_for(seconds(20));
    world.inflict(Reconnect(0));
    world.run_for(seconds(60));
    assert!(world.actions.len() > checks && world.api.records.is_empty());
    assert!(world.writes().iter().all(|write| write.contains("annotat")) && world.node(0).seen_on.is_none());
}

#[test]
fn a_power_cut_that_takes_the_bmc_waits_for_a_person_or_the_fallback() {
    for fallback in [false, true] {
        let after = if fallback { json!("3m") } else { Value::Null };
        let mut world = cluster(with(fencing(json!([redfish()])), "fencing.fallbackAfter", after));
        world.run_for(seconds(1));
        world.inflict(PowerCut(0));
        world.inflict(SetBmc(0, Bmc::Unreachable));
        world.run_to(0, Held, NoProof);
        assert!(world.record(0).message.contains("Redfish: no route to the BMC"));
        if !fallback {
            world.run_for(seconds(200));
            world.inflict(Confirm(0));
        }
        let waited = world.run_until(|world| world.is_tainted(0)).as_secs();
        let expected = if fallback { (179, Some(Evidence::Assumed)) } else { (0, Some(Evidence::Confirmed)) };
        assert_eq!((waited, world.record(0).evidence), expected);
    }
}

#[test]
fn a_confirmation_is_good_for_one_silence_of_one_boot() {
    let mut world = cluster(fencing(json!([])));
    world.edit_node(0, |node| node.confirmed_off = Some(node.boot_id.clone()));
    world.run_until(|world| world.node(0).confirmed_off.is_none());
    world.inflict(PowerCut(0));
    world.run_to(0, Held, NoProof);
    world.edit_node(0, |node| node.confirmed_off = Some("an earlier boot".into()));
    world.run_for(seconds(100));
    assert_eq!(world.writes(), ["withdraw_annotation"]);
}

#[test]
fn a_later_answer_of_on_voids_proof() {
    let mut world = cluster(with(
        fencing(json!([with(redfish(), "redfish.powerOff", json!(false))])),
        "suspend",
        json!(true),
    ));
    world.inflict(PowerCut(0));
    world.inflict(Partition(0));
    world.run_to(0, Held, Suspended);
    world.inflict(PowerOn(0));
    world.run_for(seconds(40));
    world.inflict(Suspend(false));
    world.run_for(seconds(100));
    assert_eq!(world.status(0), Some((Held, NoProof)));
}

#[test]
fn an_answer_of_on_voids_even_a_confirmation() {
    let method = with(redfish(), "redfish.powerOff", json!(false));
    let mut world = cluster(with(fencing(json!([method])), "suspend", json!(true)));
    world.inflict(Partition(0));
    world.run_to(0, Held, Suspended);
    world.edit_node(0, |node| node.confirmed_off = Some(node.boot_id.clone()));
    world.run_for(seconds(10));
    world.inflict(Suspend(false));
    world.run_to(0, Held, NoProof);
}

#[test]
fn the_clouds_shutdown_taint_is_proof_until_the_next_heartbeat() {
    let spec = fencing(json!([{"cloudShutdownTaint": {}}]));
    let mut world = cluster(spec.clone());
    world.inflict(PowerCut(0));
    world.inflict(CloudTaints(0));
    world.run_to(0, OutOfService, Cleared);
    assert_eq!(world.record(0).evidence, Some(Evidence::CloudShutdownTaint));

    let mut world = cluster(spec);
    world.add_cloud_taint(0);
    world.run_for(seconds(5));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
}

#[test]
fn a_deleted_node_is_cleared_under_any_fencing_once_its_kubelet_is_silent() {
    for (methods, dead, moves) in [
        (json!([{"nodeDeleted": {}}]), true, true),
        (json!([]), true, true),
        (json!([{"nodeDeleted": {}}]), false, false),
    ] {
        let mut world = cluster(with(fencing(methods), "volumes.deleteAttachmentsAfter", json!("1s")));
        if dead {
            world.inflict(PowerCut(0));
            world.run_to(0, Waiting, GracePeriod);
        }
        world.inflict(DeleteNode(0));
        world.run_for(seconds(15));
        assert_eq!(
            world.writes(),
            if moves { &["force_delete_pod db", "delete_attachment db"][..] } else { &[] }
        );
        assert!(!moves || world.is_serving("db") && world.record(0).reason == NodeDeleted);
    }
}

#[test]
fn a_pod_that_requires_proof_holds_its_node_whatever_the_timers_say() {
    let fallback = with(fencing(json!([])), "fencing.fallbackAfter", json!("1s"));
    for (spec, reason) in [(json!({}), ProofRequired), (fallback, NoProof)] {
        let mut world = cluster(with(spec, "pods.requireProof", json!({"matchLabels": {"kind": "vm"}})));
        world.add_pod("vm", 0, |pod| pod.labels = Labels::from_iter([("kind", "vm")]));
        (0..2).for_each(|node| world.inflict(Partition(node)));
        world.run_for(seconds(200));
        assert_eq!(
            (world.status(0), world.is_tainted(0), world.is_tainted(1)),
            (Some((Held, reason)), false, true)
        );
        world.inflict(PowerCut(0));
        world.inflict(Confirm(0));
        world.run_until(|world| world.is_serving("vm"));
    }
}

#[test]
fn an_answer_of_on_rules_out_the_fallback_for_later_leaders_too() {
    let method = with(redfish(), "redfish.powerOff", json!(false));
    let mut world = cluster(with(fencing(json!([method])), "fencing.fallbackAfter", json!("1m")));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.run_for(seconds(1));
    world.inflict(SetBmc(0, Bmc::Unreachable));
    world.inflict(Crash);
    world.run_for(seconds(200));
    assert!(!world.is_tainted(0));
}

#[test]
fn on_a_node_that_still_says_ready_the_taint_comes_before_even_a_terminating_pod() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.inflict(PowerCut(0));
    world.inflict(DeleteAPod(0));
    assert!(world.run_until(|world| world.is_serving("db")) < seconds(7));
    assert_eq!(world.writes(), ["claim_and_taint", "force_delete_pod db"]);
}
