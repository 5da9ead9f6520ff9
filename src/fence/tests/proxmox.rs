//! A server that answers as Proxmox VE's source says, where that differs from the lab's simulator: its list
//! is always out of date, and it accepts a stop that its task will then fail.

use super::*;

const TOKEN: &str = "fence@pve!operator=open-sesame";
const TASK: &str = "UPID:pve1:00000001:00000001:00000001:qmstop:100:fence@pve!operator:";

/// The VMs. Each has the fields of its entry in the list, its `uuid`, and its live `state`.
#[derive(Clone)]
struct Pve(Arc<Mutex<Vec<Value>>>);

fn vm(id: u32, state: Value) -> Value {
    json!({"vmid": id, "name": "n1", "type": "qemu", "node": "pve1", "template": 0, "uuid": UUID, "state": state})
}

fn unmanaged(status: &str) -> Value {
    json!({"status": status, "ha": {"managed": 0}})
}

fn managed(status: &str, state: Option<&str>) -> Value {
    json!({"status": status, "ha": {"managed": 1, "state": state}})
}

fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

impl Pve {
    fn start(vms: Vec<Value>) -> (Bench, Self, Server) {
        let (bench, pve) = (Bench::new(), Self(Arc::new(Mutex::new(vms))));
        bench.put_secret(&[("token", TOKEN)]);
        let host = pve.host();
        (bench, pve, host)
    }

    fn host(&self) -> Server {
        let pve = self.clone();
        Server::plain(move |request| {
            let (status, data) = pve.answer(request);
            Reply::Json(status, json!({"data": data}))
        })
    }

    fn edit(&self, index: usize, key: &str, value: impl Into<Value>) {
        self.0.lock().unwrap()[index][key] = value.into();
    }

    fn answer(&self, request: &Request) -> (u16, Value) {
        let mut vms = self.0.lock().unwrap();
        if request.path.ends_with(&format!("/tasks/{TASK}/status")) {
            return next_task_status(&mut vms[0]);
        }
        let path = Vec::from_iter(request.path.strip_prefix("/api2/json/").unwrap().split('/'));
        let by_id = |id: &str| vms.iter().find(|vm| vm["vmid"] == id.parse::<u32>().unwrap()).unwrap();
        match path[..] {
            _ if request.authorization != format!("PVEAPIToken={TOKEN}") => (401, Value::Null),
            ["cluster", "resources"] => {
                (200, vms.iter().map(|vm| with(vm.clone(), "status", "stopped")).collect())
            }
            ["access", "permissions"] => {
                let vm = by_id(request.query.strip_prefix("path=/vms/").unwrap());
                let granted =
                    if vm["readOnly"] == true { json!({"VM.Audit": 1}) } else { json!({"VM.PowerMgmt": 0}) };
                (200, json!({format!("/vms/{}", vm["vmid"]): granted}))
            }
            ["nodes", "dead", ..] => (595, Value::Null),
            ["nodes", host, "qemu", id, ref call @ ..] => match (call, by_id(id)) {
                (_, vm) if vm.get("reallyOn").unwrap_or(&vm["node"]) != host => (500, Value::Null),
                (["config"], vm) => {
                    let uuid =
                        if request.query == "current=1" { vm["uuid"].as_str() } else { Some(OTHER_UUID) };
                    let smbios = uuid.map(|it| format!("base64=1,serial=eA==,uuid={it}"));
                    (200, json!({"smbios1": smbios, "vmstate": vm["vmstate"]}))
                }
                (["status", "current"], vm) => (200, vm["state"].clone()),
                (_, vm)
                    if request.body != json!({})
                        && (vm["state"]["ha"]["managed"] == 1 || vm["isOld"] == true) =>
                {
                    (400, Value::Null)
                }
                _ => (200, json!(TASK)),
            },
            _ => (501, Value::Null),
        }
    }
}

/// A VM's `task` lists what its task says at each look. With none left, the task cannot be read.
fn next_task_status(vm: &mut Value) -> (u16, Value) {
    match vm["task"].as_array_mut().filter(|statuses| !statuses.is_empty()) {
        Some(statuses) => (200, statuses.remove(0)),
        None => (403, Value::Null),
    }
}

