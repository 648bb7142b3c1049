//! Runs pending nodes: one fragment a site in each round trip, with the coordinator's own work in
//! between.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::coordinator::graph::build::repeating_unit;
use crate::coordinator::graph::node::{Derivation, Node, NodeData, Place, State};
use crate::coordinator::profile::{SiteCall, StepSource};
use crate::coordinator::{Error, ErrorKind, Result, Session};
use crate::engine::Stopwatch;
use crate::matrix::Block;
use crate::net::{Fragment, Input, LinkError, Reply, Request, SiteId};
use crate::ops::{Op, Program, Slot};
use crate::policy::{Level, run_unrestricted};

/// A round refers to nodes this way, so that it does not count as one of their readers.
type Member = Arc<NodeData>;

/// `roots` and all that they wait for, inputs first. Nodes that have run are left out.
fn pending_ancestors<'a>(roots: impl IntoIterator<Item = &'a Member>) -> Vec<Member> {
    let (mut stack, mut seen, mut found) = (
        Vec::from_iter(roots.into_iter().cloned()),
        FxHashSet::default(),
        Vec::new(),
    );
    while let Some(node) = stack.pop() {
        if seen.insert(node.id)
            && let State::Pending(_, inputs) = &*node.state.lock()
        {
            stack.extend(inputs.iter().map(Node::uncounted));
            found.push(node.clone());
        }
    }
    found.sort_unstable_by_key(|node| node.id);
    found
}

/// The input of a pending move.
fn moved_from(node: &Member) -> Option<Member> {
    if let State::Pending(Derivation::Move, inputs) = &*node.state.lock() {
        inputs.first().map(Node::uncounted)
    } else {
        None
    }
}

fn is_fetch(node: &Member) -> bool {
    node.place() == Place::Local && moved_from(node).is_some()
}

/// For each of `nodes`, which include their pending inputs, the first round trip after which it can
/// exist.
fn rounds(nodes: &[Member]) -> FxHashMap<u64, usize> {
    let mut rounds = FxHashMap::default();
    for node in nodes {
        let Some((work, inputs)) = node.pending() else {
            continue;
        };
        let after = inputs
            .iter()
            .filter_map(|input| rounds.get(&input.id).copied())
            .max()
            .unwrap_or(0);
        let round = match (node.place(), work) {
            (Place::Local, Derivation::Op(_)) => after,
            (Place::Site(_), Derivation::Move) => after + 1,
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
    nodes: Vec<Member>,
    /// The slots whose values must outlive the program.
    keep: Vec<Slot>,
}

impl Batch {
    /// `members` are in order, and those in `forced` are always kept. `fetched` lists the nodes
    /// that will be sent back, once for each node that waits for one.
    fn new(members: Vec<Member>, forced: &FxHashSet<u64>, fetched: &[Member]) -> (Self, Vec<Slot>) {
        let ops = |node: &Member| {
            node.pending().and_then(|(work, inputs)| {
                if let Derivation::Op(op) = work {
                    Some((op, inputs))
                } else {
                    None
                }
            })
        };
        let (steps, mut nodes): (Vec<Member>, Vec<Member>) =
            members.into_iter().partition(|node| ops(node).is_some());
        let operands = steps
            .iter()
            .filter_map(ops)
            .flat_map(|(_, inputs)| inputs)
            .map(|input| input.uncounted());
        nodes.extend(
            operands
                .chain(fetched.iter().cloned())
                .filter(|node| !node.is_pending()),
        );
        nodes.sort_unstable_by_key(|node| node.id);
        nodes.dedup_by_key(|node| node.id);
        let mut program = Program::new(nodes.len());
        nodes.extend(steps);
        let slots: FxHashMap<u64, Slot> = nodes
            .iter()
            .enumerate()
            .map(|(slot, node)| (node.id, slot))
            .collect();
        for (op, inputs) in nodes[program.inputs..].iter().filter_map(ops) {
            program.push(
                op,
                inputs
                    .iter()
                    .map(|input| slots[&input.id])
                    .collect::<Vec<_>>(),
            );
        }
        let fetch: Vec<Slot> = fetched.iter().map(|node| slots[&node.id]).collect();

        // Each step that runs, and each fetch, lets go of its handle to an input. A node with
        // handles left after that may be read later, so its value is kept. One that is cheap to
        // compute again stays pending instead.
        let mut later: Vec<usize> = nodes.iter().map(|node| node.handles()).collect();
        fetch.iter().for_each(|&slot| later[slot] -= 1);
        let cheap = program.cheap_slots(&nodes.iter().map(|node| node.shape()).collect::<Vec<_>>());
        let mut keep = Vec::new();
        for (slot, node) in nodes
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, node)| node.is_pending())
        {
            let is_forced = forced.contains(&node.id);
            if later[slot] > 0 && cheap[slot] && !is_forced {
                continue;
            }
            if later[slot] > 0 || is_forced {
                keep.push(slot);
            }
            program
                .step(slot)
                .into_iter()
                .flat_map(|step| &step.inputs)
                .for_each(|&input| later[input] -= 1);
        }
        (
            Self {
                program,
                nodes,
                keep,
            },
            fetch,
        )
    }
}

