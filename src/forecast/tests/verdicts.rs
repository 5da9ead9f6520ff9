//! Whether the operator would act, on what evidence, and how soon the pods would serve.

use super::*;
use crate::api::{Arming, FencingProblem, Witness};
use crate::model::{Readiness, Watchdog};

type Summary = Result<(Evidence, u64), Reason>;

fn summary(outlook: Outlook) -> Summary {
    outlook.evidence.zip(outlook.recovery_time.map(|it| it.0.as_secs())).ok_or_else(|| outlook.held.unwrap())
}

/// Gives each node an agent, with all the others as its witnesses.
fn run_agents(inventory: &mut Inventory, reason: Arming) {
    let nodes = Vec::from_iter(inventory.nodes.iter().map(|it| it.node.name.clone()));
    let watchdogs = nodes.iter().map(|node| {
        let mut watchdog = Watchdog { node: node.clone(), ..Watchdog::default() };
        let witness = |name: &Name| Witness { node: (**name).into(), address: ([192, 0, 2, 1], 1).into() };
        watchdog.spec.witnesses = nodes.iter().filter(|it| *it != node).map(witness).collect();
        watchdog.status.witnesses.clone_from(&watchdog.spec.witnesses);
        (watchdog.status.armed, watchdog.status.reason) = (reason == Arming::Armed, reason);
        watchdog.status.boot_id = Some("boot".into());
        (node.clone(), watchdog)
    });
    inventory.survey.watchdogs = Some(watchdogs.collect());
}

#[test]
fn the_verdict_and_the_time_follow_the_policy_with_the_device_and_without() {
    use Evidence::*;
    let (job, watchdog) = (json!({"job": {"podTemplate": "fence"}}), json!({"watchdog": {}}));
    let methods = |methods: Value| json!({"fencing": {"methods": methods}});
    let falling_back = json!({"fencing": {"methods": [http()], "fallbackAfter": "1m"}});
    let cases: [(Value, &str, Summary, Option<Summary>); 13] = [
        (json!({}), "a", Ok((Assumed, 172)), None),
        (json!({}), "a b c", Err(Reason::Storm), None),
        (json!({"nodeSelector": {"matchLabels": {"no": "node"}}}), "a", Err(Reason::NoPolicy), None),
        (json!({"pods": {"requireProof": {}}}), "a", Err(Reason::ProofRequired), None),
        (json!({"fencing": {}}), "a", Err(Reason::NoProof), None),
        (json!({"fencing": {"fallbackAfter": "1m"}}), "a", Ok((Assumed, 232)), None),
        (methods(json!([http()])), "a", Ok((Http, 17)), Some(Err(Reason::NoProof))),
        (methods(json!([http()])), "a b c", Ok((Http, 17)), Some(Err(Reason::Storm))),
        (falling_back, "a", Ok((Http, 17)), Some(Ok((Assumed, 232)))),
        (methods(json!([job])), "a", Ok((Job, 172)), Some(Err(Reason::NoProof))),
        (methods(json!([watchdog])), "a", Ok((Watchdog, 44)), None),
        (methods(json!([watchdog, http()])), "a", Ok((Http, 17)), Some(Ok((Watchdog, 44)))),
        // Only one of its three witnesses is left.
        (methods(json!([watchdog])), "a b c", Err(Reason::Storm), None),
    ];
    for (spec, dead, with_device, without_device) in cases {
        let mut inventory = cluster(spec.clone());
        run_agents(&mut inventory, Arming::Armed);
        add_pod(&mut inventory, "db-0", "a", json!({}));
        let forecast = forecast(&inventory, dead);
        let node = &forecast.nodes[0];
        assert_eq!(
            (summary(node.outlook), node.without_device.map(summary)),
            (with_device, without_device),
            "{spec}"
        );
        assert_eq!(forecast.stateful_pods_down(), usize::from(with_device.is_err()), "{spec}");
        let warns = remarks(&inventory, dead).contains(&RemarkKind::HeldWithoutDevice);
        assert_eq!(warns, without_device.is_some_and(|it| it.is_err()), "{spec}");
    }
}

