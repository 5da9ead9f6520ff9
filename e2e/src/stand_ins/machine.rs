//! The switches on one node.

use tokio::sync::watch;

use crate::sandbox::random_hex;

#[derive(Clone)]
pub struct Machine {
    name: String,
    system_uuid: String,
    state: watch::Sender<State>,
    /// The UID of the pod for which the lab runs a process here. The kubelet waits for that to end.
    pub(crate) running_pod: watch::Sender<Option<String>>,
}

#[derive(Clone)]
pub(crate) struct State {
    pub powered: bool,
    pub connected: bool,
    pub health: Health,
    pub is_slow_to_reboot: bool,
    pub boot_id: String,
}

/// The state that a running kubelet reports for its node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    Healthy,
    Starting,
    RuntimeDown,
    ShuttingDown,
}

impl Machine {
    pub fn new(name: String) -> Self {
        let state = State {
            powered: true,
            connected: true,
            health: Health::Healthy,
            is_slow_to_reboot: false,
            boot_id: new_uuid(),
        };
        Self {
            name,
            system_uuid: new_uuid(),
            state: watch::Sender::new(state),
            running_pod: watch::Sender::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn system_uuid(&self) -> &str {
        &self.system_uuid
    }

    pub fn boot_id(&self) -> String {
        self.state.borrow().boot_id.clone()
    }

    /// Cuts the power. Nothing is reported to the API server.
    pub fn power_off(&self) {
        self.state.send_modify(|state| state.powered = false);
    }

    /// Boots, with a new boot ID. A machine that is on stays as it is.
    pub fn power_on(&self) {
        self.boot(Health::Healthy);
    }

    /// Boots into a kubelet that renews its Lease, but is not Ready until [`Self::heal`].
    pub fn power_on_slowly(&self) {
        self.boot(Health::Starting);
    }

    /// From now on, a real node that reboots itself stays away until [`Self::power_on`], as in its firmware.
    pub fn reboot_slowly(&self) {
        self.state.send_modify(|state| state.is_slow_to_reboot = true);
    }

    /// Cuts it off from the control plane. It keeps its boot ID.
    pub fn disconnect(&self) {
        self.state.send_modify(|state| state.connected = false);
    }

    pub fn reconnect(&self) {
        self.state.send_modify(|state| state.connected = true);
    }

    /// The kubelet keeps running and reports NotReady, but can neither start nor stop a pod.
    pub fn stop_runtime(&self) {
        self.set_health(Health::RuntimeDown);
    }

    /// Starts a graceful shutdown that fails the pods, and never gets as far as unmounting.
    pub fn begin_shutdown(&self) {
        self.set_health(Health::ShuttingDown);
    }

    /// Ends a slow start, a runtime failure or a shutdown.
    pub fn heal(&self) {
        self.set_health(Health::Healthy);
    }

    pub fn is_powered(&self) -> bool {
        self.state.borrow().powered
    }

    /// Whether it is powered on and connected to the control plane.
    pub fn is_reachable(&self) -> bool {
        self.is_powered() && self.state.borrow().connected
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    fn set_health(&self, health: Health) {
        self.state.send_modify(|state| state.health = health);
    }

    fn boot(&self, health: Health) {
        if !self.is_powered() {
            self.state
                .send_modify(|state| *state = State { powered: true, health, boot_id: new_uuid(), ..*state });
        }
    }
}

fn new_uuid() -> String {
    [4, 2, 2, 2, 6].map(random_hex).join("-")
}
