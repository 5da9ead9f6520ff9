//! The faults that can be injected into the cluster.

use std::time::Duration;

use serde_json::json;

use super::machine::HONEST_CLOUD;
use super::{Bmc, Chore, Watch, World, names, seconds};
use crate::api::{Mode, Pause, ReleaseMode, Time, keys};
use crate::model::{Change, Checkpoint, CheckpointState, Effect, Name, Policy, Purpose, Taint, seal_of};
use crate::plan::{Action, Step, WatchEvent};

/// A `usize` is the index of a machine.
#[derive(Clone, Debug)]
pub enum Fault {
    PowerCut(usize),
    PowerOn(usize),
    Partition(usize),
    Reconnect(usize),
    /// Its agent and containers run on. `Reconnect` brings the kubelet back.
    KubeletDies(usize),
    /// A firewall keeps its agent from its witnesses.
    Firewall(usize, bool),
    /// Its agent crashes and stays down, or may start again.
    AgentIsDown(usize, bool),
    /// A partition that heals just before the order that is proof is stored.
    PartitionUntilTheOrder(usize),
    DeleteWatchdog(usize),
    RefuseWatchdogSpecs(bool),
    /// Someone installs an admission webhook that fails closed on the agents' writes, or removes it.
    WebhookOnAgents(bool),
    RuntimeWorks(usize, bool),
    DeleteNode(usize),
    /// Someone deletes the first pod on it.
    DeleteAPod(usize),
    /// A new database's binding reaches the API server, long after the scheduler chose this node.
    BindAPodTo(usize),
    /// An administrator sets or removes an out-of-service taint of their own.
    AdminTaints(usize, bool),
    /// Another controller adds or removes an unrelated taint.
    ToggleOtherTaint(usize),
    /// Another controller writes the list of taints without ours.
    DropOurTaint(usize),
    /// Another controller removes the out-of-service taint every time that it is added.
    KeepRemovingTaints(usize, bool),
    GarbleCheckpoint(usize),
    /// A label sync removes the seal.
    DropSeal(usize),
    /// A later release adds a field to the checkpoint, and may raise its format.
    ExtendCheckpoint {
        node: usize,
        must_be_understood: bool,
    },
    /// Someone edits its Lease, and leaves `renewTime` as it is.
    LabelLease(usize),
    DeleteLease(usize),
    Cordon(usize, bool),
    /// A new node registers, and is Ready ten seconds later.
    Join,
    StoragePluginWorks(usize, bool),
    DetachFails(bool),
    /// A webhook refuses to delete its pods, at once or when the call is about to time out.
    RefuseDeletes {
        on: Option<usize>,
        slowly: bool,
    },
    RefuseStatusPatches(bool),
    RefuseTolerationEdits,
    StripNewTaints(bool),
    Exclude(usize, bool),
    AllowRelease(usize),
    Fence(usize),
    /// A drill asks for the fence, after it has drained the node or not.
    Drill {
        node: usize,
        drains: bool,
    },
    /// A drill cordons the node, and is killed while it drains.
    DrillDiesInDrain(usize),
    InterruptDrill(usize),
    /// Its kubelet writes a request to fence it.
    ForgeRequest(usize),
    /// The controller manager stops marking silent nodes, or starts again.
    ControllerManagerStalls(bool),
    /// The devices behind the methods `redfish`, `http` and `job`.
    SetBmc(usize, Bmc),
    SetPdu(usize, Bmc),
    SetAgent(usize, Bmc),
    /// A person removes the annotation that says which of its methods are distrusted.
    RemoveDistrust(usize),
    /// It never lies, so it does nothing while the machine is on.
    Confirm(usize),
    /// A person confirms a running machine. It does nothing unless a method has just said On.
    ConfirmAgainstOn(usize),
    /// On an honest cloud, it does nothing while the machine is on.
    CloudTaints(usize),
    Suspend(bool),
    SetMode(Mode),
    SetReleaseMode(ReleaseMode),
    Pause(bool),
    /// A pause that ends by itself after this many seconds.
    PauseFor(u64),
    /// The policy gets a field that this release does not know.
    StallPolicy,
    DeletePolicy,
    RemoveFencing,
    /// Creates the default policy anew, with a new UID.
    RecreatePolicy,
    /// The leader's connection goes dead without being closed.
    KillWatch(Watch),
    /// The leader's connection is reset, and a new one is made after this many milliseconds.
    BreakWatch(Watch, u64),
    /// The leader dies. A standby takes over; with none, it starts again with no memory.
    Crash,
    /// All replicas die, and a new one leads from its first plan.
    Restart,
    AddStandby,
}

impl World {
    /// Reconnects the node if this is the order that it is to overtake. The caller then delays the request.
    pub(super) fn is_overtaken(&mut self, action: &Action) -> bool {
        let Step::WriteWatchdog(write) = &action.step else { return false };
        let node = names::index(&action.node.name);
        let is_so =
            write.spec.proven_off && std::mem::take(&mut self.machines[node].agent.overtakes_the_order);
        if is_so {
            self.inflict(Fault::Reconnect(node));
        }
        is_so
    }