#[test]
fn under_observe_the_pods_stay_down_and_have_the_fates_of_enforce() {
    let mut inventory = cluster(json!({"mode": "Observe"}));
    add_pod(&mut inventory, "db-0", "a", json!({}));
    let node = forecast(&inventory, "a").nodes.remove(0);
    assert_eq!(
        (node.outlook.held, summary(node.outlook)),
        (Some(Reason::ObserveMode), Ok((Evidence::Assumed, 172)))
    );
    assert_eq!((node.pods[0].fate, node.pods[0].stays_down), (Fate::Moved, true));
}

#[test]
fn a_method_that_the_operator_found_failing_gives_no_proof() {
    let mut inventory = cluster(json!({"fencing": {"methods": [http()]}}));
    let problem =
        FencingProblem { node: "a".into(), method: Some(Evidence::Http), message: "refused".into() };
    inventory.policies[0].status.fencing_problems.push(problem);
    assert_eq!(remarks(&inventory, "a"), [RemarkKind::FencingFails]);
    let node = forecast(&inventory, "a").nodes.remove(0);
    assert_eq!(
        (node.outlook.held, node.fencing),
        (Some(Reason::NoProof), Fencing::Failing("refused".into()))
    );
}

#[test]
fn only_a_cloud_that_marks_a_stopped_instance_gives_proof() {
    let mut inventory = cluster(json!({"fencing": {"methods": [{"cloudShutdownTaint": {}}]}}));
    for (provider_id, proves) in
        [("aws:///eu-west-1a/i-1", true), ("gce://p/z/a", false), ("k3s://a", false), ("", false)]
    {
        inventory.nodes[0].node.provider_id = provider_id.into();
        assert_eq!(forecast(&inventory, "a").nodes[0].outlook.evidence.is_some(), proves, "{provider_id}");
    }
}

#[test]
fn a_watchdog_proves_only_if_it_is_armed_or_will_be() {
    let mut inventory = cluster(json!({"fencing": {"methods": [{"watchdog": {}}]}}));
    let proves = |inventory: &Inventory| forecast(inventory, "a").nodes[0].outlook.evidence.is_some();
    inventory.survey.watchdogs = Some(BTreeMap::new());
    assert!(!proves(&inventory), "there is no agent");
    for (reason, does) in [(Arming::NoDevice, false), (Arming::Observe, true), (Arming::Armed, true)] {
        run_agents(&mut inventory, reason);
        assert_eq!(proves(&inventory), does, "{reason:?}");
    }
    inventory.nodes[0].node.cordoned = true;
    let fencing = forecast(&inventory, "a").nodes.remove(0).fencing;
    assert!(matches!(&fencing, Fencing::Failing(why) if why.contains("cordoned")), "{fencing:?}");
    (inventory.nodes[0].node.cordoned, inventory.nodes[0].node.boot_id) = (false, "later".into());
    assert!(!proves(&inventory), "it was armed for an earlier boot");
}

#[test]
fn a_watchdogs_own_driver_and_silent_witnesses_count() {
    let mut inventory = cluster(json!({"fencing": {"methods": [{"watchdog": {}}]}}));
    run_agents(&mut inventory, Arming::Armed);
    let outlook = |inventory: &Inventory| forecast(inventory, "a").nodes.remove(0).outlook;
    let usual = outlook(&inventory).recovery_time.unwrap();
    inventory.survey.watchdogs.as_mut().unwrap().get_mut("a").unwrap().status.driver =
        Some("iTCO_wdt".into());
    assert!(outlook(&inventory).recovery_time.unwrap().0 >= usual.0 + std::time::Duration::from_secs(15));
    let watchdog = inventory.survey.watchdogs.as_mut().unwrap().get_mut("a").unwrap();
    watchdog.status.silent_witnesses = vec!["b".into(), "c".into()];
    assert_eq!(outlook(&inventory).evidence, None);
}

