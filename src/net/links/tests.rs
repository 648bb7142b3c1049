//! Peers that no release of fedmat would be: other versions, and workers that answer wrongly.

use std::net::UdpSocket;

use super::*;
use crate::io::Schema;
use crate::matrix::{Dense, Shape};
use crate::net::{
    Dialler, Encoded, Endpoint, Failure, FailureKind, Fragment, Hello, Input, Open, Opened,
    Response, Usage,
};
use crate::ops::Program;
use crate::policy::Level;

/// The error that an analyst gets from a worker that greets with `hello` and answers `request` with
/// `answer`.
fn error_from(hello: Hello, request: Request, answer: Encoded) -> LinkError {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap();
    let (identity, socket) = (
        Identity::generate(),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let site = Site::new(
        "north",
        Some(socket.local_addr().unwrap().to_string()),
        identity.id(),
    )
    .unwrap();
    let endpoint = runtime
        .block_on(async { Endpoint::new(socket, identity) })
        .unwrap();
    endpoint.listen(Dialler::Analyst, Arc::new(|_| true));
    runtime.spawn(async move {
        let connection = endpoint.accept().await.unwrap().answer().await.unwrap();
        if connection.await_greeting(hello).await.is_ok() {
            let mut call = connection.next_call().await.unwrap();
            call.send(answer).await.unwrap();
            connection.next_call().await.ok();
        }
    });
    let links = Links::new(Identity::generate(), vec![site], LinkOptions::default()).unwrap();
    links
        .exchange(vec![(SiteId(0), request)], &Cancel::default())
        .unwrap_err()
}

fn response(outcome: Result<Reply, Failure>) -> Encoded {
    Encoded::response(&Response {
        outcome,
        usage: Usage::default(),
    })
}

fn echo() -> Request {
    let inputs = vec![Input::Upload(Dense::scalar(1.0).into())];
    Request::Run(Fragment {
        inputs,
        program: Program::new(1),
        fetch: vec![0],
        ..Fragment::default()
    })
}

#[test]
fn different_versions_are_both_named() {
    let later = Hello {
        protocol: 99,
        release: "9.9.9".to_owned(),
    };
    let error = error_from(later, Request::List, Encoded::raw(Vec::new())).to_string();
    let ours = format!(
        "{} (protocol {})",
        env!("CARGO_PKG_VERSION"),
        crate::net::PROTOCOL_VERSION
    );
    assert!(
        error.contains("`north`") && error.contains("9.9.9 (protocol 99)") && error.contains(&ours),
        "{error}"
    );
}

#[test]
fn a_reply_that_does_not_fit_its_request_blames_the_site() {
    let open = Request::Open(vec![Open {
        path: "x".to_owned(),
        options: Default::default(),
        id: 0,
    }]);
    let schema = Schema {
        shape: Shape::new(5, 2),
        names: Some(vec!["one".to_owned()]),
        kinds: None,
        nonzeros: None,
    };
    let misnamed = Opened {
        schema,
        level: Level::Rows,
        thresholds: Default::default(),
        fingerprint: [0; 32],
        budget: None,
        levels: Vec::new(),
        operations: Vec::new(),
    };
    for (request, answer) in [
        (
            echo(),
            response(Ok(Reply::Ran(vec![Dense::column(vec![1.0, 2.0]).into()]))),
        ),
        (echo(), response(Ok(Reply::Ran(Vec::new())))),
        (echo(), response(Ok(Reply::Listed(Vec::new())))),
        (echo(), Encoded::raw(vec![9, 0, 0, 0, 1])),
        (echo(), Encoded::raw(vec![0xff; 16])),
        (open.clone(), response(Ok(Reply::Opened(Vec::new())))),
        (open, response(Ok(Reply::Opened(vec![misnamed])))),
    ] {
        let error = error_from(Hello::ours(), request, answer).to_string();
        assert!(
            error.contains("`north`") && error.contains("does not follow the protocol"),
            "{error}"
        );
    }
}

#[test]
fn a_failure_cannot_drive_the_terminal_or_blame_a_slot_that_is_not_there() {
    let failure = Failure::new(FailureKind::Compute, "\x1b[2Jcleared").at(7);
    let error = error_from(Hello::ours(), echo(), response(Err(failure)));
    assert_eq!(
        (error.to_string().as_str(), error.failure().unwrap().slot),
        ("site `north`: \u{fffd}[2Jcleared", None)
    );
}
