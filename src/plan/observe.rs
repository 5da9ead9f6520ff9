//! How news reaches the planner: from watches, and from the outcomes of its own actions.

use std::{collections::btree_map::Entry, time::Duration};

use super::{
    Action, Failure, LiveRead, Outcome, Planner, Step, Target,
    pulse::Pulse,
    readings::{Answer, Readings},
    view::{Table, Tracked, View},
};
use crate::model::{Attachment, FenceCall, Lease, Moment, Name, Namespace, Node, Pod, Policy, Volume};

#[derive(Clone, Debug)]
pub enum WatchEvent {
    Policies(Change<Box<Policy>>),
    Nodes(Change<Node>),
    Leases(Change<Lease>),
    /// The pods of the named node.
    Pods(Name, Change<Pod>),
    Attachments(Change<Attachment>),
    Volumes(Change<Volume>),
    Namespaces(Change<Namespace>),
}

#[derive(Clone, Debug)]
pub enum Change<T> {
    /// All that there is now. What happened before is unknown.
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
    Lost(Loss),
}

/// Why a watch has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The planner no longer wants it.
    Stopped,
    /// It worked until just now.
    Broken,
    /// It may have been dead for many seconds before that was noticed.
    TimedOut,
}

impl<T> Change<T> {
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Lost(_))
    }
}

impl Planner {
    /// Returns whether the plan may have changed. The heartbeats of healthy nodes do not change it.
    pub fn observe(&mut self, event: WatchEvent, now: Moment) -> bool {
        let watch = event.watch();
        let is_recent = self.view.sight.is_briefly_broken(&watch, now);
        let View { sight, policies, nodes, pulses, .. } = &mut self.view;
        let gap = match &event {
            WatchEvent::Policies(change) => sight.follow(watch, change, policies.is_current, now),
            WatchEvent::Nodes(change) => sight.follow(watch, change, nodes.is_current, now),
            WatchEvent::Leases(change) => sight.follow(watch, change, pulses.is_current, now),
            _ => None,
        };
        if let Some(gap) = gap {
            self.view.postpone_waits(gap);
            self.guards.postpone_waits(gap);
        }
        self.take_in(event, is_recent, now)
    }

    /// `is_recent` says that a list follows a short gap, so what it shows has only just changed.
    fn take_in(&mut self, event: WatchEvent, is_recent: bool, now: Moment) -> bool {
        let view = &mut self.view;
        match event {
            WatchEvent::Nodes(change) => return view.change_nodes(change, is_recent, now),
            WatchEvent::Leases(change) => {
                let matters = match &change {
                    Change::Applied(lease) => view.nodes.get(&lease.node).is_some_and(|it| {
                        self.episodes.contains_key(&it.node.uid)
                            || it.confirmed_since.is_some()
                            || it.readings.each.iter().any(|reading| reading.awaits_heartbeat())
                            || !self.episodes.is_empty() && it.node.is_control_plane()
                    }),
                    _ => true,
                };
                view.change_leases(change, is_recent, now);
                return matters;
            }
            WatchEvent::Pods(node, change) => view.change_pods(node, change),
            WatchEvent::Policies(change) => view.policies.change(change, |it| (it.name.clone(), *it)),
            WatchEvent::Attachments(change) => view.attachments.change(change, |it| (it.key(), it)),
            WatchEvent::Volumes(change) => view.change_volumes(change),
            WatchEvent::Namespaces(change) => view.namespaces.change(change, |it| (it.name, it.labels)),
        }
        true
    }

    pub fn started(&mut self, action: &Action, now: Moment) {
        self.backlog.add(action, &self.view, now);
        if let Step::Probe(device) = &action.step {
            self.view.set_asking(device, Some(now));
        } else if let Some(episode) = self.episodes.get_mut(&action.node.uid) {
            episode.attempts.start(&action.step, now);
        }
    }

