//! Keys and sessions.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use fedmat::engine::{DeviceChoice, DeviceOptions, GpuOptions};
use fedmat::gpu::Precision;
use fedmat::net::{Home, Identity, PeerId, Site};
use fedmat::policy::{Budgets, Epsilon};
use fedmat::{ErrorKind, Level, Matrix, Session};
use pyo3::prelude::*;

use crate::failure::Failure;
use crate::gate::{Gate, Held};
use crate::settings::{Parsed, Plain, plain};
use crate::table::Given;

/// The device and the precision by name, and the number of the adapter.
pub type Device = (Plain<DeviceChoice>, Plain<Precision>, Option<usize>);

pub fn device((choice, precision, index): Device) -> DeviceOptions {
    // The command keeps the results of tuning in the same place.
    let cache = Home::from_env().ok().map(|home| home.path().join("gpu"));
    DeviceOptions {
        choice: choice.0,
        gpu: GpuOptions {
            precision: precision.0,
            index,
            cache,
            ..GpuOptions::default()
        },
    }
}

/// A private key.
#[pyclass(frozen, module = "fedmat._native")]
pub struct Key(pub Identity);

fn duration(seconds: f64) -> Result<Duration, Failure> {
    Duration::try_from_secs_f64(seconds).map_err(Failure::argument)
}

/// The key in a home folder, or with `stored` off a new one that is stored nowhere.
#[pyfunction]
pub fn identity(stored: bool, home: Option<PathBuf>) -> PyResult<Key> {
    let load = || {
        home.map(Home::at)
            .map_or_else(Home::from_env, Ok)?
            .identity()
    };
    let identity = if stored {
        load()
    } else {
        Ok(Identity::generate())
    };
    Ok(Key(
        identity.map_err(|cause| Failure::new(ErrorKind::Data, cause))?
    ))
}

#[pyfunction]
pub fn identity_id(identity: &Key) -> PyResult<String> {
    Ok(identity.0.id().to_string())
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn open_session(
    py: Python,
    folders: Vec<(String, PathBuf)>,
    datasets: Vec<(String, String, Given)>,
    sites: Vec<(String, Option<String>, Parsed<PeerId>)>,
    identity: Option<&Key>,
    home: Option<PathBuf>,
    release: Parsed<Level>,
    budget: Plain<Epsilon>,
    kernels: Device,
    listen: Option<Parsed<SocketAddr>>,
    wait_for: Option<f64>,
    retry_for: f64,
) -> PyResult<Gate> {
    let mut builder = Session::builder()
        .release(release.0)
        .device(device(kernels))
        .retry_for(duration(retry_for)?);
    for site in folders
        .iter()
        .map(|(site, _)| site)
        .chain(datasets.iter().map(|(site, ..)| site))
    {
        builder = builder.embed(site, |worker| worker.budgets(Budgets::new(budget.0.0)));
    }
    for (site, folder) in folders {
        builder = builder.folder(site, folder);
    }
    for (site, name, table) in datasets {
        builder = builder.dataset(site, name, table.0);
    }
    for (name, address, id) in sites {
        builder = builder.site(Site::new(name, address, id.0).map_err(Failure::argument)?);
    }
    builder = identity.into_iter().fold(builder, |builder, identity| {
        builder.identity(identity.0.clone())
    });
    builder = home
        .into_iter()
        .fold(builder, |builder, home| builder.home(Home::at(home)));
    builder = listen
        .into_iter()
        .fold(builder, |builder, address| builder.listen(address.0));
    builder = wait_for
        .map(duration)
        .transpose()?
        .into_iter()
        .fold(builder, |builder, wait| builder.wait_for(wait));
    Ok(Gate::new(
        py.detach(|| builder.build()).map_err(Failure::from)?,
    ))
}

#[pyfunction]
pub fn close_session(py: Python, gate: &Gate) -> PyResult<()> {
    gate.close(py);
    Ok(())
}

#[pyfunction]
pub fn site_names(py: Python, gate: &Gate) -> PyResult<Vec<String>> {
    gate.run(py, |session| {
        Ok::<_, Failure>(
            session
                .links()
                .sites()
                .map(|(_, site)| site.name().into())
                .collect(),
        )
    })
}

#[pyfunction]
pub fn stats<'py>(py: Python<'py>, gate: &Gate) -> PyResult<Bound<'py, PyAny>> {
    plain(
        py,
        &gate.run(py, |session| Ok::<_, Failure>(session.stats()))?,
    )
}

#[pyfunction]
pub fn start_profile(py: Python, gate: &Gate) -> PyResult<()> {
    gate.run(py, |session| {
        session.start_profile();
        Ok::<_, Failure>(())
    })
}

/// The profile's figures, its table and its trace.
#[pyfunction]
pub fn stop_profile<'py>(
    py: Python<'py>,
    gate: &Gate,
) -> PyResult<(Bound<'py, PyAny>, String, String)> {
    let profile = gate.run(py, |session| Ok::<_, Failure>(session.stop_profile()))?;
    Ok((
        plain(py, &profile)?,
        profile.to_string(),
        profile.to_trace(),
    ))
}

#[pyfunction]
pub fn compute(py: Python, gate: &Gate, matrices: Vec<Held<Matrix>>) -> PyResult<()> {
    gate.run(py, |session| {
        session.compute(matrices.iter().map(|matrix| &matrix.value))
    })
}
