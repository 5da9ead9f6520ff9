//! Which fence methods a node gets, and how they are checked while it is healthy.

use super::*;

#[test]
fn another_machines_bmc_shows_before_any_outage_and_is_never_believed() {
    let mut world = cluster(fencing(json!([redfish()])));
    assert_eq!(fencing_ready(&mut world).0, "True");
    world.inflict(SetBmc(0, Bmc::SaysOff));
    world.run_for(seconds(31 * 60));
    let (status, message) = fencing_ready(&mut world);
    assert!(status == "False" && message.contains("node-0: it said Off"), "{message}");
    world.inflict(Partition(0));
    for fault in [AddStandby, Crash, Restart] {
        world.inflict(fault);
        world.run_for(seconds(200));
        assert_eq!(world.status(0), Some((Held, NoProof)));
    }
    assert_eq!(world.writes(), ["annotate"]);
}

#[test]
fn one_address_for_two_nodes_is_used_for_neither() {
    let twin = json!({"node-0": "https://node-1-bmc/redfish/v1/Systems/1"});
    let mut world = cluster(fencing(json!([with(redfish(), "redfish.nodes", twin)])));
    let problems = world.policy_status("default").fencing_problems;
    assert_eq!(Vec::from_iter(problems.iter().map(|it| &*it.node)), ["node-0", "node-1"]);
    world.inflict(PowerCut(0));
    world.run_to(0, Held, NoProof);
}

#[test]
fn nodes_share_an_address_only_if_every_request_tells_them_apart() {
    let pdu = |read: &str, switch: &str| {
        let read = json!({"path": read, "pointer": "/on", "whenOn": "1", "whenOff": "0"});
        json!({"http": {"url": "https://pdu", "read": read, "switchOff": {"path": switch}}})
    };
    let chassis = |url: &str| with(redfish(), "redfish.url", json!(url));
    let proxmox =
        |name: &str| json!({"proxmox": {"urls": ["https://pve"], "secretName": "pve", "vmName": name}});
    for (method, is_ready) in [
        (pdu("/{node}", "/{node}/off"), "True"),
        (pdu("/{node}", "/off"), "False"),
        (pdu("/state", "/{node}/off"), "False"),
        (chassis("https://chassis"), "True"),
        (with(chassis("https://chassis"), "redfish.verifyIdentity", json!(false)), "False"),
        (chassis("https://chassis/redfish/v1/Systems/1"), "False"),
        (proxmox("k8s-{node}"), "True"),
        (proxmox("k8s"), "False"),
    ] {
        assert_eq!(fencing_ready(&mut cluster(fencing(json!([method])))).0, is_ready, "{method}");
    }
}

#[test]
fn two_methods_that_read_different_outlets_but_switch_the_same_one_are_used_for_neither() {
    let outlet = |node: &str, read: u8, switch: u8| {
        let read = json!({"path": format!("/{read}"), "pointer": "/on", "whenOn": "1", "whenOff": "0"});
        json!({"http": {"nodes": {node: "https://pdu"}, "read": read, "switchOff": {"path": format!("/{switch}/off")}}})
    };
    let mut world = World::new(
        3,
        fencing(json!([outlet("node-0", 0, 0), outlet("node-1", 1, 0), outlet("node-2", 2, 2)])),
    );
    let problems = world.policy_status("default").fencing_problems;
    assert_eq!(Vec::from_iter(problems.iter().map(|it| &*it.node)), ["node-0", "node-1"]);
}

#[test]
fn a_reboot_brings_the_next_check_forward_as_the_node_may_be_on_another_machine_now() {
    let mut world = cluster(fencing(json!([redfish()])));
    world.run_for(seconds(10));
    for fault in [PowerCut(0), PowerOn(0), SetBmc(0, Bmc::SaysOff)] {
        world.inflict(fault);
    }
    world.run_for(seconds(60));
    assert!(world.node(0).distrusted.is_some());
}

