//! Finds the node's VM through one API address, and reads its state from the host that owns it.

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::ProxmoxError::{self, NamesMissing, NoSuchVm};
use super::state::VmState;
use crate::api::VmChoice;
use crate::fence::FenceError;
use crate::fence::web::{Purpose, Request, Session};
use crate::model::SystemUuid;

/// Room for about 8,000 VMs.
const LARGEST_LIST: usize = 4 << 20;

pub struct Vm<'a> {
    pub session: Session<'a>,
    pub listing: Listing,
    pub state: VmState,
}

/// An entry of the cluster's list. Its status is left out, as that can be minutes old.
#[derive(Deserialize)]
pub struct Listing {
    #[serde(rename = "vmid")]
    pub id: u32,
    #[serde(rename = "node")]
    pub host: String,
    #[serde(rename = "type")]
    kind: String,
    /// The name is missing once the host has sent no statistics for five minutes.
    name: Option<String>,
    #[serde(default)]
    template: Value,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: T,
}

impl<'a> Vm<'a> {
    /// Lists the VMs on every call, because the VM may have moved, or have been restored beside itself.
    pub async fn find(session: Session<'a>, choice: &VmChoice, node: SystemUuid) -> Result<Self, FenceError> {
        let list = Request::get(Purpose::Read, api_url(&session, &["cluster", "resources"], Some("type=vm")));
        let Reply::<Vec<Listing>> { data: mut listed } = session.fetch_up_to(LARGEST_LIST, list).await?;
        session.note_login_works();
        listed.retain(|it| it.kind == "qemu" && it.template != 1);

        let found_before = session.with_finds(|finds| finds.clone());
        let was_found = |it: &Listing| found_before.contains(&it.id.to_string().into());
        let lacks_names = matches!(choice, VmChoice::Name(_)) && listed.iter().any(|it| it.name.is_none());
        listed.retain(|it| match (choice, &it.name) {
            (VmChoice::Id(id), _) => it.id == *id,
            (VmChoice::Name(wanted), Some(name)) => name.eq_ignore_ascii_case(wanted),
            (VmChoice::Name(_), None) => was_found(it),
        });
        listed.sort_by_key(|it| it.id);

        let mut ours = Vec::new();
        let mut otherwise = if lacks_names { NamesMissing } else { NoSuchVm }(choice.clone());
        for listing in listed {
            let config = listing.read(&session, &["config"], Some("current=1")).await?;
            match uuid_in(&config) {
                Some(vm) if vm.matches(node) => ours.push((listing, config["vmstate"].is_string())),
                Some(vm) => otherwise = ProxmoxError::WrongMachine { id: listing.id, vm, node },
                None => otherwise = ProxmoxError::NoUuid(listing.id),
            }
        }
        let ids = Vec::from_iter(ours.iter().map(|(it, _)| it.id.to_string().into()));
        if let [(first, _), (second, _), ..] = &ours[..] {
            session.with_finds(|finds| *finds = ids);
            return Err(ProxmoxError::TwoVms(first.id, second.id).into());
        }
        let (listing, has_saved_memory) = ours.pop().ok_or(otherwise)?;
        let state =
            VmState::read(listing.read(&session, &["status", "current"], None).await?, has_saved_memory)?;
        // This VM could be a copy, and the node's own VM one of those without a name.
        if lacks_names && state.is_stopped() && !was_found(&listing) {
            return Err(NamesMissing(choice.clone()).into());
        }
        session.with_finds(|finds| *finds = ids);
        Ok(Self { session, listing, state })
    }
}

impl Listing {
    pub fn url(&self, session: &Session, path: &[&str], query: Option<&str>) -> Url {
        api_url(session, &[&["nodes", &self.host, "qemu", &self.id.to_string()], path].concat(), query)
    }

    async fn read(
        &self,
        session: &Session<'_>,
        path: &[&str],
        query: Option<&str>,
    ) -> Result<Value, FenceError> {
        match session.get(self.url(session, path, query)).await {
            Ok(mut reply) => Ok(reply.get_mut("data").map(Value::take).unwrap_or_default()),
            // The host that we called passes on its own failure to reach the VM's host in these codes.
            Err(FenceError::Status(595..=599)) => Err(ProxmoxError::HostDown(self.id).into()),
            Err(FenceError::Status(500)) => Err(ProxmoxError::NotOnHost(self.id).into()),
            Err(error) => Err(error),
        }
    }
}

/// Each segment is escaped. The address may end with the API's own prefix or not.
pub fn api_url(session: &Session, segments: &[&str], query: Option<&str>) -> Url {
    let mut url = session.address().clone();
    url.set_path(&format!("{}/api2/json", url.path().trim_end_matches('/').trim_end_matches("/api2/json")));
    if let Ok(mut path) = url.path_segments_mut() {
        path.extend(segments);
    }
    url.set_query(query);
    url
}

fn uuid_in(config: &Value) -> Option<SystemUuid> {
    config["smbios1"].as_str()?.split(',').find_map(|it| it.strip_prefix("uuid=")).and_then(SystemUuid::parse)
}