    /// Returns whether a recovery may be waiting for this. None waits for the check of a healthy node.
    pub fn finished(&mut self, action: &Action, outcome: Outcome, now: Moment) -> bool {
        self.view.record_answer(&action.step, &outcome, now);
        if let Some(episode) = self.episodes.get_mut(&action.node.uid) {
            // Only the watch can tell whether a Lease that is gone was renewed before it went.
            let watched = self.view.pulses.get(&action.node.name).is_some_and(|pulse| !pulse.missing);
            let outcome = match &outcome {
                Outcome::Read(read) if read.lease.is_none() && watched => {
                    &Outcome::Failed(Failure::Conflict)
                }
                Outcome::Patched(node) if !action.step.is_reflected_in(node) => &Outcome::Failed(Failure::Error {
                    message: "the Node was stored without our change, which a mutating admission webhook must have undone".into(),
                    retry_after: None,
                }),
                outcome => outcome,
            };
            episode.attempts.finish(&action.step, outcome, now);
            let about_node = action.step.object().is_none();
            match outcome {
                Outcome::Read(_) => episode.looked_at = Some(now),
                Outcome::Gone | Outcome::Failed(Failure::Conflict) if about_node => episode.looked_at = None,
                _ => {}
            }
        }
        match outcome {
            Outcome::Read(read) => self.view.compare_with(*read, &action.node, now),
            Outcome::Patched(node) => self.view.refresh_node(*node, now),
            _ => {}
        }
        !matches!(action.step, Step::Probe(_)) || self.episodes.contains_key(&action.node.uid)
    }
}

impl View {
    fn node_of(&mut self, device: &FenceCall) -> Option<&mut Tracked> {
        self.nodes.get_mut(&device.node).filter(|tracked| tracked.node.uid == device.node_uid)
    }

    fn set_asking(&mut self, device: &FenceCall, asking: Option<Moment>) {
        if let Some(reading) = self.node_of(device).and_then(|tracked| tracked.readings.of(&device.method)) {
            reading.asking = asking;
        }
    }

    fn record_answer(&mut self, step: &Step, outcome: &Outcome, at: Moment) {
        let (device, record): (_, fn(&mut Readings, &_, _, &_)) = match step {
            Step::Probe(device) => {
                self.set_asking(device, None);
                (device, Readings::record_probe)
            }
            Step::PowerOff(device) => (device, Readings::record_switch),
            _ => return,
        };
        let result = match outcome {
            Outcome::Answered(power) => Ok(*power),
            Outcome::Failed(Failure::Error { message, .. } | Failure::NotAsked(message)) => {
                Err(message.clone())
            }
            _ => return,
        };
        let was_asked = !matches!(outcome, Outcome::Failed(Failure::NotAsked(_)));
        if let Some(tracked) = self.node_of(device) {
            record(
                &mut tracked.readings,
                &device.method,
                Answer { at, silence: device.silence, result, was_asked },
                &tracked.node,
            );
        }
    }

    fn change_nodes(&mut self, change: Change<Node>, is_recent: bool, now: Moment) -> bool {
        match change {
            Change::Listed(nodes) => {
                self.nodes.values_mut().for_each(|tracked| tracked.deleted = true);
                nodes.into_iter().for_each(|node| self.store_node(node, now, is_recent).deleted = false);
                (self.nodes.is_current, self.machines_changed) = (true, true);
            }
            Change::Applied(node) => {
                let known = self.nodes.get(&node.name).map(|tracked| &tracked.node);
                // Our own reads and writes can be ahead of the watch.
                if known.is_some_and(|known| node.version <= known.version) {
                    return false;
                }
                let matters = known.is_none_or(|known| !is_alike(known, &node));
                self.store_node(node, now, true);
                return matters;
            }
            Change::Deleted(node) => self.mark_deleted(&Target::new(&node.name, &node.uid)),
            Change::Lost(_) => self.nodes.is_current = false,
        }
        true
    }

    /// A watch that lags behind a live read cannot bring a deleted Node back, so it stays deleted.
    fn store_node(&mut self, node: Node, now: Moment, witnessed: bool) -> &mut Tracked {
        let known = self.nodes.get(&node.name).map(|tracked| &tracked.node);
        self.machines_changed |=
            known.is_none_or(|it| it.uid != node.uid || it.system_uuid != node.system_uuid);
        match self.nodes.entry(node.name.clone()) {
            Entry::Vacant(entry) => entry.insert(Tracked::new(node, now, witnessed)),
            Entry::Occupied(entry) => {
                let tracked = entry.into_mut();
                tracked.update(node, now, witnessed);
                tracked
            }
        }
    }

    /// Takes in a Node that a call returned, unless the watch has since seen it go.
    fn refresh_node(&mut self, node: Node, now: Moment) {
        if self.nodes.contains_key(&node.name) {
            self.change_nodes(Change::Applied(node), true, now);
        }
    }

    fn mark_deleted(&mut self, node: &Target) {
        if let Some(tracked) = self.nodes.get_mut(&node.name) {
            tracked.deleted |= tracked.node.uid == node.uid;
            self.machines_changed = true;
        }
    }

