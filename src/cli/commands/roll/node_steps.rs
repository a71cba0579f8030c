//! The steps of one node: drain it, run the command, put it back, and wait for its workloads.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    sync::RwLock,
    time::{Instant, sleep, timeout},
};

use super::{
    claim::NodeClaim,
    command::{RunningCommand, UserCommand},
    summary::{NodeRollState, NodeSummary},
    workloads,
};
use crate::{
    cli::{
        draining::{
            Drainer, poll_pauses,
            printer::ProgressEvent,
            stop::{self, Interrupt, Stop},
        },
        restore::{Restoration, restore},
        targets::NodeDeleted,
    },
    model::{
        Node,
        roll_note::{RollNote, RollPhase},
        taint, time,
    },
    rules::roll,
};

/// How long a stopping process tries to give up its claim. Otherwise the claim runs out by itself.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// What all the nodes of a round share.
pub struct Round<'a> {
    pub drainer: &'a Drainer<'a>,
    pub id: String,
    /// This process.
    pub identity: String,
    pub command: UserCommand<'a>,
    pub reboot: bool,
    pub timeout: Duration,
    pub interrupt: Interrupt,
    /// A node has failed, though it may still be ending its command.
    pub has_failed: Cell<bool>,
    /// Held for reading while it isn't known whether a node's error counts. No node starts meanwhile.
    pub failure_in_doubt: RwLock<()>,
}

struct NodeSteps<'a> {
    round: &'a Round<'a>,
    drainer: &'a Drainer<'a>,
    claim: &'a NodeClaim<'a>,
    name: &'a str,
    /// As it was last written. `None` until the node is taken.
    note: Option<RollNote>,
    command: Option<RunningCommand>,
    /// What is being waited for, as it was last printed.
    awaited: String,
}

impl Round<'_> {
    /// Takes the node through the steps that it has left.
    pub async fn roll_node(&self, node: &Node) -> (NodeSummary, Result<()>) {
        let started = Instant::now();
        let claim = NodeClaim::new(self.drainer, node, &self.identity);
        let mut steps = NodeSteps {
            round: self,
            drainer: self.drainer,
            claim: &claim,
            name: &node.name,
            note: None,
            command: None,
            awaited: String::new(),
        };
        let ending = tokio::select! {
            // A signal may have ended the command too, which must not pass for its failure.
            biased;
            stop = self.interrupt.clone() => Err(stop.into()),
            () = stop::expiry(self.timeout) => Err(steps.timed_out().into()),
            ending = steps.run() => ending,
            never = claim.keep_renewing() => match never {},
        };
        let state = match &ending {
            Ok(state) => *state,
            Err(error) => {
                self.has_failed.set(true);
                steps.stop(error).await
            }
        };
        let summary = match (&steps.note, state) {
            (Some(note), _) => NodeSummary {
                phase: (state == NodeRollState::Unfinished).then_some(note.phase),
                seconds: Some(started.elapsed().as_secs()),
                moved: note.moved.iter().map(ToString::to_string).collect(),
                ..NodeSummary::new(&node.name, state)
            },
            (None, NodeRollState::Deleted | NodeRollState::RolledEarlier) => {
                NodeSummary::new(&node.name, state)
            }
            (None, _) => NodeSummary::untouched(node, &self.id),
        };
        (summary, ending.map(drop))
    }
}

