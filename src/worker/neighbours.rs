//! Random programs at `private`, on two sets of files that differ in one record.
//!
//! With the noise switched off, the two workers must answer alike but for the noisy sums, and those
//! may differ by their sensitivity at most.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::Worker;
use super::connection::AnalystConnection;
use crate::engine::{Cancel, DeviceChoice, DeviceOptions};
use crate::io::ReadOptions;
use crate::matrix::{Axis, Block, Dense, Pool, Rect, Shape};
use crate::net::{Encoded, Fragment, Identity, Input, Open, Reply, Request, Response, Save};
use crate::ops::samples::samples;
use crate::ops::{Binary, Guarded, Number, Op, Over, Program, Reduction, Slot, Unary};
use crate::policy::{Budgets, IS_SILENT, Noise, Rho};

const RECORDS: usize = 12;
const EXTREMES: [&str; 9] = [
    "NaN", "Inf", "-Inf", "1e308", "-1e308", "1e-300", "0", "-7", "1e17",
];
/// The datasets, which are held as the values 0, 1 and 2.
const FILES: [&str; 3] = ["x.csv", "people.csv", "zeros.csv"];

struct Site {
    connection: AnalystConnection,
    _worker: Worker,
    _folder: TempDir,
}

impl Site {
    /// `last` has the last line of each file.
    fn new(key: &Identity, choice: DeviceChoice, last: [String; 3]) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let data = folder.path().join("data");
        std::fs::create_dir(&data).unwrap();
        let lines = |line: fn(usize) -> String| String::from_iter((1..RECORDS).map(line));
        let others = [
            lines(|row| format!("{row},{},0.{row}\n", row % 3)),
            "age,sex\n".to_owned()
                + &lines(|row| format!("{},{}\n", 30 + row, ["f", "m"][row / 9])),
            lines(|row| format!("0,0,{}\n", row / 11)),
        ];
        for ((file, others), last) in FILES.iter().zip(others).zip(last) {
            std::fs::write(data.join(file), others + &last + "\n").unwrap();
        }
        let builder = Worker::builder()
            .identity(key.clone())
            .data(data)
            .output(folder.path().join("out"))
            .device(DeviceOptions {
                choice,
                ..DeviceOptions::default()
            })
            .budgets(Budgets::new(Rho::of_epsilon(1e7).unwrap()));
        let worker = builder.allow(key.id()).start().ok()?;
        let permit = worker.shared.permit(key.id()).unwrap();
        Some(Self {
            connection: AnalystConnection::new(permit, worker.address().unwrap()),
            _worker: worker,
            _folder: folder,
        })
    }

    /// The blocks of the reply, if any, and all else that the analyst sees of it.
    fn ask(&self, request: &Request) -> (Option<Vec<Block>>, String) {
        let mut outcome = self.connection.answer(request.clone(), &Cancel::default());
        if let Ok(Reply::Opened(opened)) = &mut outcome {
            // It is a keyed hash of the file's version, which any copy of a file changes.
            opened.iter_mut().for_each(|one| one.fingerprint = [0; 32]);
        }
        let usage = self.connection.usage();
        let (blocks, rest) = match &outcome {
            Ok(Reply::Ran(blocks)) => (Some(blocks.clone()), format!("{usage:?}")),
            other => (None, format!("{other:?} {usage:?}")),
        };
        let chunks = Encoded::response(&Response { outcome, usage }).into_chunks();
        let bytes: usize = chunks.map(|chunk| chunk.len()).sum();
        (blocks, format!("{rest}, in {bytes} bytes"))
    }
}

/// A program that grows by random steps which fit the shapes.
struct Draft {
    fragment: Fragment,
    shapes: Vec<Shape>,
}

