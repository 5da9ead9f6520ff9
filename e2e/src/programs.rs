//! Finds the programs that the lab runs, and installs them at pinned versions on first use.
//!
//! They come from conda-forge if micromamba, mamba or conda is installed. Otherwise they come from the official
//! releases, a path that is tested only against a local server.

pub(crate) mod cache;
mod conda;
pub mod debian;
mod download;
mod package;
pub(crate) mod pip;
mod release;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use package::Package;

/// Absolute paths of the control plane and its clients.
#[derive(Clone, Debug)]
pub struct Programs {
    pub etcd: PathBuf,
    pub kube_apiserver: PathBuf,
    pub kube_controller_manager: PathBuf,
    pub kube_scheduler: PathBuf,
    pub kubectl: PathBuf,
    pub helm: PathBuf,
}

impl Programs {
    /// Takes the programs from the folder in `LAB_PROGRAMS`, or else from the user's cache, which
    /// it fills from conda-forge or the official releases. `LAB_KUBERNETES` and `LAB_HELM` pick
    /// the versions.
    ///
    /// Blocks while it installs. Any thread or process may call it, inside a runtime too.
    pub fn find() -> Result<Self> {
        Ok(Self {
            etcd: find_one("etcd")?,
            kube_apiserver: find_one("kube-apiserver")?,
            kube_controller_manager: find_one("kube-controller-manager")?,
            kube_scheduler: find_one("kube-scheduler")?,
            kubectl: find_one("kubectl")?,
            helm: find_one("helm")?,
        })
    }
}

/// Like [`Programs::find`], but installs only what this one program needs.
pub fn find_one(program: &str) -> Result<PathBuf> {
    find_with(program, setting)
}

pub(crate) fn find_with(program: &str, setting: impl Fn(&str) -> Option<String>) -> Result<PathBuf> {
    let package = Package::holding(program, &setting)?;
    if let Some(folder) = setting("LAB_PROGRAMS") {
        return in_folder(Path::new(&folder), program);
    }
    let prefix =
        cache::get_or_install(&cache::root()?, &package.to_string(), |prefix| install(package, prefix))
            .with_context(|| {
                format!(
                    "could not install {package}. Check the network and try again, or put {} in one \
             folder and set LAB_PROGRAMS to it",
                    package::all_programs()
                )
            })?;
    let path = prefix.join("bin").join(program);
    ensure!(path.is_file(), "{program} is missing from the cache: delete {} and try again", prefix.display());
    Ok(path)
}

fn setting(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn in_folder(folder: &Path, program: &str) -> Result<PathBuf> {
    let path = std::path::absolute(folder.join(program))?;
    ensure!(
        path.is_file(),
        "LAB_PROGRAMS is set, but {} does not exist. Put {} in that folder, or unset \
         LAB_PROGRAMS to have them downloaded",
        path.display(),
        package::all_programs()
    );
    Ok(path)
}

fn install(package: Package, prefix: &Path) -> Result<()> {
    if let Some(manager) = conda::manager() {
        eprintln!("Installing {package} from conda-forge");
        match conda::install(&manager, package, prefix).and_then(|()| package.check(prefix)) {
            Ok(()) => return Ok(()),
            // conda-forge lacks some versions on some architectures.
            Err(error) => eprintln!("{error:#}\nTrying the official release instead"),
        }
        cache::discard(prefix)?;
    }
    let arch = match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => "amd64",
        ("linux", "aarch64") => "arm64",
        (os, arch) => bail!("the lab downloads for Linux on amd64 and arm64, not {os} on {arch}"),
    };
    release::install(&release::assets(package, arch), prefix)?;
    package.check(prefix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_folder_must_hold_the_program() {
        let folder = tempfile::tempdir().unwrap();
        let helm = folder.path().join("helm");
        std::fs::write(&helm, "").unwrap();

        assert_eq!(in_folder(folder.path(), "helm").unwrap(), helm);
        let error = in_folder(folder.path(), "etcd").unwrap_err().to_string();
        assert!(error.contains("etcd does not exist"), "{error}");
        assert!(error.contains("unset LAB_PROGRAMS"), "{error}");
    }
}