    pub fn inflict(&mut self, fault: Fault) {
        self.faults.push((self.now, fault.clone()));
        match fault {
            Fault::PowerCut(node) => self.switch_off(node),
            Fault::PowerOn(node) => self.power_on(node),
            Fault::Partition(node) => {
                (self.machines[node].connected, self.machines[node].agent.connected_since) = (false, None)
            }
            Fault::Reconnect(node) => self.reconnect(node),
            Fault::KubeletDies(node) => self.machines[node].connected = false,
            Fault::Firewall(node, blocks) => self.machines[node].agent.is_firewalled = blocks,
            // A watchdog would only reset the node, which `site` covers.
            Fault::AgentIsDown(node, true) if self.machines[node].agent.host.gate.is_some() => {
                self.machines[node].agent.host.kill_agent(self.now);
                self.machines[node].agent.down_since.get_or_insert(self.now);
            }
            Fault::AgentIsDown(node, _) => self.machines[node].agent.down_since = None,
            Fault::PartitionUntilTheOrder(node) => {
                self.machines[node].agent.overtakes_the_order = true;
                self.inflict(Fault::Partition(node));
            }
            Fault::DeleteWatchdog(node) => self.delete_watchdog(node),
            Fault::RefuseWatchdogSpecs(refuse) => self.trouble.watchdog_specs_refused = refuse,
            Fault::WebhookOnAgents(exists) => self.set_webhook_on_agents(exists),
            Fault::RuntimeWorks(node, works) => self.machines[node].healthy = works,
            Fault::DeleteNode(node) => {
                self.note_node_deleted(node);
                self.delete_node(node);
            }
            Fault::DeleteAPod(node) => {
                let first = self.api.pods_on(node).next().cloned();
                if let Some(pod) = first {
                    self.note_deleted_by_a_person(node, &pod.uid);
                    self.ledger.deleted_apart_from_eviction.insert(pod.uid);
                    self.delete_pod(&pod.name, false);
                }
            }
            Fault::BindAPodTo(node) => self.add_database(&format!("late-{}", self.workloads.len()), node),
            Fault::AdminTaints(node, set) => self.admin_taints(node, set),
            Fault::ToggleOtherTaint(node) => self.edit_node(node, |node| {
                let effect = Effect::Other("PreferNoSchedule".into());
                let taint = Taint {
                    key: "example.com/other".into(),
                    value: Name::default(),
                    effect,
                    time_added: None,
                };
                match node.taints.iter().position(|it| *it == taint) {
                    Some(index) => drop(node.taints.remove(index)),
                    None => node.taints.push(taint),
                }
            }),
            Fault::DropOurTaint(node) => self.edit_node(node, |node| {
                node.taints.retain(|taint| !taint.is_out_of_service() || taint.time_added.is_none());
            }),
            Fault::GarbleCheckpoint(node) => self.edit_node(node, |node| {
                if node.checkpoint().is_some() {
                    node.checkpoint = CheckpointState::Broken;
                }
            }),
            Fault::DropSeal(node) => self.edit_node(node, |node| {
                if let Some((annotation, _)) = node.checkpoint().map(Checkpoint::sealed) {
                    node.checkpoint = CheckpointState::read(&node.uid, Some(&annotation), None);
                }
            }),
            Fault::ExtendCheckpoint { node, must_be_understood } => self.edit_node(node, |node| {
                if let Some(mut stored) = node.checkpoint().map(|checkpoint| json!(checkpoint)) {
                    stored["laterFeature"] = json!(true);
                    stored["format"] = json!(Checkpoint::FORMAT + u32::from(must_be_understood));
                    let annotation = stored.to_string();
                    node.checkpoint =
                        CheckpointState::read(&node.uid, Some(&annotation), Some(&seal_of(&annotation)));
                }
            }),
            Fault::KeepRemovingTaints(node, keep) => self.machines[node].loses_taints = keep,
            Fault::LabelLease(node) => {
                if let Some(lease) = self.api.leases[node].clone() {
                    self.put_lease(node, lease);
                }
            }
            Fault::DeleteLease(node) => self.delete_lease(node),
            Fault::Cordon(node, cordoned) => self.edit_node(node, |node| node.cordoned = cordoned),
            Fault::Join => {
                self.add_machine(false);
                self.plan_chore(self.now + seconds(10), Chore::BecomeReady(self.machines.len() - 1));
            }
            Fault::StoragePluginWorks(node, works) => self.machines[node].unmounts = works,
            Fault::DetachFails(fails) => self.trouble.detach_fails = fails,
            Fault::RefuseDeletes { on, slowly } => {
                (self.trouble.deletes_refused_on, self.trouble.refusals_are_slow) = (on, slowly)
            }
            Fault::RefuseStatusPatches(refuse) => self.trouble.status_patches_refused = refuse,
            Fault::RefuseTolerationEdits => self.trouble.toleration_edits_refused = true,
            Fault::StripNewTaints(strip) => self.trouble.new_taints_are_stripped = strip,
            Fault::Exclude(node, excluded) => self.edit_node(node, |node| node.excluded = excluded),
            Fault::AllowRelease(node) => self.edit_node(node, |node| node.release_allowed = true),
            Fault::Fence(node) => self.ask_for_fence(node, Purpose::Fence, false),
            Fault::Drill { node, drains } => self.ask_for_fence(node, Purpose::Drill, drains),
            Fault::DrillDiesInDrain(node) => self.ask_for_fence(node, Purpose::Drain, true),
            Fault::InterruptDrill(node) => self.interrupt_drill(node),
            Fault::ForgeRequest(node) => self.forge_request(node),
            Fault::ControllerManagerStalls(stalls) => self.trouble.nodes_unmonitored = stalls,
            Fault::SetBmc(node, bmc) => self.machines[node].devices.bmc = bmc,
            Fault::SetPdu(node, pdu) => self.machines[node].devices.pdu = pdu,
            Fault::SetAgent(node, agent) => self.machines[node].devices.agent = agent,
            Fault::RemoveDistrust(node) => self.annotate(node, keys::DISTRUSTED, None),
            Fault::Confirm(node) if self.machines[node].powered => {}
            Fault::ConfirmAgainstOn(node) if !self.ledger.nodes[node].is_said_to_run => {}
            Fault::CloudTaints(node)
                if self.machines[node].powered && &*self.machines[node].provider_id == HONEST_CLOUD => {}
            Fault::Confirm(node) | Fault::ConfirmAgainstOn(node) => {
                self.edit_node(node, |node| node.confirmed_off = Some(node.boot_id.clone()))
            }
            Fault::CloudTaints(node) => self.add_cloud_taint(node),
            Fault::Suspend(suspend) => self.edit_policy(|policy| policy.spec.suspend = suspend),
            Fault::SetMode(mode) => self.edit_policy(|policy| policy.spec.mode = mode),
            Fault::SetReleaseMode(mode) => self.edit_policy(|policy| policy.spec.release.mode = mode),
            Fault::Pause(pause) => self.edit_policy(|policy| policy.paused = pause.then(|| "upgrade".into())),
            Fault::PauseFor(length) => {
                let until = Some(Time::in_seconds(self.wall() + seconds(length)));
                self.edit_policy(|policy| policy.paused = Some(Pause { reason: "upgrade".into(), until }));
            }
            Fault::StallPolicy => self.edit_policy(|policy| {
                let stalled =
                    Policy::read(policy.name.clone(), policy.uid.clone(), &json!({"unknown": true}));
                (policy.spec, policy.stalled) = (stalled.spec, stalled.stalled);
            }),
            Fault::DeletePolicy => {
                if let Some(policy) = self.api.policies.remove("default") {
                    self.announce(Watch::Policies, || {
                        WatchEvent::Policies(Change::Deleted(Box::new(policy.clone())))
                    });
                }
            }
            Fault::RemoveFencing => self.edit_policy(|policy| policy.spec.fencing = None),
            Fault::RecreatePolicy => self.add_policy("default", self.reached.specs["default"].clone()),
            Fault::KillWatch(watch) => self.kill_watch(watch),
            Fault::BreakWatch(watch, millis) => self.break_watch(watch, Duration::from_millis(millis)),
            Fault::Crash => {
                self.replicas.remove(0);
                let takeover = seconds(if self.replicas.is_empty() { 2 } else { 13 });
                if self.replicas.is_empty() {
                    self.start_replica();
                }
                self.elect(takeover);
            }
            Fault::Restart => {
                self.replicas.clear();
                self.start_replica();
                self.elect(Duration::ZERO);
            }
            Fault::AddStandby if self.replicas.len() > 1 => {}
            Fault::AddStandby => self.start_replica(),
        }
        self.note_fault();
    }

