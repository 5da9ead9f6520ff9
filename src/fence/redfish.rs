//! A machine's BMC, by way of the ComputerSystem resource of DMTF Redfish.

use serde_json::{Value, json};

use super::{
    Answer, Driver, FenceError, Fencer, Reading, power_named,
    web::{Login, Session, Trust, Web},
};
use crate::{
    api::RedfishSpec,
    model::{FenceCall, Power, SystemUuid},
};

impl Driver for RedfishSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Reading> {
        Box::pin(async {
            power_of(&Bmc::open(&fencer.web, self, call).await?.system().await?).map(Reading::Power)
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Power> {
        Box::pin(async {
            Bmc::open(&fencer.web, self, call).await?.switch(Power::Off).await?;
            Ok(Power::Untold)
        })
    }

    fn power_on<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, ()> {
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
        let of_node = || SystemUuid::parse(&call.system_uuid).ok_or(FenceError::NodeUnidentified);
        let identity = spec.verify_identity.then(of_node).transpose()?;
        let secret = web.secret(&spec.secret_name, call).await?;
        let login = Login::Basic { username: secret.line("username")?, password: secret.line("password")? };
        let trust = if spec.insecure_skip_verify { Trust::Anyone } else { Trust::Verified(&secret) };
        Ok(Self { session: web.session(call, login, trust)?, identity })
    }

    async fn system(&self) -> Result<Value, FenceError> {
        let system = self.session.get(self.session.address()).await?;
        if let Some(node) = self.identity {
            let reported = system["UUID"].as_str().and_then(SystemUuid::parse);
            let bmc = reported.ok_or(FenceError::Lacks("usable UUID"))?;
            if bmc.canonical() != node.canonical() {
                return Err(FenceError::WrongMachine { bmc, node });
            }
        }
        Ok(system)
    }

    async fn switch(&self, wanted: Power) -> Result<(), FenceError> {
        let system = self.system().await?;
        // A BMC may refuse to switch to the state that it is in.
        if power_of(&system)? == wanted {
            return Ok(());
        }
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let target =
            self.session.follow(action["target"].as_str().ok_or(FenceError::Lacks("reset action"))?)?;
        let (usual, other) = if wanted == Power::Off { ("ForceOff", None) } else { ("On", Some("ForceOn")) };
        let reset_type = match self.allowed_reset_types(action).await? {
            // Redfish does not require a BMC to list its reset types.
            None => usual,
            Some(allowed) => ([Some(usual), other].into_iter().flatten())
                .find(|choice| allowed.iter().any(|it| it == choice))
                .ok_or(FenceError::ResetNotAllowed(usual))?,
        };
        self.session.post(&target, json!({"ResetType": reset_type})).await
    }

    async fn allowed_reset_types(&self, action: &Value) -> Result<Option<Vec<Value>>, FenceError> {
        if let Some(inline) = action["ResetType@Redfish.AllowableValues"].as_array() {
            return Ok(Some(inline.clone()));
        }
        let Some(link) = action["@Redfish.ActionInfo"].as_str() else {
            return Ok(None);
        };
        let info = self.session.get(&self.session.follow(link)?).await?;
        let parameter =
            info["Parameters"].as_array().into_iter().flatten().find(|it| it["Name"] == "ResetType");
        Ok(parameter.and_then(|it| it["AllowableValues"].as_array().cloned()))
    }
}

fn power_of(system: &Value) -> Result<Power, FenceError> {
    system["PowerState"].as_str().map(power_named).ok_or(FenceError::Lacks("PowerState"))
}
