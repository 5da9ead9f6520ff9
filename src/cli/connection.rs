//! Finding the cluster, as kubectl does.

use std::path::PathBuf;

use anyhow::Context;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::cluster::Cluster;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let kubeconfig = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => Kubeconfig::read_from(file),
            (None, Some(_)) => Kubeconfig::read(),
            (None, None) => {
                let config = Config::infer().await.map_err(first_line);
                return config.context("cannot find a cluster: set KUBECONFIG, or pass --kubeconfig");
            }
        };
        let kubeconfig = kubeconfig.map_err(first_line).context("cannot read the kubeconfig")?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        config.map_err(first_line).context("cannot use the kubeconfig")
    }

    pub async fn open(&self) -> anyhow::Result<Cluster> {
        Ok(Cluster::new(self.config().await?)?)
    }
}

/// Keeps only the first line: kube's errors repeat their causes, and a YAML error quotes the
/// kubeconfig, which holds credentials.
fn first_line(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