    pub(super) fn reconnect(&mut self, node: usize) {
        self.machines[node].connected = true;
        self.machines[node].agent.connect(self.now);
    }

    pub fn edit_policy(&mut self, edit: impl FnOnce(&mut Policy)) {
        if let Some(mut policy) = self.api.policies.get("default").cloned() {
            edit(&mut policy);
            policy.generation += 1;
            self.put_policy(policy);
        }
    }

    pub fn add_cloud_taint(&mut self, node: usize) {
        let taint = Taint {
            key: keys::CLOUD_SHUTDOWN.into(),
            value: Name::default(),
            effect: Effect::NoSchedule,
            time_added: None,
        };
        self.edit_node(node, |node| node.taints.extend(node.shutdown_taint().is_none().then_some(taint)));
    }

    /// Acts like `kubectl taint --overwrite`: it sets the same taint as ours, but with no `timeAdded`.
    fn admin_taints(&mut self, node: usize, set: bool) {
        let ours = Taint::out_of_service(Effect::NoSchedule, Time(self.wall()));
        let theirs = Taint { time_added: None, ..ours };
        self.edit_node(node, |node| {
            let replaced = |taint: &Taint| set && taint.is_out_of_service() && taint.effect == theirs.effect;
            node.taints.retain(|taint| *taint != theirs && !replaced(taint));
            node.taints.extend(set.then(|| theirs.clone()));
        });
    }
}
