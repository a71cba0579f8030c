//! What would happen, and why it hasn't. Like the rules, it reads no clock and does no I/O.

pub mod budget_simulator;
pub mod diagnose;
pub mod diagnosis;
pub mod drain_check;
pub mod drain_room;
pub mod evidence;
pub mod forecast;
pub mod neighbours;
pub mod other_drains;
pub mod placement;
pub mod risk;
pub mod risk_finder;
pub mod roll_step;
pub mod shadowed_tolerations;
pub mod stand_in;
mod surge_simulator;
pub mod taint_change;
#[cfg(test)]
mod tests;
pub mod warnings;
pub mod what_if;

pub use forecast::Forecast;
pub use what_if::Preview;
