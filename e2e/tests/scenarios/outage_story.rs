//! What a person is told: by `status`, `explain` and `report`, by an alert, and in a chat.

use anyhow::Result;
use lab::agents::LOOPBACK;
use lab::chat::Chat;
use lab::objects::PodExt;
use lab::reports::text;
use lab::stand_ins::LONGHORN;
use lab::wait::{poll, throughout, until};
use lab::{Agents, Lab, Setup, Workload, cases};
use serde_json::json;

use crate::monitoring::{NODE_OVERLOOKED, until_alert};
use crate::{A_WHILE, quick_policy, quick_policy_for};

/// With this, a worker's name has 45 characters.
const DOMAIN: &str = "-117-20.eu-central-1.compute.internal";

#[tokio::test]
async fn status_leads_with_a_dead_kubelet_and_then_with_a_rack_and_long_names_fit() -> Result<()> {
    let lab = Lab::start_in_domain(Setup { spares: 4, ..Setup::workers(3) }, DOMAIN).await?;
    let [broken, first, second] = [1, 2, 3].map(|number| format!("worker-{number}{DOMAIN}"));
    for (index, machine) in lab.machines().iter().enumerate() {
        let rack =
            if [&*first, &*second].contains(&machine.name()) { "b".to_owned() } else { format!("a{index}") };
        let labels = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": format!("rack-{rack}")}}});
        lab.cluster.patch_node(machine.name(), labels).await?;
    }
    let _agents = Agents::start(&lab, LOOPBACK).await?;
    let _operator = lab.start_operator_with_agents().await?;
    let mut policy = json!({"fencing": {"methods": [{"watchdog": {"isolationTimeout": "10s"}}]}, "release": {"stableFor": "2s"}});
    lab.apply_policy("default", policy.clone()).await?;
    let [db, orders, ledger] = ["db", "orders", "ledger"].map(|name| Workload::stateful_set(name, 1));
    for (node, workload) in [(&broken, &db), (&first, &orders), (&second, &ledger)] {
        lab.deploy(node, &[workload]).await?;
    }
    lab.until_all_are_armed().await?;

    // Only the kubelet falls silent. The agent keeps its own connections.
    lab.machine(&broken)?.disconnect();
    let status = until_status_says(&lab, "its agent shows that the machine is running").await?;
    assert!(status.contains(&format!("node-recovery fence {broken}")) && !status.contains("confirm"));
    assert!(status.starts_with(&format!("OUTAGE  Node {broken}")));
    policy["fencing"]["hungAfter"] = json!("10s");
    lab.apply_policy("default", policy).await?;
    until("the node is reset or tainted", || {
        !lab.reset_nodes().is_empty() || !lab.view.out_of_service(&broken).is_empty()
    })
    .await?;
    assert_eq!(lab.reset_nodes(), [&broken]);
    lab.until_moved(&[&db]).await?;
    let record = lab.until_phase(&broken, "OutOfService").await?;
    assert_eq!(record.phases(), ["Fencing", "Clearing", "OutOfService"]);
    lab.machine(&broken)?.power_on();
    lab.machine(&broken)?.reconnect();
    lab.until_released(&broken).await?;
    lab.until_all_are_armed().await?;

    lab.machine(&first)?.power_off();
    lab.machine(&second)?.power_off();
    let status =
        until_status_says(&lab, "Down default/ledger-0, default/orders-0 Next The recovery begins").await?;
    assert!(status.starts_with("OUTAGE  2 nodes in zone rack-b:"));
    lab.until_moved(&[&orders, &ledger]).await?;
    for node in [&first, &second] {
        lab.until_served(node).await?;
    }
    for line in ["status", "status --all", &format!("explain {first}"), "explain sts/orders"] {
        lab.run(line).await?.shows(0, &[&first]);
    }
    let report = lab.run("report").await?.stdout;
    assert!(
        report.matches("```mermaid").count() == 1
            && [":done, ", ":crit, ", ":active, "].map(|it| report.matches(it).count()) == [3; 3],
        "{report}"
    );
    lab.finish()
}

/// Each screen on the way must fit too.
async fn until_status_says(lab: &Lab, words: &str) -> Result<String> {
    poll(&format!("status says: {words}"), async || {
        let status = lab.run("status").await?;
        let unwrapped = Vec::from_iter(status.shows(0, &[]).stdout.split_whitespace()).join(" ");
        if !unwrapped.contains(words) {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            return Ok(None);
        }
        Ok(Some(status.stdout))
    })
    .await
}

#[tokio::test]
async fn each_outage_is_told_with_its_cause_and_maintenance_is_not() -> Result<()> {
    let mut lab = Lab::start(Setup::workers(7)).await?;
    let (operator, chat) = (lab.start_operator().await?, Chat::start().await?);
    cases![
        the_pods_of_a_graceful_shutdown_are_followed(&lab, "worker-1"),
        a_pod_that_is_made_in_order_names_the_one_before_it(&lab, "worker-2", "worker-3"),
        maintenance_is_quiet(&lab, &chat, "worker-4"),
        each_service_takes_its_format(&lab, &chat, "worker-5"),
        a_warning_is_acknowledged(&lab, "worker-6"),
    ]
    .run()
    .await?;
    assert_eq!(lab.completions("drill spare-2").await?, "spare-2");

    let overlooked = "worker-7";
    lab.apply_policy("default", quick_policy(json!({"priority": -1}))).await?;
    lab.control_plane.stop_controllers();
    lab.machine(overlooked)?.power_off();
    assert_eq!(until_alert(&lab, &operator, NODE_OVERLOOKED).await?["metric"]["node"], overlooked);
    until_status_says(&lab, "worker-7: Held (ControllerStalled)").await?;
    lab.run("status").await?.shows(0, &["kube-controller-manager is probably stuck"]);
    assert!(lab.view.is_ready(overlooked));
    lab.close();
    Ok(())
}

