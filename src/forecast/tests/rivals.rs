//! Promises against every way in which the displaced pods could be placed. The real scheduler shows only one.

use super::*;

const NODES: [(&str, &str); 5] = [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y"), ("e", "z")];

#[derive(Clone, Copy)]
struct App {
    millicores: usize,
    /// The app that it avoids, and whether by zone or else by node.
    avoids: Option<(usize, bool)>,
    spreads_by_host: bool,
    spreads_by_zone: bool,
}

/// Each pod as its app and its node. The node 0 is dead.
type Pods = Vec<(usize, usize)>;

fn domain(node: usize, by_zone: bool) -> &'static str {
    if by_zone { NODES[node].1 } else { NODES[node].0 }
}

/// The scheduler's filters, written as plainly as can be.
fn fits(apps: &[App], pods: &Pods, app: usize, node: usize) -> bool {
    let used: usize = pods.iter().filter(|pod| pod.1 == node).map(|pod| apps[pod.0].millicores).sum();
    let avoids = |one: usize, other: usize, at: usize| {
        apps[one]
            .avoids
            .is_some_and(|(foe, by_zone)| foe == other && domain(at, by_zone) == domain(node, by_zone))
    };
    let is_even = |by_zone| {
        let count = |at| {
            pods.iter().filter(|pod| pod.0 == app && domain(pod.1, by_zone) == domain(at, by_zone)).count()
        };
        Some(count(node)) == (0..NODES.len()).map(count).min()
    };
    used + apps[app].millicores <= 2000
        && !pods.iter().any(|&(other, at)| avoids(app, other, at) || avoids(other, app, at))
        && (!apps[app].spreads_by_host || is_even(false))
        && (!apps[app].spreads_by_zone || is_even(true))
}

/// Whether some order and choice of nodes for the rivals leaves the pod with none.
fn can_be_shut_out(apps: &[App], pods: &mut Pods, app: usize, rivals: &[usize]) -> bool {
    let moves = (0..rivals.len()).flat_map(|rival| (1..NODES.len()).map(move |node| (rival, node)));
    let moves = Vec::from_iter(moves.filter(|&(rival, node)| fits(apps, pods, rivals[rival], node)));
    if moves.is_empty() {
        return !(1..NODES.len()).any(|node| fits(apps, pods, app, node));
    }
    moves.into_iter().any(|(rival, node)| {
        pods.push((rivals[rival], node));
        let is_shut_out =
            can_be_shut_out(apps, pods, app, &[&rivals[..rival], &rivals[rival + 1..]].concat());
        pods.pop();
        is_shut_out
    })
}

fn inventory_of(apps: &[App], pods: &Pods) -> Inventory {
    let mut inventory = cluster(json!({}));
    add_node(&mut inventory, "e", "z");
    let key = |by_zone| if by_zone { "zone" } else { keys::HOSTNAME };
    for (index, &(app, node)) in pods.iter().enumerate() {
        let App { millicores, avoids, spreads_by_host, spreads_by_zone } = apps[app];
        let mut spec = asking_for(&format!("{millicores}m"));
        if let Some((foe, by_zone)) = avoids {
            spec["affinity"] = rule("podAntiAffinity", &foe.to_string(), key(by_zone));
        }
        let spreads = [(spreads_by_host, false), (spreads_by_zone, true)].into_iter().filter(|it| it.0);
        spec["topologySpreadConstraints"] = spreads.map(|it| spread(&app.to_string(), key(it.1))).collect();
        add_pod(&mut inventory, &format!("{app}-{index}"), NODES[node].0, spec);
    }
    inventory
}

#[test]
fn a_promised_pod_finds_a_node_wherever_its_rivals_go() {
    let mut fates = BTreeMap::<_, usize>::new();
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let apps = [(); 3].map(|()| App {
            millicores: random.usize(1..12) * 100,
            avoids: (random.u8(..3) == 0).then(|| (random.usize(..3), random.bool())),
            spreads_by_host: random.u8(..5) == 0,
            spreads_by_zone: random.u8(..3) == 0,
        });
        let mut staying: Pods =
            (0..random.usize(..7)).map(|_| (random.usize(..3), random.usize(1..5))).collect();
        let displaced = Vec::from_iter((0..random.usize(1..5)).map(|_| random.usize(..3)));
        let all = displaced.iter().map(|app| (*app, 0)).chain(staying.clone()).collect();
        let inventory = inventory_of(&apps, &all);
        for (index, &app) in displaced.iter().enumerate() {
            let fate = pod(&inventory, "a", &format!("{app}-{index}")).fate;
            let rivals = [&displaced[..index], &displaced[index + 1..]].concat();
            let is_at_risk = can_be_shut_out(&apps, &mut staying, app, &rivals);
            let fits_alone = !can_be_shut_out(&apps, &mut staying, app, &[]);
            assert!(fate != Fate::Moved || !is_at_risk, "seed {seed}: pod {index} was promised");
            assert!(fate != Fate::NoNodeFits || !fits_alone, "seed {seed}: pod {index} fits");
            *fates.entry((fate, is_at_risk)).or_default() += 1;
        }
    }
    println!("{fates:?}");
    assert!(fates[&(Fate::MayNotFit, true)] > 100 && fates[&(Fate::NoNodeFits, true)] > 20);
    assert!(fates[&(Fate::Moved, false)] > 3 * fates[&(Fate::MayNotFit, false)], "too many false alarms");
}
