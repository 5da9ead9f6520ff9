//! Histories in which anything may fail, several things at once. Most faults strike one node.

use std::time::Duration;

use fastrand::Rng;

use super::faults::Fault::*;
use super::faults::{Fault, Trap, after};
use super::network::{self, API, OPERATOR, PARTIES};
use super::node::Refused;
use super::{Site, millis};
use crate::simulation::draw::{one_in, pick, weighted};
use crate::simulation::host::SHUTDOWN_TIMEOUT;
use crate::simulation::seconds;

type Draw<'a> = &'a dyn Fn(&mut Rng) -> Fault;

/// The node that a fault strikes, how many there are, and their isolation timeout.
#[derive(Clone, Copy)]
struct Target {
    node: usize,
    nodes: usize,
    timeout: Duration,
    has_gate: bool,
}

pub fn run(site: &mut Site, timeout: Duration, random: &mut Rng) {
    let (nodes, usual_victim) = (site.nodes.len(), random.usize(site.all()));
    let has_gate = site.operator.wishes[usual_victim].has_gate;
    site.nodes[usual_victim].host.device_timeout = seconds(pick([5, 5, 5, 8], random));
    site.nodes[usual_victim].host.longest_timeout = seconds(pick([8, 60, 60, 60], random));
    site.run_for(millis(6000, random));
    for _ in 0..random.usize(1..7) {
        let node = if one_in(4, random) { random.usize(site.all()) } else { usual_victim };
        site.inflict(Target { node, nodes, timeout, has_gate }.fault(random));
        let longest = pick([1000, 5000, 20_000], random);
        site.run_for(millis(longest, random));
    }
    // Long enough for proof to come, and sometimes for the proof of a slow permit.
    site.run_for(timeout + seconds(pick([15, 15, 45], random)));
}

pub fn any_timeout(has_gate: bool, random: &mut Rng) -> Duration {
    seconds(pick(if has_gate { [3, 3, 5, 10, 15] } else { [10, 10, 10, 15, 30] }, random))
}

impl Target {
    fn fault(self, random: &mut Rng) -> Fault {
        let Self { node, nodes, .. } = self;
        let (other, cut_off) = (random.usize(..nodes), || Partition(vec![node]));
        let traps = [Trap::BeforeFeed, Trap::BeforeOpen, Trap::WriteIsStored];
        let for_gates = |weight| if self.has_gate { weight } else { 0 };
        let draws: [(usize, Draw); _] = [
            (6, &|_| cut_off()),
            (8, &|random| self.partition(random)),
            (3, &|_| Partition(vec![API])),
            (8, &|random| self.bad_links(random)),
            (5, &|_| Heal),
            (3, &|random| Stall(node, millis(8000, random))),
            (3, &|random| All(vec![Kill(node), after(millis(7000, random), Start(node))])),
            (3, &|_| ReplacePod(node)),
            (3, &|random| All(vec![Refuse(node, refused(random)), DeletePod(node)])),
            (2, &|random| All(Vec::from_iter((0..nodes).map(|it| Refuse(it, refused(random)))))),
            (3, &|random| All(vec![ShutDown(node), after(millis(9000, random), Kill(node))])),
            (3, &|random| self.halt(random)),
            (1, &|_| PowerCut(node)),
            (2, &|_| Start(node)),
            (1, &|_| PowerCut(other)),
            (2, &|_| All(Vec::from_iter((0..nodes).filter(|it| *it != node).map(restart)))),
            (1, &|_| RestartOperator),
            (3, &|random| self.witnesses(random)),
            (2, &|random| SetArm(node, random.bool())),
            (2, &|random| SetTimeout(node, any_timeout(self.has_gate, random))),
            (2, &|random| OrderReset(node, random.u8(..4) > 0)),
            (1, &|_| ReplaceObject(node)),
            (1, &|random| All(vec![Uninstall { keeps_crd: random.bool() }, DeletePod(node)])),
            (3, &|random| When(node, pick(traps, random), self.fault(random).into())),
            // The rest are narrow races, which chance alone would seldom bring about.
            (3, &|random| {
                let crash = if random.bool() { restart(node) } else { All(Vec::new()) };
                let strike = All(vec![self.partition(random), crash]);
                All(vec![self.witnesses(random), When(node, Trap::WriteIsStored, strike.into())])
            }),
            (1, &|random| self.stays_with_its_old_witness(random)),
            (1, &|random| withdrawal_is_overtaken(node, self.witnesses(random))),
            (2, &|random| All(vec![cut_off(), restart_loop(node, millis(4000, random) + seconds(1))])),
            (3, &|random| self.stall_twice_and_die(random)),
            (2, &|random| self.late_answers_then_silence(random)),
            (4, &|random| self.shutdown_that_stalls(random)),
            (for_gates(2), &|random| SetGate(node, random.bool())),
            (for_gates(2), &|_| ReplaceObjectWithoutOrder(node)),
            (for_gates(2), &|_| GateFails(node)),
            (for_gates(10), &|random| self.returns_around_its_order(random)),
        ];
        weighted(draws, random)(random)
    }

    /// The node ends up with any of the others, the API server and the operator included.
    fn partition(self, random: &mut Rng) -> Fault {
        let odds = random.u8(2..5);
        Partition((0..PARTIES).filter(|party| *party == self.node || random.u8(..odds) == 0).collect())
    }

    /// Some of the links to one party, or from it.
    fn bad_links(self, random: &mut Rng) -> Fault {
        let party = pick([self.node, self.node, self.node, API, OPERATOR], random);
        let late = network::Link::Late(pick([2000, 10_000, 40_000], random));
        let (link, is_outgoing) =
            (pick([network::Link::Cut, network::Link::Lossy, late], random), random.bool());
        let others = (0..self.nodes).chain([API, OPERATOR]).filter(|_| random.u8(..4) > 0);
        All(others
            .map(|it| if is_outgoing { Link(party, it, link) } else { Link(it, party, link) })
            .collect())
    }