impl Batch {
    /// The origin and the operation at each slot.
    fn sources(&self) -> impl Iterator<Item = StepSource<'_>> {
        let source =
            |(slot, node): (Slot, &Member)| Some((node.facts.origin, &self.program.step(slot)?.op));
        self.nodes.iter().enumerate().map(source)
    }
}

/// A failure, and the node to blame if there is one.
struct Stop(Error, Option<u64>);

impl Stop {
    fn blaming(error: impl Into<Error>, node: Option<&Member>) -> Self {
        Self(
            error.into().with_origin(node.map(|node| node.facts.origin)),
            node.map(|node| node.id),
        )
    }
}

impl Session {
    /// Computes `targets`, each at its own place. Other values that the coordinator is waiting for
    /// ride along.
    pub(crate) fn evaluate(&self, targets: &[Node]) -> Result<()> {
        if !targets.iter().any(|node| node.is_pending()) {
            return Ok(());
        }
        if self.is_planning() {
            return Err(Error::new(
                ErrorKind::Unknown,
                "the value is known only at run time",
            ));
        }
        let targets = &Vec::from_iter(targets.iter().map(Node::uncounted));
        let _one_at_a_time = self.0.resources.evaluating.lock();
        let mut riders = Vec::new();
        if targets.iter().any(|node| node.awaits_sites()) {
            let pending = self.0.pending.lock().prune();
            riders.extend(pending.iter().map(Node::uncounted).filter(is_fetch));
        }
        let had_riders = !riders.is_empty();
        match self.run_rounds(targets, riders) {
            // A rider's failure is not this call's. It is reported when the rider itself is needed.
            Err(Stop(_, Some(blamed)))
                if had_riders
                    && pending_ancestors(targets)
                        .iter()
                        .all(|node| node.id != blamed) =>
            {
                self.0.pending.lock().forget_fetches();
                self.run_rounds(targets, Vec::new())
            }
            outcome => outcome,
        }
        .map_err(|Stop(error, _)| error)
    }

    fn run_rounds(&self, targets: &[Member], riders: Vec<Member>) -> Result<(), Stop> {
        let nodes = pending_ancestors(targets.iter().chain(&riders));
        let rounds = rounds(&nodes);
        let last = targets
            .iter()
            .filter_map(|node| rounds.get(&node.id).copied())
            .max()
            .unwrap_or(0);
        let mut fetches = vec![Vec::new(); last];
        for node in nodes
            .into_iter()
            .filter(|node| is_fetch(node) && rounds[&node.id] <= last)
        {
            fetches[rounds[&node.id] - 1].push(node);
        }
        drop(riders);
        let (local, remote): (Vec<&Member>, Vec<&Member>) = targets
            .iter()
            .partition(|node| node.place() == Place::Local);
        for (round, fetches) in (1..).zip(fetches) {
            // Targets at the sites wait for the last round, so that no site holds up the others.
            self.round_trip(&fetches, if round == last { &remote } else { &[] })?;
        }
        self.run_local(&local)
    }

