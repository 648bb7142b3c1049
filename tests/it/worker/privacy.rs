//! What an analyst can learn at `summaries`, over random programs sent to real workers.

use fedmat::matrix::{Axis, Dense, Rect, Shape};
use fedmat::net::{Fragment, Identity, Input, LinkError};
use fedmat::ops::{
    ArgRule, Binary, Distribution, Guarded, Number, Op, Over, Program, Reduction, Scan, Unary,
};
use fedmat::policy::Level;
use ndarray::Array2;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::client::{Client, SUM, cells, chain, host, site_with_records};
use crate::support::assert_mentions;

const DATA: Shape = Shape::new(30, 4);
const MARKER: f64 = 73_519_846.0;

/// Small whole numbers, so that the order of a sum cannot change it, with one marker among them.
fn data(random: &mut StdRng) -> Array2<f64> {
    let mut data = Array2::from_shape_simple_fn((DATA.rows, DATA.cols), || {
        f64::from(random.random_range(1..=3))
    });
    data.column_mut(3)
        .mapv_inplace(|_| random.random_range(1..50).into());
    data[(17, 3)] = MARKER;
    data
}

fn random_op(random: &mut StdRng, first: Shape) -> (Op, usize) {
    let mut span = |len: usize| match random.random_range(0..=len) {
        start if start < len && random.random_bool(0.6) => {
            start..random.random_range(start + 1..=len)
        }
        _ => 0..len,
    };
    let rect = Rect::new(span(first.rows), span(first.cols));
    let over = *[Over::All, Over::Rows, Over::Cols].choose(random).unwrap();
    let axis = *[Axis::Rows, Axis::Cols].choose(random).unwrap();
    let binary = *[
        Binary::Add,
        Binary::Mul,
        Binary::Sub,
        Binary::Max,
        Binary::Eq,
    ]
    .choose(random)
    .unwrap();
    let choices = [
        (Op::Unary(Unary::Abs), 1),
        (Op::Binary(binary), 2),
        (Op::Binary(binary), 2),
        (Op::IfElse, 3),
        (Op::Repeat(DATA), 1),
        (Op::Reduce(Reduction::Sum, over), 1),
        (Op::Reduce(*Reduction::ALL.choose(random).unwrap(), over), 1),
        (
            Op::MatMul {
                transpose_left: random.random(),
                transpose_right: random.random(),
            },
            2,
        ),
        (Op::Gram(axis), 1),
        (Op::Scan(*[Scan::Sum, Scan::Max].choose(random).unwrap()), 1),
        (Op::Slice(rect), 1),
        (Op::Transpose, 1),
        (Op::Bind(axis), 2),
        (Op::Assign(rect), 2),
        (Op::Reshape(first.transposed()), 1),
        (Op::Reverse, 1),
        (Op::Diagonal, 1),
        (Op::SortIndex { decreasing: false }, 1),
        (Op::TakeRows, 2),
        (Op::Rank, 2),
        (Op::Table(Shape::new(3, 3)), 3),
        (
            Op::ArgExtreme {
                largest: true,
                rule: ArgRule::First,
                set: first.cols,
            },
            1,
        ),
        (Op::BinCounts, 2),
        (Op::GroupDeviations, 3),
        (Op::QrFactor, 1),
        (Op::Guarded(Guarded::SharedHinge), 1),
        (Op::Guarded(Guarded::Summary), 1),
        (Op::Guarded(Guarded::Bins), 2),
        (Op::Guarded(Guarded::NearestCentre { centres: 2 }), 2),
        (
            Op::Seq {
                from: Number(1.0),
                step: Number(1.0),
                len: DATA.rows,
            },
            0,
        ),
    ];
    choices.choose(random).unwrap().clone()
}

/// A program over the data, an analyst's column that varies by record, a number, and a row of
/// centres or edges.
fn random_fragment(random: &mut StdRng, data: Input) -> Fragment {
    let weights = Dense::column(
        (0..DATA.rows)
            .map(|_| f64::from(random.random_range(1..4)))
            .collect(),
    );
    let row = Dense::new(
        Shape::new(1, 8),
        vec![1.5, 2.5, 1.5, 9.5, 2.5, 2.75, 1.25, 30.5],
    );
    let mut shapes = vec![DATA, weights.shape(), Shape::SCALAR, row.shape()];
    let mut program = Program::new(shapes.len());
    let (mut last, steps) = (0, random.random_range(1..6));
    // A guarded operation rounds, and a comparison after it would make a large difference of that.
    while program.steps.len() < steps
        && !program
            .steps
            .iter()
            .any(|step| matches!(step.op, Op::Guarded(_) | Op::QrFactor))
    {
        let (op, arity) = random_op(random, shapes[last]);
        let mut inputs: Vec<usize> = (0..arity)
            .map(|at| {
                if at == 0 {
                    last
                } else {
                    random.random_range(0..shapes.len())
                }
            })
            .collect();
        inputs.shuffle(random);
        if let Ok(shape) = op.shape(
            &inputs
                .iter()
                .map(|&input| shapes[input])
                .collect::<Vec<_>>(),
        ) {
            shapes.push(shape);
            last = program.push(op, inputs);
        }
    }
    if random.random_bool(0.6) {
        last = program.push(
            Op::Reduce(
                Reduction::Sum,
                *[Over::All, Over::Rows].choose(random).unwrap(),
            ),
            [last],
        );
    }
    let inputs = [data]
        .into_iter()
        .chain([weights, Dense::scalar(2.0), row].map(|sent| Input::Upload(sent.into())))
        .collect();
    Fragment {
        inputs,
        program,
        fetch: vec![last],
        ..Fragment::default()
    }
}

