//! A cache of folders, each of which appears whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result};

/// The lab's folder in the user's cache.
pub fn root() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder to cache programs in: set XDG_CACHE_HOME")?;
    Ok(cache.join("node-recovery-lab"))
}

/// The folder `name` under `root`. If it is missing, one caller runs `install`, which must create
/// the folder that it is given, and the others wait.
pub fn get_or_install(root: &Path, name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let entry = root.join(name);
    if entry.is_dir() {
        return Ok(entry);
    }
    let _lock = lock(root, name).with_context(|| format!("locking {}", entry.display()))?;
    if entry.is_dir() {
        return Ok(entry);
    }

    let scratch = root.join(format!("{name}.partial"));
    discard(&scratch)?;
    fs::create_dir(&scratch)?;
    // The name is unique to this process, because the child of a killed installer may still be writing.
    let staged = scratch.join(process::id().to_string());
    let installed = install(&staged).and_then(|()| Ok(fs::rename(&staged, &entry)?));
    let cleaned = discard(&scratch);
    installed.and(cleaned).map(|()| entry)
}

/// Removes a folder if it exists.
pub fn discard(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("removing {}", folder.display())),
    }
}

/// Each caller opens the file anew, so the lock keeps out threads as well as processes.
fn lock(root: &Path, name: &str) -> Result<File> {
    fs::create_dir_all(root)?;
    let file = File::create(root.join(format!("{name}.lock")))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            eprintln!("Waiting for another run to install {name}");
            file.lock()?;
        }
        result => result?,
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn racing_callers_install_once_and_see_the_whole_folder() {
        let root = tempfile::tempdir().unwrap();
        let installs = AtomicUsize::new(0);
        let install = |folder: &Path| {
            installs.fetch_add(1, Ordering::SeqCst);
            fs::create_dir(folder)?;
            thread::sleep(Duration::from_millis(100));
            Ok(fs::write(folder.join("last"), "")?)
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let entry = get_or_install(root.path(), "tool", install).unwrap();
                    assert!(entry.join("last").exists());
                });
            }
        });
        assert_eq!(installs.into_inner(), 1);
    }

    #[test]
    fn killed_and_failed_installs_leave_nothing_behind() {
        let root = tempfile::tempdir().unwrap();
        let scratch = root.path().join("tool.partial");
        fs::create_dir_all(scratch.join("killed")).unwrap();

        let failed = get_or_install(root.path(), "tool", |folder| {
            fs::create_dir(folder)?;
            anyhow::bail!("no network")
        });

        assert_eq!(failed.unwrap_err().to_string(), "no network");
        assert!(!root.path().join("tool").exists());
        assert!(!scratch.exists());
    }
}
