//! Keys.

use std::ffi::{CString, c_char};

use fedmat::net::{Home, Identity};

use crate::boundary::{FedmatStatus, free, make, optional_text, to_c};

/// A private key, which a worker or an analyst proves.
pub struct FedmatIdentity {
    pub key: Identity,
    id: CString,
}

/// The key in the folder `home`, which is made at first use. A worker with it keeps its privacy
/// ledger there too. With NULL it is a new key that is stored nowhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_identity_new(
    home: *const c_char,
    out: *mut *mut FedmatIdentity,
) -> FedmatStatus {
    let work = || {
        let key = match unsafe { optional_text(home, "home") }? {
            Some(home) => Home::at(home)
                .identity()
                .map_err(|cause| FedmatStatus::Data.because(cause))?,
            None => Identity::generate(),
        };
        Ok(FedmatIdentity {
            id: to_c(key.id()),
            key,
        })
    };
    unsafe { make(out, work) }
}

/// The id to give to peers, or NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_identity_id(identity: *const FedmatIdentity) -> *const c_char {
    unsafe { identity.as_ref() }.map_or(std::ptr::null(), |identity| identity.id.as_ptr())
}

/// Workers and sessions that have the key keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fedmat_identity_free(identity: *mut FedmatIdentity) {
    unsafe { free(identity) }
}
