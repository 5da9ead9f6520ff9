//! The pinned versions, and which programs come together.

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// The choices of `LAB_KUBERNETES`, the default first. That is the newest that conda-forge builds, so the
/// later ones come only from the official releases.
const KUBERNETES: &[(&str, &str)] = &[
    ("1.34", "1.34.3"),
    ("1.37", "1.37.2"),
    ("1.36", "1.36.6"),
    ("1.35", "1.35.7"),
    ("1.32", "1.32.3"),
    ("1.29", "1.29.4"),
];
/// The choices of `LAB_HELM`, the default first.
const HELM: &[(&str, &str)] = &[("4", "4.2.0"), ("3", "3.19.0")];
/// The newest etcd that conda-forge builds.
pub const ETCD_CONDA: &str = "3.4.16";
/// Newer than [`ETCD_CONDA`], because etcd 3.4 refuses to start on arm64.
pub const ETCD_RELEASE: &str = "3.5.21";
pub const CARGO_DENY: &str = "0.19.0";
pub const ACTIONLINT: &str = "1.7.12";

const KUBERNETES_PROGRAMS: &[&str] =
    &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// Programs that are versioned, installed and cached as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Package {
    Etcd,
    Kubernetes(&'static str),
    Helm(&'static str),
    Kubelet(&'static str),
    CargoDeny,
    Actionlint,
}

impl Package {
    /// The package with this program, at the version that the settings pick.
    pub fn holding(program: &str, setting: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let pick = |name, choices| pick(name, setting(name), choices);
        match program {
            "etcd" => Ok(Self::Etcd),
            "helm" => pick("LAB_HELM", HELM).map(Self::Helm),
            "kubelet" => pick("LAB_KUBERNETES", KUBERNETES).map(Self::Kubelet),
            "cargo-deny" => Ok(Self::CargoDeny),
            "actionlint" => Ok(Self::Actionlint),
            _ if KUBERNETES_PROGRAMS.contains(&program) => {
                pick("LAB_KUBERNETES", KUBERNETES).map(Self::Kubernetes)
            }
            _ => bail!("the lab has no {program:?}; it has {}", all_programs()),
        }
    }

    pub fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Etcd => &["etcd"],
            Self::Kubernetes(_) => KUBERNETES_PROGRAMS,
            Self::Helm(_) => &["helm"],
            Self::Kubelet(_) => &["kubelet"],
            Self::CargoDeny => &["cargo-deny"],
            Self::Actionlint => &["actionlint"],
        }
    }

    /// Starts each program once, so that a build that cannot run here is never cached.
    pub fn check(self, prefix: &Path) -> Result<()> {
        for program in self.programs() {
            let output = Command::new(prefix.join("bin").join(program))
                .arg("--help")
                .output()
                .with_context(|| format!("the installed {program} does not start"))?;
            ensure!(
                output.status.success(),
                "the installed {program} does not run: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        Ok(())
    }
}

/// Also the package's name in the cache, so a new pin must change it.
impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Etcd => write!(f, "etcd-{ETCD_CONDA}-or-{ETCD_RELEASE}"),
            Self::Kubernetes(version) => write!(f, "kubernetes-{version}"),
            Self::Helm(version) => write!(f, "helm-{version}"),
            Self::Kubelet(version) => write!(f, "kubelet-{version}"),
            Self::CargoDeny => write!(f, "cargo-deny-{CARGO_DENY}"),
            Self::Actionlint => write!(f, "actionlint-{ACTIONLINT}"),
        }
    }
}

/// Every program's name, for messages.
pub fn all_programs() -> String {
    format!(
        "etcd, {}, helm, and where used kubelet, cargo-deny and actionlint",
        KUBERNETES_PROGRAMS.join(", ")
    )
}

fn pick(name: &str, value: Option<String>, choices: &[(&str, &'static str)]) -> Result<&'static str> {
    let value = value.as_deref().unwrap_or(choices[0].0);
    match choices.iter().find(|(choice, _)| *choice == value) {
        Some((_, version)) => Ok(version),
        None => {
            let known: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            bail!("{name} is {value:?}; set it to one of {}", known.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_setting_picks_the_version_of_its_own_package_only() {
        let setting = |name: &str| (name == "LAB_KUBERNETES").then(|| "1.29".to_owned());
        let name = |program| Package::holding(program, setting).unwrap().to_string();
        assert!(name("kubectl").starts_with("kubernetes-1.29."));
        assert!(name("helm").starts_with("helm-4."));
    }

    #[test]
    fn the_chart_is_published_with_the_labs_default_helm() {
        let workflow = include_str!("../../../.github/workflows/release.yaml");
        let workflow: Value = serde_saphyr::from_str(workflow).unwrap();
        let mut steps = workflow["jobs"]["publish"]["steps"].as_array().unwrap().iter();
        let setup = steps.find(|step| step["uses"].as_str().is_some_and(|it| it.contains("setup-helm")));
        assert_eq!(setup.unwrap()["with"]["version"], format!("v{}", HELM[0].1));
    }

    #[test]
    fn a_release_whose_kubelet_refuses_cgroup_v1_can_be_picked_and_is_told_not_to() {
        let kubelet = Package::holding("kubelet", |_| Some("1.37".to_owned())).unwrap();
        assert!(kubelet.to_string().starts_with("kubelet-1.37."));
        let config: Value = serde_saphyr::from_str(include_str!("../../real/kubelet.yaml")).unwrap();
        assert_eq!(config["failCgroupV1"], false);
    }

    #[test]
    fn an_unknown_version_lists_the_choices() {
        let error = Package::holding("helm", |_| Some("2".to_owned())).unwrap_err();
        assert_eq!(error.to_string(), r#"LAB_HELM is "2"; set it to one of 4, 3"#);
    }
}