fn through(urls: &[&str]) -> FenceCall {
    call_to(json!({"proxmox": {"urls": urls, "secretName": "bmc-n1"}}))
}

fn as_a_check(call: FenceCall) -> FenceCall {
    FenceCall { silence: None, ..call }
}

fn posts(host: &Server) -> Vec<(String, Value)> {
    let action = |path: String| path.strip_prefix("/api2/json/nodes/").unwrap().to_owned();
    host.received("POST").into_iter().map(|post| (action(post.path), post.body)).collect()
}

#[tokio::test]
async fn only_a_live_stopped_with_no_lock_that_ha_will_not_undo_is_off() {
    let stopped = || unmanaged("stopped");
    for state in [stopped(), managed("stopped", Some("stopped"))] {
        let (bench, _, host) = Pve::start(vec![vm(100, state)]);
        assert_eq!(bench.probe(&through(&[&host.url])).await, Ok(Power::Off));
        assert_eq!(bench.fencer.power_off(&through(&[&host.url])).await, Ok(Power::Untold));
        assert_eq!(posts(&host), []);
    }
    for state in [
        unmanaged("running"),
        with(unmanaged("running"), "qmpstatus", "paused"),
        managed("running", Some("stopped")),
        managed("stopped", Some("started")),
        managed("stopped", Some("request_stop")),
        managed("stopped", None),
    ] {
        let (bench, _, host) = Pve::start(vec![vm(100, state.clone())]);
        assert_eq!(bench.probe(&through(&[&host.url])).await, Ok(Power::On), "{state}");
        assert_eq!(bench.fencer.power_off(&through(&[&host.url])).await, Ok(Power::Untold));
        assert_eq!(posts(&host).len(), 1, "{state}");
    }
    for (state, cause) in [
        (with(stopped(), "lock", "suspended"), "VM 100 is hibernated"),
        (with(stopped(), "lock", "rollback"), "the lock rollback"),
        (with(stopped(), "lock", PASSWORD), "the lock other"),
        (with(unmanaged("running"), "lock", "backup"), "the lock backup"),
        (managed("stopped", Some("error")), "in the state error"),
        (managed("running", Some("freeze")), "HA has frozen VM 100"),
        (with(managed("stopped", Some("freeze")), "lock", "suspended"), "VM 100 is hibernated"),
    ] {
        let (bench, _, host) = Pve::start(vec![vm(100, state)]);
        assert_mentions(&bench.stuck_on(&through(&[&host.url])).await, cause);
        assert_mentions(
            &bench.fencer.power_off(&through(&[&host.url])).await.unwrap_err().to_string(),
            cause,
        );
        assert_eq!(posts(&host), []);
    }
    for state in
        [unmanaged("unknown"), json!({"ha": {"managed": 0}}), with(stopped(), "ha", "?"), json!("stopped")]
    {
        let (bench, _, host) = Pve::start(vec![vm(100, state)]);
        assert_mentions(&bench.probe_error(&through(&[&host.url])).await, "no status of the VM");
    }
}

#[tokio::test]
async fn a_stop_overrules_a_shutdown_where_that_is_accepted_and_a_start_follows_only_a_stop() {
    let (bench, pve, host) = Pve::start(vec![vm(100, unmanaged("running"))]);
    let call = through(&[&format!("{}/api2/json/", host.url)]);
    assert_eq!(bench.fencer.power_on(&call).await, Ok(()));
    assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
    pve.edit(0, "isOld", true);
    assert_eq!(bench.fencer.power_off(&call).await, Ok(Power::Untold));
    pve.edit(0, "state", unmanaged("stopped"));
    assert_eq!(bench.fencer.power_on(&call).await, Ok(()));

    let post = |action, body| (format!("pve1/qemu/100/status/{action}"), body);
    let overruling = || post("stop", json!({"overrule-shutdown": 1}));
    assert_eq!(posts(&host), [overruling(), overruling(), post("stop", json!({})), post("start", json!({}))]);
}

