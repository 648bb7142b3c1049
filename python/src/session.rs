//! Keys and sessions.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use fedmat::engine::{DeviceChoice, DeviceOptions, GpuOptions};
use fedmat::gpu::Precision;
use fedmat::net::{Home, Identity, PeerId, Site};
use fedmat::{ErrorKind, Level, Matrix, Session};
use pyo3::prelude::*;

use crate::capsule::Capsule;
use crate::failure::Failure;
use crate::gate::{Gate, Held};
use crate::settings::{Parsed, Plain, plain};
use crate::table::Given;

/// The device and the precision, by name.
pub type Device = (Plain<DeviceChoice>, Plain<Precision>);

pub fn device((choice, precision): Device) -> DeviceOptions {
    // The command keeps the results of tuning in the same place.
    let cache = Home::from_env().ok().map(|home| home.path().join("gpu"));
    DeviceOptions { choice: choice.0, gpu: GpuOptions { precision: precision.0, cache, ..GpuOptions::default() } }
}

fn duration(seconds: f64) -> Result<Duration, Failure> {
    Duration::try_from_secs_f64(seconds).map_err(Failure::argument)
}

exports! {
    /// The key in a home folder, or with `stored` off a new one that is stored nowhere.
    fn identity(_py, stored: bool, home: Option<PathBuf>) -> PyResult<Capsule<Identity>> {
        let load = || home.map(Home::at).map_or_else(Home::from_env, Ok)?.identity();
        let identity = if stored { load() } else { Ok(Identity::generate()) };
        Ok(Capsule::new(identity.map_err(|cause| Failure::new(ErrorKind::Data, cause))?))
    }

    fn identity_id(_py, identity: Capsule<Identity>) -> PyResult<String> {
        Ok(identity.id().to_string())
    }

    fn open_session(
        py,
        folders: Vec<(String, PathBuf)>,
        datasets: Vec<(String, String, Given)>,
        sites: Vec<(String, Option<String>, Parsed<PeerId>)>,
        identity: Option<Capsule<Identity>>,
        home: Option<PathBuf>,
        release: Parsed<Level>,
        kernels: Device,
        listen: Option<Parsed<SocketAddr>>,
        wait_for: Option<f64>,
        retry_for: f64,
    ) -> PyResult<Capsule<Gate>> {
        let mut builder = Session::builder().release(release.0).device(device(kernels)).retry_for(duration(retry_for)?);
        for (site, folder) in folders {
            builder = builder.folder(site, folder);
        }
        for (site, name, table) in datasets {
            builder = builder.dataset(site, name, table.0);
        }
        for (name, address, id) in sites {
            builder = builder.site(Site::new(name, address, id.0).map_err(Failure::argument)?);
        }
        builder = identity.into_iter().fold(builder, |builder, identity| builder.identity(Identity::clone(&identity)));
        builder = home.into_iter().fold(builder, |builder, home| builder.home(Home::at(home)));
        builder = listen.into_iter().fold(builder, |builder, address| builder.listen(address.0));
        builder = wait_for.map(duration).transpose()?.into_iter().fold(builder, |builder, wait| builder.wait_for(wait));
        Ok(Capsule::new(Gate::new(py.detach(|| builder.build()).map_err(Failure::from)?)))
    }

    fn close_session(py, gate: Capsule<Gate>) -> PyResult<()> {
        gate.close(py);
        Ok(())
    }

    fn site_names(py, gate: Capsule<Gate>) -> PyResult<Vec<String>> {
        gate.run(py, |session| Ok::<_, Failure>(session.links().sites().map(|(_, site)| site.name().into()).collect()))
    }

    fn stats(py, gate: Capsule<Gate>) -> PyResult<Bound<'py, PyAny>> {
        plain(py, &gate.run(py, |session| Ok::<_, Failure>(session.stats()))?)
    }

    fn compute(py, gate: Capsule<Gate>, matrices: Vec<Held<Matrix>>) -> PyResult<()> {
        gate.run(py, |session| session.compute(matrices.iter().map(|matrix| &matrix.value)))
    }
}
