//! Finds the node's ComputerSystem from the address in the policy, whichever resource that is.

use reqwest::Url;
use serde_json::Value;

use super::{Bmc, RedfishError};
use crate::fence::FenceError;
use crate::fence::web::{Purpose, Request};
use crate::model::SystemUuid;

/// With more systems than this, the policy must give each one's own address.
const MAX_SYSTEMS: usize = 64;

impl Bmc<'_> {
    /// Reads the node's system. The system is looked for only once, since a BMC can take seconds for each
    /// request.
    pub(super) async fn system(&self) -> Result<Value, FenceError> {
        let known = self.session.with_finds(|finds| self.session.follow(finds.first()?));
        let Some(url) = known else { return self.discover().await };
        match self.session.get(url).await.and_then(|system| self.verified(system)) {
            // The systems may have been renumbered, as when blades change places.
            Err(FenceError::Status(404) | FenceError::Redfish(_)) => {
                self.session.with_finds(Vec::clear);
                self.discover().await
            }
            system => system,
        }
    }

    async fn discover(&self) -> Result<Value, FenceError> {
        let mut resource = self.first_resource().await?;
        if let Some(systems) = link(&resource["Systems"]) {
            resource = self.session.get(self.follow(systems)?).await?;
        }
        if !resource["Members"].is_array() {
            return self.verified(resource);
        }
        let (url, system) = self.pick(self.members(resource).await?).await?;
        self.session.with_finds(|finds| *finds = vec![url.path().into()]);
        Ok(system)
    }

    async fn first_resource(&self) -> Result<Value, FenceError> {
        let mut url = self.session.address().clone();
        if matches!(url.path().trim_end_matches('/'), "" | "/redfish") {
            url.set_path("/redfish/v1/");
        }
        let has_host_name = url.domain().is_some();
        self.session.get(url).await.map_err(|error| match error {
            FenceError::Status(400) if has_host_name => RedfishError::UnknownHostName.into(),
            error => error,
        })
    }

    async fn members(&self, mut page: Value) -> Result<Vec<Url>, FenceError> {
        let mut members = Vec::new();
        for _ in 0..MAX_SYSTEMS {
            for member in page["Members"].as_array().into_iter().flatten().filter_map(link) {
                members.push(self.follow(member)?);
            }
            match page["Members@odata.nextLink"].as_str() {
                _ if members.len() > MAX_SYSTEMS => break,
                Some(next) => page = self.session.get(self.follow(next)?).await?,
                None => return Ok(members),
            }
        }
        Err(RedfishError::SeveralSystems.into())
    }

    /// Reads every member, because a UUID that two systems share identifies neither.
    async fn pick(&self, members: Vec<Url>) -> Result<(Url, Value), FenceError> {
        if self.identity.is_none() && members.len() > 1 {
            return Err(RedfishError::SeveralSystems.into());
        }
        let (mut ours, mut first_error) = (None, None);
        for url in members {
            let system = self.session.fetch(Request::get(Purpose::Search, url.clone())).await;
            match system.and_then(|system| self.verified(system)) {
                Ok(_) if ours.is_some() => return Err(RedfishError::SeveralSystems.into()),
                Ok(system) => ours = Some((url, system)),
                Err(error) if error.is_no_answer() || matches!(error, FenceError::LoginRefused(_)) => {
                    return Err(error);
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        ours.ok_or(first_error.unwrap_or(RedfishError::NoSystem.into()))
    }

    fn verified(&self, system: Value) -> Result<Value, FenceError> {
        let Some(node) = self.identity else { return Ok(system) };
        let bmc = system["UUID"].as_str().and_then(SystemUuid::parse).ok_or(RedfishError::NoUuid)?;
        if bmc.matches(node) { Ok(system) } else { Err(RedfishError::WrongMachine { bmc, node }.into()) }
    }
}

fn link(resource: &Value) -> Option<&str> {
    resource["@odata.id"].as_str()
}
