//! Finds the programs that the lab takes from Debian: Prometheus, Lua, Ceph and others. Packages are
//! unpacked and never installed, which needs no root and starts no service.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{cache, setting};

/// Looks in `LAB_PROGRAMS`, then on `PATH`, and then in the user's cache, which it fills.
pub fn find(program: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = setting("LAB_PROGRAMS").map(PathBuf::from).into_iter().chain(env::split_paths(&path));
    if let Some(found) = folders.map(|folder| folder.join(program)).find(|it| it.is_file()) {
        return Ok(std::path::absolute(found)?);
    }
    let prefix = cache::get_or_install(&cache::root()?, &format!("{program}-debian"), |it| {
        install(program, it)
    })
    .with_context(|| {
        format!(
            "could not unpack Debian's {program}. Run `apt-get update` and try again, or put it on the PATH"
        )
    })?;
    Ok(prefix.join("usr/bin").join(program))
}

/// A folder in the user's cache with those of the packages and their dependencies that are not installed.
pub fn unpack_missing(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let find = || {
        let missing = not_installed(packages)?;
        // What the machine lacks can change, and the folder must then be made anew.
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&missing);
        cache::get_or_install(&cache::root()?, &format!("{name}-debian-{digest:016x}"), |prefix| {
            fs::create_dir_all(prefix.join("usr"))?;
            missing.iter().try_for_each(|package| unpack(package, prefix))?;
            merge_into_usr(prefix)
        })
    };
    find().with_context(|| format!("could not unpack Debian's {name}. Run `apt-get update` and try again"))
}

/// A folder in the user's cache with the package for which a metapackage stands, and none of its dependencies.
pub fn unpack_dependency(metapackage: &str) -> Result<PathBuf> {
    let install = |prefix: &Path| {
        let listed = Command::new("apt-cache").args(["depends", metapackage]).env("LC_ALL", "C").output()?;
        let listed = String::from_utf8_lossy(&listed.stdout);
        let package = listed.lines().find_map(|line| line.trim().strip_prefix("Depends: "));
        fs::create_dir(prefix)?;
        unpack(package.context("apt does not know it")?, prefix)
    };
    cache::get_or_install(&cache::root()?, &format!("{metapackage}-debian"), install).with_context(|| {
        format!("could not unpack Debian's {metapackage}. Run `apt-get update` and try again")
    })
}

fn not_installed(packages: &[&str]) -> Result<Vec<String>> {
    let simulate = ["install", "--simulate", "--no-install-recommends", "--no-upgrade"];
    let plan = Command::new("apt-get").args(simulate).args(packages).env("LC_ALL", "C").output()?;
    ensure!(plan.status.success(), "{}", String::from_utf8_lossy(&plan.stderr).trim());
    let plan = String::from_utf8_lossy(&plan.stdout);
    // A new package reads `Inst NAME (VERSION ...`, and an upgrade `Inst NAME [OLD] (VERSION ...`.
    let names = plan.lines().filter_map(|line| Some(line.strip_prefix("Inst ")?.split_once(" (")?.0));
    Ok(names.filter(|name| !name.contains(' ')).map(str::to_owned).collect())
}

fn install(program: &str, prefix: &Path) -> Result<()> {
    fs::create_dir(prefix)?;
    // Before Debian 13, promtool has no package of its own.
    unpack(program, prefix)
        .or_else(|error| if program == "promtool" { unpack("prometheus", prefix) } else { Err(error) })?;
    merge_into_usr(prefix)
}

/// Debian 12's packages still name /bin, /sbin and /lib, which are links into /usr.
fn merge_into_usr(prefix: &Path) -> Result<()> {
    let merge = "for it in bin sbin lib; do [ ! -d $it ] || cp -a $it usr/; done";
    ensure!(Command::new("sh").args(["-ec", merge]).current_dir(prefix).status()?.success());
    Ok(())
}

pub fn unpack(package: &str, prefix: &Path) -> Result<()> {
    eprintln!("Unpacking Debian's {package}");
    let script = r#"apt-get download "$0" && dpkg-deb --extract "$0"_*.deb . && rm "$0"_*.deb"#;
    let output = Command::new("sh").args(["-c", script, package]).current_dir(prefix).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
