//! What thousands of nodes cost the operator. One cluster grows between the measurements.

mod cluster;
pub mod commands;
mod growth;
mod heartbeat;
mod link;
mod objects;
pub mod preflight;
mod rest;
mod storm;
mod victim;
pub mod witnesses;

use anyhow::Result;

use self::cluster::Fleet;
use self::growth::Costs;
use crate::row::{Against, Row, Rows};

/// What counts as unchanged: memory is steady from round to round, and short times are not.
const SAME_MEMORY: f64 = 1.1;
const SAME_TIME: f64 = 1.25;

pub async fn measure(rounds: usize) -> Result<Vec<Row>> {
    let mut fleet = Fleet::start().await?;
    let mut rows = Vec::new();

    fleet.grow_to(500, 2_000).await?;
    let small = Costs::measure(&fleet, rounds).await?;
    fleet.grow_to(500, 20_000).await?;
    let crowded = Costs::measure(&fleet, rounds).await?;
    let case = Rows::of("500 nodes, 20,000 pods");
    rows.extend(crowded.against(&small, "2,000 pods", Some([SAME_MEMORY, SAME_TIME]), case));

    fleet.grow_to(5_000, 20_000).await?;
    let large = Costs::measure(&fleet, rounds).await?;
    let case = large.with_memory(Rows::of("5,000 nodes, 20,000 pods"), Against::Limit(40.0));
    rows.extend(large.against(&small, "500 nodes, 2,000 pods", Some([10.0, 10.0]), case));

    rows.extend(rest::measure(&fleet, rounds).await?);

    fleet.add_volumes(5_000).await?;
    let stateful = Costs::measure(&fleet, rounds).await?;
    rows.extend(stateful.against(
        &large,
        "no volumes",
        None,
        Rows::of("5,000 nodes, 5,000 attached volumes"),
    ));

    rows.extend(storm::measure(&fleet, rounds).await?);
    Ok(rows)
}

pub async fn measure_a_storm(rounds: usize) -> Result<Vec<Row>> {
    let mut fleet = Fleet::start().await?;
    fleet.grow_to(5_000, 20_000).await?;
    fleet.add_volumes(5_000).await?;
    Ok(Vec::from_iter(storm::measure(&fleet, rounds).await?))
}
