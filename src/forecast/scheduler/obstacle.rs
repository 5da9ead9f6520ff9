//! Why a pod finds no node, and what would help.

use crate::model::{Name, Resource};

#[derive(Debug, PartialEq)]
pub enum Obstacle {
    NoNode,
    Selector,
    Volume,
    Taint,
    Room(Resource),
    AntiAffinity,
    Affinity,
    Spread,
    Rivals,
    Preemption,
    Devices,
    NewVolume,
    /// The CSI driver of this name is missing from a node that suits the pod.
    Driver(Name),
}

impl Obstacle {
    /// How many of the filters a node has passed before this one stops it.
    pub fn stage(&self) -> usize {
        match self {
            Self::NoNode => 0,
            Self::Selector => 1,
            Self::Volume => 2,
            Self::Taint => 3,
            Self::Room(_) => 4,
            Self::AntiAffinity => 5,
            Self::Affinity => 6,
            Self::Spread
            | Self::Rivals
            | Self::Preemption
            | Self::Devices
            | Self::NewVolume
            | Self::Driver(_) => 7,
        }
    }

    pub fn cause(&self) -> String {
        let none = "No node that suits it";
        match self {
            Self::NoNode => "No Ready node would be left.".into(),
            Self::Selector => "No node that is left matches its nodeSelector and node affinity.".into(),
            Self::Volume => format!("{none} is in the zone or topology of its volumes."),
            Self::Taint => {
                "Each node that suits it is cordoned, or has a taint that it does not tolerate.".into()
            }
            Self::Room(Resource::Listed(name)) if &**name == "pods" => {
                format!("{none} may run one more pod.")
            }
            Self::Room(Resource::Listed(name)) => format!("{none} has enough {name} left."),
            Self::Room(Resource::HostPort(port)) => format!("{none} has the host port {port} free."),
            Self::Room(Resource::Volumes(driver)) => format!("{none} may attach more volumes of {driver}."),
            Self::AntiAffinity => "Required pod anti-affinity rules out each node that suits it.".into(),
            Self::Affinity => format!("{none} is sure to be near the pods that its pod affinity requires."),
            Self::Spread => {
                "A DoNotSchedule topology spread constraint rules out each node that suits it.".into()
            }
            Self::Rivals => "It fits alone, but other pods that move may take its place first.".into(),
            Self::Preemption => {
                "Another pod that moves may preempt pods, which would then compete with it.".into()
            }
            Self::Driver(driver) => {
                format!("It may be put on a node where the driver {driver} does not run.")
            }
            Self::Devices => "It claims devices, and it is not known which nodes can meet the claims.".into(),
            Self::NewVolume => {
                "It needs a new ephemeral volume, and it is not known where one can be made.".into()
            }
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::NoNode => "Add a node.",
            Self::Selector => "Give another node those labels, or widen the selector.",
            Self::Volume => "Add a node there, or use storage that other zones can attach.",
            Self::Taint => "Uncordon one, or add a toleration.",
            Self::Room(_) | Self::Rivals | Self::Preemption => {
                "Add a node that suits it, or make room on one."
            }
            Self::AntiAffinity => "Add a spare node, or make the rule preferred instead of required.",
            Self::Affinity => "Make the rule preferred instead of required.",
            Self::Spread => {
                "A dead node still counts unless nodeTaintsPolicy is Honor: set that, or use ScheduleAnyway."
            }
            Self::Driver(_) => "Run the driver on every node, or keep the pod off those without it.",
            Self::NewVolume => "Check that its StorageClass has room that another node can use.",
            Self::Devices => "Check that another node has such devices free.",
        }
    }
}
