//! Runs pending nodes: one fragment a site in each round trip, with the coordinator's own work in between.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::repeating_unit;
use super::node::{Node, Place, State, Work};
use super::{Error, ErrorKind, Result, Session};
use crate::matrix::Block;
use crate::net::{Fragment, Input, LinkError, Reply, Request, SiteId};
use crate::ops::{Op, Program, Slot};
use crate::policy::{Level, run_unrestricted};

/// `roots` and all that they wait for, inputs first. Nodes that have run are left out.
fn pending_ancestors<'a>(roots: impl IntoIterator<Item = &'a Node>) -> Vec<Node> {
    let (mut stack, mut seen, mut found) =
        (Vec::from_iter(roots.into_iter().cloned()), FxHashSet::default(), Vec::new());
    while let Some(node) = stack.pop() {
        if seen.insert(node.id)
            && let State::Pending(_, inputs) = &*node.state.lock()
        {
            stack.extend(inputs.iter().cloned());
            found.push(node.clone());
        }
    }
    found.sort_unstable_by_key(|node| node.id);
    found
}

/// The input of a pending move.
fn moved_from(node: &Node) -> Option<Node> {
    if let State::Pending(Work::Move, inputs) = &*node.state.lock() { inputs.first().cloned() } else { None }
}

fn is_fetch(node: &Node) -> bool {
    node.place() == Place::Local && moved_from(node).is_some()
}

/// For each of `nodes`, which include their pending inputs, the first round trip after which it can exist.
fn rounds(nodes: &[Node]) -> FxHashMap<u64, usize> {
    let mut rounds = FxHashMap::default();
    for node in nodes {
        let Some((work, inputs)) = node.pending() else { continue };
        let after = inputs.iter().filter_map(|input| rounds.get(&input.id).copied()).max().unwrap_or(0);
        let round = match (node.place(), work) {
            (Place::Local, Work::Op(_)) => after,
            (Place::Site(_), Work::Move) => after + 1,
            _ => after.max(1),
        };
        rounds.insert(node.id, round);
    }
    rounds
}

/// Pending nodes of one machine as a program.
struct Batch {
    program: Program,
    /// The node of each slot.
    nodes: Vec<Node>,
    /// The slots whose values must outlive the program.
    keep: Vec<Slot>,
}

impl Batch {
    /// `members` are in order, and the caller holds no other handle to any but those in `forced`, which are always
    /// kept. `fetched` lists the nodes that will be sent back, once for each node that waits for one.
    fn new(members: Vec<Node>, forced: &FxHashSet<u64>, fetched: &[Node]) -> (Self, Vec<Slot>) {
        let ops = |node: &Node| {
            node.pending().and_then(|(work, inputs)| if let Work::Op(op) = work { Some((op, inputs)) } else { None })
        };
        let (steps, mut nodes): (Vec<Node>, Vec<Node>) = members.into_iter().partition(|node| ops(node).is_some());
        let operands = steps.iter().filter_map(ops).flat_map(|(_, inputs)| inputs);
        nodes.extend(operands.chain(fetched.iter().cloned()).filter(|node| !node.is_pending()));
        nodes.sort_unstable_by_key(|node| node.id);
        nodes.dedup_by_key(|node| node.id);
        let mut program = Program::new(nodes.len());
        nodes.extend(steps);
        let slots: FxHashMap<u64, Slot> = nodes.iter().enumerate().map(|(slot, node)| (node.id, slot)).collect();
        for (op, inputs) in nodes[program.inputs..].iter().filter_map(ops) {
            program.push(op, inputs.iter().map(|input| slots[&input.id]).collect::<Vec<_>>());
        }
        let fetch: Vec<Slot> = fetched.iter().map(|node| slots[&node.id]).collect();

        // What is left of a node's references, once this batch and its fetches are done, will read it later.
        let mut later: Vec<usize> = nodes.iter().map(|node| node.references() - 1).collect();
        // Each fetch counts twice: as an entry of `fetched`, and as the input of the node that waits for it.
        fetch.iter().for_each(|&slot| later[slot] -= 2);
        let cheap = program.cheap_slots(&nodes.iter().map(Node::shape).collect::<Vec<_>>());
        let mut keep = Vec::new();
        for (slot, node) in nodes.iter().enumerate().rev().filter(|(_, node)| node.is_pending()) {
            let is_forced = forced.contains(&node.id);
            if later[slot] > 0 && cheap[slot] && !is_forced {
                continue;
            }
            if later[slot] > 0 || is_forced {
                keep.push(slot);
            }
            program.step(slot).into_iter().flat_map(|step| &step.inputs).for_each(|&input| later[input] -= 1);
        }
        (Self { program, nodes, keep }, fetch)
    }
}

