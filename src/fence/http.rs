//! A small service in front of a PDU, UPS or hypervisor. `docs/fencing.md` has its protocol.

use serde_json::json;

use super::{
    Answer, Driver, FenceError, Fencer, Reading, power_named,
    secret::Secret,
    web::{CA, Login, Session, Trust, Web},
};
use crate::{
    api::HttpSpec,
    model::{FenceCall, Power},
};

const TOKEN: &str = "token";

impl Driver for HttpSpec {
    fn probe<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Reading> {
        Box::pin(async {
            let service = open(&fencer.web, self, call).await?;
            let reply = service.get(service.address()).await?;
            reply["power"]
                .as_str()
                .map(power_named)
                .map(Reading::Power)
                .ok_or(FenceError::Lacks("field named power"))
        })
    }

    fn power_off<'a>(&'a self, fencer: &'a Fencer, call: &'a FenceCall) -> Answer<'a, Power> {
        Box::pin(async {
            let service = open(&fencer.web, self, call).await?;
            service.post(service.address(), json!({"power": "Off"})).await?;
            Ok(Power::Untold)
        })
    }
}

async fn open<'a>(web: &'a Web, spec: &HttpSpec, call: &FenceCall) -> Result<Session<'a>, FenceError> {
    let Some(name) = &spec.secret_name else {
        return web.session(call, Login::Anonymous, Trust::Verified(&Secret::default()));
    };
    let secret = web.secret(name, call).await?;
    let login = match (secret.bytes(TOKEN), secret.bytes(CA)) {
        (None, Some(_)) => Login::Anonymous,
        _ => Login::Bearer(secret.line(TOKEN)?),
    };
    web.session(call, login, Trust::Verified(&secret))
}