impl Draft {
    fn new(held: &[Shape], random: &mut StdRng) -> Self {
        let ids = [0, 1, 2]
            .into_iter()
            .chain((0..3).map(|_| random.random_range(0..held.len())));
        let (mut inputs, mut shapes): (Vec<_>, Vec<_>) =
            ids.map(|id| (Input::Held(id as u64), held[id])).unzip();
        for (rows, cols) in [(1, 1), (1, 3), (3, 3), (RECORDS, 1), (RECORDS, RECORDS)] {
            let cell = |_| *[0.0, 1.0, 1.0, 2.0, -0.5, 1e200].choose(random).unwrap();
            let upload = Dense::new(
                Shape::new(rows, cols),
                Vec::from_iter((0..rows * cols).map(cell)),
            );
            shapes.push(upload.shape());
            inputs.push(Input::Upload(upload.into()));
        }
        let fragment = Fragment {
            program: Program::new(inputs.len()),
            inputs,
            ..Fragment::default()
        };
        Self { fragment, shapes }
    }

    /// Tries `op` on the last value and any others, until the shapes fit.
    fn add(&mut self, op: &Op, arity: usize, random: &mut StdRng) -> Option<Slot> {
        let (count, program) = (self.shapes.len(), &mut self.fragment.program);
        (0..30).find_map(|_| {
            // Most other operands are refused at once, so the two matrices come up more often.
            let any = |_| {
                *[0, 2, random.random_range(0..count)]
                    .choose(random)
                    .unwrap()
            };
            let mut inputs = Vec::from_iter((0..arity).map(any));
            if arity > 0 && count > program.inputs {
                inputs[random.random_range(0..arity)] = count - 1;
            }
            let mut longer = program.clone();
            let slot = longer.push(op.clone(), inputs);
            self.shapes = longer.shapes(self.shapes[..program.inputs].to_vec()).ok()?;
            *program = longer;
            Some(slot)
        })
    }
}

fn random_op(random: &mut StdRng) -> (Op, usize) {
    let axis = *[Axis::Rows, Axis::Cols].choose(random).unwrap();
    let (first, col) = (random.random_range(0..RECORDS), random.random_range(0..2));
    let rows = [0..RECORDS, first..RECORDS].choose(random).unwrap().clone();
    match random.random_range(0..12) {
        0 | 1 => (Op::Unary(*Unary::ALL.choose(random).unwrap()), 1),
        2..5 => (Op::Binary(*Binary::ALL.choose(random).unwrap()), 2),
        5 => (
            Op::Reduce(*Reduction::ALL.choose(random).unwrap(), Over::Cols),
            1,
        ),
        6 => (Op::Bind(axis), 2),
        7 => (Op::Slice(Rect::new(rows, col..col + 1)), 1),
        8 => (Op::MATMUL, 2),
        _ => {
            let (op, inputs) = samples().choose(random).unwrap().clone();
            (op, inputs.len())
        }
    }
}

fn open(first_id: usize, paths: &[&str]) -> Request {
    let one = |(id, path): (usize, &&str)| Open {
        path: (*path).to_owned(),
        options: match *path {
            "people.csv" => ReadOptions::frame(),
            _ => ReadOptions::default(),
        },
        id: id as u64,
    };
    Request::Open((first_id..).zip(paths).map(one).collect())
}

