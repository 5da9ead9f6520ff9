//! Random histories of the site.

use fastrand::Rng;

use super::gates::Hold;
use super::operator::RACK;
use super::{MOST_NODES, Site, chaos, operations};
use crate::api::keys;
use crate::simulation::draw::{one_in, pick};
use crate::simulation::seeds::Seeds;

const HISTORIES_BY_DEFAULT: u64 = 2500;

#[test]
fn watchdog_histories_keep_the_rules() {
    run_all("watchdog_histories", false);
}

#[test]
fn gate_histories_keep_the_rules() {
    run_all("gate_histories", true);
}

fn run_all(test: &str, has_gate: bool) {
    let seeds = Seeds::from_environment(HISTORIES_BY_DEFAULT);
    let counts = seeds.run_all(test, <[u64; 3]>::default, |[reset, proven, survived], seed| {
        let site = run(seed, has_gate);
        *reset += u64::from(site.nodes.iter().any(|node| node.resets > 0));
        *proven += u64::from(site.operator.proven_at.iter().any(Option::is_some));
        *survived += u64::from(site.nodes.iter().all(|node| node.resets == 0 && node.is_ticking()));
    });
    let [reset, proven, survived] = [0, 1, 2].map(|it| counts.iter().map(|counts| counts[it]).sum::<u64>());
    println!(
        "{} histories, no violation: {reset} with a reset or a reboot, {proven} with proof, {survived} armed to the end",
        seeds.count
    );
    let is_common = |count| count >= seeds.count / 20;
    assert!(
        [reset, proven, survived].into_iter().all(is_common),
        "too few histories get far enough to prove much"
    );
}

fn run(seed: u64, has_gate: bool) -> Site {
    let random = &mut Rng::with_seed(!seed);
    let timeout = chaos::any_timeout(has_gate, random);
    let mut site = Site::new(seed, &labels(random), timeout, has_gate);
    if has_gate && one_in(6, random) {
        let hold = pick([Hold::FromTheStart, Hold::FromTheOrder], random);
        for node in site.all() {
            site.nodes[node].holds_reboot = Some(hold);
            site.edit_spec(node, |spec| spec.hold_reboot = hold == Hold::FromTheStart);
        }
    }
    if random.bool() {
        chaos::run(&mut site, timeout, random);
    } else {
        operations::run(&mut site, timeout, random);
    }
    site
}

/// Zones are even or not. A rack may span zones, and a node may lack either label.
fn labels(random: &mut Rng) -> Vec<Vec<(&'static str, String)>> {
    // The usual layout of a cloud, which chance would seldom draw.
    if one_in(8, random) {
        let nodes = pick([3, 6, MOST_NODES], random);
        return (0..nodes).map(|node| vec![(keys::ZONE, (node % 3).to_string())]).collect();
    }
    let nodes = pick([2, 3, 3, 3, 4, 4, 5, 6, 7, MOST_NODES], random);
    let (zones, racks) = (pick([0, 1, 2, 3, 3, 3, 4], random), pick([0, 0, 0, 3, 5], random));
    let is_even = !one_in(3, random);
    let labels = |node| {
        let mut labels = Vec::new();
        for (key, count) in [(keys::ZONE, zones), (RACK, racks)] {
            if count > 0 && !one_in(30, random) {
                labels.push((key, if is_even { node % count } else { random.usize(..count) }.to_string()));
            }
        }
        labels
    };
    (0..nodes).map(labels).collect()
}