#[test]
fn a_device_that_could_not_switch_is_reported_is_not_asked_to_and_is_used_as_soon_as_it_can() {
    let mut world = cluster(with(fencing(json!([redfish()])), "fencing.fallbackAfter", json!("1s")));
    world.inflict(SetBmc(0, Bmc::CannotSwitch));
    world.run_for(seconds(31 * 60));
    let (status, message) = fencing_ready(&mut world);
    assert!(status == "False" && message.contains("node-0: the machine is locked"), "{message}");
    world.inflict(SetBmc(0, Bmc::Works));
    world.run_for(seconds(20));
    assert_eq!(fencing_ready(&mut world).0, "True");

    world.inflict(SetBmc(0, Bmc::CannotSwitch));
    world.inflict(Partition(0));
    world.run_to(0, Held, NoProof);
    world.run_for(seconds(100));
    assert!(world.record(0).message.contains("the machine is locked"));
    assert!(
        !world.is_tainted(0) && !world.writes().contains(&"power_off".to_owned()),
        "{:?}",
        world.writes()
    );
    world.inflict(SetBmc(0, Bmc::Works));
    assert!(world.run_until(|world| world.is_tainted(0)) < seconds(15));
    assert!(world.writes().contains(&"power_off".to_owned()));
}

#[test]
fn the_shutdown_taint_is_warned_of_on_the_providers_where_it_can_be_false() {
    for (provider_id, cause) in [
        ("harvester://default/vm-1", "Harvester"),
        ("vsphere://4237e0a5", "suspended VM"),
        ("kubevirt://vm-1", "KubeVirt"),
        ("proxmox://home/100", "hibernated"),
        ("aws:///eu-west-1a/i-0", ""),
    ] {
        let mut world = cluster(fencing(json!([{"cloudShutdownTaint": {}}])));
        world.edit_node(0, |node| node.provider_id = provider_id.into());
        world.run_for(seconds(5));
        let (status, message) = fencing_ready(&mut world);
        assert!(
            (status == "True") == cause.is_empty() && message.contains(cause),
            "{provider_id}: {message}"
        );
    }
}

#[test]
fn a_method_is_only_for_the_nodes_that_it_selects() {
    let selector = json!({"matchLabels": {keys::HOSTNAME: "node-1"}});
    let mut world = cluster(fencing(json!([with(redfish(), "nodeSelector", selector)])));
    assert!(fencing_ready(&mut world).1.contains("3 of 4"));
    (0..2).for_each(|node| world.inflict(PowerCut(node)));
    world.run_to(0, Held, NoProof);
    assert!(world.is_tainted(1));
}

#[test]
fn of_two_policies_with_one_priority_the_one_with_fencing_governs() {
    let mut world = cluster(json!({}));
    world.add_policy("zeta", fencing(json!([])));
    world.inflict(PowerCut(0));
    world.run_to(0, Held, NoProof);
}

#[test]
fn a_fleet_is_checked_at_a_bounded_rate() {
    let mut world = World::new(60, fencing(json!([redfish()])));
    assert!(world.actions.len() <= 20);
    assert_eq!(fencing_ready(&mut world).0, "Unknown");
    world.run_for(seconds(20));
    assert_eq!((fencing_ready(&mut world).0.as_str(), world.actions.len()), ("True", 60));
}

#[test]
fn nodes_that_are_held_do_not_take_turns_at_the_pod_watches() {
    let spec = with(json!({"pods": {"requireProof": {}}}), "limits.maxUnhealthy", json!("100%"));
    let mut world = World::new(103, spec);
    (0..103).for_each(|node| world.add_pod(&format!("vm-{node}"), node, |pod| pod.claims.clear()));
    (0..103).for_each(|node| world.inflict(PowerCut(node)));
    world.run_for(seconds(45));
    let watched = world.watches().pods_on;
    assert_eq!(watched.len(), 100);
    let deadline = world.now + seconds(120);
    world.run_until(|world| world.watches().pods_on != watched || world.now >= deadline);
    assert_eq!(world.watches().pods_on, watched);
    assert!((0..103).all(|node| world.status(node) == Some((Held, ProofRequired))));
}

#[test]
fn hundreds_of_devices_that_hang_do_not_delay_the_one_that_answers() {
    let spec = with(fencing(json!([http()])), "gracePeriod", json!("1h"));
    let mut world = World::new(401, spec);
    (0..400).for_each(|node| world.inflict(SetPdu(node, Bmc::Hangs)));
    world.run_for(seconds(60));
    let began = world.now;
    (0..401).for_each(|node| world.inflict(Partition(node)));
    world.run_for(seconds(60));

    let asked = world
        .actions
        .iter()
        .filter(|(at, it)| *at > began && &*it.node.name == "node-400")
        .map(|(at, _)| *at);
    let asked = Vec::from_iter([began].into_iter().chain(asked).chain([world.now]));
    assert!(asked.windows(2).all(|pair| pair[1].since(pair[0]) <= seconds(7)), "{asked:?}");
    assert!(world.policy_status("default").fencing_problems[0].message.contains("no answer in 30s"));
}
