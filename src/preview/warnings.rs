//! A plan's risks, gathered so that each is told once.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{forecast::Forecast, risk::Risk, risk_finder::RiskFinder};

/// The kind of the warning that a plan rests on less than it should have read.
pub const PARTIAL: &str = "Partial";

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub kind: &'static str,
    pub message: String,
    pub pods: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Warning {
    pub fn partial() -> Self {
        Self {
            kind: PARTIAL,
            message: "this plan is partial, since some of what it needs couldn't be read".into(),
            pods: Vec::new(),
            fix: None,
        }
    }
}

/// The replicas of a workload share a warning, and all held pods do.
pub fn gather(finder: RiskFinder, forecasts: &[Forecast]) -> Vec<Warning> {
    let mut groups = BTreeMap::<_, Warning>::new();
    for forecast in forecasts {
        let acted_on = forecast.unless_held();
        for risk in finder.risks(forecast) {
            let workload = (forecast.pod.workload()).filter(|_| !matches!(risk, Risk::Held(_)));
            let warning = groups
                .entry((risk.clone(), workload))
                .or_insert_with(|| Warning {
                    kind: risk.kind(),
                    message: risk.to_string(),
                    pods: Vec::new(),
                    fix: None,
                });
            warning.pods.push(forecast.pod.to_string());
            if risk.is_wait() && warning.fix.is_none() {
                warning.fix = acted_on.diagnosis.as_ref().and_then(|it| it.fix.clone());
            }
            if risk.is_met_by_surge() && acted_on.surge_exclusion().is_some() {
                warning.message = risk.to_string() + &acted_on.no_surge_clause();
            }
        }
    }
    let mut warnings = Vec::from_iter(groups.into_values());
    for warning in &mut warnings {
        warning.pods.sort();
        warning.pods.dedup();
    }
    warnings
}
