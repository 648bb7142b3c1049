//! A GPU that has started: gives it its operands, and makes values of its results.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::placement::{Load, Placement, Stake, Transfers};
use super::recovery::{Origin, Source, bring_to_host};
use super::residence::{Residents, on_card, readable};
use super::tuning::Tuning;
use crate::engine::device::SPENT_UPLOADING;
use crate::engine::device::work::{Cpu, Work};
use crate::engine::{DeviceChoice, DeviceOptions, Value};
use crate::gpu::{AdapterReport, Data, Destination, Gpu, GpuError, SparseMatrix, Survey};
use crate::matrix::{Block, Shape, Sparse};
use crate::ops::{Cancel, ComputeError, Op};

#[derive(Debug)]
pub struct Card {
    pub gpu: Gpu,
    pub adapter: AdapterReport,
    /// What the self-test found wrong with the quickest variant, if a cautious one is in use.
    pub caution: Option<String>,
    /// Missing where nothing was measured, as on a software adapter.
    placement: Option<Placement>,
    residents: Residents,
    given_up: AtomicBool,
}

impl Work<'_> {
    pub(super) fn output_shapes(&self) -> Vec<Shape> {
        match self {
            Self::Pass(pass) => pass.outputs.iter().map(|&slot| pass.shapes[slot]).collect(),
            Self::Whole(_, shape)
            | Self::Custom(_, shape)
            | Self::SymmetricCrossprod(shape)
            | Self::SparseChain(shape) => vec![*shape],
        }
    }

    /// Records the work, on dense operands.
    pub(super) fn record(
        &self,
        gpu: &Gpu,
        inputs: &[Data],
        to: Destination,
    ) -> Result<Vec<Data>, GpuError> {
        match self {
            Self::Pass(pass) => match pass.without_scans() {
                None => gpu.run_pass(pass, inputs, to),
                Some((scans, rest)) => {
                    let mut inputs = inputs.to_vec();
                    for (step, shape) in scans {
                        let operands =
                            Vec::from_iter(step.inputs.iter().map(|&input| inputs[input].clone()));
                        inputs.push(gpu.run_whole(&step.op, &operands, shape, to)?);
                    }
                    gpu.run_pass(&rest, &inputs, to)
                }
            },
            Self::Whole(op, shape) => Ok(vec![gpu.run_whole(op, inputs, *shape, to)?]),
            Self::SymmetricCrossprod(_) => {
                Ok(vec![gpu.symmetric_crossprod(&inputs[0], &inputs[1], to)?])
            }
            Self::SparseChain(_) => Err(GpuError::Unfit("the matrix of a sparse chain is dense")),
            Self::Custom(op, shape) => Ok(vec![gpu.run_custom(
                op.wgsl().unwrap_or_default(),
                inputs,
                *shape,
                to,
            )?]),
        }
    }
}

/// The sparse matrix by which `work` multiplies a dense one, and for each product whether each side
/// is read transposed.
fn sparse_products<'a>(work: &Work, inputs: &'a [Value]) -> Option<(&'a Sparse, Vec<[bool; 2]>)> {
    let [left, right] = inputs else { return None };
    let Some(Block::Sparse(sparse)) = left.0.host.get().filter(|_| right.is_dense()) else {
        return None;
    };
    match work {
        Work::SparseChain(_) => Some((sparse, vec![[false, false], [true, false]])),
        Work::Whole(op, _) => match **op {
            Op::MatMul {
                transpose_left,
                transpose_right,
            } => Some((sparse, vec![[transpose_left, transpose_right]])),
            _ => None,
        },
        _ => None,
    }
}

pub fn has_kernel(work: &Work, inputs: &[Value]) -> bool {
    let shapes: Vec<Shape> = inputs.iter().map(Value::shape).collect();
    let is_dense = inputs.iter().all(Value::is_dense);
    match work {
        Work::Pass(pass) => {
            let has_kernel =
                |slot, op| Gpu::has_kernel(op, &pass.operand_shapes(slot), pass.shapes[slot]);
            pass.program
                .numbered()
                .all(|(slot, step)| has_kernel(slot, &step.op))
        }
        Work::Whole(op, shape) => {
            (is_dense || sparse_products(work, inputs).is_some())
                && Gpu::has_kernel(op, &shapes, *shape)
        }
        Work::SymmetricCrossprod(shape) => Gpu::has_kernel(&Op::CROSSPROD, &shapes, *shape),
        Work::SparseChain(shape) => {
            sparse_products(work, inputs).is_some() && Gpu::has_kernel(&Op::MATMUL, &shapes, *shape)
        }
        Work::Custom(op, shape) => {
            op.wgsl().is_some() && is_dense && shapes.into_iter().chain([*shape]).all(Gpu::holds)
        }
    }
}