    fn witnesses(self, random: &mut Rng) -> Fault {
        let count = random.usize(..=5);
        SetWitnesses(self.node, random.choose_multiple(0..self.nodes, count))
    }

    /// The node is cut off with its only witness, just as a status that names another is stored.
    fn stays_with_its_old_witness(self, random: &mut Rng) -> Fault {
        let Self { node, nodes, .. } = self;
        let [old, new] = [(); 2].map(|()| random.usize(..nodes));
        let cut_off = When(node, Trap::WriteIsStored, Partition(vec![node, old]).into());
        All(vec![
            SetWitnesses(node, vec![old]),
            after(seconds(4), All(vec![SetWitnesses(node, vec![new]), cut_off])),
        ])
    }

    /// It may wake to find only its witnesses, or to find them restarted.
    fn halt(self, random: &mut Rng) -> Fault {
        let length = millis(self.timeout.as_millis() as u64 + 25_000, random);
        let halt = if random.bool() { Sleep(self.node, length) } else { Pause(self.node, length) };
        let meanwhile = match random.u8(..4) {
            0 => All(Vec::from_iter((0..self.nodes).map(restart))),
            1 => Heal,
            _ => {
                All(vec![Link(self.node, API, network::Link::Cut), Link(API, self.node, network::Link::Cut)])
            }
        };
        All(vec![halt, after(length.saturating_sub(seconds(1)), meanwhile)])
    }

    /// The agent is cut off. It stalls before its last feed and again after it, and is then killed.
    fn stall_twice_and_die(self, random: &mut Rng) -> Fault {
        let [early, first, second] =
            [5100..7000, 2000..4000, 3000..5000].map(|it| Duration::from_millis(random.u64(it)));
        All(vec![
            Partition(vec![self.node]),
            after(self.timeout.saturating_sub(early), self.stall_and_die(first, second)),
        ])
    }

    /// The node is cut off. At about the time of its order, it gets back its witnesses, the API server or both.
    fn returns_around_its_order(self, random: &mut Rng) -> Fault {
        let Self { node, nodes, .. } = self;
        let parties = match random.u8(..3) {
            0 => vec![API],
            1 => Vec::from_iter(0..nodes),
            _ => Vec::from_iter((0..nodes).chain([API])),
        };
        let good = network::Link::Good;
        let mut back =
            Vec::from_iter(parties.into_iter().flat_map(|it| [Link(node, it, good), Link(it, node, good)]));
        match random.u8(..6) {
            0 => back.push(restart(node)),
            1 => back.push(ReplaceObjectWithoutOrder(node)),
            2 => back.push(ReplacePod(node)),
            _ => {}
        }
        let at = self.timeout - seconds(2) + millis(5000, random);
        let order_takes = Link(OPERATOR, API, pick([good, network::Link::Late(2000)], random));
        All(vec![Partition(vec![node]), order_takes, after(at, All(back))])
    }

    fn stall_and_die(self, first: Duration, second: Duration) -> Fault {
        let die = All(vec![Stall(self.node, second), after(second, Kill(self.node))]);
        let stall = All(vec![Stall(self.node, first), after(first + Duration::from_millis(1), die)]);
        When(self.node, Trap::BeforeFeed, stall.into())
    }

    fn late_answers_then_silence(self, random: &mut Rng) -> Fault {
        let late = network::Link::Late(self.timeout.as_millis() as u64);
        let links = (0..self.nodes).chain([API]).map(|other| Link(other, self.node, late));
        All(links.chain([after(millis(3000, random), Partition(vec![self.node]))]).collect())
    }

    /// The agent is stopped with no API server. It is cut off just before or after its witnesses hear of that,
    /// they may forget it, and a next process may come. Its last feeds are as late as they can be.
    fn shutdown_that_stalls(self, random: &mut Rng) -> Fault {
        let Self { node, nodes, .. } = self;
        let cut_at = pick([Duration::ZERO, millis(3000, random), millis(3000, random)], random);
        let stalls = [(); 2].map(|()| SHUTDOWN_TIMEOUT - millis(4000, random));
        let meanwhile = match random.u8(..3) {
            0 => All(Vec::from_iter((0..nodes).filter(|it| *it != node).map(restart))),
            1 => All(vec![restart(node), When(node, Trap::BeforeOpen, Stall(node, stalls[0]).into())]),
            _ => All(Vec::new()),
        };
        let cut = All(vec![Partition(vec![node]), self.stall_and_die(stalls[0], stalls[1])]);
        let cut = after(cut_at, All(vec![meanwhile, after(millis(200, random), cut)]));
        All(vec![Link(node, API, network::Link::Cut), ShutDown(node), cut])
    }
}

fn refused(random: &mut Rng) -> Refused {
    weighted([(1, Refused::Nothing), (3, Refused::Writes), (3, Refused::Everything)], random)
}

pub fn restart(node: usize) -> Fault {
    All(vec![Kill(node), RestartContainer(node)])
}

/// The agent withdraws for lack of witnesses. Just as that is stored it gets new ones, and can write no more.
pub fn withdrawal_is_overtaken(node: usize, new_witnesses: Fault) -> Fault {
    let overtake = All(vec![new_witnesses, Link(node, API, network::Link::Cut)]);
    All(vec![SetWitnesses(node, Vec::new()), When(node, Trap::WriteIsStored, overtake.into())])
}

pub fn restart_loop(node: usize, every: Duration) -> Fault {
    All((0..12).map(|round| after(every * round, restart(node))).collect())
}
