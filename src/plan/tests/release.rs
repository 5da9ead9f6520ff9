//! When the taint comes off a node that has returned.

use std::time::Duration;

use super::*;
use crate::api::WarningReason;
use crate::model::InUseName;

/// How long the first node stays tainted after its first heartbeat.
fn time_to_release(world: &mut World) -> Duration {
    world.run_until(|world| world.status(0).is_some_and(|(phase, _)| phase == Releasing));
    world.run_until(|world| !world.is_tainted(0))
}

fn after_partition(mut world: World) -> World {
    world.inflict(Partition(0));
    world.run_to(0, OutOfService, Cleared);
    world.inflict(Reconnect(0));
    world
}

#[test]
fn a_node_is_released_at_its_first_renewal_after_the_stable_time() {
    let mut world = after_power_cut(cluster(json!({"release": {"stableFor": "50s"}})));
    world.inflict(PowerOn(0));
    assert!((50..54).contains(&time_to_release(&mut world).as_secs()));
    let record = world.record(0);
    assert_eq!((record.phase, record.warnings), (Released, vec![]));
    assert_eq!(world.node(0).checkpoint(), None);
}

#[test]
fn a_brief_return_releases_nothing_though_ready_stays_true_for_a_while() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(PowerOn(0));
    world.run_until(|world| world.node(0).is_ready());
    world.inflict(PowerCut(0));
    world.run_for(seconds(100));
    assert!(world.is_tainted(0));

    world.inflict(PowerOn(0));
    assert!(time_to_release(&mut world) >= seconds(10));
    assert_eq!(world.records(0).len(), 1);
}

#[test]
fn a_node_that_fails_again_gets_a_new_grace_period() {
    let mut world = back_before_its_pod_was_deleted();
    world.inflict(PowerCut(0));
    world.run_until(|world| !world.node(0).is_ready());
    assert!(world.is_tainted(0));
    assert_eq!(world.run_until(|world| world.node_of("db") != Some(0)).as_secs(), 20);
}

#[test]
fn a_node_that_was_only_cut_off_waits_out_its_old_processes() {
    let mut world = cluster(json!({}));
    world.add_pod("slow", 0, |pod| pod.termination_grace = seconds(90));
    let mut world = after_partition(world);
    assert!((90..94).contains(&time_to_release(&mut world).as_secs()));
    assert_eq!(world.record(0).warnings[0].reason, WarningReason::NotRebooted);
}

#[test]
fn require_reboot_never_times_out() {
    let mut world = after_partition(cluster(json!({"release": {"requireReboot": true}})));
    world.run_for(seconds(1000));
    assert_eq!(world.status(0), Some((Releasing, RebootRequired)));
    world.inflict(PowerCut(0));
    world.inflict(PowerOn(0));
    world.run_until(|world| !world.is_tainted(0));
}

#[test]
fn manual_release_waits_for_permission_that_was_given_for_this_recovery() {
    let mut world = cluster(json!({"release": {"mode": "Manual"}}));
    world.inflict(AllowRelease(0));
    let mut world = after_power_cut(world);
    world.inflict(PowerOn(0));
    world.run_for(seconds(1000));
    assert_eq!(world.status(0), Some((Releasing, ManualRelease)));
    world.inflict(AllowRelease(0));
    assert!(world.run_until(|world| !world.is_tainted(0)) < seconds(1));
    assert!(!world.node(0).release_allowed);
}

#[test]
fn permission_to_release_counts_only_once_the_node_is_alive() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(AllowRelease(0));
    world.run_for(seconds(100));
    assert!(world.is_tainted(0));
    world.inflict(PowerOn(0));
    assert!(world.run_until(|world| !world.is_tainted(0)) < seconds(4));
}

#[test]
fn a_node_that_cannot_get_ready_or_clean_is_released_with_a_warning() {
    for (healthy, unmounts, wait) in [(false, true, Stabilizing), (true, false, VolumesInUse)] {
        let mut world = after_power_cut(cluster(json!({"release": {"cleanupTimeout": "3m"}})));
        (world.machines[0].healthy, world.machines[0].unmounts) = (healthy, unmounts);
        world.inflict(PowerOn(0));
        world.run_for(seconds(170));
        assert_eq!(world.status(0), Some((Releasing, wait)));
        assert!(time_to_release(&mut world) < seconds(17));
        world.run_for(seconds(1));
        let records = world.records(0);
        let released = records.iter().find(|record| record.phase == Released).unwrap();
        assert_eq!(released.warnings[0].reason, WarningReason::CleanupTimedOut);
    }
}

#[test]
fn nothing_that_stops_deletes_stops_a_release() {
    for fault in [Suspend(true), SetMode(crate::api::Mode::Observe), Exclude(0, true), DeletePolicy] {
        let mut world = after_power_cut(cluster(json!({})));
        world.inflict(fault.clone());
        world.inflict(PowerOn(0));
        assert!(time_to_release(&mut world) < seconds(14), "{fault:?}");
    }
}

#[test]
fn the_node_keeps_the_release_settings_when_policy_record_and_process_are_gone() {
    let mut world = after_power_cut(cluster(json!({})));
    world.inflict(SetReleaseMode(crate::api::ReleaseMode::Manual));
    world.run_for(seconds(1));
    world.inflict(DeletePolicy);
    world.api.records.clear();
    world.inflict(Crash);
    world.inflict(PowerOn(0));
    world.run_for(seconds(200));
    assert_eq!(world.record(0).reason, ManualRelease);
}

#[test]
fn the_wait_for_old_processes_ends_at_the_cleanup_timeout_with_a_warning() {
    let mut world = cluster(json!({"release": {"cleanupTimeout": "3m"}}));
    world.add_pod("slow", 0, |pod| pod.termination_grace = seconds(7 * 86_400));
    let mut world = after_partition(world);
    assert!((180..184).contains(&time_to_release(&mut world).as_secs()));
    let warning = world.record(0).warnings.pop().unwrap();
    assert!(warning.reason == WarningReason::CleanupTimedOut && warning.message.contains("deleted pods"));
}

#[test]
fn a_volume_of_a_pod_that_stayed_does_not_delay_the_release_even_if_it_is_inline() {
    let mut world = cluster(json!({}));
    world.add_pod("agent", 0, owned_by("DaemonSet", "apps"));
    world.add_pod("bare", 0, |pod| {
        (pod.owner, pod.claims) = (None, Vec::new());
        pod.inline_volumes = vec![InUseName::ending_in("/san:iqn:0".into())];
    });
    let mut world = after_power_cut(world);
    world.machines[0].unmounts = false;
    world.edit_node(0, |node| {
        node.volumes_in_use = ["shop/agent", "kubernetes.io/iscsi/san:iqn:0"].map(Into::into).into()
    });
    world.inflict(PowerOn(0));
    assert!(time_to_release(&mut world) < seconds(14));
    assert_eq!(world.record(0).warnings, []);
}
