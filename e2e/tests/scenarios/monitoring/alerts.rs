//! When each alert fires and when it stays quiet, on made-up series.

use std::collections::BTreeSet;

use anyhow::Result;
use lab::prometheus::test_rules;
use lab::reports::text;
use lab::sandbox::Sandbox;
use serde::Deserialize;
use serde_json::{Value, json};

use super::alerts;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    alert: String,
    series: serde_json::Map<String, Value>,
    #[serde(default)]
    quiet: Vec<String>,
    #[serde(default)]
    fires: Vec<String>,
    /// The whole alert at the first of those times.
    shows: Option<Value>,
}

#[tokio::test]
async fn each_alert_fires_and_stays_quiet_when_it_should() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let rules = alerts(&sandbox, "")?;
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("alerts.yaml"))?;
    let names: BTreeSet<_> = rules.iter().map(|rule| text(&rule["alert"])).collect();
    let fired = cases.iter().filter(|case| !case.fires.is_empty()).map(|case| case.alert.as_str());
    assert_eq!(names, fired.collect());

    let tests: Vec<_> = cases.iter().map(Case::for_promtool).collect();
    let rules = json!({"groups": [{"name": "node-recovery", "rules": rules}]});
    test_rules(&sandbox, &rules, &json!({"rule_files": ["rules.yaml"], "tests": tests})).await
}

#[test]
fn alerts_link_to_their_runbook_entries_and_can_be_labelled_or_left_out() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let page = include_str!("../../../../docs/operations.md");
    for rule in alerts(&sandbox, "runbookUrl=https://example.com/operations,alertLabels.team=storage")? {
        let name = text(&rule["alert"]);
        assert!(page.contains(&format!("\n### {name}\n")), "{name} has no runbook entry");
        let link = format!("https://example.com/operations#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert_eq!(rule["labels"]["team"], "storage");
    }
    let all = alerts(&sandbox, "")?;
    let others = all[1..]
        .iter()
        .enumerate()
        .map(|(index, rule)| format!("disabled[{index}]={}", text(&rule["alert"])));
    assert_eq!(alerts(&sandbox, &Vec::from_iter(others).join(","))?, all[..1]);
    Ok(())
}

impl Case {
    fn for_promtool(&self) -> Value {
        let firing = format!(r#"count(ALERTS{{alertname="{}", alertstate="firing"}})"#, self.alert);
        let expect = |time, samples| json!({"expr": firing, "eval_time": time, "exp_samples": samples});
        let quiet = self.quiet.iter().map(|time| expect(time, json!([])));
        let fires = self.fires.iter().map(|time| expect(time, json!([{"labels": "{}", "value": 1}])));
        let series = (self.series.iter())
            .map(|(name, values)| json!({"series": format!("node_recovery_{name}"), "values": values}));
        let shown = self
            .shows
            .iter()
            .map(|it| json!({"eval_time": self.fires[0], "alertname": self.alert, "exp_alerts": [it]}));
        json!({
            "alert_rule_test": Vec::from_iter(shown),
            "name": self.name,
            "interval": "1m",
            "input_series": Vec::from_iter(series),
            "promql_expr_test": Vec::from_iter(quiet.chain(fires)),
        })
    }
}
