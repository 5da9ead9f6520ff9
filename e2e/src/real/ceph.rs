//! A real Ceph cluster with one RBD image, which the nodes reach over their one network.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use futures::FutureExt;

use super::{HUB, RealLab, enclosure, host, script};
use crate::sandbox::{Process, output_of};
use crate::wait::poll;

/// In the lab's folder. The nodes see it under `/var/lib`.
const CONFIGURATION: &str = "disks/ceph.conf";
/// ceph-csi's entries last about three years.
const BLOCKLIST_SECONDS: &str = "94608000";

pub struct Ceph {
    folder: PathBuf,
    /// It has the enclosure's name, which then shows on any loop device that is left behind.
    image: String,
    _cluster: Process,
}

impl Ceph {
    pub async fn start(lab: &RealLab) -> Result<Self> {
        let (sandbox, image) = (&lab.control_plane.sandbox, enclosure::name()?);
        let folder = sandbox.folder().to_owned();
        let mut command = sandbox.command(&script("ceph.sh"));
        command.args([&HUB.to_string(), &image]).env("CEPH_CONF", folder.join(CONFIGURATION));
        let mut cluster = sandbox.spawn("ceph", &mut command)?;
        poll("Ceph has its image", async || {
            cluster.ensure_running()?;
            Ok(cluster.log().lines().any(|line| line == "serving").then_some(()))
        })
        .await?;
        Ok(Self { folder, image, _cluster: cluster })
    }

    /// Has the driver blocklist a node that is out of service before it detaches a volume from it,
    /// as ceph-csi does with fencing on.
    pub fn enable_blocklist(&self, lab: &RealLab) {
        let folder = self.folder.clone();
        lab.disks.fence_with(move |address| {
            let command = client(&folder, "ceph", &["osd", "blocklist", "add", address, BLOCKLIST_SECONDS]);
            async { output_of(command).await.map(drop) }.boxed()
        });
    }

    /// Reads the image through every node that has it mapped. A read may fail, but must not hang.
    pub async fn read_on_every_node(&self) -> Result<()> {
        let devices = host::loop_devices(&self.image)?;
        ensure!(!devices.is_empty(), "no node has the image mapped");
        for device in devices {
            poll(&format!("a read of {} ends", device.display()), async || {
                let mut read = tokio::process::Command::new("dd");
                read.arg(format!("if={}", device.display()));
                read.args(["of=/dev/null", "bs=1M", "iflag=direct", "conv=noerror"]);
                Ok(Some(read.output().await?))
            })
            .await?;
        }
        Ok(())
    }

    /// What makes the lab's CSI plugin mount the image.
    pub(super) fn volume_handle(&self) -> String {
        format!("rbd/{}", self.image)
    }

    /// Copies what Ceph holds of the image to a file.
    pub(super) async fn export(&self) -> Result<PathBuf> {
        let copy = self.folder.join("exported.img");
        output_of(client(&self.folder, "rbd", &["export", &self.image, &copy.to_string_lossy()])).await?;
        Ok(copy)
    }
}

fn client(folder: &Path, program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("CEPH_CONF", folder.join(CONFIGURATION));
    command
}