    fn compare_with(&mut self, read: LiveRead, expected: &Target, now: Moment) {
        match read.node {
            Some(node) => self.refresh_node(node, now),
            None => self.mark_deleted(expected),
        }
        if let Some(lease) = read.lease {
            self.store_lease(&lease, now);
        }
        // Both timestamps are the control plane's, so our own clock's error does not enter.
        if let Some(tracked) = self.nodes.get_mut(&expected.name)
            && let Some(clock) = &mut tracked.eviction_clock
            && let Some(added) = tracked.node.eviction_taint().and_then(|taint| taint.time_added)
            && let Some(server_time) = read.server_time
        {
            let age = Duration::try_from(server_time.duration_since(added.0)).unwrap_or_default();
            clock.earliest = clock.earliest.min(now - age);
        }
    }

    fn change_leases(&mut self, change: Change<Lease>, is_recent: bool, now: Moment) {
        match change {
            Change::Listed(leases) => {
                let mut known = std::mem::take(&mut *self.pulses);
                for lease in leases {
                    let mut pulse = known.remove(&lease.node).unwrap_or_else(|| Pulse::found(&lease, now));
                    // A heartbeat from within a long gap voids proof, but does not show that the node lives now.
                    let is_heartbeat = pulse.update(&lease, now);
                    pulse.interrupted |= is_heartbeat && !is_recent;
                    self.pulses.insert(lease.node, pulse);
                }
                self.pulses.is_current = true;
            }
            Change::Applied(lease) => self.store_lease(&lease, now).into_iter().for_each(Pulse::note_watched),
            Change::Deleted(lease) if self.nodes.contains_key(&lease.node) => {
                self.mark_lease_missing(&lease.node)
            }
            Change::Deleted(lease) => drop(self.pulses.remove(&lease.node)),
            Change::Lost(Loss::Stopped) => self.pulses = Table::default(),
            // The next list shows which of them have changed.
            Change::Lost(_) => self.pulses.is_current = false,
        }
    }

    /// Returns the node's pulse, if the Lease shows a new heartbeat.
    fn store_lease(&mut self, lease: &Lease, now: Moment) -> Option<&mut Pulse> {
        if !self.pulses.is_current {
            return None;
        }
        let pulse = self.pulses.entry(lease.node.clone()).or_insert_with(|| Pulse::created(lease, now));
        // Our own reads can be ahead of the watch.
        (lease.version > pulse.version && pulse.update(lease, now)).then_some(pulse)
    }

    fn mark_lease_missing(&mut self, node: &Name) {
        if let Some(pulse) = self.pulses.get_mut(node) {
            pulse.missing = true;
        }
    }

    fn change_pods(&mut self, node: Name, change: Change<Pod>) {
        match (change, self.pods.get_mut(&node)) {
            (Change::Listed(pods), _) => {
                self.pods.insert(node, pods.into_iter().map(|pod| (pod.uid.clone(), pod)).collect());
            }
            (Change::Applied(pod), Some(pods)) => drop(pods.insert(pod.uid.clone(), pod)),
            (Change::Deleted(pod), Some(pods)) => drop(pods.remove(&pod.uid)),
            (Change::Lost(_), _) | (_, None) => drop(self.pods.remove(&node)),
        }
    }

    fn change_volumes(&mut self, change: Change<Volume>) {
        let change = match change {
            Change::Listed(mut volumes) => {
                volumes.retain(|volume| volume.bound);
                Change::Listed(volumes)
            }
            Change::Applied(volume) if volume.bound => Change::Applied(volume),
            Change::Applied(volume) | Change::Deleted(volume) => {
                if self.volumes.get(&volume.claim).is_none_or(|serving| serving.name != volume.name) {
                    return;
                }
                Change::Deleted(volume)
            }
            Change::Lost(loss) => Change::Lost(loss),
        };
        self.volumes.change(change, |it| (it.claim.clone(), it));
    }
}

impl<K: Ord, V> Table<K, V> {
    fn change<T>(&mut self, change: Change<T>, entry: impl Fn(T) -> (K, V)) {
        match change {
            Change::Listed(items) => {
                **self = items.into_iter().map(entry).collect();
                self.is_current = true;
            }
            Change::Applied(item) => self.extend([entry(item)]),
            Change::Deleted(item) => drop(self.remove(&entry(item).0)),
            Change::Lost(_) => *self = Self::default(),
        }
    }
}

fn is_alike(old: &Node, new: &Node) -> bool {
    let renumbered = Node { version: new.version, ..old.clone() };
    renumbered == *new
}
