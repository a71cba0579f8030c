//! `roll --dry-run`: plans every step against the cluster as the earlier steps leave it.

use anyhow::Result;
use tokio::task::yield_now;

use crate::{
    cli::draining::{Drainer, stop::Stop},
    model::{Node, taint},
    preview::{neighbours::Neighbours, roll_step::RollSteps},
    rules::roll::{self, CordonRestore},
};

/// Prints each step's plan, up to the first that would be refused.
pub async fn plan_every_step(drainer: &Drainer<'_>, nodes: &[Node]) -> Result<()> {
    let names = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|it| it.name.clone()));
    // A plan of all the nodes reads whatever a plan of some of them needs.
    let mut plan = drainer.plan(&names(nodes)).await?;
    for node in nodes {
        (plan.input.preview).change_node(&node.name, |it| *it = node.clone());
    }
    let inventory = plan.input.preview.inventory.clone();
    let mut steps = RollSteps::new(&plan.input.preview, &inventory);
    let mut neighbours = Neighbours::default();
    let (mut left, mut step) = (nodes, 0);
    while !left.is_empty() {
        let mut size = roll::group_size(left, drainer.flags.max_parallel.get());
        for node in &left[..size] {
            steps.change_node(&mut plan.input.preview, &node.name, |it| {
                drainer.suppose_draining(it)
            });
        }
        // As in a real round, a node that is refused beside others waits for them.
        let checked = loop {
            let last = &left[size - 1];
            plan.nodes = names(&left[..size]);
            steps.plan(&mut plan.input.preview, &plan.nodes);
            let consequence = format!("the roll would stop at node/{}", last.name);
            match drainer
                .check_step(&plan, &consequence, &mut neighbours)
                .await
            {
                Err(error) if size > 1 && Stop::is_refusal(&error) => size -= 1,
                checked => break checked,
            }
            steps.change_node(&mut plan.input.preview, &last.name, |it| *it = last.clone());
        };
        step += 1;
        (drainer.printer).heading(format!("Step {step}: {}", plan.nodes.join(", ")))?;
        drainer.print_plan(&plan)?;
        checked?;
        let restored = left[..size]
            .iter()
            .map(|node| back_in_service(drainer, node));
        steps.finish(&mut plan.input.preview, &Vec::from_iter(restored));
        // Ctrl-C is noticed only at an await, and a step may have none that waits.
        yield_now().await;
        left = &left[size..];
    }
    Ok(())
}

/// The node as the roll leaves it. That is as it is now, unless an earlier run has begun on it.
fn back_in_service(drainer: &Drainer, node: &Node) -> Node {
    let mut restored = node.clone();
    if let Some(note) = node.roll.valid().filter(|_| roll::is_unfinished(node)) {
        restored.taints = roll::taints_afterwards(node, note, &drainer.taint);
        if roll::cordon_afterwards(node, note) == CordonRestore::Lift {
            restored.unschedulable = false;
            restored.taints.retain(|it| it.key != taint::UNSCHEDULABLE);
        }
    }
    restored
}
