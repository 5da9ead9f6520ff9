//! A real PostgreSQL in a StatefulSet, on an RBD image, and the inspection of its disk.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::{Ceph, Commits, RealLab, script};
use crate::Workload;
use crate::sandbox::{last_lines, output_of};
use crate::stand_ins::UNLISTED_DRIVER;
use crate::wait::until;

pub(super) const NAME: &str = "postgres";

/// Small WAL segments keep the disk small. The settings for durability are the defaults.
const SERVE: &str = r#"set -e
if [ ! -d "$PGDATA" ]; then
    initdb --wal-segsize=1 --no-locale --auth=trust
    echo 'host all all all trust' >>"$PGDATA/pg_hba.conf"
    echo 'CREATE TABLE commits (id bigint PRIMARY KEY)' | postgres --single postgres
    initdb --sync-only
fi
exec postgres -c listen_addresses='*' -c unix_socket_directories="#;

pub struct Postgres<'a> {
    lab: &'a RealLab,
    ceph: &'a Ceph,
    pub commits: Commits,
}

#[derive(Debug)]
pub enum Damage {
    /// What `e2fsck` said.
    FileSystem(String),
    /// What PostgreSQL said.
    Unreadable(String),
    /// How many acknowledged commits are missing.
    LostCommits(usize),
}

impl<'a> Postgres<'a> {
    /// Returns once the client is committing. The nodes must have the image `postgres`.
    pub async fn start(lab: &'a RealLab, ceph: &'a Ceph, node: &str) -> Result<Self> {
        let workload = Workload::stateful_set(NAME, 1).with_driver(UNLISTED_DRIVER);
        let workload = workload.with_volume_handle(&ceph.volume_handle()).pod_spec(json!({
            "containers": [{
                "name": "main",
                "image": "lab.test/postgres:latest",
                "imagePullPolicy": "Never",
                "command": ["sh", "-c", SERVE],
                "env": [{"name": "PGDATA", "value": "/data/database"}],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                "readinessProbe": {"exec": {"command": ["pg_isready", "--host=127.0.0.1"]}, "periodSeconds": 1},
            }],
        }));
        lab.deploy(node, &[&workload]).await?;
        let commits = Commits::start(lab.view.clone());
        commits.until_acknowledged_by(node).await?;
        Ok(Self { lab, ceph, commits })
    }

    /// Shuts the database down, and inspects what Ceph holds, so that no cache can hide a loss.
    pub async fn find_damage(self) -> Result<Vec<Damage>> {
        let acknowledged = self.commits.stop().await;
        // Scaling down deletes the replacement pod, which would count as harm from here on.
        self.lab.ensure_no_harm()?;
        self.lab.control_plane.kubectl(&["scale", "statefulset", NAME, "--replicas=0"]).await?;
        let has_it_staged = |node: &str| {
            self.lab.csi_calls(node, &self.ceph.volume_handle()).last().is_some_and(|call| call != "unstage")
        };
        until("no running node has the image mounted", || {
            !self.lab.machines().iter().any(|it| it.is_powered() && has_it_staged(it.name()))
        })
        .await?;

        self.lab.forget_harm();

        let disk = self.ceph.export().await?;
        let mut damage = Vec::new();
        let check = tokio::process::Command::new("e2fsck").args(["-f", "-n"]).arg(&disk).output().await?;
        if !check.status.success() {
            damage.push(Damage::FileSystem(last_lines(&String::from_utf8_lossy(&check.stdout), 12)));
        }
        let mut read = Command::new(script("postgres.sh"));
        read.arg("read").arg(&disk);
        match output_of(read).await {
            Ok(rows) => {
                let stored = rows.lines().map(str::parse).collect::<Result<BTreeSet<u64>, _>>()?;
                let lost = acknowledged.difference(&stored).count();
                damage.extend((lost > 0).then_some(Damage::LostCommits(lost)));
                println!(
                    "{} commits were acknowledged, and {} are stored.",
                    acknowledged.len(),
                    stored.len()
                );
            }
            Err(error)
                if ["ERROR: ", "FATAL: ", "PANIC: "].iter().any(|it| error.to_string().contains(it)) =>
            {
                damage.push(Damage::Unreadable(last_lines(&error.to_string(), 5)));
            }
            // This is no word from PostgreSQL, so it says nothing about the data.
            Err(error) => return Err(error),
        }
        Ok(damage)
    }
}
