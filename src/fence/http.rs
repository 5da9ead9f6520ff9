//! A small service in front of a PDU, UPS or hypervisor. `docs/fencing.md` has its protocol.

use serde_json::json;

use super::{
    Call, Driver, FenceError, Fencer, power_named,
    secret::Secret,
    web::{CA, Login, Session, Trust, Web},
};
use crate::{
    api::HttpSpec,
    model::{FenceCall, Power},
};

const TOKEN: &str = "token";

impl Driver for HttpSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, device: &'a FenceCall) -> Call<'a, Power> {
        Box::pin(async {
            let service = open(&fencer.web, self, device).await?;
            let reply = service.get(service.address()).await?;
            reply["power"].as_str().map(power_named).ok_or(FenceError::Lacks("field named power"))
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, device: &'a FenceCall) -> Call<'a, Power> {
        Box::pin(async {
            let service = open(&fencer.web, self, device).await?;
            service.post(service.address(), json!({"power": "Off"})).await?;
            Ok(Power::Untold)
        })
    }
}

async fn open<'a>(web: &'a Web, spec: &HttpSpec, device: &FenceCall) -> Result<Session<'a>, FenceError> {
    let Some(name) = &spec.secret_name else {
        return web.session(device, Login::Anonymous, Trust::Verified(&Secret::default()));
    };
    let secret = web.secret(name, device).await?;
    let login = match (secret.bytes(TOKEN), secret.bytes(CA)) {
        (None, Some(_)) => Login::Anonymous,
        _ => Login::Bearer(secret.line(TOKEN)?),
    };
    web.session(device, login, Trust::Verified(&secret))
}