#[tokio::test]
async fn the_check_tells_whether_the_token_may_stop_the_vm_and_bears_with_a_backup() {
    let (bench, pve, host) = Pve::start(vec![vm(100, with(unmanaged("running"), "lock", "backup"))]);
    let check = as_a_check(through(&[&host.url]));
    assert_eq!(bench.probe(&check).await, Ok(Power::On));
    pve.edit(0, "readOnly", true);
    assert_mentions(&bench.stuck_on(&check).await, "may not stop VM 100. Give VM.PowerMgmt");
    pve.edit(0, "state", with(unmanaged("running"), "lock", "snapshot"));
    assert_mentions(&bench.stuck_on(&check).await, "qm unlock 100");
    assert_eq!(posts(&host), []);

    bench.put_secret(&[("token", PASSWORD)]);
    assert_mentions(&bench.probe_error(&check).await, "not of the form USER@REALM!ID=SECRET");
    bench.put_secret(&[("token", "fence@pve!operator=wrong")]);
    assert_mentions(&bench.probe_error(&check).await, "login was refused");
}

#[tokio::test]
async fn the_name_finds_the_vm_and_the_uuid_confirms_it() {
    let (ours, stopped) = (|| vm(100, unmanaged("running")), |id| vm(id, unmanaged("stopped")));
    let namesakes = vec![
        with(stopped(101), "uuid", OTHER_UUID),
        with(stopped(102), "template", 1),
        with(stopped(103), "type", "lxc"),
        with(stopped(104), "name", "n1-old"),
        with(with(stopped(105), "name", Value::Null), "node", "dead"),
    ];
    let (bench, _, host) = Pve::start([namesakes.clone(), vec![ours()]].concat());
    assert_eq!(bench.probe(&through(&[&host.url])).await, Ok(Power::On));

    for (vms, cause) in [
        (vec![], "sees no VM with the name n1. Check"),
        (namesakes, "VM 101 is another machine"),
        (vec![with(stopped(100), "uuid", Value::Null)], "VM 100 has no UUID"),
        (vec![stopped(101), ours()], "VMs 100 and 101 have the same name and UUID"),
        (vec![with(stopped(100), "name", Value::Null)], "Give the VM's ID under nodes"),
    ] {
        let (bench, _, host) = Pve::start(vms);
        assert_mentions(&bench.probe_error(&through(&[&host.url])).await, cause);
        assert!(bench.fencer.power_off(&through(&[&host.url])).await.is_err() && posts(&host).is_empty());
    }

    let (bench, _, host) = Pve::start(vec![ours(), with(stopped(101), "uuid", OTHER_UUID)]);
    let by_id =
        |id| call_to(json!({"proxmox": {"urls": [host.url], "secretName": "bmc-n1", "nodes": {"n1": id}}}));
    assert_eq!(bench.probe(&by_id(100)).await, Ok(Power::On));
    assert_mentions(&bench.probe_error(&by_id(101)).await, "VM 101 is another machine");
}

#[tokio::test]
async fn a_vm_is_followed_through_a_migration_and_a_list_that_has_lost_its_name() {
    let copy = with(vm(101, unmanaged("stopped")), "name", "copy");
    let (bench, pve, host) = Pve::start(vec![vm(100, unmanaged("running")), copy]);
    let call = through(&[&host.url]);
    assert_eq!(bench.probe(&call).await, Ok(Power::On));
    pve.edit(0, "reallyOn", "pve2");
    assert_mentions(&bench.probe_error(&call).await, "just been migrated");
    pve.edit(0, "node", "pve2");
    pve.edit(0, "name", Value::Null);
    assert_eq!(bench.probe(&call).await, Ok(Power::On));

    // The stopped copy must not stand in for the VM on the dead host.
    pve.edit(0, "node", "dead");
    pve.edit(1, "name", "n1");
    assert_mentions(&bench.probe_error(&call).await, "the host of VM 100 does not answer");
}

#[tokio::test]
async fn any_address_that_answers_will_do_and_only_one_gets_the_stop() {
    let (bench, pve, host) = Pve::start(vec![vm(100, unmanaged("running"))]);
    let (hanging, spare) = (Server::plain(|_| Reply::Stall("")), pve.host());
    assert_eq!(
        bench.fencer.power_off(&through(&[&hanging.url, &host.url, &spare.url])).await,
        Ok(Power::Untold)
    );
    assert_eq!(posts(&host).len() + posts(&spare).len(), 1);

    let broken = Server::plain(|_| Reply::Raw(String::new()));
    pve.edit(0, "node", "dead");
    assert_mentions(&bench.probe_error(&through(&[&broken.url, &host.url])).await, "the host of VM 100");
}

