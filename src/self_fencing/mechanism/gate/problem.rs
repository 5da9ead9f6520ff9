//! Why a node cannot have a gate.

/// Each message says what to do, because it is shown in `FencingReady`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum GateProblem {
    #[error(
        "The gate needs Linux 6.6 or later, for tcx, and the node runs {0}. Upgrade it, or use another method."
    )]
    OldKernel(String),
    #[error("The node has no BPF file system to keep the gate in. Run: mount -t bpf bpf /sys/fs/bpf")]
    NoBpfFileSystem,
    #[error("The agent lacks the capability {0}. Give its pod the chart's securityContext.")]
    NoCapability(&'static str),
    #[error("The gate cannot cover {0}, which leads off the machine. Use another method for this node.")]
    WayRound(String),
    #[error(
        "A test packet to a witness did not come by the gate, as when the node's address is that of a VPN. Use another method for this node."
    )]
    StopsNothing,
    #[error(
        "The API server could not be reached through a closed gate, so the gate could never open again. It must be reachable without a tunnel or a proxy."
    )]
    LocksOut,
    #[error("The gate fails: {0}.")]
    Fails(String),
}
