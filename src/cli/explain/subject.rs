//! What `explain` is asked about, in the ways that kubectl's users write it.

use anyhow::{bail, ensure};

use crate::api::is_domain;
use crate::cli::node_names::is_node_kind;

#[derive(Debug, PartialEq)]
pub enum Subject {
    Node(String),
    /// `namespace/name`
    Pod(String),
    Workload(Workload),
}

#[derive(Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Kind {
    StatefulSet,
    Deployment,
}

impl Subject {
    /// `second` is a name that follows its kind after a space, and `namespace` is that of `-n`.
    pub fn parse(
        first: &str,
        second: Option<&str>,
        namespace: Option<&str>,
        of_context: &str,
    ) -> anyhow::Result<Self> {
        let (kind, name) = match (second.map(|name| (first, name)).or(first.split_once('/')), namespace) {
            (Some(both), _) => both,
            (None, Some(_)) => ("pod", first),
            (None, None) => ("node", first),
        };
        let within = namespace.unwrap_or(of_context);
        let kind = match kind.to_lowercase().trim_end_matches(".apps") {
            _ if is_node_kind(kind) => return Ok(Self::Node(name.to_owned())),
            "po" | "pod" | "pods" => return Ok(Self::Pod(format!("{within}/{name}"))),
            "sts" | "statefulset" | "statefulsets" => Kind::StatefulSet,
            "deploy" | "deployment" | "deployments" => Kind::Deployment,
            _ if second.is_none() && namespace.is_none() => return Ok(Self::Pod(first.to_owned())),
            _ => bail!("cannot explain a {kind:?}: name a node, a pod, a StatefulSet or a Deployment"),
        };
        ensure!(
            is_domain(within) && is_domain(name),
            "there is no {kind:?} {name:?} in the namespace {within:?}"
        );
        Ok(Self::Workload(Workload { kind, namespace: within.to_owned(), name: name.to_owned() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_kubectls_forms_is_read() {
        let node = || Some(Subject::Node("n1".into()));
        let pod = |name: &str| Some(Subject::Pod(name.into()));
        let of = |kind, namespace: &str| {
            Some(Subject::Workload(Workload { kind, namespace: namespace.into(), name: "db".into() }))
        };
        for (first, second, namespace, expected) in [
            ("n1", None, None, node()),
            ("node/n1", None, Some("shop"), node()),
            ("nodes", Some("n1"), None, node()),
            ("shop/db-0", None, None, pod("shop/db-0")),
            ("db-0", None, Some("shop"), pod("shop/db-0")),
            ("pod/db-0", None, None, pod("own/db-0")),
            ("sts/db", None, Some("shop"), of(Kind::StatefulSet, "shop")),
            ("statefulset.apps/db", None, None, of(Kind::StatefulSet, "own")),
            ("deploy", Some("db"), None, of(Kind::Deployment, "own")),
            ("job/db", None, Some("shop"), None),
            ("sts/../secrets", None, None, None),
        ] {
            assert_eq!(Subject::parse(first, second, namespace, "own").ok(), expected, "{first}");
        }
    }
}