#[tokio::test]
async fn the_list_may_be_larger_than_other_replies_but_not_without_limit() {
    let padded = |bytes| with(vm(100, unmanaged("stopped")), "tags", "x".repeat(bytes));
    let (bench, _, host) = Pve::start(vec![padded(1 << 20)]);
    assert_eq!(bench.probe(&through(&[&host.url])).await, Ok(Power::Off));
    let (bench, _, host) = Pve::start(vec![padded(4 << 20)]);
    assert_mentions(&bench.probe_error(&through(&[&host.url])).await, "larger than 4096 KiB");
}

#[tokio::test]
async fn a_hibernated_vm_that_has_been_unlocked_would_still_resume() {
    let (bench, _, host) =
        Pve::start(vec![with(vm(100, unmanaged("stopped")), "vmstate", "local:vm-100-state")]);
    assert_mentions(&bench.stuck_on(&through(&[&host.url])).await, "VM 100 is hibernated");
}

#[tokio::test]
async fn while_names_are_missing_a_stopped_vm_counts_only_if_it_was_known_to_be_the_nodes() {
    let nameless = with(with(vm(101, unmanaged("running")), "name", Value::Null), "node", "dead");
    let (bench, pve, host) = Pve::start(vec![vm(100, unmanaged("stopped")), nameless]);
    let call = through(&[&host.url]);
    assert_mentions(&bench.probe_error(&call).await, "listed without names");
    pve.edit(0, "state", unmanaged("running"));
    assert_eq!(bench.probe(&call).await, Ok(Power::On));
    pve.edit(0, "state", unmanaged("stopped"));
    assert_eq!(bench.probe(&call).await, Ok(Power::Off));
}

#[tokio::test]
async fn a_start_that_a_lock_prevents_is_not_taken_for_done() {
    let (bench, _, host) = Pve::start(vec![vm(100, with(unmanaged("stopped"), "lock", "backup"))]);
    let error = bench.fencer.power_on(&through(&[&host.url])).await.unwrap_err();
    assert_mentions(&error.to_string(), "the lock backup");
}

#[tokio::test]
async fn a_frozen_vm_fails_the_check_and_once_stopped_is_neither_on_nor_off() {
    let (bench, pve, host) = Pve::start(vec![vm(100, managed("running", Some("freeze")))]);
    let call = through(&[&host.url]);
    assert_mentions(&bench.stuck_on(&as_a_check(call.clone())).await, "HA has frozen VM 100");

    pve.edit(0, "state", managed("stopped", Some("freeze")));
    assert_eq!(bench.probe(&call).await, Ok(Power::Untold));
    assert_mentions(&bench.fencer.power_off(&call).await.unwrap_err().to_string(), "HA has frozen VM 100");
    // HA stores a start in its configuration, and carries it out after the freeze.
    assert_eq!(bench.fencer.power_on(&call).await, Ok(()));
    assert_eq!(posts(&host), [("pve1/qemu/100/status/start".to_owned(), json!({}))]);
}

#[tokio::test]
async fn a_stop_whose_task_fails_is_reported_without_the_tasks_text() {
    let stop = async |exit: &str| {
        let task = json!([{"status": "running"}, {"status": "stopped", "exitstatus": exit}]);
        let (bench, _, host) = Pve::start(vec![with(vm(100, unmanaged("running")), "task", task)]);
        let outcome = bench.fencer.power_off(&through(&[&host.url])).await;
        assert_eq!(posts(&host).len(), 1);
        outcome.map_err(|error| error.to_string())
    };
    assert_eq!(stop("OK").await, Ok(Power::Untold));
    assert_eq!(stop("WARNINGS: 1").await, Ok(Power::Untold));
    let locked_out = stop("can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout").await;
    assert_mentions(&locked_out.unwrap_err(), "Sys.Modify");
    let failed = stop(PASSWORD).await.unwrap_err();
    assert_mentions(&failed, "the task that stops VM 100 failed");
    assert!(!failed.contains(PASSWORD), "{failed}");
}
