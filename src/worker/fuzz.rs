//! Seeded mutations of good messages, through the decoder and everything behind it.
//!
//! `FEDMAT_FUZZ_CASES` and `FEDMAT_FUZZ_SEED` make a longer or a different run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ndarray::Array2;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::connection::AnalystConnection;
use super::{ByteSize, Limits, Worker};
use crate::engine::{Cancel, DeviceChoice, DeviceOptions};
use crate::io::ReadOptions;
use crate::matrix::{Block, Dense, Pool, Shape, Sparse};
use crate::net::{Dialler, Hello, dial};
use crate::net::{
    Encoded, Failure, FailureKind, Fragment, Identity, Input, Open, Reply, Request, Response, Save,
    read_response,
};
use crate::ops::samples::samples;
use crate::ops::{FrameOp, Guarded, Op, Over, Program, Reduction};
use crate::policy::Level;

const MEMORY: usize = 256 << 10;
/// Kernels take scratch space outside the pool, in proportion to operands that fit in it.
const MAX_ALLOCATION: usize = 16 * MEMORY;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watched;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn bytes(message: Encoded) -> Vec<u8> {
    message.into_chunks().flatten().collect()
}

fn open(id: u64, path: &str, options: ReadOptions) -> Open {
    Open {
        path: path.to_owned(),
        options,
        id,
    }
}

fn opens() -> Request {
    Request::Open(vec![
        open(0, "x", ReadOptions::default()),
        open(1, "people.csv", ReadOptions::frame()),
    ])
}

/// A request for each operation.
fn corpus() -> Vec<Request> {
    let column = Dense::column((1..=12).map(f64::from).collect());
    let row = Dense::new(Shape::new(1, 3), vec![0.0, 0.01, 0.02]);
    let square = Dense::from(Array2::<f64>::eye(3));
    let sparse = Dense::from(Array2::from_shape_fn((12, 3), |(row, col)| {
        f64::from(row == col)
    }));
    let sparse = Sparse::from_dense(sparse.view(), &Pool::default()).unwrap();
    let uploads = [
        Block::from(column),
        square.into(),
        sparse.into(),
        row.into(),
        Dense::new(Shape::new(1, 2), vec![0.0, 9.0]).into(),
    ]
    .map(Input::Upload);
    let fragment = |(op, inputs): (Op, &[usize])| {
        let mut program = Program::new(7);
        let holds_text = matches!(
            op,
            Op::Reverse
                | Op::Frame(FrameOp::Select(_) | FrameOp::Blank)
                | Op::Guarded(Guarded::CommonLevels { .. })
        );
        let is_noisy = matches!(&op, Op::Guarded(op) if op.cost().is_some());
        let result = program.push(op, inputs);
        let (sent, kept) = match is_noisy {
            true => (result, 0),
            false => (
                program.push(
                    Op::Reduce(Reduction::Sum, Over::Rows),
                    [if holds_text { 0 } else { result }],
                ),
                result,
            ),
        };
        let inputs = [Input::Held(0), Input::Held(1)]
            .into_iter()
            .chain(uploads.clone())
            .collect();
        Fragment {
            free: vec![2],
            inputs,
            program,
            keep: vec![(kept, 2)],
            fetch: vec![sent],
            save: Vec::new(),
            is_timed: true,
        }
    };
    let reverse = fragment((Op::Reverse, &[1]));
    let save = vec![(
        6,
        Save {
            path: "kept".to_owned(),
            names: None,
        },
    )];
    let others = [
        Request::Run(Fragment {
            fetch: vec![1, 4],
            save,
            ..reverse
        }),
        opens(),
        Request::List,
    ];
    samples()
        .into_iter()
        .map(fragment)
        .map(Request::Run)
        .chain(others)
        .collect()
}

/// Changes a few bytes, mostly in the header, and mostly keeps its stated length true.
fn mutate(message: &[u8], random: &mut StdRng) -> Vec<u8> {
    let (header, values) =
        message[4..].split_at(u32::from_le_bytes(*message.first_chunk().unwrap()) as usize);
    let mut parts = [header.to_vec(), values.to_vec()];
    for _ in 0..random.random_range(1..=3) {
        let part = &mut parts[usize::from(random.random_bool(0.2))];
        let Some(at) = (!part.is_empty()).then(|| random.random_range(0..part.len())) else {
            continue;
        };
        match random.random_range(0..10) {
            0..5 => part[at] = random.random_range(0..30),
            5 => part[at] = random.random(),
            6 | 7 => {
                let huge = (1_u64 << random.random_range(7..64))
                    .wrapping_mul(random.random_range(1..3))
                    .wrapping_sub(1);
                part.splice(at..=at, postcard::to_allocvec(&huge).unwrap());
            }
            8 => {
                let odd = [f64::NAN, f64::INFINITY, -1.0, 0.0, 1e18, f64::MAX]
                    .choose(random)
                    .unwrap()
                    .to_le_bytes();
                part[at / 8 * 8..]
                    .iter_mut()
                    .zip(odd)
                    .for_each(|(byte, odd)| *byte = odd);
            }
            _ => drop(part.drain(at..random.random_range(at..=part.len()))),
        }
    }
    let len = if random.random_bool(0.02) {
        random.random::<u32>() >> random.random_range(0..32)
    } else {
        parts[0].len() as u32
    };
    [&len.to_le_bytes()[..], &parts[0], &parts[1]].concat()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    match std::pin::pin!(work).poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
        std::task::Poll::Ready(result) => result,
        std::task::Poll::Pending => unreachable!("bytes in memory never keep a reader waiting"),
    }
}

