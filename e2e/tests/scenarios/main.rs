//! The operator against a real control plane. Each test is one cluster.
//!
//! Starting a cluster and waiting out an outage is most of the cost, so cases that do not disturb
//! one another share a test. Each case is a function with its own node or pod. `cases!` runs them
//! side by side, and `LAB_CASE` selects some by name.

mod awkward_pods;
mod bad_policies;
mod cluster_dns;
mod commands;
mod crash_points;
mod dead_connections;
mod evictions;
mod failed_writes;
mod fencing;
mod forgery;
mod gate;
mod gitops;
mod init;
mod installation;
mod kept_pods;
mod leadership;
mod monitoring;
mod moving;
mod obstacles;
mod other_writers;
mod outage_story;
mod outcomes;
mod policy_settings;
mod power_cut;
mod preflight;
mod rack_loss;
mod restraint;
mod returning_nodes;
mod storms;
mod the_lab_itself;
mod uninstall_hook;
mod volumes;
mod watchdog;
mod without_proof;
mod workloads;

use std::time::Duration;

use lab::workload::merge;
use serde_json::{Value, json};

const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// Long enough for the operator to have acted, if it were going to.
const A_WHILE: Duration = Duration::from_secs(5);
const OUR_TAINT: &str = "nodeshutdown:NoSchedule";

/// A policy with short waits, and these settings on top.
fn quick_policy(settings: Value) -> Value {
    let mut spec = json!({"gracePeriod": format!("{GRACE_PERIOD:?}"), "release": {"stableFor": "2s"}});
    merge(&mut spec, settings);
    spec
}

fn quick_policy_for(node: &str, settings: Value) -> Value {
    let mut spec = quick_policy(settings);
    spec["nodeSelector"] = json!({"matchLabels": {"kubernetes.io/hostname": node}});
    spec
}

#[track_caller]
fn assert_mentions(message: &Value, part: &str) {
    assert!(lab::reports::text(message).contains(part), "{message} does not mention {part}");
}
