//! The slim Kubernetes types, and what we store in annotations. Nothing here decides anything.

pub mod annotation;
pub mod budget;
pub mod clock_record;
pub mod condition;
pub mod cordon_note;
pub mod decode;
pub mod deployment;
pub mod detach_note;
pub mod disruption;
mod job;
mod managed_fields;
pub mod names;
pub mod node;
pub mod pod;
pub mod pod_message;
pub mod pod_selectors;
pub mod recorded_event;
pub mod roll_note;
pub mod selector;
pub mod taint;
#[cfg(test)]
mod tests;
pub mod text;
pub mod time;
pub mod trouble;
pub mod workload;

pub use budget::Budget;
pub use node::Node;
pub use pod::{Pod, Uid};
pub use taint::{Effect, Taint, Toleration};
pub use time::Time;
