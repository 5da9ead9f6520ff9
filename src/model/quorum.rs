//! Whether the control plane works without some of its nodes.

use super::Node;
use crate::api::keys;

/// `nodes` is every node of the cluster, each with whether it would still be up.
///
/// A majority of all control-plane nodes must be up. Where etcd and the API servers have nodes of
/// their own, that is not enough: etcd needs its own majority, and one API server must be left.
pub fn control_plane_survives<'a>(nodes: impl Iterator<Item = (&'a Node, bool)>) -> bool {
    let members = Vec::from_iter(nodes.filter(|(node, _)| node.is_control_plane()));
    let count = |is_counted: &dyn Fn(&Node) -> bool| {
        let counted = || members.iter().filter(|(node, _)| is_counted(node));
        (counted().filter(|(_, is_up)| *is_up).count(), counted().count())
    };
    let has_majority = |(up, all): (usize, usize)| all == 0 || 2 * up > all;
    let has_one = |(up, all): (usize, usize)| all == 0 || up > 0;
    has_majority(count(&|_| true))
        && has_majority(count(&|node| node.has_any_role(&[keys::ETCD_ROLE])))
        && has_one(count(&|node| node.has_any_role(&keys::API_SERVER_ROLES)))
}
