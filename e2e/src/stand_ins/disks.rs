//! The storage system's own ledger of which nodes hold each disk.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use anyhow::{Context, Result, anyhow};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Node;

use crate::objects::NodeExt;

/// Like a storage system without fencing, it lets a second node attach, and only records that.
#[derive(Clone, Default)]
pub struct Disks {
    ledger: Arc<Mutex<BTreeMap<String, Disk>>>,
    fence: Arc<OnceLock<Fence>>,
}

/// Cuts a node off from the storage, by its address.
type Fence = Box<dyn Fn(&str) -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[derive(Default)]
struct Disk {
    holders: BTreeSet<String>,
    was_shared: bool,
    detach_error: Option<String>,
    was_sabotaged: bool,
}

impl Disks {
    pub fn holders(&self, disk: &str) -> Vec<String> {
        self.with(disk, |disk| disk.holders.iter().cloned().collect())
    }

    /// Makes every detach of a disk fail with this message, until [`Self::fix_detach`].
    pub fn fail_detach(&self, disk: &str, error: &str) {
        self.with(disk, |disk| {
            disk.detach_error = Some(error.to_owned());
            disk.was_sabotaged = true;
        });
    }

    pub fn fix_detach(&self, disk: &str) {
        self.with(disk, |disk| disk.detach_error = None);
    }

    /// The disks that two nodes ever held at once, except those whose detach was made to fail.
    pub fn shared(&self) -> Vec<String> {
        let ledger = self.ledger();
        ledger
            .iter()
            .filter(|(_, disk)| disk.was_shared && !disk.was_sabotaged)
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn forget_sharing(&self) {
        self.ledger().values_mut().for_each(|disk| disk.was_shared = false);
    }

    /// From now on, a node that is out of service is fenced before a disk is detached from it.
    pub(crate) fn fence_with(
        &self,
        fence: impl Fn(&str) -> BoxFuture<'static, Result<()>> + Send + Sync + 'static,
    ) {
        assert!(self.fence.set(Box::new(fence)).is_ok(), "the storage has a fence already");
    }

    pub(super) async fn fence(&self, node: &Node) -> Result<()> {
        let Some(fence) = self.fence.get().filter(|_| !node.out_of_service().is_empty()) else {
            return Ok(());
        };
        let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        fence(&addresses.find(|it| it.type_ == "InternalIP").context("the node has no address")?.address)
            .await
    }

    pub(super) fn attach(&self, disk: &str, node: &str) {
        self.with(disk, |disk| {
            disk.holders.insert(node.to_owned());
            disk.was_shared |= disk.holders.len() > 1;
        });
    }

    pub(super) fn detach(&self, disk: &str, node: &str) -> Result<()> {
        self.with(disk, |disk| match &disk.detach_error {
            Some(error) => Err(anyhow!("{error}")),
            None => {
                disk.holders.remove(node);
                Ok(())
            }
        })
    }

    fn with<T>(&self, disk: &str, action: impl FnOnce(&mut Disk) -> T) -> T {
        action(self.ledger().entry(disk.to_owned()).or_default())
    }

    fn ledger(&self) -> MutexGuard<'_, BTreeMap<String, Disk>> {
        self.ledger.lock().unwrap()
    }
}
