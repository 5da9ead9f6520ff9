//! Finds the node's VM through one API address, and reads its state from the host that owns it.

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::{ProxmoxError, state::VmState};
use crate::{
    api::VmChoice,
    fence::{
        FenceError,
        web::{Purpose, Request, Session},
    },
    model::SystemUuid,
};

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
    host: String,
    #[serde(rename = "type")]
    kind: String,
    /// It is missing once the host has sent no statistics for five minutes.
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

        let (mut ours, mut stranger) = (Vec::new(), None);
        for listing in candidates(&session, listed, choice)? {
            let config = listing.read(&session, &["config"], Some("current=1")).await?;
            match uuid_in(&config) {
                Some(vm) if vm.matches(node) => ours.push(listing),
                Some(vm) => stranger = Some(ProxmoxError::WrongMachine { id: listing.id, vm, node }),
                None => stranger = Some(ProxmoxError::NoUuid(listing.id)),
            }
        }
        session.with_finds(|finds| *finds = ours.iter().map(|it| it.id.to_string().into()).collect());
        if let [first, second, ..] = &ours[..] {
            return Err(ProxmoxError::TwoVms(first.id, second.id).into());
        }
        let listing = ours.pop().ok_or(stranger.unwrap_or(ProxmoxError::NoSuchVm(choice.clone())))?;
        let state = VmState::deserialize(listing.read(&session, &["status", "current"], None).await?);
        Ok(Self { state: state.map_err(|_| FenceError::Lacks("status of the VM"))?, session, listing })
    }
}

/// The VMs that the policy may mean, by ID. One that has lost its name counts if it had ours before.
fn candidates(
    session: &Session,
    mut listed: Vec<Listing>,
    choice: &VmChoice,
) -> Result<Vec<Listing>, ProxmoxError> {
    let lacks_names = listed.iter().any(|it| it.name.is_none());
    let found_before = session.with_finds(|finds| finds.clone());
    listed.retain(|it| match (choice, &it.name) {
        (VmChoice::Id(id), _) => it.id == *id,
        (VmChoice::Name(wanted), Some(name)) => name.eq_ignore_ascii_case(wanted),
        (VmChoice::Name(_), None) => found_before.contains(&it.id.to_string().into()),
    });
    listed.sort_by_key(|it| it.id);
    match choice {
        VmChoice::Name(_) if listed.is_empty() && lacks_names => {
            Err(ProxmoxError::NamesMissing(choice.clone()))
        }
        _ => Ok(listed),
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
