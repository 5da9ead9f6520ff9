//! A cluster whose nodes, pods and Services have only IPv6 addresses.

use std::net::{Ipv6Addr, SocketAddr};

use anyhow::Result;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use lab::chart::NAMESPACE;
use lab::operator::metrics_at;
use lab::real::{Enclosure, RealLab};
use lab::wait::poll;
use serde_json::json;

use crate::{WITH_AGENTS, arm, database_on, until_handed_over};

#[test]
fn the_operator_and_its_watchdogs_recover_a_node_of_an_ipv6_only_cluster() -> Result<()> {
    Enclosure::default().run(async || {
        let lab = RealLab::on_ipv6().await?;
        // Helm waits until the pods pass their probes.
        lab.install_with(&[WITH_AGENTS[0], WITH_AGENTS[1], "--set=metrics.service.enabled=true"]).await?;
        for address in until_both_replicas_are_endpoints(&lab).await? {
            let metrics = metrics_at(SocketAddr::from((address, 8080))).await?;
            assert!(metrics.contains("node_recovery_leader"), "{metrics}");
        }

        // The grace period is the default, so only the witnesses' proof can move the pods in time.
        arm(&lab, json!({})).await?;
        let node = lab.other_worker().await?;
        let db = database_on(&lab, &node).await?;
        lab.machine(&node)?.power_off();
        until_handed_over(&lab, &node, &db).await?;
        assert_eq!(lab.until_phase(&node, "OutOfService").await?.status["evidence"], "Watchdog");
        lab.finish()
    })
}

async fn until_both_replicas_are_endpoints(lab: &RealLab) -> Result<Vec<Ipv6Addr>> {
    let slices = Api::<EndpointSlice>::namespaced(lab.cluster.client(), NAMESPACE);
    poll("the metrics Service has both replicas", async || {
        let endpoints = slices.list(&Default::default()).await?.into_iter().flat_map(|it| it.endpoints);
        let addresses = endpoints.flat_map(|it| it.addresses).map(|it| it.parse());
        Ok(Some(addresses.collect::<Result<Vec<_>, _>>()?).filter(|it| it.len() == 2))
    })
    .await
}