fn deliver(connection: &AnalystConnection, mut message: &[u8]) -> Result<Reply, Failure> {
    connection.answer(
        block_on(connection.receive(&mut message))?,
        &Cancel::default(),
    )
}

/// Runs `work`, and returns what it gives unless it panics or over-allocates.
fn watch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    LARGEST.set(0);
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) if LARGEST.get() <= MAX_ALLOCATION => Ok(result),
        Ok(_) => Err(format!("it allocated {} bytes at once", LARGEST.get())),
        Err(_) => Err("it panicked".to_owned()),
    }
}

#[test]
fn no_mutated_message_panics_or_over_allocates_either_end() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (cases, mut random) = (
        setting("FEDMAT_FUZZ_CASES", 10_000),
        StdRng::seed_from_u64(setting("FEDMAT_FUZZ_SEED", 1)),
    );
    let (analyst, folder, corpus) = (
        Identity::generate().id(),
        tempfile::tempdir().unwrap(),
        corpus(),
    );
    let data = folder.path().join("data");
    std::fs::create_dir(&data).unwrap();
    std::fs::write(
        data.join("people.csv"),
        format!("age,sex\n{}", "31,f\n47,m\n".repeat(6)),
    )
    .unwrap();
    let [rows, summaries, private] = [Level::Rows, Level::Summaries, Level::Private].map(|level| {
        let x = Array2::from_shape_fn((12, 3), |(row, col)| (row as f64).powi(col as i32));
        let limits = Limits {
            memory: Some(ByteSize(MEMORY as u64)),
            ..Limits::default()
        };
        let device = DeviceOptions {
            choice: DeviceChoice::Cpu,
            ..DeviceOptions::default()
        };
        let builder = Worker::builder()
            .dataset("x", x)
            .data(&data)
            .output(folder.path().join("out"))
            .device(device);
        builder
            .limits(limits)
            .allow(analyst)
            .release(level)
            .start()
            .unwrap()
    });
    let connection = |worker: &Worker| {
        let connection = AnalystConnection::new(
            worker.shared.permit(analyst).unwrap(),
            worker.address().unwrap(),
        );
        deliver(&connection, &bytes(Encoded::request(&opens()))).unwrap();
        connection
    };
    let exchanges: Vec<_> = corpus
        .iter()
        .map(|request| {
            let (connection, request) = (connection(&rows), bytes(Encoded::request(request)));
            let reply = deliver(&connection, &request).unwrap();
            let shapes = if let Reply::Ran(blocks) = &reply {
                blocks.iter().map(Block::shape).collect()
            } else {
                vec![]
            };
            (
                request,
                bytes(Encoded::response(&Response {
                    outcome: Ok(reply),
                    usage: connection.usage(),
                })),
                shapes,
            )
        })
        .collect();

    let (mut answered, mut faults, pool) = (0, Vec::new(), Pool::with_limit(MEMORY));
    for case in 0..cases {
        let (request, response, shapes) = exchanges.choose(&mut random).unwrap();
        let (connection, request) = (
            connection([&summaries, &rows, &private, &rows][case as usize % 4]),
            mutate(request, &mut random),
        );
        match watch(|| deliver(&connection, &request)) {
            Ok(outcome) => answered += u64::from(outcome.is_ok()),
            Err(fault) => faults.push(format!(
                "case {case}: {fault}: {:?}",
                block_on(connection.receive(&mut &request[..]))
            )),
        }
        let response = mutate(response, &mut random);
        let read = watch(|| block_on(read_response(&mut &response[..], &pool, shapes)).is_ok());
        faults.extend(
            read.err()
                .map(|fault| format!("case {case}: {fault}: the response {response:?}")),
        );
    }
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.join("\n")
    );
    assert!(
        answered > cases / 50,
        "only {answered} mutations reached a kernel, which tests little"
    );
}

#[tokio::test]
async fn a_worker_answers_a_malformed_request_and_goes_on() {
    let analyst = Identity::generate();
    let worker = Worker::builder().allow(analyst.id()).start().unwrap();
    let address = worker.address().unwrap().to_string();
    let connection = dial(&address, &analyst, Dialler::Analyst, Arc::new(|_| true))
        .await
        .unwrap();
    connection.greet(Hello::ours()).await.unwrap();
    let pool = Pool::default();
    for (request, failure) in [
        (
            Encoded::raw(vec![2, 0, 0, 0, 77, 77]),
            Some(FailureKind::Unknown),
        ),
        (Encoded::raw(Vec::new()), Some(FailureKind::Malformed)),
        (Encoded::raw(vec![0xff; 4]), Some(FailureKind::Limit)),
        (Encoded::request(&Request::List), None),
    ] {
        let mut call = connection.call().await.unwrap();
        call.send(request).await.ok();
        let (response, _) = read_response(&mut call.message(&pool), &pool, &[])
            .await
            .unwrap();
        assert_eq!(response.outcome.err().map(|failure| failure.kind), failure);
    }
}