#[test]
fn survivors_that_lose_their_witnesses_and_the_api_server_are_named() {
    let mut inventory = cluster(json!({"fencing": {"methods": [{"watchdog": {}}]}}));
    run_agents(&mut inventory, Arming::Armed);
    add_label(&mut inventory, 0, keys::API_SERVER_ROLES[0], "");
    assert_eq!(remarks(&inventory, "a"), [RemarkKind::ControlPlaneLost]);
    assert_eq!(remarks(&inventory, "b c"), []);
    let warning = forecast(&inventory, "a b").warnings.remove(1);
    assert_eq!(
        (warning.reason, Vec::from_iter(warning.subjects)),
        (RemarkKind::WatchdogsReset, vec!["c".into(), "d".into()])
    );
}

#[test]
fn the_time_follows_the_limit_of_the_drivers_own_attacher() {
    let mut inventory = cluster(json!({}));
    (0..100).for_each(|index| _ = add_pod(&mut inventory, &format!("db-{index}"), "a", json!({})));
    let pace = |inventory: &Inventory| {
        let forecast = forecast(inventory, "a");
        let advice =
            forecast.slow_attacher.map(|it| (it.pod.map(|it| it.to_string()), it.raising_saves.0.as_secs()));
        (summary(forecast.nodes[0].outlook).unwrap().1 - 170, advice)
    };
    let attacher = |driver: &str, qps: &str| {
        let args = [format!("--kube-api-qps={qps}"), format!("--csi-address=/plugins/{driver}/csi.sock")];
        json!({"containers": [{"name": "csi-attacher", "args": args}]})
    };
    // The benchmark measures 79 s at the stock limit, and 16 s with it raised.
    assert_eq!(pace(&inventory), (79, Some((None, 63))));
    add_pod(&mut inventory, "other-0", "b", attacher("other.example.com", "10"));
    assert_eq!(pace(&inventory), (40, Some((Some("shop/other-0".into()), 24))));
    inventory.volumes.push(volume("other", json!({"csi": {"driver": "other.example.com"}})));
    assert_eq!(pace(&inventory), (79, Some((None, 63))), "that attacher is another driver's");
    add_pod(&mut inventory, "own-0", "b", attacher(DRIVER, "200"));
    assert_eq!(pace(&inventory), (16, None));
}

#[test]
fn the_planner_decides_on_a_sample_of_the_nodes_as_it_does_on_all() {
    let (mut verdicts, mut left_out) = (BTreeSet::new(), 0);
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let inventory = random_cluster(&mut random);
        let dead = (0..random.usize(1..8)).map(|_| Name::from(format!("n{}", random.usize(..30)))).collect();
        let census = Census::of(&inventory);
        left_out += census.hosts.len() - sample::around(&census, &dead).len();
        for devices in [Devices::Answer, Devices::Dead] {
            let sampled = Rehearsal::of(&census, &dead, devices);
            let whole = Rehearsal::among(&Vec::from_iter(&census.hosts), &census, &dead, devices);
            for (node, pod) in dead.iter().map(|node| (node, census.pods_on(node)[0])) {
                let decide = |it: &Rehearsal| format!("{:?} {:?}", it.verdict(node), it.treatment(pod));
                assert_eq!(decide(&sampled), decide(&whole), "seed {seed}, {node}");
                verdicts.insert(decide(&whole));
            }
        }
    }
    assert!(left_out > 400, "the samples left out only {left_out} nodes");
    for part in ["Storm", "NoProof", "ControlPlaneAtRisk", "Redfish", "Assumed", "PinnedByAffinity"] {
        assert!(verdicts.iter().any(|it| it.contains(part)), "no cluster came to {part}");
    }
}

