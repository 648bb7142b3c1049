//! The one function through which values leave a worker.

use super::checks::{Checks, Operand};
use super::guarded::Context;
use super::{Label, Level, Reason, Refusal, Thresholds, Verdict};
use crate::engine::{Cancel, Engine, Value};
use crate::matrix::Block;
use crate::ops::{ComputeError, Op, Program, ProgramError, Slot};

/// A value at a site, with its label.
#[derive(Clone, Debug)]
pub struct Held {
    /// The value.
    pub value: Value,
    /// What it is.
    pub label: Label,
}

impl Held {
    /// A block that the analyst has sent.
    pub fn upload(block: Block) -> Self {
        Self {
            label: Label::upload(&block),
            value: block.into(),
        }
    }
}

/// A block that may be sent, with what the audit log records of it.
#[derive(Debug)]
pub struct Release {
    /// The block.
    pub block: Block,
    /// The datasets that it comes from.
    pub datasets: Vec<String>,
    /// The last few operations that made it.
    pub computed: String,
    /// The level under which it leaves.
    pub level: Level,
}

/// What a program that passed the gate gives.
#[derive(Debug)]
pub struct Outcome {
    /// The values that stay at the site.
    pub kept: Vec<Held>,
    /// The values that leave.
    pub released: Vec<Release>,
}

/// Why a program gave nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    /// The policy forbids it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// It is malformed, or a kernel failed.
    #[error(transparent)]
    Failed(#[from] ProgramError),
}

/// The release policy, for one analyst.
pub struct Gate<'a> {
    /// The analyst's level for a dataset, as it stands now. `None` is no grant.
    pub level_of: &'a dyn Fn(&str) -> Option<Level>,
    /// The owner's thresholds.
    pub thresholds: Thresholds,
    /// Turns a seed into one that only this site knows. An analyst who knew the seed of a shuffle
    /// could pick records by their position.
    pub key_seed: &'a dyn Fn(u64) -> u64,
}

