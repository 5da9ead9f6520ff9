//! The table's conditions, and the tables in the manual that are made from it.

use std::path::Path;
use std::{env, fs};

use super::*;

#[test]
fn a_volume_is_fenced_only_by_its_drivers_exact_name_and_conditions() {
    let alibaba = "diskplugin.csi.alibabacloud.com";
    for (driver, handle, attribute, expected) in [
        ("ebs.csi.aws.com", "vol-1", None, Final),
        ("ebs.csi.aws.com", "Local-EBS://dev/xvdbz", None, Unfenced),
        ("my.ebs.csi.aws.com", "vol-1", None, Unfenced),
        ("disk.csi.azure.com", "d", Some(("maxShares", "1")), Final),
        ("disk.csi.azure.com", "d", Some(("maxshares", "2")), Unfenced),
        ("disk.csi.azure.com", "d", Some(("maxShares", "some")), Unfenced),
        ("pd.csi.storage.gke.io", "d", Some(("data-cache-mode", "writethrough")), Final),
        ("pd.csi.storage.gke.io", "d", Some(("data-cache-mode", "WriteBack")), Unfenced),
        ("csi.vsphere.vmware.com", "file:53bf", None, Unfenced),
        ("csi.vsphere.vmware.com", "53bf", Some(("type", "vSphere CNS Block Volume")), Final),
        ("csi.vsphere.vmware.com", "53bf", Some(("type", "vsphere cns file volume")), Unfenced),
        (alibaba, "d-1", Some(("multiAttach", "Disabled")), Final),
        (alibaba, "d-1", Some(("multiAttach", "Enabled")), Unfenced),
        (alibaba, "d-1", Some(("type", "cloud_regional_disk_auto")), Unfenced),
        ("csi-powerstore.dellemc.com", "v/a/scsi", None, Revocable),
        ("csi-powerstore.dellemc.com", "v/a/scsi:w/b", None, Unfenced),
        ("csi-vxflexos.dellemc.com", "system-volume", None, Revocable),
        ("csi-vxflexos.dellemc.com", "system/share", None, Unfenced),
        (PROXMOX, "d", None, Unfenced),
        ("rook-ceph.rbd.csi.ceph.com", "d", None, Unfenced),
    ] {
        let attributes =
            BTreeMap::from_iter(attribute.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let volume = Settings { handle, attributes: &attributes };
        assert_eq!(detach(driver, &volume), expected, "{driver} {handle} {attribute:?}");
        let is_write_back = attribute.is_some_and(|(_, value)| value == "WriteBack");
        assert_eq!(has_write_back_cache(driver, &volume), is_write_back, "{driver} {attribute:?}");
    }
}

#[test]
fn only_a_driver_that_is_not_built_in_is_matched_by_a_part_of_its_name() {
    let mut built_in = DRIVERS.iter().filter(|it| matches!(it.fencing, BuiltIn(..)));
    assert!(built_in.all(|it| !it.names.concat().contains('*')));
    assert!(never_fences("org.democratic-csi.iscsi") && !never_fences("rook-ceph.rbd.csi.ceph.com"));
    assert!(doubt_about("rook-ceph.rbd.csi.ceph.com").contains("--enable-fencing"));
}

#[test]
fn generated_tables_of_drivers_are_current() {
    let mut built_in =
        vec!["| Built-in driver | Except a volume whose | Detach is final |\n| --- | --- | --- |".to_owned()];
    let mut others =
        vec!["| Other driver | May be declared | Why it is not built in |\n| --- | --- | --- |".to_owned()];
    for Driver { names, fencing } in DRIVERS {
        let names = Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
        match fencing {
            BuiltIn(detach, exceptions) => {
                let exceptions = Vec::from_iter(exceptions.iter().map(describe)).join("; ");
                let is_final = if *detach == Final { "yes" } else { "no" };
                built_in.push(format!("| {names} | {exceptions} | {is_final} |"));
            }
            Depends(why) => others.push(format!("| {names} | if you have checked | It {why}. |")),
            Never(why) => others.push(format!("| {names} | no | It {why}. |")),
        }
    }

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/storage.md");
    let stored = fs::read_to_string(&file).unwrap();
    let wanted = [built_in, others].iter().fold(stored.clone(), |page, rows| {
        let (head, _) = rows[0].split_once('\n').unwrap();
        let (before, table) = page.split_once(head).expect("the page has the table");
        let (_, after) = table.split_once("\n\n").expect("a paragraph follows the table");
        format!("{before}{}\n\n{after}", rows.join("\n"))
    });
    if env::var_os("REGENERATE").is_some() {
        return fs::write(file, wanted).unwrap();
    }
    assert!(stored == wanted, "docs/storage.md is stale: run REGENERATE=1 cargo test generated");
}

fn describe(exception: &Exception) -> String {
    match exception {
        HandleStartsWith(start) => format!("handle starts with `{start}`"),
        HandleContains(part) => format!("handle contains `{part}`"),
        HandleDoesNotEndWith(ending) => format!("handle does not end with `{ending}`"),
        AttributeIs(key, value) => format!("`{key}` is `{value}`"),
        AttributeIsNot(key, allowed) => format!("`{key}` is set, but not to `{}`", allowed.join("` or `")),
        Cache(key) => format!("`{key}` is set, but not to `writethrough`"),
    }
}