/// Thirty nodes in two pools, some of them down, excluded, or with another's address, UUID or hostname.
fn random_cluster(random: &mut fastrand::Rng) -> Inventory {
    let mut inventory = Inventory::default();
    let mut addresses = json!({});
    for index in 0..30 {
        let mut own_or_another = || if random.u8(..8) == 0 { random.usize(..30) } else { index };
        let (name, alias, uuid) = (format!("n{index}"), own_or_another(), own_or_another());
        addresses[&name] = json!(format!("https://bmc-{}", own_or_another()));
        add_node(&mut inventory, &name, if random.u8(..4) == 0 { "x" } else { "y" });
        add_label(&mut inventory, index, "alias", &format!("n{alias}"));
        if random.u8(..10) == 0 {
            add_label(&mut inventory, index, keys::API_SERVER_ROLES[0], "");
        }
        let node = &mut inventory.nodes[index].node;
        (node.uid, node.excluded) = (random.u64(..).to_string().into(), random.u8(..10) == 0);
        node.system_uuid = format!("4c4c4544-0042-3510-8052-b4c04f3846{uuid:02x}").into();
        node.ready = if random.u8(..15) == 0 { Readiness::Unknown } else { Readiness::True };
        add_pod(&mut inventory, &format!("db-{index}"), &name, json!({"nodeSelector": {"alias": name}}));
    }
    for selector in [json!({}), json!({"zone": "x"})] {
        let limit =
            [json!("0%"), json!("20%"), json!("50%"), json!("100%"), json!(2)][random.usize(..5)].clone();
        let mut spec = json!({"nodeSelector": {"matchLabels": selector}, "limits": {"maxUnhealthy": limit}});
        spec["priority"] = json!(random.i32(0..2));
        match random.u8(..3) {
            0 => {
                spec["fencing"] = json!({"methods": [{"redfish": {"nodes": addresses, "secretName": "bmc"}}]})
            }
            1 => spec["fencing"] = json!({"methods": [{"job": {"podTemplate": "fence"}}]}),
            _ => {}
        }
        let name = inventory.policies.len().to_string();
        inventory.policies.push(Policy::read(name.as_str().into(), name.as_str().into(), &spec));
    }
    inventory
}

#[test]
fn the_soonest_proof_counts_wherever_it_is_in_the_list() {
    let (gate, watchdog, taint) =
        (json!({"gate": {}}), json!({"watchdog": {}}), json!({"cloudShutdownTaint": {}}));
    for (methods, soonest) in [
        ([&gate, &taint], Evidence::Gate),
        ([&taint, &watchdog], Evidence::Watchdog),
        ([&http(), &gate], Evidence::Gate),
        ([&watchdog, &http()], Evidence::Http),
    ] {
        let mut inventory = cluster(json!({"fencing": {"methods": methods}}));
        inventory.nodes[0].node.provider_id = "aws:///zone/instance".into();
        run_agents(&mut inventory, Arming::Armed);
        assert_eq!(forecast(&inventory, "a").nodes[0].outlook.evidence, Some(soonest), "{methods:?}");
    }
}

#[test]
fn storage_that_has_a_wait_of_its_own_is_not_promised_sooner() {
    for (driver, seconds) in [(DRIVER, 12), ("rook-ceph.rbd.csi.ceph.com", 32), ("driver.longhorn.io", 52)] {
        let mut inventory = cluster(json!({"fencing": {"methods": [{"gate": {}}]}}));
        run_agents(&mut inventory, Arming::Armed);
        add_pod(&mut inventory, "db-0", "a", json!({}));
        inventory.volumes = vec![volume("db-0", json!({"csi": {"driver": driver, "volumeHandle": "db-0"}}))];
        assert_eq!(
            summary(forecast(&inventory, "a").nodes[0].outlook),
            Ok((Evidence::Gate, seconds)),
            "{driver}"
        );
    }
}