    fn run_local(&self, targets: &[&Member]) -> Result<(), Stop> {
        let members = pending_ancestors(targets.iter().copied());
        if members.is_empty() {
            return Ok(());
        }
        let (batch, _) = Batch::new(members, &targets.iter().map(|node| node.id).collect(), &[]);
        let inputs = batch.nodes[..batch.program.inputs]
            .iter()
            .filter_map(|node| node.value())
            .collect();
        let (started, stopwatch) = (
            Instant::now(),
            self.profiler().is_on().then(Stopwatch::start),
        );
        let values = run_unrestricted(
            self.engine(),
            &batch.program,
            inputs,
            &batch.keep,
            stopwatch.as_ref(),
            self.cancel(),
        );
        if let Some(timing) = stopwatch.map(Stopwatch::stop) {
            let steps = Vec::from_iter(batch.sources());
            self.profiler()
                .record(|recording| recording.local_run(started, &timing, &steps));
        }
        let values = values.map_err(|error| {
            Stop::blaming(error.cause, error.slot.map(|slot| &batch.nodes[slot]))
        })?;
        batch
            .keep
            .iter()
            .zip(values)
            .for_each(|(&slot, value)| batch.nodes[slot].settle(State::Here(value)));
        Ok(())
    }

    fn round_trip(&self, fetches: &[Member], targets: &[&Member]) -> Result<(), Stop> {
        let sources: Vec<Member> = fetches.iter().filter_map(moved_from).collect();
        let mut members = pending_ancestors(sources.iter().chain(targets.iter().copied()));
        members.retain(|node| node.place() != Place::Local);
        let uploads: Vec<Member> = members.iter().filter_map(moved_from).collect();
        self.run_local(&uploads.iter().collect::<Vec<_>>())?;
        drop(uploads);

        #[derive(Default)]
        struct Share<'a> {
            members: Vec<Member>,
            sources: Vec<Member>,
            fetches: Vec<&'a Member>,
        }
        let mut shares: BTreeMap<Place, Share> = BTreeMap::new();
        members
            .into_iter()
            .for_each(|node| shares.entry(node.place()).or_default().members.push(node));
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
            let (fragment, slots) = self
                .fragment(&batch, fetch)
                .map_err(|error| Stop(error, None))?;
            requests.push((site, fragment));
            sent.push((site, batch, slots, share.fetches));
        }

        let started = Instant::now();
        let replies = self.exchange(requests).map_err(|error| {
            let blamed = sent
                .iter()
                .find(|(site, ..)| Some(self.links().name(*site)) == error.site());
            let node =
                blamed
                    .zip(error.failure())
                    .and_then(|((_, batch, slots, fetches), failure)| {
                        let node = &batch.nodes[slots
                            .iter()
                            .position(|&sent_as| Some(sent_as) == failure.slot)?];
                        // Records that may not leave are the fault of the line that asks for them.
                        let fetch = fetches.iter().find(|fetch| {
                            moved_from(fetch).is_some_and(|source| source.id == node.id)
                        });
                        let must_stay =
                            node.record_axis().is_some() && node.facts.level != Level::Rows;
                        Some(fetch.filter(|_| must_stay).map_or(node, |fetch| fetch))
                    });
            Stop::blaming(error, node)
        })?;
        self.profiler().record(|recording| {
            let calls = sent.iter().map(|(site, batch, slots, fetches)| {
                let mut steps =
                    vec![None; slots.last().map_or(0, |last| last + 1) + batch.program.inputs];
                slots
                    .iter()
                    .zip(batch.sources())
                    .for_each(|(&slot, source)| steps[slot] = source);
                let uploads = batch.nodes[..batch.program.inputs]
                    .iter()
                    .filter(|node| node.is_pending());
                let moves = uploads
                    .chain(fetches.iter().copied())
                    .map(|node| (node.facts.origin, node.shape().bytes()));
                SiteCall {
                    steps,
                    moves: moves.collect(),
                    ..self.last_call(*site)
                }
            });
            recording.round_trip("waiting for the sites", started, &Vec::from_iter(calls));
        });
        for ((_, batch, _, fetches), blocks) in sent.into_iter().zip(replies) {
            batch
                .keep
                .iter()
                .for_each(|&slot| batch.nodes[slot].settle(State::There));
            fetches
                .iter()
                .zip(blocks)
                .for_each(|(fetch, block)| fetch.settle(State::Here(block.into())));
        }
        Ok(())
    }

    /// `batch` as a request, and the request's slot for each of the batch's.
    ///
    /// An upload that repeats one row or column travels as that alone. Besides saving bytes, this
    /// shows the site that it does not vary by record.
    fn fragment(&self, batch: &Batch, fetch: Vec<Slot>) -> Result<(Fragment, Vec<Slot>)> {
        let mut program = Program::new(batch.program.inputs);
        let (mut inputs, mut slots) = (Vec::new(), Vec::new());
        let held = &batch.nodes[..batch.program.inputs];
        let uploads: Vec<_> = held
            .iter()
            .filter_map(|node| moved_from(node)?.value())
            .collect();
        let mut blocks = self.engine().fetch(&uploads)?.into_iter();
        for (slot, node) in held.iter().enumerate() {
            let block = node.is_pending().then(|| blocks.next()).flatten();
            let unit = block
                .as_ref()
                .and_then(Block::as_dense)
                .map(|dense| dense.slice(repeating_unit(dense.view())));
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
            slots.push(
                program.push(
                    step.op.clone(),
                    step.inputs
                        .iter()
                        .map(|&input| slots[input])
                        .collect::<Vec<_>>(),
                ),
            );
        }
        let keep = batch
            .keep
            .iter()
            .map(|&slot| (slots[slot], batch.nodes[slot].id))
            .collect();
        let fetch = fetch.into_iter().map(|slot| slots[slot]).collect();
        Ok((
            Fragment {
                inputs,
                program,
                keep,
                fetch,
                is_timed: self.profiler().is_on(),
                ..Fragment::default()
            },
            slots,
        ))
    }

    fn last_call(&self, site: SiteId) -> SiteCall<'_> {
        SiteCall {
            site: self.links().name(site),
            call: self.links().take_last_call(site),
            steps: Vec::new(),
            moves: Vec::new(),
        }
    }

    /// Runs `round_trip`, which asks `sites` for something other than nodes, and charges it to the running line.
    pub(crate) fn profiled<T>(
        &self,
        purpose: &str,
        sites: &[SiteId],
        round_trip: impl FnOnce() -> Result<T, LinkError>,
    ) -> Result<T, LinkError> {
        let (started, replies) = (Instant::now(), round_trip()?);
        self.profiler().record(|recording| {
            let calls = Vec::from_iter(sites.iter().map(|&site| self.last_call(site)));
            recording.round_trip(purpose, started, &calls);
        });
        Ok(replies)
    }

    /// Sends one fragment to each of some sites, with the frees that are due there, and returns
    /// what each fetched.
    pub(crate) fn exchange(
        &self,
        mut fragments: Vec<(SiteId, Fragment)>,
    ) -> Result<Vec<Vec<Block>>, LinkError> {
        self.0.resources.garbage.lock().retain(|&(site, id)| {
            let fragment = fragments.iter_mut().find(|(to, _)| *to == site);
            fragment
                .map(|(_, fragment)| fragment.free.push(id))
                .is_none()
        });
        let requests = fragments
            .into_iter()
            .map(|(site, fragment)| (site, Request::Run(fragment)))
            .collect();
        let replies = self.links().exchange(requests, self.cancel())?;
        Ok(replies
            .into_iter()
            .map(|reply| {
                if let Reply::Ran(blocks) = reply {
                    blocks
                } else {
                    Vec::new()
                }
            })
            .collect())
    }
}