impl Gate<'_> {
    /// Runs `program`, keeps the slots in `keep` and releases those in `fetch`: all of them, or
    /// none.
    ///
    /// Each aggregate is checked where it is computed and not where it is fetched, since a refused
    /// maximum could otherwise be spread over the rows and averaged.
    pub fn run(
        &self,
        engine: &Engine,
        program: &Program,
        inputs: Vec<Held>,
        keep: &[Slot],
        fetch: &[Slot],
        cancel: &Cancel,
    ) -> Result<Outcome, GateError> {
        let (values, mut labels): (Vec<Value>, Vec<Label>) = inputs
            .into_iter()
            .map(|held| (held.value, held.label))
            .unzip();
        let shapes = program.shapes(values.iter().map(Value::shape))?;
        if keep.iter().chain(fetch).any(|&slot| slot >= shapes.len()) {
            return Err(ProgramError::from(ComputeError::Domain(
                "an output is not a value of the program",
            ))
            .into());
        }
        let refuse = |labels: &[Label], slot, reason| {
            let (datasets, computed) = describe(program, labels, slot);
            GateError::Refused(Refusal {
                slot,
                reason,
                datasets,
                computed,
            })
        };
        if let Some(slot) = labels.iter().position(|label| self.level(label).is_none()) {
            return Err(refuse(&labels, slot, Reason::GrantChanged));
        }

        let mut checks = Checks {
            program: program.clone(),
            thresholds: self.thresholds,
            list: Vec::new(),
        };
        for (slot, step) in program.numbered() {
            let (operand_labels, operand_shapes): (Vec<_>, Vec<_>) = step
                .inputs
                .iter()
                .map(|&input| (&labels[input], shapes[input]))
                .unzip();
            let (label, verdict) =
                Label::derive(&step.op, &operand_labels, &operand_shapes, shapes[slot]);
            labels.push(label);
            let operand = |&input: &Slot| {
                Some(Operand {
                    slot: input,
                    shape: shapes[input],
                    axis: labels[input].record_axis()?,
                })
            };
            match (self.level(&labels[slot]), verdict) {
                (Some(Level::Rows), Verdict::Harmless) => {}
                (Some(Level::Rows), _) => labels[slot]
                    .sources
                    .iter_mut()
                    .for_each(|source| source.unchecked = true),
                (_, Verdict::NeedsRows(reason)) => return Err(refuse(&labels, slot, reason)),
                (_, Verdict::Aggregate) => {
                    let operands: Vec<Operand> = step.inputs.iter().filter_map(operand).collect();
                    checks
                        .guard_aggregate(slot, &operands)
                        .map_err(|reason| refuse(&labels, slot, reason))?;
                }
                (_, Verdict::Harmless) if matches!(step.op, Op::Filter { .. }) => {
                    operand(&step.inputs[1])
                        .into_iter()
                        .for_each(|mask| checks.guard_filter(slot, mask));
                }
                (_, Verdict::Harmless) => {}
            }
        }
        let stays = |&&slot: &&Slot| {
            let holds_records = labels[slot].record_axis().is_some() && shapes[slot].cells() > 0;
            holds_records && self.level(&labels[slot]) != Some(Level::Rows)
        };
        if let Some(&slot) = fetch.iter().find(stays) {
            return Err(refuse(&labels, slot, Reason::Records));
        }

        let outputs: Vec<Slot> = keep
            .iter()
            .chain(fetch)
            .copied()
            .chain(checks.list.iter().map(|check| check.counts))
            .collect();
        let compute = |slot: Slot, op, inputs| {
            let records = &labels[program.steps[slot - program.inputs].inputs[0]];
            let is_guarded =
                records.record_axis().is_some() && self.level(&labels[slot]) != Some(Level::Rows);
            let thresholds = is_guarded.then_some(self.thresholds);
            Context {
                engine,
                cancel,
                thresholds,
                key_seed: self.key_seed,
            }
            .compute(op, inputs)
        };
        let mut kept = engine
            .run_guarded(&checks.program, values, &outputs, cancel, &compute)
            .map_err(|error| ProgramError {
                slot: error.slot.filter(|&slot| slot < shapes.len()),
                ..error
            })?;
        let mut blocks = engine
            .fetch(&kept.split_off(keep.len()))
            .map_err(ProgramError::from)?;
        for (check, counts) in checks.list.iter().zip(blocks.split_off(fetch.len())) {
            let counts = counts
                .to_dense(engine.pool())
                .map_err(|cause| ProgramError::at(check.aggregate, cause))?;
            check
                .verify(counts.view(), &labels[check.operand], self.thresholds)
                .map_err(|reason| refuse(&labels, check.aggregate, reason))?;
        }

        let release = |(&slot, block): (&Slot, Block)| {
            let (datasets, computed) = describe(program, &labels, slot);
            Release {
                block,
                datasets,
                computed,
                level: self.level(&labels[slot]).unwrap_or_default(),
            }
        };
        Ok(Outcome {
            kept: keep
                .iter()
                .zip(kept)
                .map(|(&slot, value)| Held {
                    value,
                    label: labels[slot].clone(),
                })
                .collect(),
            released: fetch.iter().zip(blocks).map(release).collect(),
        })
    }

    /// The strictest grant among the value's sources, unless the value can no longer be used.
    fn level(&self, label: &Label) -> Option<Level> {
        label
            .sources
            .iter()
            .try_fold(Level::Rows, |strictest, source| {
                let level = (self.level_of)(&source.dataset)
                    .filter(|&level| level == Level::Rows || !source.unchecked)?;
                Some(strictest.min(level))
            })
    }
}

/// The datasets behind `slot`, and its last few operations as an expression.
fn describe(program: &Program, labels: &[Label], slot: Slot) -> (Vec<String>, String) {
    fn expression(program: &Program, labels: &[Label], slot: Slot, depth: usize) -> String {
        match program.step(slot) {
            Some(step) if depth > 0 => {
                let operands = step
                    .inputs
                    .iter()
                    .take(3)
                    .map(|&input| expression(program, labels, input, depth - 1));
                format!("{}({})", step.op, operands.collect::<Vec<_>>().join(", "))
            }
            Some(_) => "...".to_owned(),
            None => labels[slot].datasets().next().unwrap_or("sent").to_owned(),
        }
    }
    (
        labels[slot].datasets().map(str::to_owned).collect(),
        expression(program, labels, slot, 4),
    )
}