/// A program, with its outcomes on the shuffled data and on the original.
type Trial = (Program, [Result<Vec<f64>, LinkError>; 2]);

fn trials(level: Level, count: usize) -> Vec<Trial> {
    let (analyst, mut random) = (Identity::generate(), StdRng::seed_from_u64(7));
    let (original, mut order) = (data(&mut random), (0..DATA.rows).collect::<Vec<_>>());
    order.shuffle(&mut random);
    let workers = [original.select(ndarray::Axis(0), &order), original].map(|data| {
        host()
            .dataset("x", data)
            .allow(analyst.id())
            .release(level)
            .start()
            .unwrap()
    });
    let clients = workers
        .each_ref()
        .map(|worker| Client::of(&analyst, worker));
    let [x, _] = clients.each_ref().map(|client| client.open("x").unwrap());
    let trial = |_| {
        let fragment = random_fragment(&mut random, Input::Held(x));
        let outcomes = clients
            .each_ref()
            .map(|client| client.run(fragment.clone()).map(|blocks| cells(&blocks[0])));
        (fragment.program, outcomes)
    };
    (0..count).map(trial).collect()
}

fn agree(a: &[f64], b: &[f64]) -> bool {
    let scale = a
        .iter()
        .filter(|cell| cell.is_finite())
        .fold(0.0, |most, cell| cell.abs().max(most));
    a.iter()
        .zip(b)
        .all(|(a, b)| a.total_cmp(b).is_eq() || (a - b).abs() <= 1e-12 * scale)
}

#[test]
fn shuffling_the_records_changes_nothing_that_is_released() {
    let mut released = 0;
    for (program, outcomes) in trials(Level::Summaries, 3000) {
        match &outcomes {
            [Ok(shuffled), Ok(original)] => {
                assert!(agree(shuffled, original), "{program:?} gives {outcomes:?}");
                released += 1;
            }
            [Err(shuffled), Err(original)] => {
                assert_eq!(shuffled.to_string(), original.to_string(), "{program:?}");
                assert!(
                    !original.to_string().contains(&MARKER.to_string()),
                    "{program:?}"
                );
            }
            _ => panic!("{program:?} gives {outcomes:?}"),
        }
    }
    assert!(
        released > 300,
        "only {released} programs were released, which tests little"
    );
}

#[test]
fn the_same_programs_do_tell_a_shuffle_apart_at_rows() {
    let differs = |(_, outcomes): &Trial| matches!(outcomes, [Ok(a), Ok(b)] if !agree(a, b));
    assert!(trials(Level::Rows, 300).into_iter().filter(differs).count() > 50);
}

#[test]
#[cfg(feature = "gpu")]
fn the_checks_on_the_data_hold_where_the_gpu_runs_them() {
    use fedmat::engine::{DeviceChoice, DeviceOptions};
    if !crate::support::has_adapter() {
        return;
    }
    let (analyst, mut data) = (Identity::generate(), data(&mut StdRng::seed_from_u64(7)));
    data.column_mut(1)
        .indexed_iter_mut()
        .for_each(|(row, cell)| *cell = f64::from(row < 2));
    let device = DeviceOptions {
        choice: DeviceChoice::Gpu,
        ..DeviceOptions::default()
    };
    let worker = host()
        .device(device)
        .dataset("x", data.clone())
        .allow(analyst.id())
        .start()
        .unwrap();
    let client = Client::of(&analyst, &worker);
    let x = client.open("x").unwrap();
    let of_column = |col: usize, aggregate| {
        client.fetch(
            x,
            &[
                Op::Slice(Rect::new(0..DATA.rows, col..col + 1)),
                Op::Unary(Unary::Abs),
                aggregate,
            ],
        )
    };
    let (max, gram) = (Op::Reduce(Reduction::Max, Over::Rows), Op::Gram(Axis::Rows));
    assert_eq!(of_column(0, SUM).unwrap(), [data.column(0).sum()]);
    assert_eq!(of_column(0, max.clone()).unwrap(), [3.0]);
    for (col, aggregate, rule) in [(1, SUM, "rule 5"), (1, gram, "rule 5"), (3, max, "rule 7")] {
        assert_mentions(of_column(col, aggregate).unwrap_err(), &[rule]);
    }
    assert!(worker.metrics().gpu_kernels > 0);
}

