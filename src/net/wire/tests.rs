//! Pins the bytes of the protocol. A line of these snapshots changes only together with
//! [`PROTOCOL_VERSION`].

use data_encoding::HEXLOWER;

use super::*;
use crate::io::ReadOptions;
use crate::matrix::{Dense, Sparse};
use crate::net::{Open, Save};
use crate::ops::samples::samples;
use crate::ops::{Binary, Op, Over, Program, Reduction, Scan, Unary};

fn bytes(message: Encoded) -> Vec<u8> {
    message.into_chunks().flatten().collect()
}

fn run(op: Op) -> Fragment {
    let mut program = Program::new(1);
    let fetch = vec![program.push(op, [0])];
    Fragment {
        inputs: vec![Input::Held(7)],
        program,
        fetch,
        ..Fragment::default()
    }
}

#[test]
fn operations_keep_their_bytes() {
    let ops = (samples().into_iter().map(|(op, _)| op))
        .chain(Unary::ALL.iter().copied().map(Op::Unary))
        .chain(Binary::ALL.iter().copied().map(Op::Binary))
        .chain(
            Reduction::ALL
                .iter()
                .map(|&member| Op::Reduce(member, Over::All)),
        )
        .chain(Scan::ALL.iter().copied().map(Op::Scan));
    let line = |op: Op| {
        let bytes = postcard::to_stdvec(&op).unwrap();
        assert_eq!(postcard::from_bytes::<Op>(&bytes).unwrap(), op);
        format!("{} {op:?}\n", HEXLOWER.encode(&bytes))
    };
    insta::assert_snapshot!(format!(
        "protocol {PROTOCOL_VERSION}\n{}",
        String::from_iter(ops.map(line))
    ));
}

#[test]
fn messages_keep_their_bytes() {
    let dense = Dense::new(Shape::new(1, 2), vec![0.0, -1.5]);
    let sparse = Sparse::from_dense(dense.view(), &Pool::default()).unwrap();
    let fragment = Fragment {
        free: vec![300],
        inputs: vec![
            Input::Upload(dense.clone().into()),
            Input::Upload(sparse.into()),
        ],
        keep: vec![(1, 9)],
        save: vec![(
            1,
            Save {
                path: "out".to_owned(),
                names: None,
            },
        )],
        ..run(Op::Transpose)
    };
    let open = Open {
        path: "x.csv".to_owned(),
        options: ReadOptions::frame(),
        id: 7,
    };
    let requests = [
        Request::List,
        Request::Open(vec![open]),
        Request::Run(fragment),
    ];
    let outcomes = [
        Ok(Reply::Ran(vec![dense.into()])),
        Err(Failure::new(FailureKind::Limit, "too large")),
    ];
    let responses = outcomes.map(|outcome| {
        Encoded::response(&Response {
            outcome,
            usage: Default::default(),
        })
    });
    let messages = requests.iter().map(Encoded::request).chain(responses);
    let lines = messages.map(|message| HEXLOWER.encode(&bytes(message)) + "\n");
    insta::assert_snapshot!(format!(
        "protocol {PROTOCOL_VERSION}\n{}",
        String::from_iter(lines)
    ));
}

#[tokio::test]
async fn an_unknown_code_is_refused_and_never_taken_for_another() {
    let [known, other] = [Unary::Exp, Unary::Log]
        .map(|member| bytes(Encoded::request(&Request::Run(run(Op::Unary(member))))));
    let member_at = known.iter().zip(&other).position(|(a, b)| a != b).unwrap();
    for at in [member_at, member_at - 1] {
        let mut future = known.clone();
        future[at] = 127;
        let failure = Failure::from(
            RequestHead::read(&mut &future[..], &Pool::default())
                .await
                .err()
                .unwrap(),
        );
        assert_eq!(failure.kind, FailureKind::Unknown);
        assert!(
            failure.message.contains(env!("CARGO_PKG_VERSION")),
            "{}",
            failure.message
        );
    }
}
