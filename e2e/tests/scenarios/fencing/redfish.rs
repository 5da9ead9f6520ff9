//! Recovery by way of a BMC that works.

use std::time::Instant;

use anyhow::Result;
use lab::{
    Lab, Setup, Timings, Workload,
    operator::Launch,
    power::{Devices, Emulator},
    wait::{throughout, until},
};
use serde_json::json;

use super::{fenced_by, first_delete, moves_on_evidence, no_credential_is_shown, prepare, with};
use crate::{A_WHILE, OUR_TAINT};

const NODE: &str = "worker-1";

#[tokio::test]
async fn with_stock_timings_ten_databases_are_back_before_their_node_turns_not_ready() -> Result<()> {
    let lab = Lab::start(Setup { timings: Timings::STOCK, ..Setup::workers(1) }).await?;
    let devices = Devices::start(&lab).await?;
    let _operator = lab.start_operator().await?;
    let policy = json!({"fencing": {"methods": [devices.redfish()]}, "release": {"stableFor": "1s"}});
    lab.apply_policy("default", policy).await?;
    let db = Workload::stateful_set("db", 10);
    lab.deploy(NODE, &[&db]).await?;

    let cut = Instant::now();
    lab.machine(NODE)?.power_off();
    lab.until_moved(&[&db]).await?;
    let downtime = cut.elapsed();
    println!("ten databases were back after {downtime:.1?}");
    assert!(lab.view.is_ready(NODE), "the node turned NotReady first");

    moves_on_evidence(&lab, NODE, &db, "Redfish").await?;
    throughout(A_WHILE, "the stale Ready releases nothing", || lab.view.out_of_service(NODE) == [OUR_TAINT])
        .await?;
    assert_eq!(devices.power_offs(NODE), 0);
    lab.finish()
}

#[tokio::test]
async fn a_cut_off_node_is_powered_off_through_the_emulator_cleared_and_powered_on() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let operator = lab.start_operator().await?;
    let (emulator, db) = cut_off(&lab).await?;
    moves_on_evidence(&lab, NODE, &db, "Redfish").await?;
    comes_back_after_one_power_cycle(&lab, &emulator, &db).await?;
    no_credential_is_shown(&lab, &operator)?;
    lab.finish()
}

#[tokio::test]
async fn a_crash_after_the_power_off_and_another_before_the_power_on_lose_nothing() -> Result<()> {
    let lab = Lab::start(Setup::workers(1)).await?;
    let start = || lab.start_operator_with(Launch { flags: &["--leader-elect=false"], ..Launch::default() });
    let (machine, disk) = (lab.machine(NODE)?, format!("disk-{NODE}-0"));
    let operator = start().await?;
    let (emulator, db) = cut_off(&lab).await?;

    let held = emulator.hold_answers().await;
    until("the power-off is ordered", || !emulator.orders("Off").is_empty()).await?;
    drop(operator);
    drop(held);
    until("the machine is off", || !machine.is_powered()).await?;
    assert!(lab.view.out_of_service(NODE).is_empty());

    // The failing detach keeps the second operator from getting as far as the power-on.
    lab.disks.fail_detach(&disk, "not yet");
    let operator = start().await?;
    lab.until_reason(NODE, "Clearing", "DetachFailing").await?;
    drop(operator);
    lab.disks.fix_detach(&disk);
    until("the disk has left the node", || lab.view.attachment(&disk, NODE).is_none()).await?;
    assert_eq!(emulator.orders("On"), [], "it was powered on while it held a disk");

    let _operator = start().await?;
    moves_on_evidence(&lab, NODE, &db, "Redfish").await?;
    comes_back_after_one_power_cycle(&lab, &emulator, &db).await?;
    lab.finish()
}

async fn cut_off(lab: &Lab) -> Result<(Emulator, Workload)> {
    let emulator = Emulator::start(lab, NODE).await?;
    let method = with(emulator.redfish(), json!({"redfish": {"powerOnAfter": true}}));
    let db = prepare(lab, NODE, fenced_by(method)).await?;
    until("the BMC has passed its check", || lab.view.policy(NODE).is("FencingReady")).await?;
    lab.machine(NODE)?.disconnect();
    Ok((emulator, db))
}

async fn comes_back_after_one_power_cycle(lab: &Lab, emulator: &Emulator, db: &Workload) -> Result<()> {
    let machine = lab.machine(NODE)?;
    until("the machine is on again", || !emulator.orders("On").is_empty() && machine.is_powered()).await?;
    machine.reconnect();
    let record = lab.until_released(NODE).await?;
    assert!(record.phases().contains(&"Fencing") && !record.warns("NotRebooted"), "{record}");

    let (offs, ons) = (emulator.orders("Off"), emulator.orders("On"));
    assert_eq!((offs.len(), ons.len()), (1, 1));
    assert!(first_delete(lab, db)? >= offs[0], "a pod was deleted before the BMC said Off");
    Ok(())
}
