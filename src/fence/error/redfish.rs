//! What can go wrong with a BMC in particular.

use crate::model::SystemUuid;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RedfishError {
    #[error(
        "the BMC answered 400, as an iDRAC does to a host name that it does not know. Use its IP address or its own DNS name, or add this name to its ManualDNSEntry"
    )]
    UnknownHostName,
    #[error(
        "the BMC is another machine's: its UUID is {bmc}, and the Node's systemUUID is {node}. Check this node's address"
    )]
    WrongMachine { bmc: SystemUuid, node: SystemUuid },
    #[error(
        "the BMC reports no usable UUID. Check yourself that the address is this node's, and then set verifyIdentity: false"
    )]
    NoUuid,
    #[error(
        "the BMC lists no system. Check that the address is the server's BMC, and not its chassis manager"
    )]
    NoSystem,
    #[error(
        "the BMC has several systems, and the Node's systemUUID does not pick one. Give the system's own address, which is listed at /redfish/v1/Systems"
    )]
    SeveralSystems,
    #[error("the BMC's reply links to another server, which is not followed. Use the address in its links")]
    ForeignLink,
    #[error(
        "the system has no reset action, so it cannot be switched. Check the BMC's licence and the account's role, or set powerOff: false and add another method"
    )]
    NoResetAction,
    #[error(
        "the BMC does not allow the reset type {0}. Update its firmware, or use the job method, which can switch over IPMI"
    )]
    ResetNotAllowed(&'static str),
}
