//! The analyst's side: scripts, and their results.

use std::ffi::{CString, c_char};

use fedmat::dml::{self, Script, Value};
use fedmat::net::Site;
use fedmat::{Session, Shape};

use crate::boundary::{
    FedmatStatus, Outcome, call, free, handle, invalid, list, make, named, null, text, texts, to_c,
};
use crate::builder::FedmatMatrix;
use crate::identity::FedmatIdentity;

/// A site as an analyst knows it.
#[repr(C)]
pub struct FedmatSite {
    /// What scripts call it.
    pub name: *const c_char,
    /// HOST:PORT, or its relay's URL.
    pub address: *const c_char,
    /// The id that it must prove.
    pub id: *const c_char,
}

/// An analyst's links to some sites, which are made when a script needs them.
pub struct FedmatSession(Session);

/// What a script left and printed.
pub struct FedmatResults {
    matrices: Vec<(Shape, Vec<f64>)>,
    printed: CString,
    warnings: CString,
}

/// A session in which `identity` uses these sites.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_session_new(
    identity: *const FedmatIdentity,
    sites: *const FedmatSite,
    count: usize,
    out: *mut *mut FedmatSession,
) -> FedmatStatus {
    let work = || unsafe {
        let mut builder = Session::builder().identity(handle(identity, "identity")?.key.clone());
        for site in list(sites, count, "sites")? {
            let address = Some(text(site.address, "address")?.to_owned());
            builder = builder.site(
                Site::new(text(site.name, "name")?, address, named(site.id, "id")?)
                    .map_err(invalid)?,
            );
        }
        builder.build().map(FedmatSession).map_err(invalid)
    };
    unsafe { make(out, work) }
}

/// Ends its connections.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_session_free(session: *mut FedmatSession) {
    unsafe { free(session) }
}

/// Runs the DML in `script`, and brings the variables that `outputs` names here. Each must be a
/// matrix or a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_session_run(
    session: *const FedmatSession,
    script: *const c_char,
    outputs: *const *const c_char,
    count: usize,
    out: *mut *mut FedmatResults,
) -> FedmatStatus {
    let failed = |error: dml::Error| match error.kind() {
        dml::ErrorKind::Matrix(cause) => FedmatStatus::of(cause.kind()).because(&error),
        _ => FedmatStatus::Script.because(&error),
    };
    let cells = |(value, name): (Value, &&str)| match value {
        Value::Matrix(matrix) => match matrix.to_dense() {
            Ok(dense) => Ok((dense.shape(), dense.to_vec())),
            Err(cause) => Err(FedmatStatus::of(cause.kind()).because(cause)),
        },
        Value::Double(number) => Ok((Shape::SCALAR, vec![number])),
        Value::Int(number) => Ok((Shape::SCALAR, vec![number as f64])),
        Value::Bool(truth) => Ok((Shape::SCALAR, vec![truth.into()])),
        _ => Err(invalid(format!(
            "`{name}` is neither a matrix nor a number"
        ))),
    };
    let work = || {
        let (session, script, outputs) = unsafe {
            (
                handle(session, "session")?,
                text(script, "script")?,
                texts(outputs, count, "outputs")?,
            )
        };
        let (script, mut printed, mut warnings) = (
            Script::parse(script).map_err(failed)?,
            Vec::new(),
            String::new(),
        );
        let run = script.on(&session.0).print_to(&mut printed);
        let values = run
            .on_warning(|warning| warnings += &(warning.message() + "\n"))
            .run(&outputs)
            .map_err(failed)?;
        Ok(FedmatResults {
            matrices: values
                .into_iter()
                .zip(&outputs)
                .map(cells)
                .collect::<Outcome<_>>()?,
            printed: to_c(String::from_utf8_lossy(&printed)),
            warnings: to_c(warnings),
        })
    };
    unsafe { make(out, work) }
}

/// The output with this `index`, from 0. A number is 1 x 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_results_matrix(
    results: *const FedmatResults,
    index: usize,
    out: *mut FedmatMatrix,
) -> FedmatStatus {
    call(|| {
        let found = unsafe { handle(results, "results") }?.matrices.get(index);
        let &(Shape { rows, cols }, ref values) =
            found.ok_or_else(|| invalid(format!("there is no output {index}")))?;
        *unsafe { out.as_mut() }.ok_or_else(|| null("out"))? = FedmatMatrix {
            values: values.as_ptr(),
            rows,
            cols,
        };
        Ok(())
    })
}

/// What the script printed, or NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_results_printed(results: *const FedmatResults) -> *const c_char {
    unsafe { results.as_ref() }.map_or(std::ptr::null(), |results| results.printed.as_ptr())
}

/// The script's warnings, one a line, or NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_results_warnings(results: *const FedmatResults) -> *const c_char {
    unsafe { results.as_ref() }.map_or(std::ptr::null(), |results| results.warnings.as_ptr())
}

/// Their cells and text end with them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_results_free(results: *mut FedmatResults) {
    unsafe { free(results) }
}