/// How many noisy sums the one record moved, or nothing if the device is absent.
fn compare(choice: DeviceChoice, seed: u64, programs: usize) -> Option<usize> {
    let (key, mut random) = (Identity::generate(), StdRng::seed_from_u64(seed));
    let mut extreme = || *EXTREMES.choose(&mut random).unwrap();
    let mut odd = [
        format!("{},{},{}", extreme(), extreme(), extreme()),
        format!("{},{}", extreme(), ["lone", "NA"][seed as usize % 2]),
        format!("{},5,{}", extreme(), extreme()),
    ];
    let plain = ["12,0,0.5", "42,m", "0,0,0"].map(str::to_owned);
    // The first and the last file can be stacked, and would then differ in two records.
    let same = [0, 2][seed as usize / 2 % 2];
    odd[same].clone_from(&plain[same]);
    let sites = [
        Site::new(&key, choice, plain)?,
        Site::new(&key, choice, odd)?,
    ];
    let ask = |request: &Request| {
        let [(first, seen), (second, other)] = sites.each_ref().map(|site| site.ask(request));
        assert_eq!(seen, other, "seed {seed}: {request:?}");
        (first.zip(second), seen)
    };
    assert!(ask(&open(0, &FILES)).1.starts_with("Ok"));

    IS_SILENT.set(true);
    let mut held = Vec::from([3, 2, 3].map(|cols| Shape::new(RECORDS, cols)));
    let (cost, mut moved) = (Rho::of_epsilon(10.0).unwrap(), 0);
    for _ in 0..programs {
        let mut draft = Draft::new(&held, &mut random);
        for _ in 0..random.random_range(1..4) {
            let (op, arity) = random_op(&mut random);
            draft.add(&op, arity, &mut random);
        }
        let (last, ending) = (draft.shapes.len() - 1, random.random_range(0..10));
        match ending {
            0 | 1 => draft.fragment.keep = vec![(last, held.len() as u64)],
            2 => {
                let path = "saved".to_owned();
                draft.fragment.save = vec![(last, Save { path, names: None })];
            }
            3 | 4 => draft.fragment.fetch = vec![last],
            _ => {
                let op = Op::Guarded(Guarded::NoisySum {
                    bound: Number(*[1e-3, 1.0, 50.0, 1e40].choose(&mut random).unwrap()),
                    cost: cost.0,
                    draw: 0,
                });
                let sum = draft.add(&op, random.random_range(1..=2), &mut random);
                draft.fragment.fetch.extend(sum);
            }
        }
        let Draft { fragment, shapes } = draft;
        let Some((first, second)) = ask(&Request::Run(fragment.clone())).0 else {
            continue;
        };
        if ending < 2 || ending == 2 && ask(&open(held.len(), &["saved"])).1.starts_with("Ok") {
            held.push(shapes[last]);
        }
        for ((first, second), &slot) in first.iter().zip(&second).zip(&fragment.fetch) {
            let step = fragment.program.step(slot);
            let Some((Op::Guarded(Guarded::NoisySum { bound, cost, .. }), inputs)) =
                step.map(|step| (&step.op, &step.inputs))
            else {
                let [first, second] = [first, second].map(|block| {
                    let cells = block.to_dense(&Pool::default()).map(|dense| dense.to_vec());
                    format!("{:?} {block:?}", cells.ok())
                });
                assert_eq!(first, second, "seed {seed}: {fragment:?}");
                continue;
            };
            let [first, second] =
                [first, second].map(|block| block.to_dense(&Pool::default()).unwrap().to_vec());
            let squares = first.iter().zip(&second).map(|(a, b)| (a - b).powi(2));
            let distance = squares.sum::<f64>().sqrt();
            let noise = Noise::of_sum(shapes[inputs[0]].rows, first.len(), bound.0, Rho(*cost));
            assert!(
                distance <= noise.sensitivity,
                "seed {seed}: {first:?} and {second:?} from {fragment:?}"
            );
            moved += usize::from(distance > 0.0);
        }
    }
    Some(moved)
}

#[test]
fn one_record_changes_only_noisy_sums_on_the_cpu() {
    let runs = (0..24).map(|seed| compare(DeviceChoice::Cpu, seed, 500).unwrap());
    let moved: usize = runs.sum();
    assert!(moved > 500, "only {moved} sums moved, which tests little");
}

#[cfg(feature = "gpu")]
#[test]
fn one_record_changes_only_noisy_sums_on_the_gpu() {
    let runs = (100..103).map(|seed| compare(DeviceChoice::Gpu, seed, 180));
    match runs.sum::<Option<usize>>() {
        Some(moved) => assert!(moved > 15, "only {moved} sums moved, which tests little"),
        None => assert!(std::env::var_os("CI").is_none(), "CI needs an adapter"),
    }
}
