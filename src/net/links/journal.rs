//! How a site's values were computed, so that a restarted worker can be given them again.

use std::collections::{BTreeMap, HashMap};

use crate::net::{Fragment, Reply, Request, ValueId};
use crate::ops::{Program, Slot};

/// The requests that the live values depend on, and no others.
#[derive(Default)]
pub(super) struct Journal {
    entries: BTreeMap<u64, Entry>,
    values: HashMap<ValueId, Value>,
    recorded: u64,
}

struct Entry {
    request: Request,
    fingerprint: Option<[u8; 32]>,
    /// How many of the values that it defines are still needed.
    needed: usize,
}

struct Value {
    entry: u64,
    live: bool,
    /// How many inputs of later entries it is.
    readers: usize,
}

/// A request to send again, and for a dataset the fingerprint that it must still have.
pub(super) type Replay = (Request, Option<[u8; 32]>);

impl Journal {
    /// Notes a request that succeeded.
    pub fn record(&mut self, request: Request, reply: &Reply) {
        match (request, reply) {
            (Request::Open(opens), Reply::Opened(opened)) => {
                for (open, opened) in opens.into_iter().zip(opened) {
                    self.push(Request::Open(vec![open]), Some(opened.fingerprint));
                }
            }
            (Request::Run(fragment), _) if !fragment.keep.is_empty() => {
                self.push(Request::Run(kept_part(fragment)), None)
            }
            _ => {}
        }
    }

    fn push(&mut self, request: Request, fingerprint: Option<[u8; 32]>) {
        self.recorded += 1;
        for id in request.reads() {
            self.values.entry(id).and_modify(|value| value.readers += 1);
        }
        let defined = request.defines();
        self.values.extend(defined.iter().map(|&id| {
            (
                id,
                Value {
                    entry: self.recorded,
                    live: true,
                    readers: 0,
                },
            )
        }));
        self.entries.insert(
            self.recorded,
            Entry {
                request,
                fingerprint,
                needed: defined.len(),
            },
        );
    }

    /// Forgets a value, and whatever only it depended on.
    pub fn free(&mut self, id: ValueId) {
        self.values.entry(id).and_modify(|value| value.live = false);
        let mut candidates = vec![id];
        while let Some(id) = candidates.pop() {
            let Some(&Value {
                entry: number,
                live: false,
                readers: 0,
            }) = self.values.get(&id)
            else {
                continue;
            };
            self.values.remove(&id);
            self.entries
                .entry(number)
                .and_modify(|entry| entry.needed -= 1);
            if self
                .entries
                .get(&number)
                .is_some_and(|entry| entry.needed == 0)
            {
                for input in self
                    .entries
                    .remove(&number)
                    .iter()
                    .flat_map(|entry| entry.request.reads())
                {
                    self.values
                        .entry(input)
                        .and_modify(|value| value.readers -= 1);
                    candidates.push(input);
                }
            }
        }
    }

    /// The requests that leave a fresh worker with the live values. Others are freed after their
    /// last use.
    pub fn replay(&self) -> Vec<Replay> {
        let mut unread: HashMap<ValueId, usize> = self
            .values
            .iter()
            .map(|(&id, value)| (id, value.readers))
            .collect();
        let (mut requests, mut spent) = (Vec::new(), Vec::new());
        for entry in self.entries.values() {
            let mut request = entry.request.clone();
            if let Request::Run(fragment) = &mut request {
                fragment.free = std::mem::take(&mut spent);
                fragment.keep.retain(|(_, id)| self.values.contains_key(id));
            }
            for id in request.reads() {
                unread.entry(id).and_modify(|left| *left -= 1);
                if unread.get(&id) == Some(&0) && !self.values[&id].live {
                    spent.push(id);
                }
            }
            requests.push((request, entry.fingerprint));
        }
        if !spent.is_empty() {
            requests.push((
                Request::Run(Fragment {
                    free: spent,
                    ..Fragment::default()
                }),
                None,
            ));
        }
        requests
    }
}

/// The inputs and steps that the kept values come from. Nothing is fetched or saved a second time.
fn kept_part(
    Fragment {
        inputs,
        program,
        mut keep,
        ..
    }: Fragment,
) -> Fragment {
    let mut needed = vec![false; program.slots()];
    keep.iter().for_each(|&(slot, _)| needed[slot] = true);
    for (slot, step) in program.numbered().rev() {
        if needed[slot] {
            step.inputs.iter().for_each(|&input| needed[input] = true);
        }
    }
    let count_before = |kept: &mut Slot, &needed: &bool| {
        Some(std::mem::replace(kept, *kept + usize::from(needed)))
    };
    let renumbered: Vec<Slot> = needed.iter().scan(0, count_before).collect();
    let inputs: Vec<_> = inputs
        .into_iter()
        .zip(&needed)
        .filter_map(|(input, needed)| needed.then_some(input))
        .collect();
    let mut pruned = Program::new(inputs.len());
    for (_, step) in program.numbered().filter(|&(slot, _)| needed[slot]) {
        pruned.push(
            step.op.clone(),
            step.inputs
                .iter()
                .map(|&input| renumbered[input])
                .collect::<Vec<_>>(),
        );
    }
    keep.iter_mut()
        .for_each(|(slot, _)| *slot = renumbered[*slot]);
    Fragment {
        inputs,
        program: pruned,
        keep,
        ..Fragment::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{Input, Open};
    use crate::ops::Op;

    fn derive(journal: &mut Journal, from: ValueId, to: ValueId) {
        let mut program = Program::new(1);
        let fetch = vec![program.push(Op::Reverse, [0])];
        let keep = vec![(program.push(Op::Transpose, [0]), to)];
        let fragment = Fragment {
            inputs: vec![Input::Held(from)],
            program,
            keep,
            fetch,
            ..Fragment::default()
        };
        journal.record(Request::Run(fragment), &Reply::Ran(Vec::new()));
    }

    fn with_dataset() -> Journal {
        let mut journal = Journal::default();
        let open = Open {
            path: "x.csv".to_owned(),
            options: Default::default(),
            id: 0,
        };
        journal.push(Request::Open(vec![open]), Some([0; 32]));
        journal
    }

    #[test]
    fn a_loop_that_starts_from_the_data_each_time_leaves_one_entry() {
        let mut journal = with_dataset();
        for id in 1..1000 {
            derive(&mut journal, 0, id + 1);
            journal.free(id);
        }
        let replay = journal.replay();
        let [(Request::Open(_), Some(_)), (Request::Run(last), None)] = &replay[..] else {
            panic!("{replay:?}")
        };
        assert_eq!(
            (last.program.steps.len(), &last.keep[..], last.fetch.len()),
            (1, &[(1, 1000)][..], 0)
        );
    }

    #[test]
    fn a_chain_is_replayed_with_its_frees_and_goes_with_its_end() {
        let mut journal = with_dataset();
        for id in 0..3 {
            derive(&mut journal, id, id + 1);
            journal.free(id);
        }
        let frees = |(request, _): Replay| {
            if let Request::Run(fragment) = request {
                fragment.free
            } else {
                vec![]
            }
        };
        assert_eq!(
            journal.replay().into_iter().map(frees).collect::<Vec<_>>(),
            [vec![], vec![], vec![0], vec![1], vec![2]]
        );
        journal.free(3);
        assert!(journal.entries.is_empty() && journal.values.is_empty());
    }
}
