//! Random histories of the site.

use std::time::Duration;

use fastrand::Rng;

use super::{
    HOSTS, NODE, Site,
    faults::{
        Fault::{self, *},
        Trap,
    },
    network::{self, API, PARTIES},
};
use crate::simulation::{
    draw::{one_in, pick, weighted},
    seconds,
    seeds::Seeds,
};

const HISTORIES_BY_DEFAULT: u64 = 10_000;

type Draw<'a> = &'a dyn Fn(&mut Rng) -> Fault;

#[test]
fn watchdog_histories_keep_both_rules() {
    let seeds = Seeds::from_environment(HISTORIES_BY_DEFAULT);
    let counts =
        seeds.run_all("watchdog_histories", <[u64; 3]>::default, |[reset, proven, survived], seed| {
            let site = run(seed);
            *reset += u64::from(site.resets > 0);
            *proven += u64::from(site.operator.proven_at.is_some());
            *survived += u64::from(site.resets == 0 && site.hosts[NODE].resets_at.is_some());
        });
    let [reset, proven, survived] = [0, 1, 2].map(|it| counts.iter().map(|counts| counts[it]).sum::<u64>());
    println!(
        "{} histories, no violation: {reset} with a reset, {proven} with proof, {survived} armed to the end",
        seeds.count
    );
    let is_common = |count| count >= seeds.count / 10;
    assert!(
        [reset, proven, survived].into_iter().all(is_common),
        "too few histories get far enough to prove much"
    );
}

fn run(seed: u64) -> Site {
    let random = &mut Rng::with_seed(!seed);
    let timeout = timeout(random);
    let mut site = Site::new(seed, random.usize(1..=5), timeout);
    site.hosts[NODE].device_timeout = seconds(pick([5, 5, 5, 8], random));
    site.run_for(Duration::from_millis(random.u64(..6000)));
    // An agent that is stopped while it is refused disarms all the same, which is safe only in an uninstall.
    let is_refused = one_in(8, random);
    for _ in 0..random.usize(1..7) {
        site.inflict(fault(timeout, is_refused, random));
        let longest = pick([1000, 5000, 20_000], random);
        site.run_for(Duration::from_millis(random.u64(..longest)));
    }
    // Long enough for proof to come.
    site.run_for(timeout + seconds(25));
    site
}

fn timeout(random: &mut Rng) -> Duration {
    seconds(pick([10, 10, 15, 30], random))
}

fn fault(timeout: Duration, is_refused: bool, random: &mut Rng) -> Fault {
    let millis = |most: u64, random: &mut Rng| Duration::from_millis(random.u64(..most));
    let witness = random.usize(1..HOSTS);
    let draws: [(usize, Draw); _] = [
        (6, &|_| Partition(vec![NODE])),
        (8, &partition),
        (3, &|_| Partition(vec![API])),
        (8, &bad_links),
        (5, &|_| Heal),
        (3, &|random| Stall(millis(8000, random))),
        (2, &|random| All(vec![Kill, after(millis(7000, random), Start)])),
        (if is_refused { 0 } else { 2 }, &|random| All(vec![Stop, after(millis(9000, random), Start)])),
        (if is_refused { 15 } else { 0 }, &|random| Refuse(!one_in(4, random))),
        (1, &|_| PowerCut),
        (2, &|_| Start),
        (2, &|_| KillWitness(witness)),
        (2, &|_| RestartWitness(witness)),
        (1, &|_| RestartOperator),
        (3, &witnesses),
        (2, &|random| SetArm(random.bool())),
        (2, &|random| SetTimeout(self::timeout(random))),
        (2, &|random| OrderReset(random.u8(..4) > 0)),
        (1, &|_| ReplaceObject),
        (1, &|random| All(vec![Uninstall, after(millis(40_000, random), Stop)])),
        (3, &|random| {
            When(
                pick([Trap::BeforeFeed, Trap::BeforeOpen, Trap::WriteIsStored], random),
                fault(timeout, is_refused, random).into(),
            )
        }),
        // The rest are narrow races, which chance alone would seldom bring about.
        (3, &|random| All(vec![witnesses(random), When(Trap::WriteIsStored, partition(random).into())])),
        (1, &|random| withdrawal_is_overtaken(witnesses(random))),
        (2, &|random| All(vec![Partition(vec![NODE]), restart_loop(millis(4000, random) + seconds(1))])),
        (3, &|random| stall_twice_and_die(timeout, random)),
        (2, &|random| late_answers_then_silence(timeout, random)),
    ];
    weighted(draws, random)(random)
}

fn after(delay: Duration, fault: Fault) -> Fault {
    After(delay, Box::new(fault))
}

/// The node ends up with any of the others, the API server and the operator included.
fn partition(random: &mut Rng) -> Fault {
    let odds = random.u8(2..5);
    Partition((0..PARTIES).filter(|party| *party == NODE || random.u8(..odds) == 0).collect())
}

/// Some of the links to one party, or from it.
fn bad_links(random: &mut Rng) -> Fault {
    let party = pick([NODE, NODE, NODE, API, network::OPERATOR], random);
    let late = network::Link::Late(pick([2000, 10_000, 40_000], random));
    let (link, is_outgoing) = (pick([network::Link::Cut, network::Link::Lossy, late], random), random.bool());
    let others = (0..PARTIES).filter(|_| random.u8(..4) > 0);
    All(others
        .map(|other| if is_outgoing { Link(party, other, link) } else { Link(other, party, link) })
        .collect())
}

fn witnesses(random: &mut Rng) -> Fault {
    let count = random.usize(..=5);
    SetWitnesses(random.choose_multiple(1..HOSTS, count))
}

/// The agent withdraws for lack of witnesses. Just as that is stored it gets new ones, and can write no more.
pub fn withdrawal_is_overtaken(new_witnesses: Fault) -> Fault {
    let overtake = All(vec![new_witnesses, Link(NODE, API, network::Link::Cut)]);
    All(vec![SetWitnesses(Vec::new()), When(Trap::WriteIsStored, overtake.into())])
}

pub fn restart_loop(every: Duration) -> Fault {
    All((0..12).map(|round| after(every * round, All(vec![Kill, Start]))).collect())
}

/// The agent is cut off. It stalls before its last feed and again after it, and is then killed.
fn stall_twice_and_die(timeout: Duration, random: &mut Rng) -> Fault {
    let [early, first, second] =
        [6000..7000, 2000..4000, 3000..5000].map(|it| Duration::from_millis(random.u64(it)));
    let die = All(vec![Stall(second), after(second, Kill)]);
    let trap =
        When(Trap::BeforeFeed, All(vec![Stall(first), after(first + Duration::from_millis(1), die)]).into());
    All(vec![Partition(vec![NODE]), after(timeout - early, trap)])
}

fn late_answers_then_silence(timeout: Duration, random: &mut Rng) -> Fault {
    let late = (1..PARTIES).map(|other| Link(other, NODE, network::Link::Late(timeout.as_millis() as u64)));
    All(late.chain([after(Duration::from_millis(random.u64(..3000)), Partition(vec![NODE]))]).collect())
}
