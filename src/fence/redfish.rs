//! A machine's BMC, by way of the ComputerSystem resource of DMTF Redfish.

mod discovery;

use reqwest::Url;
use serde_json::{Value, json};

use super::error::RedfishError;
use super::login::{Account, Login};
use super::web::{Purpose, Request, Session, Web};
use super::{Driver, FenceError, Fencer, Pending, Reading, power_named, uuid_of};
use crate::api::RedfishSpec;
use crate::model::{FenceCall, Power, SystemUuid};

impl Driver for RedfishSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Reading> {
        Box::pin(async {
            let bmc = Bmc::open(&fencer.web, self, call).await?;
            Ok(match bmc.read().await? {
                (Power::On, system) if self.power_off => Reading::on(bmc.reset(&system, Power::Off).await),
                (power, _) => Reading::Power(power),
            })
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, Power> {
        Box::pin(async {
            Bmc::open(&fencer.web, self, call).await?.switch(Power::Off).await?;
            Ok(Power::Untold)
        })
    }

    fn power_on<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Pending<'a, ()> {
        Box::pin(async { Bmc::open(&fencer.web, self, call).await?.switch(Power::On).await })
    }
}

struct Bmc<'a> {
    session: Session<'a>,
    /// The UUID that the BMC must report. `None` if the policy turns `verifyIdentity` off.
    identity: Option<SystemUuid>,
}

impl<'a> Bmc<'a> {
    async fn open(web: &'a Web, spec: &RedfishSpec, call: &FenceCall) -> Result<Self, FenceError> {
        let identity = spec.verify_identity.then(|| uuid_of(call)).transpose()?;
        let secret = web.secret(&spec.secret_name, call).await?;
        Ok(Self { session: web.session(call, &secret, Login::Basic(Account::of(&secret)?))?, identity })
    }

    async fn read(&self) -> Result<(Power, Value), FenceError> {
        let system = self.system().await?;
        let power = system["PowerState"].as_str().map(power_named).ok_or(FenceError::Lacks("PowerState"))?;
        self.session.note_login_works();
        Ok((power, system))
    }

    async fn switch(&self, wanted: Power) -> Result<(), FenceError> {
        match self.read().await? {
            // A BMC may refuse to switch to the state that it is in.
            (power, _) if power == wanted => Ok(()),
            (_, system) => self.session.order(self.reset(&system, wanted).await?).await,
        }
    }

    /// Works out the request that would switch the system, and does not send it.
    async fn reset(&self, system: &Value, wanted: Power) -> Result<Request, FenceError> {
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let target = self.follow(action["target"].as_str().ok_or(RedfishError::NoResetAction)?)?;
        let (usual, other) = if wanted == Power::Off { ("ForceOff", None) } else { ("On", Some("ForceOn")) };
        let reset_type = match self.allowed_reset_types(action).await {
            // Redfish does not require a BMC to list its reset types, and some fail to.
            None => usual,
            Some(allowed) => ([Some(usual), other].into_iter().flatten())
                .find(|choice| allowed.iter().any(|it| it == choice))
                .ok_or(RedfishError::ResetNotAllowed(usual))?,
        };
        Ok(Request::post(target, json!({"ResetType": reset_type})))
    }

    async fn allowed_reset_types(&self, action: &Value) -> Option<Vec<Value>> {
        let listed = |list: &Value| list.as_array().filter(|it| !it.is_empty()).cloned();
        if let Some(inline) = listed(&action["ResetType@Redfish.AllowableValues"]) {
            return Some(inline);
        }
        let link = self.session.follow(action["@Redfish.ActionInfo"].as_str()?)?;
        let info = self.session.fetch(Request::get(Purpose::Optional, link)).await.ok()?;
        listed(
            &info["Parameters"].as_array()?.iter().find(|it| it["Name"] == "ResetType")?["AllowableValues"],
        )
    }

    fn follow(&self, link: &str) -> Result<Url, FenceError> {
        Ok(self.session.follow(link).ok_or(RedfishError::ForeignLink)?)
    }
}
