// Builds a policy that gets its proof from each node's BMC, and prints it for `kubectl apply -f -`.

use node_recovery::{FencingSpec, MethodSpec, Mode, NodeRecoveryPolicy, PolicySpec, RedfishSpec};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut redfish = RedfishSpec::default();
    redfish.url = Some("https://{node}-bmc.example.com".to_owned());
    redfish.secret_name = "bmc".to_owned();

    let mut method = MethodSpec::default();
    method.redfish = Some(redfish.into());
    let mut fencing = FencingSpec::default();
    fencing.methods.push(method);

    let mut spec = PolicySpec::default();
    spec.mode = Mode::Observe;
    spec.grace_period = "90s".parse()?;
    spec.node_selector.match_labels.insert("example.com/pool".to_owned(), "databases".to_owned());
    spec.fencing = Some(fencing);
    spec.check()?;

    println!("{}", serde_json::to_string_pretty(&NodeRecoveryPolicy::new("databases", spec))?);
    Ok(())
}
