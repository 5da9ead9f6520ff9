//! Histories of ordinary work on a site, and then one failure. The API server may be away during either.
//!
//! The work must reset no node. The failure must reset no healthy node, and leave no dead one without proof,
//! unless `FencingReady` had said that it would.

use std::time::Duration;

use fastrand::Rng;

use super::faults::Fault::*;
use super::faults::after;
use super::network::Link::{Cut, Good};
use super::network::{API, OPERATOR};
use super::node::{Pod, Refused};
use super::operator::RACK;
use super::{Site, millis};
use crate::api::keys;
use crate::self_fencing::mechanism::watchdog::{DEVICE_TIMEOUT, time_to_reset};
use crate::self_fencing::weakness::{LostPart, Weakness};
use crate::simulation::draw::one_in;
use crate::simulation::host::SHUTDOWN_TIMEOUT;
use crate::simulation::seconds;

pub fn run(site: &mut Site, timeout: Duration, random: &mut Rng) {
    site.nodes.iter_mut().for_each(|node| node.must_survive = true);
    let (node, has_gate) = (random.usize(site.all()), site.operator.wishes[0].has_gate);
    site.run_for(seconds(if has_gate { 10 } else { 6 }));
    match random.u8(..if has_gate { 10 } else { 8 }) {
        8 | 9 => return whole_network_away(site, timeout, random),
        0 => return uninstall(site, timeout, random),
        1 => return refusal(site, timeout, random),
        2 => restarts_without_api_server(site, timeout, random),
        3 => rollout(site, timeout, random),
        4 => {
            site.inflict(All(site.all().map(|other| Link(other, node, Cut)).collect()));
            site.run_for(seconds(40));
        }
        _ => {}
    }
    one_failure(site, timeout, random);
}

/// Begins within `soon`, and returns when it will have ended.
fn api_server_goes_away(site: &mut Site, soon: u64, timeout: Duration, random: &mut Rng) -> Duration {
    let (from, length) = (millis(soon, random), timeout + millis(8000, random));
    let returns = ApiReturnsTo(site.all().chain([OPERATOR]).collect());
    site.inflict(All(vec![after(from, Partition(vec![API])), after(from + length, returns)]));
    from + length
}

fn uninstall(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let deletes = Vec::from_iter(site.all().map(|node| after(millis(6000, random), DeletePod(node))));
    site.inflict(All(vec![
        after(millis(3000, random), Uninstall { keeps_crd: random.bool() }),
        All(deletes),
    ]));
    let over = api_server_goes_away(site, 9000, timeout, random);
    site.run_for(over + seconds(20));
    if let Some(node) = site
        .nodes
        .iter()
        .position(|it| it.is_ticking() || it.host.gate.is_some() || it.host.agent.is_some() || it.is_armed())
    {
        site.fail(node, "an uninstall leaves a node armed, or its agent running");
    }
}

/// Every gate may close, and must open again with nothing moved. After a long outage the parties come back one
/// by one, as the ports of a switch do.
fn whole_network_away(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let armed = Vec::from_iter(site.all().filter(|node| site.nodes[*node].is_armed()));
    site.nodes.iter_mut().for_each(|node| (node.must_survive, node.must_not_reboot) = (false, true));
    let parties = Vec::from_iter(site.all().chain([API, OPERATOR]));
    let length = millis(if random.bool() { 70_000 } else { 2 * timeout.as_millis() as u64 }, random);
    let spread = if length > seconds(15) { 7000 } else { 1 };
    let back = Vec::from_iter(parties.iter().map(|_| length + millis(spread, random)));
    for (a, b) in (0..parties.len()).flat_map(|a| (0..parties.len()).map(move |b| (a, b))) {
        let (from, to) = (parties[a], parties[b]);
        site.inflict(All(vec![Link(from, to, Cut), after(back[a].max(back[b]), Link(from, to, Good))]));
    }
    site.run_for(length + seconds(25));
    for node in armed {
        if site.operator.proven_at[node].is_some() {
            site.fail(node, "a network that was wholly away moves a node");
        } else if site.nodes[node].host.is_closed(site.now) || !site.nodes[node].is_armed() {
            site.fail(node, "a node is not open and armed after the network is back");
        }
    }
}

/// Every write is refused, and some pods are replaced. One node is then cut off, and may be reset.
fn refusal(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let victim = random.usize(site.all());
    let refused = if random.bool() { Refused::Writes } else { Refused::Everything };
    site.inflict(All(site.all().map(|node| Refuse(node, refused)).collect()));
    site.inflict(All(site.all().filter(|it| *it == victim || one_in(3, random)).map(ReplacePod).collect()));
    site.run_for(seconds(4) + millis(8000, random));
    let loss = LostPart::Node(site.nodes[victim].host.witness.node.clone());
    expect_survivors(site, &[victim], &loss);
    site.inflict(Partition(vec![victim]));
    site.run_for(longest_wait(timeout));
}

fn restarts_without_api_server(site: &mut Site, timeout: Duration, random: &mut Rng) {
    site.inflict(Partition(vec![API]));
    for _ in 0..3 {
        let node = random.usize(site.all());
        let away = millis(3500.min(timeout.as_millis() as u64 - 2500), random);
        site.inflict(All(vec![Kill(node), after(away, RestartContainer(node))]));
        site.run_for(seconds(5) + millis(6000, random));
    }
    site.inflict(Heal);
    site.run_for(seconds(6));
}