impl NodeSteps<'_> {
    async fn run(&mut self) -> Result<NodeRollState> {
        let printer = self.drainer.printer;
        let mut maintained = self.maintain().await;
        if maintained.is_err() && self.note.is_some() {
            // Any step can fail because the node was deleted or uncordoned under it.
            let _in_doubt = self.round.failure_in_doubt.read().await;
            maintained = self.claim.read().await.and(maintained);
        }
        let state = NodeDeleted::allow(maintained)?.unwrap_or(NodeRollState::Deleted);
        match state {
            NodeRollState::RolledEarlier => {
                printer.outcome(ProgressEvent::Skipped, self.name, "was rolled earlier")?;
                return Ok(state);
            }
            NodeRollState::Deleted => {
                self.end_command().await;
                printer.outcome(ProgressEvent::Deleted, self.name, "was deleted")?
            }
            _ => {}
        }
        self.await_workloads().await?;
        if state == NodeRollState::Rolled {
            NodeDeleted::allow(self.claim.finish().await)?;
            printer.outcome(ProgressEvent::Rolled, self.name, "rolled")?;
        }
        Ok(state)
    }

    /// The steps that need the node.
    async fn maintain(&mut self) -> Result<NodeRollState> {
        let mut note = self.claim.take(&self.round.id).await?;
        loop {
            if note.phase == RollPhase::Finished {
                return Ok(NodeRollState::RolledEarlier);
            }
            let is_resumed = self.note.replace(note.clone()).is_none();
            note = match note.phase {
                RollPhase::Draining => self.drain(&note).await?,
                // Nothing is known of what happened to the node since the earlier run.
                RollPhase::RunningCommand if is_resumed => {
                    self.advance(RollPhase::Draining).await?
                }
                RollPhase::RunningCommand => self.run_command().await?,
                RollPhase::AwaitingNode => self.put_back(&note).await?,
                RollPhase::AwaitingWorkloads | RollPhase::Finished => {
                    return Ok(NodeRollState::Rolled);
                }
            };
        }
    }

    async fn drain(&mut self, note: &RollNote) -> Result<RollNote> {
        let (drainer, name) = (self.drainer, self.name);
        let printer = drainer.printer;
        let decide = |node: &Node| roll::cordon_to_set(node, note, &drainer.cordon);
        drainer.cordon_with(name, decide).await?;
        let leaving = drainer.check_losses(name).await?;
        let find_moved = async || workloads::of_pods(&drainer.api, &leaving).await;
        let moved = printer.retrying(find_moved).await?;
        self.note = Some(self.claim.update(|note, _| note.add_moved(&moved)).await?);
        let started = drainer.taint(name, &leaving).await?;
        drainer.follow(name, Some(started)).await?;
        let before_command = |note: &mut RollNote, node: &Node| {
            note.phase = RollPhase::RunningCommand;
            note.boot_id.clone_from(&node.boot_id);
        };
        self.claim.update(before_command).await
    }

    async fn run_command(&mut self) -> Result<RollNote> {
        let command = self.round.command.start(self.name, self.drainer.printer)?;
        self.awaited = "the command to end".to_owned();
        let ending = self.command.insert(command).wait().await;
        ending.with_context(|| format!("node/{}", self.name))?;
        // Until this is recorded, a resumed round would run the command again.
        let note = self.advance(RollPhase::AwaitingNode).await?;
        self.end_command().await;
        Ok(note)
    }

    async fn end_command(&mut self) {
        if let Some(command) = &mut self.command {
            command.terminate().await;
        }
    }

    async fn put_back(&mut self, note: &RollNote) -> Result<RollNote> {
        let (drainer, name) = (self.drainer, self.name);
        for pause in poll_pauses() {
            let node = self.claim.read().await?;
            if self.round.reboot && node.boot_id == note.boot_id {
                self.say_waiting("it to reboot".to_owned())?;
            } else if !roll::is_back(&node) {
                self.say_waiting("it to be Ready".to_owned())?;
            } else {
                break;
            }
            sleep(pause).await;
        }
        let decide = |node: &Node| Restoration {
            taints: roll::taints_afterwards(node, note, &drainer.taint),
            cordon: roll::cordon_afterwards(node, note),
        };
        let Drainer {
            api,
            flags,
            settings,
            ..
        } = drainer;
        let put_back = async || restore(api, &flags.targets, settings, name, decide).await;
        drainer.printer.retrying(put_back).await?;
        let node = self.await_schedulable().await?;
        let outcome = match node.cordon_note() {
            Some(cordon) => format!("stays cordoned {cordon}"),
            None if node.unschedulable => "stays cordoned".to_owned(),
            None => "uncordoned".to_owned(),
        };
        drainer
            .printer
            .outcome(ProgressEvent::Restored, name, outcome)?;
        self.advance(RollPhase::AwaitingWorkloads).await
    }

    /// Kubernetes removes the cordon's taint a moment after the cordon. Until then, the check of the
    /// next node would find no room on this one.
    async fn await_schedulable(&mut self) -> Result<Node> {
        self.awaited = format!("Kubernetes to remove the taint {}", taint::UNSCHEDULABLE);
        let mut pauses = poll_pauses();
        loop {
            let node = self.claim.read().await?;
            if node.unschedulable || node.taints.iter().all(|it| it.key != taint::UNSCHEDULABLE) {
                return Ok(node);
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn await_workloads(&mut self) -> Result<()> {
        let Drainer { api, printer, .. } = self.drainer;
        let moved = self.note.as_ref().map(|it| it.moved.clone());
        for workload in &moved.unwrap_or_default() {
            for pause in poll_pauses() {
                let count = async || workloads::availability(api, workload).await;
                let now = printer.retrying(count).await?;
                let (available, target) = (now.available, now.target(workload.available));
                if available >= target {
                    break;
                }
                self.say_waiting(format!(
                    "{workload}, with {available} of {target} available"
                ))?;
                NodeDeleted::allow(self.claim.read().await)?;
                sleep(pause).await;
            }
        }
        Ok(())
    }

    async fn advance(&self, phase: RollPhase) -> Result<RollNote> {
        self.claim.update(|note, _| note.phase = phase).await
    }

    fn say_waiting(&mut self, awaited: String) -> Result<()> {
        if awaited != self.awaited {
            let message = format!("waiting for {awaited}");
            (self.drainer.printer).news(ProgressEvent::Waiting, self.name, message)?;
            self.awaited = awaited;
        }
        Ok(())
    }

    fn timed_out(&self) -> Stop {
        self.drainer.print_diagnoses(self.name);
        let awaited = match self.awaited.as_str() {
            "" => "its drain",
            awaited => awaited,
        };
        Stop::TimedOut(format!(
            "node/{} timed out after {}, waiting for {awaited}",
            self.name,
            time::brief(self.round.timeout)
        ))
    }

    /// Ends the command and gives up the claim, so that the round can be resumed at once.
    async fn stop(&mut self, error: &anyhow::Error) -> NodeRollState {
        self.end_command().await;
        let release = self.claim.update(|note, _| note.holder = None);
        let state = match timeout(RELEASE_TIMEOUT, release).await {
            Ok(Ok(note)) => {
                // The last write may have been made, and its answer not seen.
                self.note = Some(note);
                NodeRollState::Unfinished
            }
            Ok(Err(error)) if error.is::<Stop>() => NodeRollState::Cancelled,
            Ok(Err(error)) if error.is::<NodeDeleted>() => NodeRollState::Deleted,
            _ => NodeRollState::Unfinished,
        };
        // The round's own error comes only once the other nodes have ended, and is only the first.
        let outcome = format!("stopped: {}", error.root_cause());
        let _ = (self.drainer.printer).outcome(ProgressEvent::Stopped, self.name, outcome);
        state
    }
}