async fn the_pods_of_a_graceful_shutdown_are_followed(lab: &Lab, node: &str) -> Result<()> {
    let db = Workload::stateful_set("halted", 1).with_driver(LONGHORN);
    lab.deploy(node, &[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({}))).await?;
    lab.machine(node)?.begin_shutdown();
    until("the pod is replaced", || lab.view.pod("halted-0").is_some_and(|pod| pod.node() != Some(node)))
        .await?;
    lab.machine(node)?.power_off();
    lab.until_reason(node, "Held", "ProofRequired").await?;
    lab.until_record(node, "has the pod as down", |it| it.pod("halted-0")["availability"] == "Down").await?;
    lab.run("status --all -n default").await?.shows(0, &["default/halted-0"]);
    lab.run("explain sts/halted -n default").await?.shows(0, &["in a node's outage: 1", node]);

    lab.run(&format!("confirm {node} --yes")).await?.shows(0, &["Confirmed."]);
    lab.until_moved(&[&db]).await?;
    assert_eq!(lab.until_served(node).await?.pod("halted-0")["availability"], "Serving");
    Ok(())
}

async fn a_pod_that_is_made_in_order_names_the_one_before_it(
    lab: &Lab,
    first: &str,
    second: &str,
) -> Result<()> {
    let label = json!({"metadata": {"labels": {"lab.test/ordered": "true"}}});
    let term = json!({"labelSelector": {"matchLabels": {"app": "ordered"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let db = Workload::stateful_set("ordered", 2)
        .spec(json!({"podManagementPolicy": "OrderedReady"}))
        .pod_spec(json!({"nodeSelector": label["metadata"]["labels"], "affinity": apart}));
    lab.apply_in_order(&db.manifests()).await?;
    for (node, pod) in [(first, "ordered-0"), (second, "ordered-1")] {
        lab.cluster.patch_node(node, label.clone()).await?;
        until(&format!("{pod} is Ready"), || lab.view.pod(pod).is_some_and(|it| it.is_ready())).await?;
    }
    lab.apply_policy(second, quick_policy_for(second, json!({}))).await?;

    // No policy governs the first node, so its pod stays there and is not Ready.
    lab.machine(first)?.power_off();
    lab.machine(second)?.power_off();
    let names_it = |it: &lab::Report| it.pod("ordered-1").to_string().contains("ordered-0 to be Ready");
    lab.until_record(second, "names the first pod", names_it).await?;
    lab.run("explain ordered-1 -n default").await?.shows(0, &["makes its pods in order", "ordered-0"]);
    lab.machine(first)?.power_on();
    Ok(())
}

async fn maintenance_is_quiet(lab: &Lab, chat: &Chat, node: &str) -> Result<()> {
    let db = Workload::stateful_set("drained", 1);
    lab.deploy(node, &[&db]).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({"notify": [chat.webhook(lab, node).await?]})))
        .await?;
    lab.control_plane.kubectl(&["drain", node, "--timeout=2m"]).await?;
    lab.until_moved(&[&db]).await?;

    lab.machine(node)?.power_off();
    lab.until_phase(node, "OutOfService").await?;
    let status = lab.run("status --all").await?;
    status.shows(0, &[&format!("In maintenance: {node}")]);
    // The other line is that of its policy.
    assert_eq!(status.stdout.matches(node).count(), 2);
    lab.machine(node)?.power_on();
    lab.until_released(node).await?;
    throughout(A_WHILE, "nobody is told", || chat.messages(node).is_empty()).await
}

async fn each_service_takes_its_format(lab: &Lab, chat: &Chat, node: &str) -> Result<()> {
    let mut sinks = Vec::new();
    for format in ["Slack", "Discord", "Teams", "ntfy"] {
        let mut sink = chat.webhook(lab, &format.to_lowercase()).await?;
        sink["format"] = json!(format);
        sinks.push(sink);
    }
    lab.deploy(node, &[&Workload::stateful_set("told", 1)]).await?;
    lab.apply_policy(node, quick_policy_for(node, json!({"notify": sinks}))).await?;
    lab.machine(node)?.power_off();
    for sink in &sinks {
        let name = text(&sink["secretName"]);
        let is_prose = |text: &str| text.contains(node) && !text.starts_with('{');
        until(&format!("{name} is told"), || {
            chat.messages(name).iter().any(|it| is_prose(text(&it["text"])))
        })
        .await?;
    }
    assert!(lab.view.policy(node).is("NotifyReady"));
    Ok(())
}

async fn a_warning_is_acknowledged(lab: &Lab, node: &str) -> Result<()> {
    lab.deploy(
        node,
        &[&Workload::stateful_set("cut-off", 1).pod_spec(json!({"terminationGracePeriodSeconds": 1}))],
    )
    .await?;
    lab.apply_policy(node, quick_policy_for(node, json!({}))).await?;
    lab.machine(node)?.disconnect();
    lab.until_served(node).await?;
    lab.machine(node)?.reconnect();
    lab.until_released(node).await?;

    let advice = format!("node-recovery ack {node}");
    lab.run("status --all").await?.shows(0, &["NotRebooted.", &advice]);
    lab.run(&format!("ack {node}")).await?.shows(0, &["acknowledged NotRebooted"]);
    assert!(!lab.run("status --all").await?.stdout.contains(&advice));
    assert!(lab.until_phase(node, "Released").await?.warns("NotRebooted"));
    Ok(())
}