impl Card {
    /// Opens, tests and tunes the adapter that `options` ask for, or says in one line why there is
    /// none.
    pub fn open(
        DeviceOptions {
            choice,
            gpu: options,
        }: &DeviceOptions,
        cpu: &Cpu,
        cancel: &Cancel,
    ) -> Result<Self, String> {
        let allow_software = *choice == DeviceChoice::Gpu || options.software_counts_as_hardware;
        if options.variant.is_some_and(|variant| !variant.is_offered()) {
            return Err("the kernel variant is not one of those offered".to_owned());
        }
        let settings = options.settings(cpu.threads.clone(), cpu.pool.clone());
        let (adapter, gpu) = match options.device.clone() {
            Some((device, queue)) => {
                let adapter = AdapterReport::of(&device);
                adapter.suits(options.precision, allow_software)?;
                (adapter, Ok(Gpu::new(device, queue, settings)))
            }
            None => {
                let survey = Survey::take();
                let index = survey.choose(options.index, options.precision, allow_software)?;
                (
                    survey.adapters()[index].clone(),
                    survey.open(index, settings),
                )
            }
        };
        let mut gpu = gpu.map_err(|error| format!("{adapter} did not start: {error}"))?;
        let (mut placement, mut caution) = (None, None);
        if !adapter.software || options.software_counts_as_hardware {
            let tuning =
                Tuning::load_or_measure(&gpu, &adapter, options.cache.as_deref(), cpu, cancel);
            let tuning = tuning.map_err(|problem| format!("{adapter} {problem}"))?;
            (gpu.variant, placement) = (tuning.variant, Some(Placement::new(tuning.speeds)));
            caution = tuning.caution.filter(|_| options.variant.is_none());
        }
        gpu.variant = options.variant.unwrap_or(gpu.variant);
        Ok(Self {
            gpu,
            adapter,
            caution,
            placement,
            residents: Residents::default(),
            given_up: AtomicBool::new(false),
        })
    }

    pub fn is_given_up(&self) -> bool {
        self.given_up.load(Ordering::Relaxed)
    }

    pub fn give_up_if_lost(&self) {
        self.given_up.store(self.gpu.is_lost(), Ordering::Relaxed);
    }

    /// The bytes of `input` that are on the card, and those that would have to be sent.
    fn footprint(&self, work: &Work, inputs: &[Value], input: &Value) -> (usize, usize) {
        let residence = input.0.card.lock();
        let (bytes, is_there) = match sparse_products(work, inputs).filter(|_| !input.is_dense()) {
            Some((sparse, products)) => (
                products.len() * self.gpu.sparse_bytes(sparse),
                products.iter().all(|&[transposed, _]| {
                    readable(&residence.sparse[usize::from(transposed)], &self.gpu).is_some()
                }),
            ),
            None => (
                self.gpu.bytes(input.shape()),
                readable(&residence.dense, &self.gpu).is_some(),
            ),
        };
        if is_there { (bytes, 0) } else { (0, bytes) }
    }

