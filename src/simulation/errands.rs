//! The answers to the reporter's lookups and lists, and the webhooks that it posts to.

use std::sync::Arc;

use super::{World, names};
use crate::api::{Time, Wait};
use crate::model::{Deletion, Demand, LookupResult, Now, Pod, PossibleReplacement, Query};
use crate::operator::control_loop::{DoneErrand, Errand};
use crate::plan::{Failure, Sample};
use crate::report::{Listed, Listing, Lookup, Page, Post, PostFailure};

impl World {
    pub(super) fn run_errand(&mut self, errand: Errand) -> DoneErrand {
        match errand {
            Errand::Write(write) => {
                let result = self.store_report(&write);
                DoneErrand::Write(write, result.map(|stored| stored.map(Box::new)))
            }
            Errand::Lookup(lookup) => {
                let result = self.look_up(&lookup);
                DoneErrand::Lookup(lookup, result)
            }
            Errand::List(listing) => DoneErrand::List(self.list_page(&listing)),
            Errand::Post(post) => {
                let result = self.take_post(&post);
                DoneErrand::Post(post, result)
            }
        }
    }

    /// A pod is Ready from the moment that it is seen on a running machine with its volumes.
    pub(super) fn note_ready_pods(&mut self) {
        let serving =
            self.api.pods.values().filter(|(_, pod)| self.is_serving(pod.name.trim_start_matches("shop/")));
        let serving = Vec::from_iter(serving.map(|(node, pod)| (*node, pod.name.clone(), pod.uid.clone())));
        let earlier = std::mem::take(&mut self.ledger.ready_since);
        for (node, name, pod) in serving {
            self.ledger.ready_since.insert(pod.clone(), earlier.get(&pod).copied().unwrap_or(self.now));
            self.ledger.served_on.insert((name, node));
        }
    }

    fn look_up(&mut self, lookup: &Lookup) -> Result<LookupResult, Failure> {
        self.api.lookups.push(self.now);
        if self.trouble.reports_fail {
            return Err(Failure::Error { message: "etcd is full".into(), retry_after: None });
        }
        self.note_ready_pods();
        let is_asked = |pod: &Pod| match &lookup.query {
            Query::PodNamed(name) => *pod.name == format!("shop/{name}"),
            _ => true,
        };
        if let Query::Owner(owner) = &lookup.query {
            let is_its = |pod: &Pod| pod.owner.as_ref().is_some_and(|it| it.uid == owner.uid);
            let wanted = self.workloads.iter().filter(|it| it.is_wanted && is_its(&it.template)).count();
            return Ok(LookupResult::Owner(Demand::Replicas(wanted)));
        }
        let bound = self
            .api
            .pods
            .values()
            .filter(|(_, pod)| is_asked(pod))
            .map(|(node, pod)| self.candidate(*node, pod));
        let unbound =
            self.workloads.iter().filter(|it| it.is_wanted && !self.api.pods.contains_key(&it.template.name));
        let unbound = unbound.filter(|it| is_asked(&it.template)).map(|it| PossibleReplacement {
            name: it.template.name.clone(),
            wait: Some(Wait::new("Unschedulable", "0/4 nodes are available.")),
            ..PossibleReplacement::default()
        });
        Ok(LookupResult::Pods(bound.chain(unbound).collect()))
    }

    /// Pages are tiny here, so that a small cluster has several.
    fn list_page(&mut self, listing: &Listing) -> Result<Page, Failure> {
        const PAGE_SIZE: usize = 4;
        fn page<T>(all: impl ExactSizeIterator<Item = T>, token: &str, items: &mut Vec<T>) -> String {
            let (start, total) = (token.parse().unwrap_or(0), all.len());
            items.extend(all.skip(start).take(PAGE_SIZE));
            if start + PAGE_SIZE < total { (start + PAGE_SIZE).to_string() } else { String::new() }
        }
        self.api.pages.push(self.now);
        if self.trouble.lists_fail {
            return Err(Failure::Error { message: "pods is forbidden".into(), retry_after: None });
        }
        let (api, token, mut items) = (&self.api, &listing.token, Sample::default());
        let placed = |(node, pod): &(usize, Pod)| Pod { node: names::name(*node), ..pod.clone() };
        let token = match listing.of {
            Listed::Attachments => page(api.attachments.values().cloned(), token, &mut items.attachments),
            Listed::Volumes => page(api.volumes.iter().cloned(), token, &mut items.volumes),
            Listed::Namespaces => page(api.namespaces.iter().cloned(), token, &mut items.namespaces),
            Listed::Pods => page(api.pods.values().map(placed), token, &mut items.pods),
        };
        Ok(Page { items, token })
    }

    fn candidate(&self, node: usize, pod: &Pod) -> PossibleReplacement {
        let wall = |moment| Time::in_seconds(Now { moment: self.now, wall: self.wall() }.wall_at(moment));
        let ready_since = self.ledger.ready_since.get(&pod.uid).copied().map(wall);
        // A dead kubelet leaves its pods' status as it was, until Kubernetes marks the node.
        let is_stale = !self.machines[node].is_heard()
            && self.api.nodes[node].as_ref().is_some_and(|it| it.is_ready())
            && self.ledger.born[&pod.uid] < self.machines[node].last_renewal
            && self.ledger.served_on.contains(&(pod.name.clone(), node));
        PossibleReplacement {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            owner: pod.owner.clone(),
            claims: pod.claims.clone(),
            node: Some(names::name(node)),
            created: Some(wall(self.ledger.born[&pod.uid])),
            is_ending: pod.finished || pod.deletion != Deletion::None,
            is_ready: ready_since.is_some() || is_stale,
            ready_since,
            wait: None,
        }
    }

    fn take_post(&mut self, post: &Post) -> Result<(), PostFailure> {
        let Some(message) = &post.message else { return Ok(()) };
        if self.trouble.dead_webhook.is_some_and(|secret| secret == post.secret_name) {
            return Err(PostFailure {
                cause: "no answer in 10s".to_owned(),
                is_refusal: false,
                retry_after: None,
            });
        }
        self.api.messages.push((post.secret_name.clone(), Arc::clone(message)));
        Ok(())
    }
}
