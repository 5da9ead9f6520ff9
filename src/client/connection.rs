//! Finding the cluster, from the flags, the kubeconfig or the pod's own account.

use std::env;
use std::error::Error;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::anyhow;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::calls::{Cluster, causes};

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
                let otherwise = "cannot find a cluster: set KUBECONFIG, or pass --kubeconfig";
                return Config::infer().await.map_err(|error| self.explain(&error, otherwise));
            }
        };
        let kubeconfig = kubeconfig.map_err(|error| self.explain(&error, "cannot read the kubeconfig"))?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        config.map_err(|error| self.explain(&error, "cannot use the kubeconfig"))
    }

    pub async fn open(&self) -> anyhow::Result<Cluster> {
        Ok(Cluster::new(self.config().await?)?)
    }

    /// Says what to change where kube is stricter than kubectl.
    fn explain(&self, error: &(dyn Error + 'static), otherwise: &str) -> anyhow::Error {
        let uses_list =
            self.kubeconfig.is_none() && env::var_os("KUBECONFIG").is_some_and(|it| !it.is_empty());
        match causes(error).find_map(|cause| cause.downcast_ref()) {
            Some(KubeconfigError::ReadConfig(why, file))
                if uses_list && why.kind() == ErrorKind::NotFound =>
            {
                anyhow!("KUBECONFIG names {}, which does not exist", file.display())
            }
            Some(KubeconfigError::ParseNoProxy(why)) => {
                anyhow!("NO_PROXY must be host names, addresses and CIDR ranges, separated by commas: {why}")
            }
            Some(KubeconfigError::ParseProxyUrl(why)) => {
                anyhow!("the proxy's URL, in HTTPS_PROXY or the kubeconfig's proxy-url, is not valid: {why}")
            }
            // Only the first line, since a YAML error goes on to quote the kubeconfig, which holds credentials.
            _ => anyhow!("{otherwise}: {}", error.to_string().lines().next().unwrap_or_default()),
        }
    }
}