    fn transfers<'a>(&self, work: &Work, inputs: &'a [Value]) -> Transfers<'a> {
        let footprints: Vec<_> = inputs
            .iter()
            .map(|input| self.footprint(work, inputs, input))
            .collect();
        let (resident, missing) = footprints
            .iter()
            .fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
        // A pass's scans are stored here, though no one sees their results.
        let scans = match work {
            Work::Pass(pass) => pass.without_scans(),
            _ => None,
        };
        let scanned = scans
            .into_iter()
            .flat_map(|(scans, _)| scans)
            .map(|(_, shape)| shape);
        let results = work
            .output_shapes()
            .into_iter()
            .chain(scanned)
            .map(|shape| self.gpu.bytes(shape))
            .fold(0, usize::saturating_add);
        let stranded = inputs.iter().filter(|input| input.0.host.get().is_none());
        Transfers {
            missing,
            largest_missing: inputs
                .iter()
                .zip(&footprints)
                .max_by_key(|(_, each)| each.1)
                .map(|(input, _)| input),
            stake: stranded
                .clone()
                .find_map(|input| input.0.card.lock().stake.clone()),
            stranded: stranded.map(|input| self.gpu.bytes(input.shape())).sum(),
            results,
            fits: results.saturating_add(resident + missing) <= self.gpu.capacity(),
        }
    }

    /// The stake in the results, if the work is quicker here than on the CPU.
    pub fn bid(&self, work: &Work, inputs: &[Value]) -> Option<Stake> {
        self.placement
            .as_ref()?
            .place(work, Load::of(work, inputs), self.transfers(work, inputs))
    }

    pub fn upload(&self, value: &Value, cpu: &Cpu) -> Result<(), GpuError> {
        let (bytes, needed) = (self.gpu.bytes(value.shape()), std::slice::from_ref(value));
        let suits = value.is_dense() && Gpu::holds(value.shape()) && bytes <= self.gpu.capacity();
        if suits && self.residents.make_room(&self.gpu, bytes, needed, cpu)? {
            self.operand(value, true, cpu)?;
        }
        self.gpu.wait()
    }

    pub fn run(
        &self,
        work: &Work,
        inputs: &[Value],
        cpu: &Cpu,
        cancel: &Cancel,
    ) -> Result<Vec<Value>, GpuError> {
        let (
            gpu,
            Transfers {
                missing,
                results,
                fits,
                ..
            },
        ) = (&self.gpu, self.transfers(work, inputs));
        let stays = fits
            && self
                .residents
                .make_room(gpu, missing + results, inputs, cpu)?;
        let to = Destination {
            host: (!stays).then_some(&cpu.pool),
            cancel,
        };
        let outputs = match sparse_products(work, inputs) {
            Some(_) if !stays => return Err(GpuError::Unfit("a sparse matrix does not stream")),
            Some((_, products)) => {
                let multiply = |right, [transpose_left, transpose_right]: [bool; 2]| {
                    let left = self.sparse_operand(&inputs[0], transpose_left, cpu, cancel)?;
                    gpu.multiply_sparse(&left, (&right, transpose_right), to)
                };
                vec![
                    products
                        .into_iter()
                        .try_fold(self.operand(&inputs[1], stays, cpu)?, multiply)?,
                ]
            }
            None => {
                let operands = inputs.iter().map(|input| self.operand(input, stays, cpu));
                work.record(gpu, &operands.collect::<Result<Vec<_>, _>>()?, to)?
            }
        };

        let origin = Origin::new(work, inputs, missing);
        let value = |(index, output)| match output {
            Data::Host(dense) => Value::from(dense),
            Data::Card(matrix) => {
                let value = on_card(gpu, matrix, Some(Source::Made(origin.clone(), index)));
                self.residents.admit(&value);
                value
            }
        };
        let values: Vec<Value> = outputs.into_iter().enumerate().map(value).collect();
        if origin.is_too_long() {
            bring_to_host(&values, cpu)?;
        }
        Ok(values)
    }

    /// A dense value as a kernel reads it. It is left on the card if it `stays`.
    fn operand(&self, value: &Value, stays: bool, cpu: &Cpu) -> Result<Data, GpuError> {
        let resident = readable(&value.0.card.lock().dense, &self.gpu);
        if let Some(matrix) = resident {
            self.residents.touch(value);
            return Ok(Data::Card(matrix));
        }
        let dense = on_host(value, cpu)?
            .to_dense(&cpu.pool)
            .map_err(ComputeError::from)?;
        // A single number travels as a parameter of its kernel.
        if !stays || dense.shape() == Shape::SCALAR {
            return Ok(Data::Host(dense));
        }
        let matrix = uploading(|| self.gpu.upload(&dense))?;
        value.0.card.lock().dense = Some((self.gpu.clone(), matrix.clone()));
        self.residents.admit(value);
        Ok(Data::Card(matrix))
    }

    /// The kernel walks along rows, so a matrix that is read transposed is stored that way too.
    fn sparse_operand(
        &self,
        value: &Value,
        transposed: bool,
        cpu: &Cpu,
        cancel: &Cancel,
    ) -> Result<SparseMatrix, GpuError> {
        let resident = readable(
            &value.0.card.lock().sparse[usize::from(transposed)],
            &self.gpu,
        );
        if let Some(matrix) = resident {
            self.residents.touch(value);
            return Ok(matrix);
        }
        let mut block = on_host(value, cpu)?;
        if transposed {
            let transpose = Work::Whole(Cow::Owned(Op::Transpose), value.shape().transposed());
            block = cpu.run(&transpose, vec![block], cancel)?.remove(0);
        }
        let Block::Sparse(sparse) = block else {
            return Err(GpuError::Unfit("the transposed matrix is dense"));
        };
        let matrix = uploading(|| self.gpu.upload_sparse(&sparse))?;
        value.0.card.lock().sparse[usize::from(transposed)] =
            Some((self.gpu.clone(), matrix.clone()));
        self.residents.admit(value);
        Ok(matrix)
    }
}

fn uploading<T>(upload: impl FnOnce() -> T) -> T {
    let (started, outcome) = (Instant::now(), upload());
    SPENT_UPLOADING.set(SPENT_UPLOADING.get() + started.elapsed());
    outcome
}

/// The value may lie on another engine's card.
fn on_host(value: &Value, cpu: &Cpu) -> Result<Block, ComputeError> {
    bring_to_host(std::slice::from_ref(value), cpu)?;
    Ok(value
        .on_host()
        .expect("the value has been brought to the host"))
}
