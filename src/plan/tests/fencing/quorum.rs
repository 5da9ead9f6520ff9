//! No power-off may cost etcd its quorum.

use super::*;
use crate::simulation::{ARBITER, CONTROL_PLANE as CP, ETCD};

fn with_roles(roles: &[&str], methods: Value) -> World {
    let mut world = World::new(8, fencing(methods));
    world.add_database("db", 0);
    roles.iter().enumerate().for_each(|(node, role)| world.label(node, role));
    world
}

#[test]
fn a_member_is_powered_off_only_if_those_that_are_left_make_a_majority_of_all() {
    for (roles, second_is_off, is_powered_off) in [
        (&[CP, CP, CP][..], false, true),
        (&[CP, CP, CP], true, false),
        (&[CP, CP, CP, CP], false, true),
        (&[CP, CP, CP, CP], true, false),
        (&[CP, CP, CP, CP, CP], true, true),
        (&[CP, CP], false, false),
        (&[ETCD], false, false),
        (&[ETCD, ETCD, ETCD], false, true),
        (&[ETCD, ETCD, ETCD, CP, CP], true, false),
        (&[CP, ETCD, ETCD, ETCD], false, false),
        (&[ARBITER, CP, CP], true, false),
        (&[CP, CP, ARBITER], false, true),
    ] {
        let mut world = with_roles(roles, json!([left_off()]));
        if second_is_off {
            world.inflict(PowerCut(1));
        }
        world.inflict(Partition(0));
        world.run_for(seconds(100));
        let expected = if is_powered_off { (OutOfService, Cleared) } else { (Held, ControlPlaneAtRisk) };
        assert_eq!(
            (world.status(0), world.machines[0].powered),
            (Some(expected), !is_powered_off),
            "{roles:?}"
        );
    }
}

#[test]
fn a_member_that_has_just_died_does_not_count_though_it_says_ready_and_we_have_just_started() {
    let mut world = with_roles(&[CP, CP, CP], json!([redfish()]));
    world.inflict(SetBmc(0, Bmc::StaysOn));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.inflict(SetBmc(0, Bmc::Works));
    world.inflict(Partition(1));
    world.inflict(Restart);
    world.run_for(seconds(100));
    assert_eq!((world.status(0), world.machines[0].powered), (Some((Held, ControlPlaneAtRisk)), true));
}
