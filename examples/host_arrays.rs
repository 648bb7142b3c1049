//! Two workers in one process serve arrays without copying them, and one array is replaced while
//! they run.

use fedmat::coordinator::Session;
use fedmat::net::Identity;
use fedmat::ops::Over;
use fedmat::worker::Worker;
use ndarray::ArcArray2;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let analyst = Identity::generate();
    let readings = ArcArray2::from_elem((1000, 3), 1.0);
    let serve = || {
        Worker::builder()
            .dataset("readings", readings.clone())
            .allow(analyst.id())
            .release(fedmat::Level::Summaries)
            .start()
    };
    let (north, south) = (serve()?, serve()?);

    let session = Session::builder()
        .identity(analyst)
        .site(north.site("north")?)
        .site(south.site("south")?)
        .build()?;
    let total = || {
        session
            .federated(&["north/readings", "south/readings"])?
            .sum(Over::All)?
            .to_scalar()
    };
    assert_eq!(total()?, 6000.0);

    south.set_dataset("readings", ArcArray2::from_elem((500, 3), 4.0));
    assert_eq!(total()?, 9000.0);

    drop(session);
    north.shutdown();
    south.shutdown();
    Ok(())
}