/// A failure, and the node to blame if there is one.
struct Stop(Error, Option<u64>);

impl Stop {
    fn blaming(error: impl Into<Error>, node: Option<&Node>) -> Self {
        Self(error.into().with_origin(node.map(|node| node.facts.origin)), node.map(|node| node.id))
    }
}

impl Session {
    /// Computes `targets`, each at its own place. Other values that the coordinator is waiting for ride along.
    pub(super) fn evaluate(&self, targets: &[Node]) -> Result<()> {
        if !targets.iter().any(Node::is_pending) {
            return Ok(());
        }
        if self.is_planning() {
            return Err(Error::new(ErrorKind::Unknown, "the value is known only at run time"));
        }
        let _one_at_a_time = self.0.evaluating.lock();
        let mut riders = Vec::new();
        if targets.iter().any(Node::awaits_sites) {
            riders = self.0.pending.lock().sweep();
            riders.retain(is_fetch);
        }
        let had_riders = !riders.is_empty();
        match self.run_rounds(targets, riders) {
            // A rider's failure is not this call's. It is reported when the rider itself is needed.
            Err(Stop(_, Some(blamed)))
                if had_riders && pending_ancestors(targets).iter().all(|node| node.id != blamed) =>
            {
                self.0.pending.lock().forget_fetches();
                self.run_rounds(targets, Vec::new())
            }
            outcome => outcome,
        }
        .map_err(|Stop(error, _)| error)
    }

    fn run_rounds(&self, targets: &[Node], riders: Vec<Node>) -> Result<(), Stop> {
        let nodes = pending_ancestors(targets.iter().chain(&riders));
        let rounds = rounds(&nodes);
        let last = targets.iter().filter_map(|node| rounds.get(&node.id).copied()).max().unwrap_or(0);
        let mut fetches = vec![Vec::new(); last];
        for node in nodes.into_iter().filter(|node| is_fetch(node) && rounds[&node.id] <= last) {
            fetches[rounds[&node.id] - 1].push(node);
        }
        drop(riders);
        let (local, remote): (Vec<&Node>, Vec<&Node>) = targets.iter().partition(|node| node.place() == Place::Local);
        for (round, fetches) in (1..).zip(fetches) {
            // Targets at the sites wait for the last round, so that no site holds up the others.
            self.round_trip(&fetches, if round == last { &remote } else { &[] })?;
        }
        self.run_local(&local)
    }

    fn run_local(&self, targets: &[&Node]) -> Result<(), Stop> {
        let members = pending_ancestors(targets.iter().copied());
        if members.is_empty() {
            return Ok(());
        }
        let (batch, _) = Batch::new(members, &targets.iter().map(|node| node.id).collect(), &[]);
        let inputs = batch.nodes[..batch.program.inputs].iter().filter_map(Node::value).collect();
        let values = run_unrestricted(&self.0.engine, &batch.program, inputs, &batch.keep, &self.0.cancel);
        let values = values.map_err(|error| Stop::blaming(error.cause, error.slot.map(|slot| &batch.nodes[slot])))?;
        batch.keep.iter().zip(values).for_each(|(&slot, value)| batch.nodes[slot].settle(State::Here(value)));
        Ok(())
    }

    fn round_trip(&self, fetches: &[Node], targets: &[&Node]) -> Result<(), Stop> {
        let sources: Vec<Node> = fetches.iter().filter_map(moved_from).collect();
        let mut members = pending_ancestors(sources.iter().chain(targets.iter().copied()));
        members.retain(|node| node.place() != Place::Local);
        let uploads: Vec<Node> = members.iter().filter_map(moved_from).collect();
        self.run_local(&uploads.iter().collect::<Vec<_>>())?;
        drop(uploads);

        #[derive(Default)]
        struct Share<'a> {
            members: Vec<Node>,
            sources: Vec<Node>,
            fetches: Vec<&'a Node>,
        }
        let mut shares: BTreeMap<Place, Share> = BTreeMap::new();
        members.into_iter().for_each(|node| shares.entry(node.place()).or_default().members.push(node));
        for (fetch, source) in fetches.iter().zip(sources) {
            let share = shares.entry(source.place()).or_default();
            share.fetches.push(fetch);
            share.sources.push(source);
        }
        let forced = targets.iter().map(|node| node.id).collect();
        let (mut requests, mut sent) = (Vec::new(), Vec::new());
        for (place, share) in shares {
            let Place::Site(site) = place else { continue };
            let (batch, fetch) = Batch::new(share.members, &forced, &share.sources);
            let (fragment, slots) = self.fragment(&batch, fetch).map_err(|error| Stop(error, None))?;
            requests.push((site, fragment));
            sent.push((site, batch, slots, share.fetches));
        }