/// Only buffers of a mebibyte or more are reused, so each result here is that large, and much of it
/// is zeros.
#[test]
fn a_reused_buffer_shows_nothing_of_its_last_analyst() {
    let [first, second] = [(); 2].map(|()| Identity::generate());
    let worker = host().allow(first.id()).allow(second.id()).start().unwrap();
    let [first, second] = [&first, &second].map(|analyst| Client::of(analyst, &worker));
    let (side, one) = (384, Number(1.0));
    let (square, column) = (Shape::new(side, side), Op::Repeat(Shape::new(side, 1)));
    let (nothing, sparse) = (Op::Slice(Rect::new(0..side, 0..0)), Number(0.01));
    let random = Op::Random {
        shape: square,
        distribution: Distribution::Uniform(one, one),
        density: sparse,
        seed: 1,
    };
    let cases: [Vec<(Op, &[usize])>; 7] = [
        vec![(column.clone(), &[0]), (Op::Diagonal, &[1])],
        vec![(column.clone(), &[0]), (Op::Table(square), &[1, 1, 0])],
        vec![(column.clone(), &[0]), (Op::Gram(Axis::Cols), &[1])],
        vec![
            (column.clone(), &[0]),
            (nothing.clone(), &[1]),
            (Op::Gram(Axis::Cols), &[2]),
        ],
        vec![
            (column.clone(), &[0]),
            (nothing, &[1]),
            (Op::Transpose, &[2]),
            (Op::MATMUL, &[2, 3]),
        ],
        vec![
            (Op::Repeat(Shape::new(2, side)), &[0]),
            (Op::QrFactor, &[1]),
        ],
        vec![(random, &[])],
    ];
    for steps in cases {
        let marked = || {
            first
                .keep(
                    Input::Upload(Dense::scalar(MARKER).into()),
                    &[Op::Repeat(square)],
                )
                .unwrap()
        };
        [marked(), marked(), marked()]
            .into_iter()
            .for_each(|id| first.free(id));
        let mut fragment = chain(Input::Upload(Dense::scalar(1.0).into()), &[]);
        steps.iter().for_each(|(op, inputs)| {
            fragment.fetch = vec![fragment.program.push(op.clone(), *inputs)]
        });
        let result = cells(&second.run(fragment).unwrap()[0]);
        assert!(
            result.len() == square.cells() && result.iter().all(|cell| cell.abs() < 1e3),
            "{steps:?}"
        );
    }
}

#[test]
fn a_marker_in_the_data_reaches_no_reply_error_metric_or_audit_line() {
    let (analyst, site, marker) = (
        Identity::generate(),
        site_with_records(),
        MARKER.to_string(),
    );
    let lines: String = (1..30)
        .map(|row| format!("{row},{}\n", row * row))
        .collect();
    let files = [
        ("first.csv", format!("{marker},1\n{lines}")),
        ("text.csv", format!("a,b\n{lines}1,x{marker}\n")),
        ("ragged.csv", format!("a,b\n{lines}1,2,{marker}\n")),
    ];
    files
        .iter()
        .for_each(|(name, text)| site.write(&format!("data/{name}"), text));
    let worker = site.worker(&["--data", "data", "--allow", &analyst.id().to_string()]);
    let (client, mut seen) = (Client::new(&analyst, worker.site("north")), String::new());
    for (name, _) in files {
        for (frame, header) in [
            (false, None),
            (true, None),
            (false, Some(true)),
            (true, Some(true)),
        ] {
            let opened = client.open_with(
                name,
                fedmat::io::ReadOptions {
                    frame,
                    header,
                    ..Default::default()
                },
            );
            seen += &format!("{opened:?}");
            let Ok((id, _)) = opened else { continue };
            let (first, total) = (
                Op::Slice(Rect::new(0..1, 0..1)),
                Op::Reduce(Reduction::Sum, Over::All),
            );
            for ops in [
                vec![],
                vec![first.clone()],
                vec![first, total],
                vec![Op::Reduce(Reduction::Max, Over::Rows)],
            ] {
                seen += &format!("{:?}", client.fetch(id, &ops));
            }
        }
    }
    seen += &(worker.get("/metrics") + &std::fs::read_to_string(site.home().audit_log()).unwrap());
    assert!(!seen.contains(&marker), "{seen}");
    assert_mentions(worker.log(), &[&format!("x{marker}")]);
}
