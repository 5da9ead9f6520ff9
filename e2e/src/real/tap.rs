//! Sees what really leaves a node, at the far end of its cable.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::network::API_PORT;
use super::{PYTHON, script};
use crate::Lab;
use crate::sandbox::{Process, random_hex};
use crate::wait::until;

pub struct Tap(Process);

impl Tap {
    /// A node's cable has the node's name.
    pub async fn on(lab: &Lab, cable: &str) -> Result<Self> {
        let sandbox = &lab.control_plane.sandbox;
        let mut command = sandbox.command(Path::new(PYTHON));
        let tap = sandbox
            .spawn(&format!("tap-{}", random_hex(2)), command.arg("-B").arg(script("tap.py")).arg(cable))?;
        until("the tap listens", || tap.log().starts_with("listening")).await?;
        Ok(Self(tap))
    }

    /// Each is a protocol, a source port and a destination port, such as `tcp 40112 6800`.
    pub fn flows(&self) -> BTreeSet<String> {
        let log = self.0.log();
        let whole_lines = log.rsplit_once('\n').map_or("", |(lines, _)| lines);
        whole_lines.lines().skip(1).map(str::to_owned).collect()
    }

    pub fn has_seen_port(&self, port: u16) -> bool {
        self.flows().iter().any(|flow| flow.ends_with(&format!(" {port}")))
    }

    /// All but those of the API server, the kubelet and the agent.
    pub fn flows_of_workloads(&self) -> BTreeSet<String> {
        let is_let_through = |port: &str| [API_PORT, 10250, 9473].iter().any(|it| port.parse() == Ok(*it));
        self.flows().into_iter().filter(|flow| !flow.split(' ').any(is_let_through)).collect()
    }
}
