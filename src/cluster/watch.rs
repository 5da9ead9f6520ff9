//! The watches that the planner asks for.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::Api;
use kube::runtime::watcher;

use crate::client::{ApiError, Cluster, WatchStream, start_watch};
use crate::model::{Change, Lease};
use crate::plan::{Watch, WatchEvent};

pub(super) const NODE_LEASES: &str = "kube-node-lease";

impl Cluster {
    pub fn watch(&self, watch: Watch) -> BoxStream<'static, Result<WatchEvent, ApiError>> {
        match watch {
            Watch::Policies => self.watch_all().map_ok(WatchEvent::Policies).boxed(),
            Watch::Nodes => self.watch_all().map_ok(WatchEvent::Nodes).boxed(),
            Watch::Leases => self.watch_leases().map_ok(WatchEvent::Leases).boxed(),
            Watch::Attachments => self.watch_all().map_ok(WatchEvent::Attachments).boxed(),
            Watch::Volumes => self.watch_all().map_ok(WatchEvent::Volumes).boxed(),
            Watch::Namespaces => self.watch_all().map_ok(WatchEvent::Namespaces).boxed(),
            Watch::Watchdogs => self.watch_all().map_ok(WatchEvent::Watchdogs).boxed(),
            Watch::Webhooks => {
                self.poll_webhooks().map(|names| Ok(WatchEvent::Webhooks(Change::Listed(names)))).boxed()
            }
            Watch::Pods(node) => {
                // One node's pods are few. With a limit, the API server looks for them in many reads of etcd.
                let unpaged = watcher::Config { page_size: None, ..Default::default() };
                let on_node = unpaged.fields(&format!("spec.nodeName={node}"));
                let pods = start_watch(Api::all(self.client.clone()), on_node);
                pods.map_ok(move |it| WatchEvent::Pods(node.clone(), it)).boxed()
            }
        }
    }

    pub(super) fn watch_leases(&self) -> WatchStream<Lease> {
        start_watch(Api::namespaced_with(self.client.clone(), NODE_LEASES, &()), watcher::Config::default())
    }
}
