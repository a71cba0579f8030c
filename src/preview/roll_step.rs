//! Carries the steps of a roll out in memory, so that each is planned after those before it.

use super::{
    placement::{Move, Placer},
    what_if::Preview,
};
use crate::{
    model::{Node, Pod},
    scheduling::Inventory,
};

/// Keeps one placer in step with a preview, since making one takes a pass over every pod.
pub struct RollSteps<'a> {
    placer: Placer<'a>,
}

impl<'a> RollSteps<'a> {
    /// `inventory` is a copy of the preview's. From now on, change the preview only through this.
    pub fn new(preview: &Preview, inventory: &'a Inventory) -> Self {
        Self {
            placer: Placer::new(&preview.snapshot, inventory, preview.now),
        }
    }

    /// Gives up the step that was planned and not finished, if any.
    pub fn change_node(
        &mut self,
        preview: &mut Preview,
        name: &str,
        change: impl FnOnce(&mut Node),
    ) {
        self.placer.undo();
        preview.change_node(name, change);
        if let Some(view) = preview.snapshot.node(name) {
            self.placer.follow(view, preview.now);
        }
    }

    /// Works out where the pods of these draining nodes go. The preview then answers with that.
    pub fn plan(&mut self, preview: &mut Preview, names: &[String]) {
        self.placer.undo();
        preview.placed = Some(self.placer.place_leaving(&preview.forecasts(names)));
    }

    /// Moves the pods as was planned, and makes the step's nodes `restored`. A replacement keeps its
    /// pod's name.
    pub fn finish(&mut self, preview: &mut Preview, restored: &[Node]) {
        let names: Vec<String> = restored.iter().map(|it| it.name.clone()).collect();
        let moves = Move::of(&preview.forecasts(&names));
        let left: Vec<Pod> = moves.iter().map(|it| it.pod.clone()).collect();
        for pod in left {
            // Such a pod's replacement takes its place.
            if pod.pinned && pod.owner.is_some() {
                self.placer.put_back(&pod);
            } else {
                preview.snapshot.remove_pod(&pod.node, &pod.uid);
            }
        }
        for node in restored {
            self.placer.set_node(node.clone());
        }
        for pod in self.placer.commit() {
            preview.snapshot.upsert_pod(pod, preview.now);
        }
        for node in restored {
            self.change_node(preview, &node.name, |it| *it = node.clone());
        }
    }
}
