//! Whether a node is left for a pod wherever its rivals go. Each count here errs towards the rivals.

use std::collections::BTreeMap;

use super::{Search, Seeker};
use crate::api::keys;
use crate::forecast::census::{Host, Label};
use crate::model::{PodTerm, ScheduledPod, Spread};

impl Search<'_> {
    pub fn is_sure(&self) -> bool {
        let ScheduledPod { pod, placement, .. } = self.seeker.scheduled;
        let required = pod.required_labels.iter().filter(|it| &*it.key != crate::model::Label::NODE_NAME);
        let scope = Vec::from_iter(required.map(|label| (&*label.key, &*label.value)));
        // Zones before hosts, since the reverse would take the rivals of every host to be those of its zone.
        let mut spreads = Vec::from_iter(&placement.spreads);
        spreads.sort_unstable_by_key(|it| self.aftermath.census.domains(&it.term.topology_key).len());
        self.is_sure_within(&scope, &spreads)
    }

    /// Whether the pod is sure of a node among those that have the labels in `scope`.
    fn is_sure_within(&self, scope: &[Label], spreads: &[&Spread]) -> bool {
        match spreads {
            [] => self.keeps_a_node(scope),
            [spread, inner @ ..] => self.keeps_a_domain(scope, spread, inner),
        }
    }

    /// A spread constraint always allows the emptiest domain. So it stops the pod only if that domain has
    /// no node for it, and each one that has is too far ahead.
    fn keeps_a_domain(&self, scope: &[Label], spread: &Spread, inner: &[&Spread]) -> bool {
        let (census, rivals) = (self.aftermath.census, self.rivals_selected(&spread.term));
        let own = usize::from(census.selects(&spread.term, self.seeker.scheduled));
        // How many more pods it takes to close a domain, if the emptiest has so many.
        let places = |pods: usize, least: usize| (least + spread.max_skew + 1).saturating_sub(pods + own);
        let (mut open, mut least_closed, mut domains, mut sure_places) = (Vec::new(), None::<usize>, 0, 0);
        for domain in census.domains(&spread.term.topology_key).map(|it| [it]) {
            if !census.hosts_with(&domain).any(|host| self.is_counted(host, spread)) {
                continue;
            }
            domains += 1;
            let mut pods = census.pods_selected(&spread.term, &domain);
            pods.retain(|it| {
                self.remains(it) && census.host(&it.pod.node).is_some_and(|it| self.is_counted(it, spread))
            });
            if self.is_sure_within(&[scope, &domain].concat(), inner) {
                open.push(pods.len());
                sure_places += places(pods.len(), 0);
                if sure_places > rivals {
                    return true;
                }
            } else {
                let settled = pods.iter().filter(|it| self.aftermath.is_settled(it)).count();
                least_closed = Some(least_closed.map_or(settled, |least| least.min(settled)));
            }
        }
        match if domains < spread.min_domains { Some(0) } else { least_closed } {
            Some(least) => open.iter().map(|pods| places(*pods, least)).sum::<usize>() > rivals,
            None => !open.is_empty(),
        }
    }

    /// Whether the node's domain and its pods count for the constraint.
    fn is_counted(&self, host: &Host, spread: &Spread) -> bool {
        let placement = &self.seeker.scheduled.placement;
        let is_tolerated = || self.aftermath.survives(host) && placement.tolerates_all(&host.node.taints);
        placement.spreads.iter().all(|it| host.domain(&it.term).is_some())
            && (!spread.honors_affinity || placement.selects(host.node))
            && (!spread.honors_taints || is_tolerated())
    }

    pub fn rivals_selected(&self, term: &PodTerm) -> usize {
        self.rivals.iter().filter(|rival| self.aftermath.census.selects(term, rival.scheduled)).count()
    }

    /// Stops as soon as it has found more nodes than the rivals can take, which in a large cluster is soon.
    fn keeps_a_node(&self, scope: &[Label]) -> bool {
        let outnumber_rivals =
            |open: &[&Host]| self.taken_by_anti_affinity(open) + self.filled(open) < open.len();
        let hosts = self.aftermath.census.hosts_with(scope);
        let mut open = Vec::new();
        for host in hosts.filter(|host| self.aftermath.survives(host) && self.filter(host).is_ok()) {
            open.push(host);
            if open.len().is_power_of_two() && outnumber_rivals(&open) {
                return true;
            }
        }
        open.len().count_ones() > 1 && outnumber_rivals(&open)
    }

    /// A rival that must not share a domain with the pod takes a whole one.
    fn taken_by_anti_affinity(&self, open: &[&Host]) -> usize {
        let (census, own) = (self.aftermath.census, self.seeker.scheduled);
        let mut foes = BTreeMap::<&str, usize>::new();
        for rival in self.rivals.iter().map(|it| it.scheduled) {
            let ours = own.placement.anti_affinity.iter().filter(|term| census.selects(term, rival));
            let theirs = rival.placement.anti_affinity.iter().filter(|term| census.selects(term, own));
            let mut counted = Vec::new();
            for key in ours.chain(theirs).map(|term| &*term.topology_key) {
                let can_be_evicted = key == keys::HOSTNAME && rival.pod.rank.priority < self.preempts_below;
                if !can_be_evicted && !counted.contains(&key) {
                    counted.push(key);
                    *foes.entry(key).or_default() += 1;
                }
            }
        }
        let taken = foes.into_iter().map(|(key, foes)| {
            let mut domains = BTreeMap::<&str, usize>::new();
            open.iter()
                .filter_map(|host| host.node.labels.get(key))
                .for_each(|it| *domains.entry(it).or_default() += 1);
            let mut sizes = Vec::from_iter(domains.into_values());
            sizes.sort_unstable();
            sizes.iter().rev().take(foes).sum::<usize>()
        });
        taken.sum()
    }

    /// The most nodes that the rivals can leave with too little of some resource.
    fn filled(&self, open: &[&Host]) -> usize {
        let census = self.aftermath.census;
        let could_take = |rival: &Seeker, host: &Host| {
            rival.lacks(host, rival.preempts_below()).is_none() && census.admits(host.node, rival.scheduled)
        };
        let rivals =
            Vec::from_iter(self.rivals.iter().filter(|it| open.iter().any(|host| could_take(it, host))));
        let (mut filled, mut is_tight) = (0, vec![false; open.len()]);
        for (resource, amount) in self.seeker.requests.iter().filter(|(_, amount)| *amount > 0.0) {
            let keeps_it = |priority| priority >= self.preempts_below || !resource.is_freed_by_preemption();
            let wanted = Vec::from_iter(
                rivals.iter().filter(|it| keeps_it(it.priority())).filter_map(|it| it.requests.get(resource)),
            );
            let total: f64 = wanted.iter().sum();
            let mut spare =
                Vec::from_iter(open.iter().map(|it| it.free(resource, self.preempts_below) - amount));
            is_tight.iter_mut().zip(&spare).for_each(|(is_tight, spare)| *is_tight |= *spare < total);
            // To fill a node takes more than it can spare, so the rivals fill the most if they start with the tightest.
            spare.sort_unstable_by(f64::total_cmp);
            let used = spare.iter().scan(0.0, |used, spare| {
                *used += spare;
                Some(*used)
            });
            filled += used.take_while(|used| *used < total).count().min(wanted.len());
        }
        filled.min(rivals.len()).min(is_tight.iter().filter(|it| **it).count())
    }
}