/// Just over half of the pods are replaced at once, as by the chart.
fn rollout(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let half = site.nodes.len() / 2 + 1;
    let wave = |node| if node < half { Duration::ZERO } else { seconds(12) };
    let replacements = site.all().map(|node| after(wave(node) + millis(1000, random), ReplacePod(node)));
    site.inflict(All(replacements.collect()));
    let over =
        if random.bool() { api_server_goes_away(site, 20_000, timeout, random) } else { Duration::ZERO };
    site.run_for(over.max(seconds(13)) + seconds(15));
    // A witness may wait half a minute for a node that needed it, and then got others.
    let deadline = site.now + seconds(35);
    while let Some(node) = site.nodes.iter().position(|it| !it.is_armed() || it.pod != Pod::Runs) {
        if site.now > deadline {
            site.fail(node, "a rollout does not end with every node armed");
        }
        site.run_for(seconds(1));
    }
    site.run_for(seconds(6));
}

fn one_failure(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let (lost, loss) = draw_loss(site, random);
    expect_survivors(site, &lost, &loss);
    let can_be_proven = |node: &usize| {
        let own = LostPart::Node(site.nodes[*node].host.witness.node.clone());
        let named = [own, loss.clone()].map(Weakness::NoProofAfter);
        site.nodes[*node].is_armed() && !site.weaknesses(*node).iter().any(|it| named.contains(it))
    };
    let mut to_prove = Vec::from_iter(lost.iter().copied().filter(can_be_proven));

    if one_in(3, random) {
        site.inflict(Partition(lost.clone()));
    } else if one_in(3, random) {
        lost.iter().for_each(|node| shut_down(site, *node, random));
        // A node whose witnesses shut down first disarms, to let them go.
        to_prove.retain(|_| lost.len() == 1);
    } else {
        site.inflict(All(lost.iter().copied().map(PowerCut).collect()));
    }
    let others = Vec::from_iter(site.all().filter(|node| !lost.contains(node)));
    let mut over = Duration::ZERO;
    if !one_in(4, random) {
        over = timeout + millis(8000, random);
        let connected = others.iter().copied().chain([OPERATOR]).collect();
        site.inflict(All(vec![Partition(vec![API]), after(over, ApiReturnsTo(connected))]));
    }
    site.run_for(over + seconds(2));
    let deadline = site.now + longest_wait(timeout) + seconds(20);
    while let Some(node) = to_prove.iter().find(|node| site.operator.proven_at[**node].is_none()) {
        if site.now > deadline {
            site.fail(*node, "a dead node is left without proof by what FencingReady did not name");
        }
        // A node that was reset boots again.
        let reset = Vec::from_iter(others.iter().copied().filter(|node| !site.nodes[*node].is_running));
        site.inflict(All(reset.into_iter().map(Start).collect()));
        site.run_for(seconds(1));
    }
}

/// The agent is killed at the end of its grace period, and the machine goes off within the shutdown timeout.
fn shut_down(site: &mut Site, node: usize, random: &mut Rng) {
    let has_witnesses = !site.weaknesses(node).contains(&Weakness::ResetByApiServer);
    site.nodes[node].must_survive = has_witnesses;
    let grace = seconds(1) + millis(2000, random);
    // A gate counts from the agent's last permit, which may be the one that it asked for at the signal.
    let left = if site.operator.wishes[node].has_gate { SHUTDOWN_TIMEOUT - grace } else { SHUTDOWN_TIMEOUT };
    let rest = millis(left.as_millis() as u64 - 500, random);
    site.inflict(All(vec![ShutDown(node), after(grace, Kill(node)), after(grace + rest, PowerCut(node))]));
}

/// One node, or all those of one zone or rack, unless that is every node.
fn draw_loss(site: &Site, random: &mut Rng) -> (Vec<usize>, LostPart) {
    let node = random.usize(site.all());
    let key = if one_in(4, random) { RACK } else { keys::ZONE };
    if let Some(value) = site.nodes[node].labels.get(key).filter(|_| !one_in(3, random)) {
        let lost = Vec::from_iter(site.all().filter(|it| site.nodes[*it].labels.get(key) == Some(value)));
        if lost.len() < site.nodes.len() {
            return (lost, LostPart::Domain { key: key.into(), value: value.into() });
        }
    }
    (vec![node], LostPart::Node(site.nodes[node].host.witness.node.clone()))
}

/// A node that is named may take with it those that it is a witness of.
fn expect_survivors(site: &mut Site, lost: &[usize], loss: &LostPart) {
    let named = [Weakness::ResetBy(loss.clone()), Weakness::ResetByApiServer];
    let survivors = Vec::from_iter(site.all().filter(|node| !lost.contains(node)));
    let is_named = |node: &usize| {
        site.nodes[*node].is_armed() && site.weaknesses(*node).iter().any(|it| named.contains(it))
    };
    let mut excused = Vec::from_iter(survivors.iter().copied().filter(is_named));
    while let Some(node) = survivors.iter().find(|node| {
        !excused.contains(node) && site.nodes[**node].witnesses().iter().any(|it| excused.contains(it))
    }) {
        excused.push(*node);
    }
    for node in site.all() {
        site.nodes[node].must_survive = survivors.contains(&node) && !excused.contains(&node);
    }
}

fn longest_wait(timeout: Duration) -> Duration {
    time_to_reset(timeout.saturating_sub(DEVICE_TIMEOUT), SHUTDOWN_TIMEOUT) + seconds(5)
}
