//! Tries the `redfish` method on recorded BMCs. Recordings belong to their makers, so none is in this project.

use std::path::Path;
use std::{env, fs};

use super::*;
use crate::model::SystemUuid;

fn resource(recording: &Path, path: &str) -> Option<Value> {
    serde_json::from_slice(&fs::read(recording.join(path.trim_matches('/')).join("index.json")).ok()?).ok()
}

/// Each system that has a UUID of its own must be found from the BMC's address, and its check must pass
/// exactly if a power-off is then sent to it.
#[tokio::test]
#[ignore = "needs REDFISH_RECORDINGS, a folder with one folder in the layout of DMTF's mockups for each BMC"]
async fn a_check_of_a_recorded_bmc_foretells_its_power_off() {
    let (folder, mut switched) = (env::var("REDFISH_RECORDINGS").expect("REDFISH_RECORDINGS is not set"), 0);
    for recording in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let served = recording.clone();
        let bmc = Server::plain(move |request| match resource(&served, &request.path) {
            _ if request.verb == "POST" => Reply::Json(200, json!({})),
            Some(body) => Reply::Json(200, body),
            None => Reply::Json(404, json!({})),
        });
        let is_recorded = |path: &&str| resource(&recording, path).is_some_and(|it| it.is_object());
        let names = fs::read_dir(recording.join("redfish/v1/Systems")).into_iter().flatten().flatten();
        let paths = names.map(|name| format!("/redfish/v1/Systems/{}", name.file_name().display()));
        let systems = Vec::from_iter(paths.filter_map(|path| Some((resource(&recording, &path)?, path))));
        let uuid_of = |system: &Value| system["UUID"].as_str().and_then(SystemUuid::parse);
        for (system, path) in &systems {
            let uuid = uuid_of(system)
                .filter(|it| systems.iter().filter(|other| uuid_of(&other.0) == Some(*it)).count() == 1);
            let searched = ["/redfish/v1", "/redfish/v1/Systems"].into_iter().find(is_recorded);
            let start =
                searched.filter(|_| uuid.is_some()).map_or(&**path, |it| it.trim_end_matches("/redfish/v1"));
            let settings = json!({"url": format!("{}{start}", bmc.url), "verifyIdentity": uuid.is_some()});
            let system_uuid = uuid.map(|it| it.to_string()).unwrap_or_default().into();
            let (bench, call) = (Bench::new(), FenceCall { system_uuid, ..redfish_with(&bmc, settings) });

            let (check, before) = (bench.fencer.probe(&call).await, bmc.received("POST").len());
            let outcome = bench.fencer.power_off(&call).await;
            let sent = Vec::from_iter(bmc.received("POST").drain(before..).map(|post| json!(post.path)));
            println!("{}{path} from {start:?}: {check:?}", recording.file_name().unwrap().display());
            let action = &system["Actions"]["#ComputerSystem.Reset"];
            let info = action["@Redfish.ActionInfo"].as_str().and_then(|link| resource(&recording, link));
            let offers_force_off = json!([action, info]).to_string().contains("ForceOff");
            if check == Ok(Reading::Power(Power::On)) || offers_force_off && system["PowerState"] == "On" {
                assert_eq!(check, Ok(Reading::Power(Power::On)));
                assert_eq!((outcome, sent), (Ok(Power::Untold), vec![action["target"].clone()]));
                switched += 1;
            } else {
                assert!(sent.is_empty() && (check.is_ok() || system["PowerState"].is_null()), "{check:?}");
            }
        }
    }
    assert!(switched > 0, "no recorded system could be switched off");
}