        let replies = self.exchange(requests).map_err(|error| {
            let blamed = sent.iter().find(|(site, ..)| Some(self.0.links.name(*site)) == error.site());
            let node = blamed.zip(error.failure()).and_then(|((_, batch, slots, fetches), failure)| {
                let node = &batch.nodes[slots.iter().position(|&sent_as| Some(sent_as) == failure.slot)?];
                // Records that may not leave are the fault of the line that asks for them.
                let fetch = fetches.iter().find(|fetch| moved_from(fetch).is_some_and(|source| source.id == node.id));
                let must_stay = node.record_axis().is_some() && node.facts.level == Level::Summaries;
                Some(fetch.filter(|_| must_stay).map_or(node, |fetch| fetch))
            });
            Stop::blaming(error, node)
        })?;
        for ((_, batch, _, fetches), blocks) in sent.into_iter().zip(replies) {
            batch.keep.iter().for_each(|&slot| batch.nodes[slot].settle(State::There));
            fetches.iter().zip(blocks).for_each(|(fetch, block)| fetch.settle(State::Here(block.into())));
        }
        Ok(())
    }

    /// `batch` as a request, and the request's slot for each of the batch's.
    ///
    /// An upload that repeats one row or column travels as that alone. Besides saving bytes, this shows the site that
    /// it does not vary by record.
    fn fragment(&self, batch: &Batch, fetch: Vec<Slot>) -> Result<(Fragment, Vec<Slot>)> {
        let mut program = Program::new(batch.program.inputs);
        let (mut inputs, mut slots) = (Vec::new(), Vec::new());
        let held = &batch.nodes[..batch.program.inputs];
        let uploads: Vec<_> = held.iter().filter_map(|node| moved_from(node)?.value()).collect();
        let mut blocks = self.0.engine.fetch(&uploads)?.into_iter();
        for (slot, node) in held.iter().enumerate() {
            let block = node.is_pending().then(|| blocks.next()).flatten();
            let unit = block.as_ref().and_then(Block::as_dense).map(|dense| dense.slice(repeating_unit(dense.view())));
            match unit.filter(|unit| unit.shape() != node.shape()) {
                Some(unit) => {
                    inputs.push(Input::Upload(unit.into()));
                    slots.push(program.push(Op::Repeat(node.shape()), [slot]));
                }
                None => {
                    inputs.push(block.map_or(Input::Held(node.id), Input::Upload));
                    slots.push(slot);
                }
            }
        }
        for step in &batch.program.steps {
            slots
                .push(program.push(step.op.clone(), step.inputs.iter().map(|&input| slots[input]).collect::<Vec<_>>()));
        }
        let keep = batch.keep.iter().map(|&slot| (slots[slot], batch.nodes[slot].id)).collect();
        let fetch = fetch.into_iter().map(|slot| slots[slot]).collect();
        Ok((Fragment { inputs, program, keep, fetch, ..Fragment::default() }, slots))
    }

    /// Sends one fragment to each of some sites, with the frees that are due there, and returns what each fetched.
    pub(super) fn exchange(&self, mut fragments: Vec<(SiteId, Fragment)>) -> Result<Vec<Vec<Block>>, LinkError> {
        self.0.garbage.lock().retain(|&(site, id)| {
            let fragment = fragments.iter_mut().find(|(to, _)| *to == site);
            fragment.map(|(_, fragment)| fragment.free.push(id)).is_none()
        });
        let requests = fragments.into_iter().map(|(site, fragment)| (site, Request::Run(fragment))).collect();
        let replies = self.0.links.exchange(requests, &self.0.cancel)?;
        Ok(replies.into_iter().map(|reply| if let Reply::Ran(blocks) = reply { blocks } else { Vec::new() }).collect())
    }
}
