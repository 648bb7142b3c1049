//! An async host gives the worker its own tokio runtime and UDP socket, and shuts it down in order.

use std::net::UdpSocket;

use fedmat::coordinator::Session;
use fedmat::net::Identity;
use fedmat::ops::Over;
use fedmat::worker::Worker;
use ndarray::Array2;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let analyst = Identity::generate();
    let worker = Worker::builder()
        .runtime(tokio::runtime::Handle::current())
        .socket(UdpSocket::bind("127.0.0.1:0")?)
        .dataset("x", Array2::<f64>::ones((100, 2)))
        .allow(analyst.id())
        .release(fedmat::Level::Summaries)
        .start()?;

    // An analyst's calls block, so they belong on a blocking thread.
    let session = Session::builder()
        .identity(analyst)
        .site(worker.site("here")?);
    let total = tokio::task::spawn_blocking(|| {
        session
            .build()?
            .federated(&["here/x"])?
            .sum(Over::All)?
            .to_scalar()
    });
    assert_eq!(total.await??, 200.0);

    worker.shutdown_async().await;
    Ok(())
}
